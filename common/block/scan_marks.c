/* Finds what no dataset can know alone: which of its rows another holds too, and how long each
 * snapshot stands for. It reads rows without their samples, an hour at a time, and for duplicates
 * only where datasets overlap. */
#include "common/base/hash.h"
#include "common/base/sort.h"
#include "common/block/cadence.h"
#include "common/block/cursor.h"
#include "common/block/fields.h"
#include "common/block/scanned.h"

#define AHEAD_BYTES (256 * KIB)

struct sighting {
    int64_t time_ns;
    uint64_t identity;
    int64_t duration_ns;
    uint32_t dataset;
    uint32_t source;
    struct mark mark; /* With the stored weight. */
};

/* One process's snapshots of one series. */
struct sender {
    struct cadence cadence;
    uint32_t waiting; /* The newest of its rows that await the gap after them, plus one. */
};

struct waiting {
    struct sighting sighting;
    uint32_t next;
};

struct walk {
    struct cursor cursor;
    uint8_t *wants;
    size_t next_chunk;
    uint64_t *label_hashes; /* By series, for weights. */
};

struct marker {
    struct arena *arena; /* For the marks. */
    struct arena *scratch;
    struct scanned *datasets;
    size_t count;
    bool weights;
    VEC(struct time_range) spans; /* Where to look: ascending and apart. */
    struct walk *walks;
    VEC(struct sighting) sightings;
    struct intern sender_keys;
    VEC(struct sender) senders;
    VEC(struct waiting) waiting;
    struct scan_stats *stats;
};

static int compare_ranges(const void *a, const void *b)
{
    return COMPARE(((const struct time_range *)a)->from_ns,
                   ((const struct time_range *)b)->from_ns);
}

static bool find_overlaps(struct marker *m, struct time_range horizon)
{
    struct time_range *ranges = ARENA_ARRAY(m->scratch, struct time_range, m->count);
    if (!ranges)
        return false;
    for (size_t i = 0; i < m->count; i++)
        ranges[i] = m->datasets[i].dataset.range;
    SORT(ranges, m->count, compare_ranges);
    int64_t reached_ns = ranges[0].to_ns;
    for (size_t i = 1; i < m->count; i++) {
        struct time_range span = {MAX(ranges[i].from_ns, horizon.from_ns),
                                  MIN(MIN(ranges[i].to_ns, reached_ns), horizon.to_ns)};
        reached_ns = MAX(reached_ns, ranges[i].to_ns);
        if (span.from_ns >= span.to_ns)
            continue;
        if (m->spans.count && span.from_ns <= m->spans.items[m->spans.count - 1].to_ns)
            range_extend(&m->spans.items[m->spans.count - 1], span);
        else if (!VEC_PUSH(m->scratch, &m->spans, span))
            return false;
    }
    return true;
}

static bool in_spans(const struct marker *m, struct time_range range)
{
    size_t from = 0;
    for (size_t to = m->spans.count; from < to;) {
        size_t middle = from + (to - from) / 2;
        if (m->spans.items[middle].to_ns <= range.from_ns)
            from = middle + 1;
        else
            to = middle;
    }
    return from < m->spans.count && m->spans.items[from].from_ns < range.to_ns;
}

static bool start_walk(struct marker *m, size_t index)
{
    const struct scanned *scanned = &m->datasets[index];
    const struct dataset *dataset = &scanned->dataset;
    struct walk *walk = &m->walks[index];
    walk->wants = ARENA_ARRAY(m->scratch, uint8_t, dataset->chunks.count);
    walk->label_hashes = ARENA_ARRAY(m->scratch, uint64_t, m->weights ? dataset->series.count : 0);
    if (!walk->wants || !walk->label_hashes)
        return false;
    for (size_t i = 0; i < dataset->chunks.count; i++) {
        const struct chunk *chunk = &dataset->chunks.items[i];
        if (scanned->columns[chunk->group] >= 0 && in_spans(m, chunk->range))
            walk->wants[i] = WANT_ROWS;
    }
    for (size_t i = 0; m->weights && i < dataset->series.count; i++)
        walk->label_hashes[i] = labels_hash(dataset->series.items[i].labels, 0);
    cursor_init(&walk->cursor, m->scratch, dataset, walk->wants, AHEAD_BYTES);
    return true;
}

/* The hour of its next wanted chunk, or INT64_MAX. */
static int64_t next_hour(struct walk *walk)
{
    const struct dataset *dataset = walk->cursor.dataset;
    while (walk->next_chunk < dataset->chunks.count && !walk->wants[walk->next_chunk])
        walk->next_chunk++;
    if (walk->next_chunk < dataset->chunks.count)
        return hour_of(dataset->chunks.items[walk->next_chunk].range.from_ns);
    cursor_release(&walk->cursor);
    return INT64_MAX;
}

static bool gather(struct marker *m, uint32_t index, int64_t hour, struct err *err)
{
    struct walk *walk = &m->walks[index];
    for (; next_hour(walk) == hour; walk->next_chunk++) {
        if (!cursor_open(&walk->cursor, walk->next_chunk, err))
            return false;
        uint32_t row_count = walk->cursor.dataset->chunks.items[walk->next_chunk].row_count;
        for (uint32_t i = 0; i < row_count; i++) {
            const struct row *row = &walk->cursor.rows[i];
            struct sighting sighting = {
                .time_ns = row->time_ns,
                .identity = row->identity,
                .duration_ns = row->duration_ns,
                .dataset = index,
                .source = row->source,
                .mark = {(uint32_t)walk->next_chunk, i, row->series, false, row->weight_ms},
            };
            if (in_spans(m, (struct time_range){row->time_ns, row->time_ns + 1}) &&
                !VEC_PUSH(m->scratch, &m->sightings, sighting))
                return arena_error(m->scratch, err);
        }
    }
    return true;
}

static int compare_sightings(const void *left, const void *right)
{
    const struct sighting *a = left;
    const struct sighting *b = right;
    if (a->time_ns != b->time_ns)
        return COMPARE(a->time_ns, b->time_ns);
    return a->identity != b->identity ? COMPARE(a->identity, b->identity)
                                      : COMPARE(a->dataset, b->dataset);
}

/* A retry that was relabeled differently is kept or dropped just as a merge would. Between equals,
 * keeping the one in the larger dataset leaves its sums usable. */
static bool is_preferred(const struct marker *m, const struct sighting *a, const struct sighting *b)
{
    const struct dataset *in_a = &m->datasets[a->dataset].dataset;
    const struct dataset *in_b = &m->datasets[b->dataset].dataset;
    const struct series *of_a = &in_a->series.items[a->mark.series];
    const struct series *of_b = &in_b->series.items[b->mark.series];
    int order =
        column_group_compare(&in_a->groups.items[of_a->group], &in_b->groups.items[of_b->group]);
    if (order == 0)
        order = labels_compare(of_a->labels, of_b->labels);
    return order ? order < 0 : in_a->sums.count > in_b->sums.count;
}

static bool set_weight(struct marker *m, const struct sighting *sighting, uint32_t weight_ms)
{
    struct mark mark = sighting->mark;
    mark.weight_ms = weight_ms;
    return weight_ms == sighting->mark.weight_ms ||
           VEC_PUSH(m->arena, &m->datasets[sighting->dataset].marks, mark);
}

static bool release_waiting(struct marker *m, struct sender *sender, uint32_t gap_ms)
{
    for (; sender->waiting; sender->waiting = m->waiting.items[sender->waiting - 1].next)
        if (!set_weight(m, &m->waiting.items[sender->waiting - 1].sighting,
                        gap_ms ? gap_ms : SNAPSHOT_MAX_WEIGHT_MS))
            return false;
    return true;
}

static bool weigh(struct marker *m, const struct sighting *sighting)
{
    const struct scanned *scanned = &m->datasets[sighting->dataset];
    struct row row = {.series = sighting->mark.series,
                      .time_ns = sighting->time_ns,
                      .duration_ns = sighting->duration_ns};
    uint32_t column = (uint32_t)scanned->columns[scanned->dataset.series.items[row.series].group];
    if (!sieve_verdict(&scanned->sieve, row.series, column)->possible ||
        erasures_reach_row(&scanned->erasures, &row, column) == REACH_ALL)
        return true;

    uint64_t key = hash_bytes(scanned->dataset.sources.items[sighting->source],
                              m->walks[sighting->dataset].label_hashes[row.series]);
    uint32_t id;
    if (!intern_add(&m->sender_keys, INTERN_KEY(key), &id) ||
        (id == m->senders.count && !VEC_PUSH(m->scratch, &m->senders, (struct sender){0})))
        return false;
    struct sender *sender = &m->senders.items[id];
    int64_t latest_ms = sender->cadence.latest_ms;
    cadence_advance(&sender->cadence, &row);
    if (sender->cadence.latest_ms != latest_ms &&
        !release_waiting(m, sender, sender->cadence.gap_ms))
        return false;
    if (!cadence_awaits_next(&sender->cadence, &row))
        return set_weight(m, sighting, cadence_weight(&sender->cadence, &row));
    if (!VEC_PUSH(m->scratch, &m->waiting, (struct waiting){*sighting, sender->waiting}))
        return false;
    sender->waiting = (uint32_t)m->waiting.count;
    return true;
}

static bool judge_sightings(struct marker *m)
{
    struct sighting *all = m->sightings.items;
    SORT(all, m->sightings.count, compare_sightings);
    for (size_t start = 0, end = 0; start < m->sightings.count; start = end) {
        size_t kept = start;
        for (end++; end < m->sightings.count && all[end].time_ns == all[start].time_ns &&
                    all[end].identity == all[start].identity;
             end++)
            if (is_preferred(m, &all[end], &all[kept]))
                kept = end;
        for (size_t i = start; i < end; i++) {
            all[i].mark.duplicate = i != kept;
            if (i != kept && !VEC_PUSH(m->arena, &m->datasets[all[i].dataset].marks, all[i].mark))
                return false;
        }
        m->stats->duplicates += end - start - 1;
        if (m->weights && !weigh(m, &all[kept]))
            return false;
    }
    m->sightings.count = 0;
    return true;
}

static bool walk_hours(struct marker *m, struct err *err)
{
    for (;;) {
        int64_t hour = INT64_MAX;
        for (size_t i = 0; i < m->count; i++) {
            int64_t next = next_hour(&m->walks[i]);
            hour = MIN(hour, next);
        }
        if (hour == INT64_MAX)
            break;
        for (uint32_t i = 0; i < m->count; i++)
            if (!gather(m, i, hour, err))
                return false;
        if (!judge_sightings(m))
            return arena_error(m->arena, err);
    }
    VEC_EACH(sender, &m->senders)
        if (!release_waiting(m, sender, 0))
            return arena_error(m->arena, err);
    return true;
}

static int compare_marks(const void *left, const void *right)
{
    const struct mark *a = left;
    const struct mark *b = right;
    return a->chunk != b->chunk ? COMPARE(a->chunk, b->chunk) : COMPARE(a->row, b->row);
}

bool scanned_mark(struct arena *arena, struct scanned *datasets, size_t count,
                  const struct scan_query *query, struct scan_stats *stats, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct marker m = {
        .arena = arena,
        .scratch = &scratch,
        .datasets = datasets,
        .count = count,
        .weights = query->needs & SCAN_WEIGHTS,
        .sender_keys.arena = &scratch,
        .stats = stats,
    };
    struct time_range horizon = scan_horizon(query);
    if (m.weights ? !VEC_PUSH(&scratch, &m.spans, horizon) : !find_overlaps(&m, horizon))
        return arena_error(&scratch, err);
    if (m.spans.count == 0)
        return true;

    m.walks = ARENA_ARRAY(&scratch, struct walk, count);
    size_t started = 0;
    while (m.walks && started < count && start_walk(&m, started))
        started++;
    bool ok = started == count ? walk_hours(&m, err) : arena_error(&scratch, err);
    for (size_t i = 0; i < started; i++) {
        cursor_release(&m.walks[i].cursor);
        SORT(datasets[i].marks.items, datasets[i].marks.count, compare_marks);
    }
    return ok;
}
