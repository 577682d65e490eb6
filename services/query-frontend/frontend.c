#include "services/query-frontend/frontend.h"

#include <unistd.h>

#include "common/base/units.h"

/* Long enough for an election. */
#define METASTORE_TIMEOUT_NS (15 * NS_PER_SECOND)

/* The pauses between a request's further attempts, while those that hold the memory finish. */
#define FIRST_PAUSE_NS (20 * NS_PER_MS)
#define LAST_PAUSE_NS (320 * NS_PER_MS)
/* How long it waits and tries before the client is told to come back later. */
#define RETRY_SECONDS 20

bool frontend_mount(struct frontend *frontend, enum lane lane, const struct route *routes,
                    size_t route_count, struct err *err)
{
    struct pool *pool = lane == LANE_QUICK ? frontend->quick_pool : frontend->query_pool;
    struct mount mount = {routes, route_count, frontend, pool, frontend->context->budget};
    if (lane == LANE_UPLOADS) {
        mount.body_limit_bytes = frontend->upload_bytes;
        mount.body_limit_flag = "--max-upload-size";
    }
    return router_mount(frontend->context->router, &mount, err);
}

static bool try_once(struct request *request, frontend_attempt attempt, const void *data,
                     struct bytes *reply, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_child(request->arena);
    struct bytes made;
    return attempt(request, data, &arena, &made, err) &&
           (arena_copy(request->arena, made, reply) || arena_error(request->arena, err));
}

static bool try_in_turn(struct request *request, frontend_attempt attempt, const void *data,
                        struct bytes *reply, struct err *err)
{
    struct frontend *frontend = request->state;
    struct timespec latest = {.tv_sec = clock_now_ns() / NS_PER_SECOND + RETRY_SECONDS};
    if (pthread_mutex_timedlock(&frontend->retry_turn, &latest))
        return false;
    bool answered;
    for (int64_t pause_ns = FIRST_PAUSE_NS;; pause_ns = MIN(2 * pause_ns, LAST_PAUSE_NS)) {
        answered = request_alive(request, err) && try_once(request, attempt, data, reply, err);
        if (answered || err->code != ERR_OVERLOADED ||
            clock_now_ns() / NS_PER_SECOND >= latest.tv_sec)
            break;
        usleep((useconds_t)(pause_ns / NS_PER_US));
    }
    pthread_mutex_unlock(&frontend->retry_turn);
    return answered;
}

/* Without this a full queue of slow queries would keep its last client waiting for hours. */
static bool check_wait(const struct request *request, struct err *err)
{
    const struct frontend *frontend = request->state;
    int64_t limit_ns = frontend->engine_config.timeout_ns;
    return clock_monotonic_ns() - request->queued_ns <= limit_ns ||
           err_set(err, ERR_OVERLOADED,
                   "the query waited over %s behind others; retry, or add query-frontends",
                   DURATION_TEXT(limit_ns));
}

void frontend_answer(struct request *request, frontend_attempt attempt, const void *data,
                     const char *content_type)
{
    struct bytes reply;
    struct err err;
    if (!check_wait(request, &err) ||
        (!try_once(request, attempt, data, &reply, &err) &&
         (err.code != ERR_OVERLOADED || !try_in_turn(request, attempt, data, &reply, &err))))
        request_fail(request, &err);
    else if (content_type)
        request_reply_http(request, 200, content_type, reply);
    else
        request_reply_raw(request, reply);
}

int64_t frontend_deadline(const struct request *request)
{
    int64_t own_ns = clock_monotonic_ns() + METASTORE_TIMEOUT_NS;
    return MIN(request->deadline_ns, own_ns);
}

static void tighten(int64_t *limit, int64_t other)
{
    if (other > 0 && (*limit == 0 || other < *limit))
        *limit = other;
}

struct read_limits frontend_limits(const struct request *request)
{
    struct frontend *frontend = request->state;
    struct read_limits out = {.include_stripped = true};
    for (size_t i = 0; i < request->tenant_count; i++) {
        SCOPED_LIMITS const struct tenant_limits *limits =
            overrides_get(frontend->overrides, request->tenants[i]);
        tighten(&out.length_ns, limits->max_query_length_ns);
        tighten(&out.lookback_ns, limits->max_query_lookback_ns);
        tighten(&out.default_nodes, limits->max_flamegraph_nodes_default);
        tighten(&out.max_nodes, limits->max_flamegraph_nodes_max);
        out.limit_export_nodes |= limits->max_flamegraph_nodes_on_select_merge_profile;
        out.include_stripped &= limits->include_stripped_profiles;
    }
    tighten(&out.default_nodes, out.max_nodes);
    return out;
}

bool read_limits_bound(const struct read_limits *limits, int64_t now_ns, struct time_range *range,
                       struct err *err)
{
    if (limits->lookback_ns)
        range->from_ns = MIN(MAX(range->from_ns, now_ns - limits->lookback_ns), range->to_ns);
    /* From its first instant to its last, so that a closed range of just that length passes. */
    if (limits->length_ns && (__int128)range->to_ns - 1 - range->from_ns > limits->length_ns)
        return err_set(err, ERR_LIMIT,
                       "the time range is longer than %s; shorten it, or raise the tenant's "
                       "max_query_length",
                       DURATION_TEXT(limits->length_ns));
    return true;
}
