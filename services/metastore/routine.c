#include "services/metastore/routine.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"

struct routine {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t (*step)(void *data);
    void *data;
    bool woken;
    bool stopped;
};

static struct timespec timespec_of(int64_t time_ns)
{
    return (struct timespec){time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND};
}

static bool rest(struct routine *routine, int64_t duration_ns)
{
    struct timespec until = timespec_of(clock_monotonic_ns() + duration_ns);
    pthread_mutex_lock(&routine->lock);
    while (!routine->woken && !routine->stopped &&
           pthread_cond_clockwait(&routine->changed, &routine->lock, CLOCK_MONOTONIC, &until) == 0)
        ;
    routine->woken = false;
    bool stopped = routine->stopped;
    pthread_mutex_unlock(&routine->lock);
    return !stopped;
}

static void *routine_run(void *data)
{
    struct routine *routine = data;
    while (rest(routine, routine->step(routine->data)))
        ;
    return NULL;
}

bool routine_start(const char *name, int64_t (*step)(void *data), void *data, struct routine **out,
                   struct err *err)
{
    struct routine *routine = malloc(sizeof *routine);
    if (!routine)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *routine = (struct routine){0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, step, data};
    *out = routine;
    int status = pthread_create(&routine->thread, NULL, routine_run, routine);
    if (status != 0) {
        routine->stopped = true;
        return err_set(err, ERR_OVERLOADED, "starting a thread: %s", strerror(status));
    }
    pthread_setname_np(routine->thread, name);
    return true;
}

void routine_wake(struct routine *routine)
{
    if (!routine)
        return;
    pthread_mutex_lock(&routine->lock);
    routine->woken = true;
    pthread_cond_signal(&routine->changed);
    pthread_mutex_unlock(&routine->lock);
}

void routine_stop(struct routine *routine)
{
    if (!routine)
        return;
    pthread_mutex_lock(&routine->lock);
    bool was_running = !routine->stopped;
    routine->stopped = true;
    pthread_cond_signal(&routine->changed);
    pthread_mutex_unlock(&routine->lock);
    if (was_running)
        pthread_join(routine->thread, NULL);
}

void routine_free(struct routine *routine)
{
    routine_stop(routine);
    free(routine);
}

void routine_sleep(int64_t duration_ns)
{
    struct timespec duration = timespec_of(duration_ns);
    nanosleep(&duration, NULL);
}
