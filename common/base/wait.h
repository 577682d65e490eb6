/* wait.h: blocking for a time. Never on a loop's thread. */
#pragma once

#include <pthread.h>
#include <time.h>

#include "common/base/clock.h"

static inline struct timespec timespec_of(int64_t time_ns)
{
    return (struct timespec){time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND};
}

/* A signal's handler cuts it short. */
static inline void wait_sleep(int64_t duration_ns)
{
    struct timespec duration = timespec_of(duration_ns);
    nanosleep(&duration, NULL);
}

/* pthread_cond_wait(), but false once the monotonic deadline has passed. */
static inline bool wait_on(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec deadline = timespec_of(deadline_ns);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0;
}
