/* query.h: a unit's query and parts, checked and compiled, and the scans over them. */
#pragma once

#include "common/block/scan.h"
#include "common/profile/event.h"
#include "common/profile/grid.h"
#include "services/query-backend/named_stacks.h"
#include "services/query-backend/unit.h"

struct part {
    struct time_range range;
    struct dataset_ref *refs;
    size_t ref_count;
    struct deletion *deletions;
    size_t deletion_count;
};

struct query {
    const Backend__Query *wire;
    struct reads *reads;
    uint64_t tenant_hash;
    struct part *parts;
    size_t part_count;

    struct bytes type_id;
    struct selector selector;
    struct grid grid; /* One step, except in a series. */
    struct bytes *group_by;
    size_t group_by_count;

    /* Sorted. */
    struct profile_id *profile_ids;
    size_t profile_id_count;
    struct span_id *span_ids;
    size_t span_id_count;
    struct trace_id *trace_ids;
    size_t trace_id_count;

    /* NULL when not asked for. */
    const struct regex *focus;
    const struct regex *ignore;
    const struct regex *hide;
    const struct regex *search;

    /* A name to group by was found among a dataset's sample labels. See grouper.h. */
    bool groups_by_samples;

    struct named_stacks named; /* Of the dataset at hand. Without a reader, nothing is named. */

    struct scan_stats stats;
    enum type_kind kind;
    bool sampled;
    unsigned profilers;      /* Of enum profiler. */
    struct coverage covered; /* For a mean. */
};

static inline struct bytes wire_bytes(ProtobufCBinaryData data)
{
    return (struct bytes){data.data, data.len};
}

/* The query borrows the unit. Fails with ERR_INVALID on a request that contradicts itself. */
bool query_compile(struct arena *arena, struct unit *unit, struct query *out, struct err *err)
    MUST_USE;

/* Scans every part for the rows that the query selects. It adds to `needs` what the query itself
 * calls for, and refuses the sums that a list of profiles or a mean cannot use. For a mean it
 * fills `covered`. The visitor applies the filters on samples and stacks. */
bool query_scan(struct query *query, struct arena *arena, unsigned needs,
                const struct scan_visitor *visitor, struct err *err) MUST_USE;

/* For a visitor that has had a piece of the dataset, in place of dataset_load_stacks() and
 * dataset->node_count: symbols may have given it other stacks. */
bool query_load_stacks(const struct query *query, struct arena *scratch,
                       const struct dataset *dataset, bool detail, struct stack_table *out,
                       struct err *err) MUST_USE;

static inline uint32_t query_node_count(const struct query *query, const struct dataset *dataset)
{
    return query->named.is_loaded ? query->named.table.node_count : dataset->node_count;
}

static inline bool query_is_mean(const struct query *query)
{
    return query->wire->aggregation == BACKEND__AGGREGATION__AGGREGATION_MEAN;
}

static inline bool query_filters_links(const struct query *query)
{
    return query->span_id_count || query->trace_id_count;
}

/* Whether the sample belongs to the spans and traces that were asked for. */
bool query_accepts_link(const struct query *query, const struct scan_piece *piece, size_t sample);

/* The time that a row stands for, in a scan that has used no sums. */
struct time_range snapshot_stretch(const struct scan_piece *piece);

/* What a row of a mean weighs in one step. */
struct weighing {
    uint32_t step;
    int64_t weight_ms;
};

/* A snapshot stands for a stretch of time, and weighs in each step what it shares with it.
 *
 *     for (struct weighing w = {0}; query_weigh(query, piece, &w); w.step++)
 *
 * gives the steps in which a row's weight is not zero. */
bool query_weigh(const struct query *query, const struct scan_piece *piece, struct weighing *next);
