#include "services/segment-writer/probe.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/base/wait.h"

#define LOOK_TIMEOUT_NS (3 * NS_PER_SECOND)
#define PAUSE_NS (250 * NS_PER_MS)

struct probe {
    struct store *store;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct err finding; /* ERR_NONE when all is well. */
    bool asked;
    bool stopping;
};

/* With the lock held. */
static void pause_unless_stopping(struct probe *probe)
{
    int64_t end_ns = clock_monotonic_ns() + PAUSE_NS;
    while (!probe->stopping && clock_monotonic_ns() < end_ns)
        wait_on(&probe->changed, &probe->lock, end_ns);
}

static void *watch(void *data)
{
    struct probe *probe = data;
    pthread_setname_np(pthread_self(), "writer-probe");
    pthread_mutex_lock(&probe->lock);
    while (!probe->stopping) {
        if (!probe->asked && probe->finding.code == ERR_NONE) {
            pthread_cond_wait(&probe->changed, &probe->lock);
            continue;
        }
        probe->asked = false;
        pthread_mutex_unlock(&probe->lock);
        struct err err;
        bool passed = store_connect(probe->store, clock_monotonic_ns() + LOOK_TIMEOUT_NS, &err);
        pthread_mutex_lock(&probe->lock);
        probe->finding = passed ? (struct err){ERR_NONE} : err;
        pause_unless_stopping(probe);
    }
    pthread_mutex_unlock(&probe->lock);
    return NULL;
}

bool probe_new(struct store *store, struct probe **out, struct err *err)
{
    struct probe *probe = malloc(sizeof *probe);
    if (!probe)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *probe = (struct probe){
        .store = store,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .finding = {ERR_UNAVAILABLE, "the metastore has not answered yet"},
    };
    int failure = pthread_create(&probe->thread, NULL, watch, probe);
    if (failure) {
        free(probe);
        return err_set(err, ERR_OVERLOADED, "starting a thread: %s", strerror(failure));
    }
    *out = probe;
    return true;
}

static void raise_flag(struct probe *probe, bool *flag)
{
    pthread_mutex_lock(&probe->lock);
    *flag = true;
    pthread_cond_signal(&probe->changed);
    pthread_mutex_unlock(&probe->lock);
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    raise_flag(probe, &probe->stopping);
    pthread_join(probe->thread, NULL);
    free(probe);
}

void probe_again(struct probe *probe)
{
    raise_flag(probe, &probe->asked);
}

bool probe_passed(struct probe *probe, struct err *why)
{
    pthread_mutex_lock(&probe->lock);
    *why = probe->finding;
    pthread_mutex_unlock(&probe->lock);
    return why->code == ERR_NONE;
}
