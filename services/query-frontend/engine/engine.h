/* engine.h: the query engine behind both read APIs. docs/queries.md has the semantics.
 *
 * A call plans the query, runs it on the backends and merges their answers. It blocks, so make it
 * on a pool; any number may run at once. It gives the whole answer or fails:
 *
 *     ERR_INVALID   a bad type, selector, expression or grid; the message suits the user
 *     ERR_LIMIT     too large, with the setting to raise; or a total beyond 64 bits
 *     ERR_CORRUPT   a damaged or missing object, by name
 *     ERR_TIMEOUT, ERR_CANCELED, and the retryable errors of peers that stay down
 *
 * Results live wholly in the context's arena. Zero is a sensible default for every option.
 *
 *     struct engine_context context = engine_context_of(request);
 *     struct selection selection = {.type_id = type, .selectors = {&text, 1}, .range = range};
 *     struct tree tree;
 *     if (!engine_tree(engine, &context, &selection, &(struct tree_options){0}, &tree, &err))
 */
#pragma once

#include "common/base/clock.h"
#include "common/profile/event.h"
#include "common/profile/grouping.h"
#include "common/profile/stack_set.h"
#include "common/profile/type.h"
#include "common/service/service.h"

struct engine;

/* The frontend's flags that the engine names in its errors. */
struct engine_config {
    int64_t max_points; /* --max-query-points: the steps of one series. */
    int64_t timeout_ns; /* --query-timeout: for a context with no earlier deadline. */
};

/* Uses the context's metastore, query_backends and budget. NULL when out of memory. */
struct engine *engine_new(const struct service_context *context, struct engine_config config);
void engine_free(struct engine *engine);

struct query_stats {
    uint64_t datasets;
    uint64_t rows; /* Profiles that were read one by one. */
    uint64_t sums;
    uint64_t summed_rows; /* Profiles that the sums stood for. */
    uint64_t samples;
    uint64_t duplicates;   /* Profiles that were stored twice, and counted once. */
    uint64_t bytes;        /* Stored bytes that were used. */
    uint64_t bucket_bytes; /* What came from the bucket and not from a cache. */
    uint64_t bucket_reads;
    uint64_t units;   /* Pieces of work that backends answered. */
    uint64_t retries; /* Units that were split, and plans that were made again. */
    int64_t elapsed_ns;
    bool sampled;        /* Write-path sampling dropped profiles from a series that was read. */
    enum type_kind kind; /* Of the profiles that were read. */
    unsigned profilers;  /* Likewise: bits of enum profiler. */
};

struct engine_context {
    struct arena *arena;
    const char *const *tenants;
    size_t tenant_count;
    int64_t deadline_ns;         /* Monotonic. 0 or INT64_MAX for none. */
    const atomic_bool *canceled; /* Optional. */
    struct query_stats stats;    /* Each call adds to them. */
};

struct engine_context engine_context_of(const struct request *request);

struct text_list {
    const struct bytes *items;
    size_t count;
};

/* Which samples a query is about. Every part must accept a sample; an empty part accepts all. */
struct selection {
    struct bytes type_id;       /* Five or six parts. Only listings may leave it empty. */
    struct text_list selectors; /* Such as {service_name="shop"}. */
    struct time_range range;    /* Half-open. */
    bool include_stripped;      /* Also the totals that write-path sampling kept of its losers. */

    const struct profile_id *profile_ids;
    size_t profile_id_count;
    const struct span_id *span_ids;
    size_t span_id_count;
    const struct trace_id *trace_ids;
    size_t trace_id_count;

    /* These see function names as displayed. The expressions are not anchored. */
    struct text_list call_site; /* Stacks that begin with these names, root first. */
    struct bytes focus;         /* Stacks with a frame that matches. */
    struct bytes ignore;        /* Stacks with no frame that matches. */
    struct bytes hide;          /* Takes matching frames out of the stacks that remain. */
};

/* How profiles combine over time. The last three are for snapshots, such as live heap: they add
 * across processes first. The caller chooses; see profile_type_usual_kind() and LABEL_KIND. */
enum aggregation {
    AGGREGATE_SUM,
    AGGREGATE_AVERAGE, /* Series only: sums, with the counts to divide them by. */
    AGGREGATE_MEAN,    /* Weighted by time, over the time that any selected snapshot covers. */
    AGGREGATE_PEAK,    /* At the instant when the total is highest. */
    AGGREGATE_LAST,    /* At the instant of the latest snapshot. */
};

/* Trees and stacks */

struct tree_options {
    enum aggregation aggregation;
    enum grouping grouping;
    struct text_list root_labels; /* Each puts a frame "name=value" above the stacks, in order. */
    size_t max_nodes; /* If not 0, the tree is good only for tree_truncate() to as many. */
};

/* The whole tree. tree.h truncates and compares. */
bool engine_tree(struct engine *engine, struct engine_context *context,
                 const struct selection *selection, const struct tree_options *options,
                 struct tree *out, struct err *err) MUST_USE;

/* The same samples with all their detail. It reads rows, never sums, and so costs more. */
bool engine_stacks(struct engine *engine, struct engine_context *context,
                   const struct selection *selection, enum aggregation aggregation,
                   struct stack_set *out, struct err *err) MUST_USE;

/* Series */

enum event_kind {
    EVENTS_NONE,
    EVENTS_PROFILES,
    EVENTS_SPANS,
};

/* How long after its profile's time a sample may have been taken, and still be on a timeline. */
#define LONGEST_RECORDING_NS NS_PER_HOUR

/* Step k is [origin + k * step, origin + (k + 1) * step), cut to the selection's range. For totals
 * by label value, leave step_ns 0: the range is then one step. */
struct series_options {
    int64_t origin_ns; /* Anywhere, also inside or after the range. */
    int64_t step_ns;
    struct text_list group_by; /* Series, derived and sample labels. */
    enum aggregation aggregation;
    /* Groups share the time that a mean divides by, and the instant of a peak or last, so that they
     * add up to the whole. With this, each is what it would be if selected alone; a peak or last
     * then costs a query for each. It suits services. */
    bool apart;
    struct bytes function;     /* Only the cost of this function, recursion counted once. */
    enum event_kind exemplars; /* With sums and averages. */
    /* A timeline: each sample counts at its own time, and those without one not at all. Sums. */
    bool sample_times;
};

struct point {
    int64_t time_ns; /* origin + k * step; with one step, the range's start. */
    int64_t value;   /* With a function, its total. */
    int64_t self;    /* Only with a function. */
    uint64_t count;  /* Only for AGGREGATE_AVERAGE: the profiles that make up the value. */
    const struct event *exemplar; /* The largest of the step, or NULL. */
};

struct time_series {
    struct labels labels; /* Those of group_by that it has. */
    struct point *points; /* In time order. A step whose values are zero has none. */
    size_t point_count;
    __int128 sum; /* Of the points' values. */
};

struct series_result {
    struct time_series *series; /* By descending sum, then by labels. */
    size_t count;
    const struct labels *label_sets; /* What exemplars' `group` and `labels` index. */
    int64_t covered_ms;              /* Of a mean: how much of the range the snapshots stand for. */
};

bool engine_series(struct engine *engine, struct engine_context *context,
                   const struct selection *selection, const struct series_options *options,
                   struct series_result *out, struct err *err) MUST_USE;

/* Every profile or span with its value, for heatmaps. One whose samples fall into several groups
 * comes once for each. */
struct event_result {
    struct event *events; /* By time. None has the value 0. */
    size_t count;
    const struct labels *label_sets; /* What `group` and `labels` index. */
    size_t label_set_count;
};

bool engine_events(struct engine *engine, struct engine_context *context,
                   const struct selection *selection, enum event_kind kind,
                   struct text_list group_by, struct event_result *out, struct err *err) MUST_USE;

/* Listings. They use the type, the selectors and the range alone, and see series, derived and
 * sample labels. A series counts when it has a profile in the range. */

/* Sorted and distinct, each followed by a NUL. */
bool engine_label_names(struct engine *engine, struct engine_context *context,
                        const struct selection *selection, struct text_list *out, struct err *err)
    MUST_USE;
bool engine_label_values(struct engine *engine, struct engine_context *context,
                         const struct selection *selection, struct bytes name,
                         struct text_list *out, struct err *err) MUST_USE;

/* A name that listings know when asked for it: "delta", "cumulative" or "snapshot". */
#define LABEL_KIND BYTES("__kind__")

struct label_set_list {
    const struct labels *items;
    size_t count;
};

/* The sorted, distinct label sets, cut down to `names` if there are any. That may leave an empty
 * one. Names and values are followed by a NUL here and in every other result. */
bool engine_label_sets(struct engine *engine, struct engine_context *context,
                       const struct selection *selection, struct text_list names,
                       struct label_set_list *out, struct err *err) MUST_USE;

/* Search */

struct function_cost {
    struct bytes name;
    int64_t self;
    int64_t total; /* Recursion is counted once. */
};

struct service_cost {
    struct bytes service;
    int64_t total;        /* Of all that was selected from it. */
    int64_t matched;      /* Of its stacks with any matching frame, each once: a library's cost. */
    int64_t matched_self; /* Of those that end in one. */
    struct function_cost *functions; /* By descending total, then by name. */
    size_t function_count;
};

struct search_result {
    struct service_cost *services; /* Those with a match, by descending `matched`, then by name. */
    size_t count;
    int64_t total; /* Of all that was selected, in any service. */
};

/* What the functions that match `expression`, which is not anchored, cost in each service. */
bool engine_search(struct engine *engine, struct engine_context *context,
                   const struct selection *selection, struct bytes expression,
                   enum aggregation aggregation, struct search_result *out, struct err *err)
    MUST_USE;
