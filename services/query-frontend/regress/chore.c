#include "services/query-frontend/regress/chore.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"

struct chore {
    chore_round round;
    void *data;
    int64_t delay_ns;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool woken;
    atomic_bool canceled;
};

static bool sleep_until_due(struct chore *chore)
{
    int64_t due_ns = clock_monotonic_ns() + chore->delay_ns;
    struct timespec due = {due_ns / NS_PER_SECOND, due_ns % NS_PER_SECOND};
    pthread_mutex_lock(&chore->mutex);
    while (!chore->woken && !chore->canceled &&
           pthread_cond_clockwait(&chore->changed, &chore->mutex, CLOCK_MONOTONIC, &due) == 0) {
    }
    chore->woken = false;
    pthread_mutex_unlock(&chore->mutex);
    return !chore->canceled;
}

static void *run(void *data)
{
    struct chore *chore = data;
    while (sleep_until_due(chore))
        chore->delay_ns = chore->round(chore->data, &chore->canceled);
    return NULL;
}

bool chore_start(const char *name, chore_round round, void *data, int64_t first_delay_ns,
                 struct chore **out, struct err *err)
{
    struct chore *chore = malloc(sizeof *chore);
    if (!chore)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *chore = (struct chore){round, data, first_delay_ns, .mutex = PTHREAD_MUTEX_INITIALIZER,
                            PTHREAD_COND_INITIALIZER};
    int failure = pthread_create(&chore->thread, NULL, run, chore);
    if (failure) {
        free(chore);
        return err_set(err, ERR_OVERLOADED, "cannot start a thread: %s", strerror(failure));
    }
    pthread_setname_np(chore->thread, name);
    *out = chore;
    return true;
}

void chore_wake(struct chore *chore)
{
    if (!chore)
        return;
    pthread_mutex_lock(&chore->mutex);
    chore->woken = true;
    pthread_cond_signal(&chore->changed);
    pthread_mutex_unlock(&chore->mutex);
}

void chore_cancel(struct chore *chore)
{
    if (chore)
        chore->canceled = true;
    chore_wake(chore);
}

void chore_free(struct chore *chore)
{
    chore_cancel(chore);
    if (chore)
        pthread_join(chore->thread, NULL);
    free(chore);
}
