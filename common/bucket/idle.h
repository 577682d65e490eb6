/* idle.h: handles that wait, with their open connections, for the next request. Any thread may
 * call. Start with {.lock = PTHREAD_MUTEX_INITIALIZER}. */
#pragma once

#include <pthread.h>

#include "common/base/clock.h"

/* S3 closes an idle connection soon after. */
#define IDLE_LIFE_NS (10 * NS_PER_SECOND)

struct idle {
    pthread_mutex_t lock;
    struct idle_handle {
        void *handle;
        int64_t since_ns;
    } waiting[48]; /* The oldest first. */
    size_t count;
};

/* The one used last, whose connection is the likeliest to be open. NULL if there is none. */
void *idle_take(struct idle *idle);

/* Takes the handle. Closes those that have waited too long, or else the oldest if there is no
 * room, so that a burst of requests does not hold descriptors for ever. */
void idle_keep(struct idle *idle, void *handle, int64_t now_ns, void (*close_handle)(void *handle));
