/* frontend.h: what the handlers of the read APIs share. It is their request->state.
 *
 *     bool example_mount(struct frontend *frontend, struct err *err)
 *     {
 *         return frontend_mount(frontend, LANE_QUERIES, routes, COUNT_OF(routes), err);
 *     }
 */
#pragma once

#include <pthread.h>

#include "common/service/metastore_client.h"
#include "common/service/overrides.h"
#include "services/query-frontend/engine/engine.h"

/* Where a table's handlers run. They may block in any lane. */
enum lane {
    LANE_QUERIES, /* Whatever calls the engine. */
    LANE_UPLOADS, /* The same threads, for requests that carry profiles: --max-upload-size. */
    LANE_QUICK,   /* Pages, settings and the like, which must not wait behind slow queries. */
};

struct frontend {
    const struct service_context *context;
    struct engine *engine;
    struct metastore_client *metastore;
    struct overrides *overrides;
    struct engine_config engine_config;
    size_t upload_bytes;
    size_t symbols_bytes;
    const char *trace_url; /* NULL if there is none. */
    struct regress *regress;
    const struct cost_config *cost;
    struct route prefix_route; /* The UI's, whose path is a setting. */

    struct pool *query_pool;
    struct pool *quick_pool;
    struct pool *symbols_pool;
    struct pool *async_pool; /* Queries that outlive their requests. */
    atomic_bool draining;
    pthread_mutex_t retry_turn; /* Held by the one request that is trying again. */
};

bool frontend_mount(struct frontend *frontend, enum lane lane, const struct route *routes,
                    size_t route_count, struct err *err) MUST_USE;

/* Works out a request's whole reply, in `arena`. It must be safe to repeat. */
typedef bool (*frontend_attempt)(const struct request *request, const void *data,
                                 struct arena *arena, struct bytes *reply, struct err *err);

/* Answers the request with what `attempt` gives: for an RPC, with a NULL `content_type`, that is
 * the message in the request's codec.
 *
 * Large queries that run together can exhaust the memory that each needs to finish. So one that
 * meets ERR_OVERLOADED gives back what it holds, and those that did try again one at a time. */
void frontend_answer(struct request *request, frontend_attempt attempt, const void *data,
                     const char *content_type);

/* When a handler's call to the metastore should give up. Monotonic. */
int64_t frontend_deadline(const struct request *request);

/* 0 lifts a limit. */
struct read_limits {
    int64_t length_ns;
    int64_t lookback_ns;
    int64_t default_nodes;
    int64_t max_nodes;
    bool limit_export_nodes; /* The node limits hold for Pyroscope's pprof answers too. */
    bool include_stripped;
};

/* Of several tenants, the strictest. */
struct read_limits frontend_limits(const struct request *request);

/* Cuts off what is older than the lookback, which may leave the range empty. Fails with ERR_LIMIT
 * if the rest is too long. */
bool read_limits_bound(const struct read_limits *limits, int64_t now_ns, struct time_range *range,
                       struct err *err) MUST_USE;
