#include "common/block/scanned.h"

bool ref_has_type(const struct dataset_ref *ref, struct bytes type_id)
{
    for (size_t i = 0; i < ref->where->n_types; i++)
        if (bytes_equal(bytes_of(ref->where->types[i]), type_id))
            return true;
    return false;
}

struct time_range scan_horizon(const struct scan_query *query)
{
    /* Gaps are measured in whole milliseconds. */
    int64_t margin_ns = query->needs & SCAN_WEIGHTS ? SNAPSHOT_MAX_WEIGHT_NS + NS_PER_MS : 0;
    return (struct time_range){MAX(query->range.from_ns, 0) - margin_ns,
                               MIN(query->range.to_ns, MAX_TIME_NS) + margin_ns};
}

bool scanned_open(struct arena *arena, const struct dataset_ref *ref,
                  const struct scan_query *query, struct scanned *out, struct err *err)
{
    *out = (struct scanned){0};
    struct dataset *dataset = &out->dataset;
    if (!dataset_open(arena, &ref->source, ref->where, dataset, err))
        return false;
    out->columns = ARENA_ARRAY(arena, int, dataset->groups.count);
    if (!out->columns)
        return arena_error(arena, err);
    for (size_t i = 0; i < dataset->groups.count; i++)
        out->columns[i] = column_group_find(&dataset->groups.items[i], query->type_id);
    return sieve_init(&out->sieve, arena, dataset, query->selector, query->type_id, err) &&
           erasures_find(arena, dataset, ref->last_deletion, query->deletions,
                         query->deletion_count, query->type_id, &out->erasures, err);
}
