#include "common/service/readiness.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/base/wait.h"
#include "common/bucket/keys.h"
#include "proto/flarestack/metastore/v1/replica.pb-c.h"

#define GRACE_NS (10 * NS_PER_SECOND)
#define LOOK_TIMEOUT_NS (3 * NS_PER_SECOND)
#define ATTEMPT_TIMEOUT_MS 1500
#define PEER_INTERVAL_NS (2 * NS_PER_SECOND)
#define BUCKET_INTERVAL_NS (10 * NS_PER_SECOND) /* A request costs money. */
/* After a failure the pause starts short, for a quick start, and doubles. */
#define FIRST_RETRY_NS (50 * NS_PER_MS)
#define LONGEST_RETRY_NS NS_PER_SECOND
#define MAX_PEERS_ASKED 8
#define MAX_DEPENDENCIES 4

struct dependency {
    const char *lack; /* What a failure means. */
    struct bucket *bucket;
    struct peers *peers;
    const char *path;
    const void *message;

    struct peer answered;
    int64_t due_ns;
    int64_t retry_ns;
    int64_t failing_ns; /* Since when, or 0. */
    struct err finding; /* ERR_NONE if it counts as well. */
};

struct readiness {
    pthread_t thread;
    pthread_mutex_t lock; /* For `stopping`, and the findings. */
    pthread_cond_t stopped;
    bool stopping;
    Meta__DescribeRequest ask_leader;
    struct dependency dependencies[MAX_DEPENDENCIES];
    size_t count;
};

static bool look_at_bucket(struct dependency *dependency, int64_t deadline_ns, struct err *err)
{
    struct bucket_entry entry;
    if (bucket_head(dependency->bucket, KEY_CLUSTER, &entry, deadline_ns, err))
        return true;
    if (err->code == ERR_NOT_FOUND)
        err_format(err, ERR_PRECONDITION, "no metastore has claimed it; check --bucket");
    return false;
}

static bool look_at_peers(struct dependency *dependency, int64_t deadline_ns, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct peer known[MAX_PEERS_ASKED];
    struct rpc_call call = {
        .path = dependency->path,
        .message = dependency->message,
        .arena = &arena,
        .deadline_ns = deadline_ns,
        .attempts = (uint32_t)peers_rank(dependency->peers, 0, known, COUNT_OF(known)),
        .attempt_timeout_ms = ATTEMPT_TIMEOUT_MS,
        .peer = dependency->answered,
    };
    /* An older release lacks the route. And if busy peers counted as gone, overload would take
     * every process out of its load balancer at once. */
    bool passed = rpc_wait(dependency->peers, &call, err) || err->code == ERR_NOT_FOUND ||
                  err->code == ERR_UNIMPLEMENTED || err->code == ERR_OVERLOADED;
    dependency->answered = passed ? call.peer : (struct peer){0};
    return passed;
}

/* With the lock held. */
static void look(struct readiness *self, struct dependency *dependency)
{
    struct err err;
    int64_t started_ns = clock_monotonic_ns();
    pthread_mutex_unlock(&self->lock);
    bool passed = (dependency->bucket ? look_at_bucket : look_at_peers)(
        dependency, started_ns + LOOK_TIMEOUT_NS, &err);
    pthread_mutex_lock(&self->lock);
    int64_t now_ns = clock_monotonic_ns();
    if (passed) {
        dependency->finding.code = ERR_NONE;
        dependency->failing_ns = dependency->retry_ns = 0;
        dependency->due_ns = now_ns + (dependency->bucket ? BUCKET_INTERVAL_NS : PEER_INTERVAL_NS);
        return;
    }
    if (!dependency->failing_ns)
        dependency->failing_ns = started_ns;
    dependency->retry_ns = MIN(MAX(2 * dependency->retry_ns, FIRST_RETRY_NS), LONGEST_RETRY_NS);
    dependency->due_ns = now_ns + dependency->retry_ns;
    if (dependency->finding.code != ERR_NONE || now_ns - dependency->failing_ns >= GRACE_NS)
        err_format(&dependency->finding, ERR_UNAVAILABLE, "%s: %s", dependency->lack, err.message);
}

static void *watch(void *data)
{
    struct readiness *self = data;
    pthread_setname_np(pthread_self(), "readiness");
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        struct dependency *next = self->dependencies;
        for (size_t i = 1; i < self->count; i++)
            if (self->dependencies[i].due_ns < next->due_ns)
                next = &self->dependencies[i];
        if (next->due_ns <= clock_monotonic_ns())
            look(self, next);
        else
            wait_on(&self->stopped, &self->lock, next->due_ns);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void add(struct readiness *self, struct dependency dependency)
{
    err_format(&dependency.finding, ERR_UNAVAILABLE, "%s yet", dependency.lack);
    self->dependencies[self->count++] = dependency;
}

bool readiness_start(const struct service_context *context, unsigned needs, struct readiness **out,
                     struct err *err)
{
    *out = NULL;
    if (!(needs & NEEDS_METASTORE))
        return true;
    struct readiness *self = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct readiness){.lock = PTHREAD_MUTEX_INITIALIZER,
                               .stopped = PTHREAD_COND_INITIALIZER,
                               .ask_leader = META__DESCRIBE_REQUEST__INIT};
    /* It need not serve: a leader that waits for a rebuild gets that through the query-frontend. */
    self->ask_leader.leader_only = true;
    add(self, (struct dependency){"no leader in --metastore answers", NULL, context->metastore,
                                  REPLICA_SERVICE "Describe", &self->ask_leader});
    if (needs & NEEDS_BUCKET)
        add(self, (struct dependency){"the bucket cannot be used", context->bucket});
    if (needs & NEEDS_SEGMENT_WRITERS)
        add(self, (struct dependency){"none of --segment-writers is ready", NULL,
                                      context->segment_writers, READINESS_PATH});
    if (needs & NEEDS_QUERY_BACKENDS)
        add(self, (struct dependency){"none of --query-backends is ready", NULL,
                                      context->query_backends, READINESS_PATH});
    int failure = pthread_create(&self->thread, NULL, watch, self);
    if (failure) {
        free(self);
        return err_set(err, ERR_OVERLOADED, "starting a thread: %s", strerror(failure));
    }
    *out = self;
    return true;
}

void readiness_free(struct readiness *self)
{
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->stopped);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    free(self);
}

bool readiness_check(struct readiness *self, struct err *why)
{
    if (!self)
        return true;
    why->code = ERR_NONE;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->count && why->code == ERR_NONE; i++)
        *why = self->dependencies[i].finding;
    pthread_mutex_unlock(&self->lock);
    return why->code == ERR_NONE;
}
