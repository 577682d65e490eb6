#include "common/block/adder.h"

#include "common/block/fields.h"

/* One node's values, or one label set's of that node. Entry 0 is never used. */
struct entry {
    uint32_t label_set;
    uint32_t next; /* Of the same node. */
};

struct adder {
    struct arena *arena;
    const struct dataset *dataset;
    uint32_t *first_entry; /* By node. All zero between runs. */
    bool *included;        /* By series. All false between runs. */
    struct sample_space row_space;
    struct sample_space sum_space;
};

struct run {
    struct adder *adder;
    struct arena *arena;
    struct sum *sum;
    uint32_t column_count;
    bool weighted;
    size_t max_samples;
    bool fits;
    struct intern labelled_keys; /* Node and label set; numbered as the entries, less one. */
    VEC(struct entry) entries;
    VEC(int64_t) values; /* column_count for each entry. */
    VEC(__int128) weighted_values;
};

struct adder *adder_new(struct arena *arena, const struct dataset *dataset)
{
    struct adder *adder = ARENA_NEW(arena, struct adder);
    if (!adder)
        return NULL;
    *adder = (struct adder){
        .arena = arena,
        .dataset = dataset,
        .first_entry = ARENA_ARRAY(arena, uint32_t, dataset->node_count),
        .included = ARENA_ARRAY(arena, bool, dataset->series.count),
        .row_space.arena = arena,
        .sum_space.arena = arena,
    };
    return adder->first_entry && adder->included ? adder : NULL;
}

unsigned sum_parts(const struct column_group *group)
{
    return ((1U << group->count) - 1) | (column_group_has_snapshot(group) ? SAMPLES_WEIGHTED : 0);
}

static size_t first_chunk_from(const struct dataset *dataset, int64_t hour)
{
    size_t from = 0;
    for (size_t to = dataset->chunks.count; from < to;) {
        size_t middle = from + (to - from) / 2;
        if (hour_of(dataset->chunks.items[middle].range.from_ns) < hour)
            from = middle + 1;
        else
            to = middle;
    }
    return from;
}

void dataset_hour_chunks(const struct dataset *dataset, int64_t hour, size_t *from, size_t *to)
{
    *from = first_chunk_from(dataset, hour);
    *to = first_chunk_from(dataset, hour + 1);
}

static bool add_entry(struct run *run, struct entry entry)
{
    if (!VEC_PUSH(run->arena, &run->entries, entry))
        return false;
    for (uint32_t i = 0; i < run->column_count; i++)
        if (!VEC_PUSH(run->arena, &run->values, 0) ||
            (run->weighted && !VEC_PUSH(run->arena, &run->weighted_values, 0)))
            return false;
    return true;
}

static bool find_entry(struct run *run, uint32_t node, uint32_t label_set, uint32_t *entry)
{
    uint32_t *first = &run->adder->first_entry[node];
    if (run->sum->labelled) {
        uint64_t key = (uint64_t)node << 32 | label_set;
        if (!intern_add(&run->labelled_keys, INTERN_KEY(key), entry))
            return false;
        ++*entry;
    } else {
        *entry = *first ? *first : (uint32_t)run->entries.count;
    }
    if (*entry < run->entries.count)
        return true;
    if (!add_entry(run, (struct entry){run->sum->labelled ? label_set : 0, *first}))
        return false;
    *first = *entry;
    return true;
}

static bool add_row(struct run *run, const struct row *row, const struct samples *samples)
{
    bool overflow = false;
    for (size_t i = 0; i < samples->count; i++) {
        uint32_t entry;
        if (!find_entry(run, samples->nodes[i], samples->label_sets ? samples->label_sets[i] : 0,
                        &entry))
            return false;
        for (uint32_t column = 0; column < run->column_count; column++) {
            size_t at = (size_t)entry * run->column_count + column;
            int64_t value = samples->values[column][i];
            overflow |=
                __builtin_add_overflow(run->values.items[at], value, &run->values.items[at]);
            if (run->weighted)
                run->weighted_values.items[at] += (__int128)value * row->weight_ms;
        }
    }
    struct sum *sum = run->sum;
    for (uint32_t column = 0; column < run->column_count; column++)
        overflow |=
            __builtin_add_overflow(sum->totals[column], row->totals[column], &sum->totals[column]);
    sum->row_count++;
    range_extend(&sum->range, (struct time_range){row->time_ns, row->time_ns + 1});
    run->fits = !overflow && run->entries.count - 1 <= run->max_samples;
    return true;
}

static bool includes_any(const struct adder *adder, struct id_list series)
{
    for (uint32_t i = 0; i < series.count; i++)
        if (adder->included[series.items[i]])
            return true;
    return false;
}

static bool add_chunks(struct run *run, size_t from, size_t to, struct err *err)
{
    struct adder *adder = run->adder;
    SCOPED_CURSOR struct cursor cursor;
    cursor_init(&cursor, run->arena, adder->dataset, NULL, MIB);
    for (size_t c = from; c < to && run->fits; c++) {
        const struct chunk *chunk = &adder->dataset->chunks.items[c];
        if (!includes_any(adder, chunk->series))
            continue;
        if (!cursor_open(&cursor, c, err))
            return false;
        for (uint32_t i = 0; i < chunk->row_count && run->fits; i++) {
            struct samples samples;
            if (!adder->included[cursor.rows[i].series])
                continue;
            if (!cursor_samples(&cursor, i, SAMPLES_ALL_COLUMNS, &adder->row_space, &samples, err))
                return false;
            if (!add_row(run, &cursor.rows[i], &samples))
                return arena_error(run->arena, err);
        }
    }
    return true;
}

static bool list_samples(const struct run *run, struct samples *out)
{
    struct adder *adder = run->adder;
    if (!sample_space_take(&adder->sum_space, run->entries.count - 1,
                           sum_parts(&adder->dataset->groups.items[run->sum->group]), out))
        return false;
    size_t at = 0;
    for (uint32_t node = 0; node < adder->dataset->node_count; node++) {
        for (uint32_t e = adder->first_entry[node]; e; e = run->entries.items[e].next, at++) {
            out->nodes[at] = node;
            out->label_sets[at] = run->entries.items[e].label_set;
            for (uint32_t column = 0; column < run->column_count; column++) {
                size_t from = (size_t)e * run->column_count + column;
                out->values[column][at] = run->values.items[from];
                if (run->weighted)
                    out->weighted[column][at] = run->weighted_values.items[from];
            }
        }
    }
    run->sum->sample_count = (uint32_t)at;
    return true;
}

static void include(struct adder *adder, struct id_list series, bool included)
{
    for (uint32_t i = 0; i < series.count; i++)
        adder->included[series.items[i]] = included;
}

bool adder_run(struct adder *adder, struct sum *sum, size_t max_samples, struct samples *samples,
               bool *fits, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(adder->arena);
    const struct dataset *dataset = adder->dataset;
    const struct column_group *group = &dataset->groups.items[sum->group];
    struct run run = {
        .adder = adder,
        .arena = &scratch,
        .sum = sum,
        .column_count = group->count,
        .weighted = column_group_has_snapshot(group),
        .max_samples = max_samples,
        .fits = true,
        .labelled_keys.arena = &scratch,
    };
    size_t from = 0;
    size_t to = dataset->chunks.count;
    if (!sum->whole)
        dataset_hour_chunks(dataset, hour_of(sum->range.from_ns), &from, &to);
    *sum = (struct sum){sum->group, sum->whole, sum->labelled, .series = sum->series};
    if (!add_entry(&run, (struct entry){0}))
        return arena_error(&scratch, err);

    include(adder, sum->series, true);
    bool ok = add_chunks(&run, from, to, err) &&
              (!run.fits || list_samples(&run, samples) || arena_error(adder->arena, err));
    include(adder, sum->series, false);
    memset(adder->first_entry, 0, dataset->node_count * sizeof *adder->first_entry);
    *fits = run.fits;
    return ok;
}
