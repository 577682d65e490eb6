/* idle.h: handles that wait, with their open connections, for the next request. Any thread may
 * call. Start with {.lock = PTHREAD_MUTEX_INITIALIZER}. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "common/base/macros.h"

struct idle {
    pthread_mutex_t lock;
    void *handles[48];
    size_t count;
};

/* The one used last, whose connection is the likeliest to be open. NULL if there is none. */
static inline void *idle_take(struct idle *idle)
{
    pthread_mutex_lock(&idle->lock);
    void *handle = idle->count ? idle->handles[--idle->count] : NULL;
    pthread_mutex_unlock(&idle->lock);
    return handle;
}

/* False if there is no room, and the caller still owns the handle. */
static inline bool idle_keep(struct idle *idle, void *handle)
{
    pthread_mutex_lock(&idle->lock);
    bool room = idle->count < COUNT_OF(idle->handles);
    if (room)
        idle->handles[idle->count++] = handle;
    pthread_mutex_unlock(&idle->lock);
    return room;
}
