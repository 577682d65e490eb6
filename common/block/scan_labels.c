/* Lists series. Most are settled by their first or last row; rows are read for the others. */
#include "common/block/cursor.h"
#include "common/block/scanned.h"

#define AHEAD_BYTES (256 * KIB)

struct listing {
    const struct scanned *scanned;
    const struct scan_query *query;
    uint8_t *unsure; /* By series: the selected columns not yet seen in the range. */
    uint8_t *present;
};

static void witness(struct listing *l, uint32_t series, int64_t time_ns)
{
    struct row row = {.series = series, .time_ns = time_ns};
    if (!time_range_holds(l->query->range, time_ns))
        return;
    for (uint32_t column = 0; column < MAX_COLUMNS; column++)
        if (l->unsure[series] >> column & 1 &&
            erasures_reach_row(&l->scanned->erasures, &row, column) != REACH_ALL)
            l->present[series] |= 1U << column;
    l->unsure[series] &= ~l->present[series];
}

static void witness_ends(struct listing *l)
{
    const struct dataset *dataset = &l->scanned->dataset;
    for (uint32_t s = 0; s < dataset->series.count; s++) {
        const struct series *series = &dataset->series.items[s];
        if (!time_range_overlaps(series->range, l->query->range))
            continue;
        for (uint32_t column = 0; column < MAX_COLUMNS; column++)
            if (sieve_verdict(&l->scanned->sieve, s, column)->reach != REACH_NONE)
                l->unsure[s] |= series->columns_used & 1U << column;
        witness(l, s, series->range.from_ns);
        witness(l, s, series->range.to_ns - 1);
    }
}

static bool any_unsure(const struct listing *l, struct id_list series)
{
    for (uint32_t i = 0; i < series.count; i++)
        if (l->unsure[series.items[i]])
            return true;
    return false;
}

static bool witness_rows(struct listing *l, struct arena *arena, struct err *err)
{
    const struct dataset *dataset = &l->scanned->dataset;
    SCOPED_CURSOR struct cursor cursor;
    cursor_init(&cursor, arena, dataset, NULL, AHEAD_BYTES);
    for (size_t c = 0; c < dataset->chunks.count; c++) {
        const struct chunk *chunk = &dataset->chunks.items[c];
        if (!time_range_overlaps(chunk->range, l->query->range) || !any_unsure(l, chunk->series))
            continue;
        if (!cursor_open(&cursor, c, err))
            return false;
        for (uint32_t i = 0; i < chunk->row_count; i++)
            witness(l, cursor.rows[i].series, cursor.rows[i].time_ns);
    }
    return true;
}

static bool list_column(const struct listing *l, uint32_t index, uint32_t column,
                        scan_lister lister, void *context, struct err *err)
{
    const struct scanned *scanned = l->scanned;
    const struct series *series = &scanned->dataset.series.items[index];
    const struct column_group *group = &scanned->dataset.groups.items[series->group];
    struct time_range shared = {MAX(series->range.from_ns, l->query->range.from_ns),
                                MIN(series->range.to_ns, l->query->range.to_ns)};
    for (uint32_t i = 0; i < series->label_sets.count; i++) {
        uint32_t set = series->label_sets.items[i];
        struct scan_listing listing = {series, group->type_ids[column], group->kinds[column],
                                       scanned->dataset.label_sets.items[set]};
        if (sieve_passes(&scanned->sieve, sieve_verdict(&scanned->sieve, index, column), set) &&
            !erasures_cover(&scanned->erasures, index, column, set, shared) &&
            !lister(context, &listing, err))
            return false;
    }
    return true;
}

static bool list_dataset(struct arena *arena, const struct dataset_ref *ref,
                         const struct scan_query *query, scan_lister lister, void *context,
                         struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct scanned scanned;
    if (!scanned_open(&scratch, ref, query, &scanned, err))
        return false;
    size_t count = scanned.dataset.series.count;
    struct listing l = {&scanned, query, ARENA_ARRAY(&scratch, uint8_t, count),
                        ARENA_ARRAY(&scratch, uint8_t, count)};
    if (!l.unsure || !l.present)
        return arena_error(&scratch, err);
    witness_ends(&l);
    if (!witness_rows(&l, &scratch, err))
        return false;
    for (uint32_t s = 0; s < count; s++)
        for (uint32_t column = 0; column < MAX_COLUMNS; column++)
            if (l.present[s] >> column & 1 && !list_column(&l, s, column, lister, context, err))
                return false;
    return true;
}

bool scan_labels(struct arena *arena, const struct dataset_ref *refs, size_t ref_count,
                 const struct scan_query *query, scan_lister lister, void *context, struct err *err)
{
    for (const struct dataset_ref *ref = refs; ref < refs + ref_count; ref++)
        if (time_range_overlaps(dataset_ref_range(ref), query->range) &&
            (query->type_id.size == 0 || ref_has_type(ref, query->type_id)) &&
            !list_dataset(arena, ref, query, lister, context, err))
            return false;
    return true;
}
