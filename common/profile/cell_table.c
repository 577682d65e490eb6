/* Encoded, a table is five lists of varints, each after its count: label sets, cells with their
 * exemplars, other events, snapshots, and covered spans. */
#include "common/profile/cell_table.h"

#include "common/profile/paths.h"

bool cell_table_init(struct cell_table *table, struct arena *arena)
{
    *table = (struct cell_table){.arena = arena, .cell_keys.arena = arena};
    return label_sets_init(&table->label_sets, arena);
}

struct cell *cell_table_at(struct cell_table *table, uint32_t group, uint32_t step)
{
    struct cell *latest = table->cells.count ? &table->cells.items[table->latest_cell] : NULL;
    if (latest && latest->group == group && latest->step == step)
        return latest;
    uint64_t key = (uint64_t)group << 32 | step;
    if (!VEC_RESERVE(table->arena, &table->cells, 1) ||
        !intern_add(&table->cell_keys, INTERN_KEY(key), &table->latest_cell))
        return NULL;
    if (table->latest_cell == table->cells.count)
        table->cells.items[table->cells.count++] = (struct cell){.group = group, .step = step};
    return &table->cells.items[table->latest_cell];
}

bool cell_table_cover(struct cell_table *table, uint32_t group, struct time_range span)
{
    while (table->covered.count <= group)
        if (!VEC_PUSH(table->arena, &table->covered, (struct coverage){.arena = table->arena}))
            return false;
    return coverage_add(&table->covered.items[group], span);
}

bool cell_prefers(const struct cell_table *table, const struct cell *cell,
                  const struct event *event)
{
    if (!cell->exemplar)
        return true;
    const struct event *best = &table->events.items[cell->exemplar - 1];
    int order = COMPARE(best->value, event->value);
    if (order == 0)
        order = profile_id_compare(&event->profile, &best->profile);
    return (order ? order : memcmp(&event->span, &best->span, sizeof best->span)) < 0;
}

bool cell_set_exemplar(struct cell_table *table, struct cell *cell, const struct event *event)
{
    if (cell->exemplar)
        table->events.items[cell->exemplar - 1] = *event;
    else if (VEC_PUSH(table->arena, &table->events, *event))
        cell->exemplar = (uint32_t)table->events.count;
    return cell->exemplar != 0;
}

static void encode_labels(struct labels labels, struct buffer *out)
{
    buffer_varint(out, labels.count);
    for (size_t i = 0; i < labels.count; i++) {
        buffer_sized(out, labels.items[i].name);
        buffer_sized(out, labels.items[i].value);
    }
}

static void encode_profile(struct profile_id profile, struct buffer *out)
{
    buffer_u64(out, (uint64_t)profile.time_ns);
    buffer_u64(out, profile.identity);
}

static void encode_event(const struct event *event, struct buffer *out)
{
    static const struct span_id no_span;
    bool is_span = memcmp(&event->span, &no_span, sizeof no_span) != 0;
    encode_profile(event->profile, out);
    buffer_zigzag(out, event->value);
    buffer_varint(out, event->group);
    buffer_varint(out, event->labels);
    buffer_byte(out, is_span);
    if (is_span) {
        buffer_append(out, INTERN_KEY(event->span));
        buffer_append(out, INTERN_KEY(event->trace));
    }
}

static void encode_covered(const struct cell_table *table, struct buffer *out)
{
    size_t count = 0;
    VEC_EACH(coverage, &table->covered)
        count += coverage->spans.count;
    buffer_varint(out, count);
    VEC_EACH(coverage, &table->covered) {
        VEC_EACH(span, &coverage->spans) {
            buffer_varint(out, (size_t)(coverage - table->covered.items));
            buffer_zigzag(out, span->from_ns);
            buffer_zigzag(out, span->to_ns);
        }
    }
}

void cell_table_encode(const struct cell_table *table, struct buffer *out)
{
    buffer_varint(out, table->label_sets.sets.count);
    VEC_EACH(labels, &table->label_sets.sets)
        encode_labels(*labels, out);

    buffer_varint(out, table->cells.count);
    VEC_EACH(cell, &table->cells) {
        buffer_varint(out, cell->group);
        buffer_varint(out, cell->step);
        buffer_wide(out, cell->value);
        buffer_wide(out, cell->self);
        buffer_varint(out, cell->count);
        buffer_byte(out, cell->exemplar != 0);
        if (cell->exemplar)
            encode_event(&table->events.items[cell->exemplar - 1], out);
    }

    /* A table that has cells has no events but their exemplars. */
    size_t event_count = table->cells.count ? 0 : table->events.count;
    buffer_varint(out, event_count);
    for (size_t i = 0; i < event_count; i++)
        encode_event(&table->events.items[i], out);

    buffer_varint(out, table->snapshots.count);
    VEC_EACH(snapshot, &table->snapshots) {
        encode_profile(snapshot->profile, out);
        buffer_u64(out, snapshot->process);
        buffer_zigzag(out, snapshot->total);
        buffer_zigzag(out, snapshot->value);
        buffer_zigzag(out, snapshot->self);
        buffer_varint(out, snapshot->group);
        buffer_varint(out, (uint64_t)snapshot->weight_ms << 1 | snapshot->stated);
    }
    encode_covered(table, out);
}

struct merge {
    struct cell_table *table;
    struct reader r;
    struct arena *scratch;
    VEC(uint32_t) sets; /* Their numbers in the table. */
    VEC(struct label) labels;
    uint32_t step_count;
    struct err *err;
};

static bool read_set(struct merge *m, uint32_t *out)
{
    if (!reader_index(&m->r, m->sets.count, out))
        return false;
    *out = m->sets.items[*out];
    return true;
}

static bool read_profile(struct merge *m, struct profile_id *out)
{
    uint64_t time_ns;
    if (!reader_u64(&m->r, &time_ns) || time_ns > GRID_LAST_NS + NS_PER_HOUR)
        return false;
    out->time_ns = (int64_t)time_ns;
    return reader_u64(&m->r, &out->identity);
}

static bool read_event(struct merge *m, struct event *out)
{
    uint32_t is_span;
    struct bytes span, trace;
    *out = (struct event){0};
    if (!read_profile(m, &out->profile) || !reader_zigzag(&m->r, &out->value) ||
        !read_set(m, &out->group) || !read_set(m, &out->labels) ||
        !reader_index(&m->r, 2, &is_span))
        return false;
    if (!is_span)
        return true;
    if (!reader_take(&m->r, sizeof out->span, &span) ||
        !reader_take(&m->r, sizeof out->trace, &trace))
        return false;
    memcpy(&out->span, span.data, sizeof out->span);
    memcpy(&out->trace, trace.data, sizeof out->trace);
    return true;
}

static bool merge_label_set(struct merge *m)
{
    uint32_t count, id;
    if (!reader_count(&m->r, &count))
        return answer_malformed(m->err);
    for (m->labels.count = 0; m->labels.count < count;) {
        struct label label = {0};
        if (!reader_sized(&m->r, &label.name) || !reader_sized(&m->r, &label.value))
            return answer_malformed(m->err);
        if (!VEC_PUSH(m->scratch, &m->labels, label))
            return arena_error(m->scratch, m->err);
    }
    return (label_sets_add(&m->table->label_sets, labels_normalize(m->labels.items, count), &id) &&
            VEC_PUSH(m->scratch, &m->sets, id)) ||
           arena_error(m->table->arena, m->err);
}

static bool merge_cell(struct merge *m)
{
    struct cell read;
    struct event event;
    if (!read_set(m, &read.group) || !reader_index(&m->r, m->step_count, &read.step) ||
        !reader_wide(&m->r, &read.value) || !reader_wide(&m->r, &read.self) ||
        !reader_varint(&m->r, &read.count) || !reader_index(&m->r, 2, &read.exemplar) ||
        (read.exemplar && !read_event(m, &event)))
        return answer_malformed(m->err);
    struct cell *cell = cell_table_at(m->table, read.group, read.step);
    if (!cell || (read.exemplar && cell_prefers(m->table, cell, &event) &&
                  !cell_set_exemplar(m->table, cell, &event)))
        return arena_error(m->table->arena, m->err);
    cell_add(cell, read.value, read.self, read.count);
    return true;
}

static bool merge_event(struct merge *m)
{
    struct event event;
    if (!read_event(m, &event))
        return answer_malformed(m->err);
    return VEC_PUSH(m->table->arena, &m->table->events, event) ||
           arena_error(m->table->arena, m->err);
}

static bool merge_snapshot(struct merge *m)
{
    struct snapshot snapshot = {0};
    uint32_t weight;
    if (!read_profile(m, &snapshot.profile) || !reader_u64(&m->r, &snapshot.process) ||
        !reader_zigzag(&m->r, &snapshot.total) || !reader_zigzag(&m->r, &snapshot.value) ||
        !reader_zigzag(&m->r, &snapshot.self) || !read_set(m, &snapshot.group) ||
        !reader_index(&m->r, 2 * NS_PER_HOUR / NS_PER_MS, &weight))
        return answer_malformed(m->err);
    snapshot.weight_ms = weight >> 1;
    snapshot.stated = weight & 1;
    return VEC_PUSH(m->table->arena, &m->table->snapshots, snapshot) ||
           arena_error(m->table->arena, m->err);
}

static bool merge_span(struct merge *m)
{
    uint32_t group;
    struct time_range span;
    if (!read_set(m, &group) || !reader_zigzag(&m->r, &span.from_ns) ||
        !reader_zigzag(&m->r, &span.to_ns))
        return answer_malformed(m->err);
    return cell_table_cover(m->table, group, span) || arena_error(m->table->arena, m->err);
}

static bool merge_list(struct merge *m, bool (*merge_item)(struct merge *m))
{
    uint32_t count;
    if (!reader_count(&m->r, &count))
        return answer_malformed(m->err);
    for (uint32_t i = 0; i < count; i++)
        if (!merge_item(m))
            return false;
    return true;
}

bool cell_table_merge(struct cell_table *table, struct bytes encoded, uint32_t step_count,
                      struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(table->arena);
    struct merge m = {table, reader_of(encoded), &scratch, .step_count = step_count, .err = err};
    return merge_list(&m, merge_label_set) && merge_list(&m, merge_cell) &&
           merge_list(&m, merge_event) && merge_list(&m, merge_snapshot) &&
           merge_list(&m, merge_span) && (!reader_left(&m.r) || answer_malformed(err));
}
