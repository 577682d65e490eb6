#include "common/bucket/gather.h"

#include <pthread.h>
#include <stdatomic.h>

/* Each helper holds a connection, whose memory no budget counts. */
#define MAX_HELPERS_PER_CALL 15
#define MAX_HELPERS_PER_PROCESS 32

static atomic_int helpers_at_work;

struct gathering {
    struct bucket *bucket;
    struct gathered *reads;
    size_t count;
    int64_t deadline_ns;
    atomic_size_t next;
    atomic_bool failed;
    struct err *err; /* Belongs to whoever sets `failed`. */
};

static void *work(void *context)
{
    struct gathering *g = context;
    for (size_t i; !atomic_load(&g->failed) && (i = atomic_fetch_add(&g->next, 1)) < g->count;) {
        struct gathered *read = &g->reads[i];
        struct err err;
        read->done = bucket_read(g->bucket, read->key, read->offset, read->size, read->data,
                                 g->deadline_ns, &err);
        if (!read->done && !atomic_exchange(&g->failed, true))
            *g->err = err;
    }
    return NULL;
}

static bool start_helper(struct gathering *g, pthread_t *thread)
{
    if (atomic_fetch_add(&helpers_at_work, 1) < MAX_HELPERS_PER_PROCESS &&
        pthread_create(thread, NULL, work, g) == 0)
        return true;
    atomic_fetch_sub(&helpers_at_work, 1);
    return false;
}

bool bucket_gather(struct bucket *bucket, struct gathered *reads, size_t count, int64_t deadline_ns,
                   struct err *err)
{
    struct gathering g = {bucket, reads, count, deadline_ns, .err = err};
    pthread_t helpers[MAX_HELPERS_PER_CALL];
    size_t started = 0;
    while (!bucket_is_local(bucket) && started + 1 < count && started < COUNT_OF(helpers) &&
           start_helper(&g, &helpers[started]))
        started++;
    work(&g);
    for (size_t i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);
    atomic_fetch_sub(&helpers_at_work, (int)started);
    return !atomic_load(&g.failed);
}
