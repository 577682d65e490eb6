#include "common/block/writer.h"

#include "common/base/sort.h"
#include "common/block/cadence.h"
#include "common/block/directory.h"
#include "common/block/fields.h"
#include "common/block/recode.h"
#include "common/block/rows.h"
#include "common/block/stack_pages.h"
#include "common/profile/unnamed.h"

/* A chunk is the least that a query for one series reads: about 100 KB. */
#define CHUNK_SAMPLES_TARGET (64 * KIB)
#define CHUNK_ROWS_TARGET (4 * KIB)

struct pair {
    uint32_t first;
    uint32_t second;
};

struct writer {
    struct arena arena;
    struct writer_options options;
    struct dataset dataset;
    size_t size_bytes;
    uint32_t *first_variant; /* The table's, if the chunks will be recoded. */

    struct intern group_keys;
    struct label_sets series_labels;
    struct intern series_keys; /* Pairs of group and series labels. */
    struct label_sets sample_labels;
    struct intern source_keys;
    struct intern cadence_keys; /* Pairs of series and source. */
    VEC(struct cadence) cadences;
    struct intern carried;      /* Pairs of series and sample label set. */
    VEC(uint32_t) last_carrier; /* By label set: its latest series plus one. Spares look-ups. */

    struct chunk chunk; /* The open one. */
    VEC(struct row) rows;
    struct sample_writer samples;
};

static bool list_coarse(struct writer *w, const struct stack_table *table)
{
    const struct writer_options *options = &w->options;
    bool *listed = NULL;
    for (const struct frame *f = table->frames; f < table->frames + table->frame_count; f++) {
        if (!frame_is_coarse(f, table->strings))
            continue;
        if (!listed && !(listed = ARENA_ARRAY(&w->arena, bool, table->string_count)))
            return false;
        if (listed[f->build_id])
            continue;
        listed[f->build_id] = true;
        struct bytes id = table->strings[f->build_id];
        struct coarse_binary binary = {
            .tried = options->tried ? options->tried(options->tried_context, id) : 0};
        if (!arena_copy(&w->arena, id, &binary.build_id) ||
            !VEC_PUSH(&w->arena, &w->dataset.coarse, binary))
            return false;
    }
    return true;
}

bool writer_new(struct arena *arena, const struct writer_options *options,
                const struct stack_table *table, struct writer **out, struct err *err)
{
    struct writer *w = *out = ARENA_NEW(arena, struct writer);
    if (!w)
        return arena_error(arena, err);
    w->arena = arena_child(arena);
    w->options = *options;
    w->dataset.service = options->service;
    w->group_keys.arena = w->series_keys.arena = w->source_keys.arena = &w->arena;
    w->cadence_keys.arena = w->carried.arena = &w->arena;
    sample_writer_init(&w->samples, &w->arena);
    uint32_t unknown;
    if (!label_sets_init(&w->series_labels, &w->arena) ||
        !label_sets_init(&w->sample_labels, &w->arena) ||
        !VEC_PUSH(&w->arena, &w->last_carrier, 0) ||
        !intern_borrow(&w->source_keys, BYTES(""), &unknown) || !list_coarse(w, table))
        return arena_error(arena, err);
    if (options->effort == EFFORT_FINAL) {
        size_t size = ((size_t)table->node_count + 1) * sizeof *w->first_variant;
        if (!(w->first_variant = arena_alloc(&w->arena, size)))
            return arena_error(arena, err);
        memcpy(w->first_variant, table->first_variant, size);
    }
    if (!stack_pages_write(&w->arena, table, options->effort, &w->dataset, err))
        return false;
    for (size_t i = 0; i < DATASET_PAGES; i++)
        w->size_bytes += w->dataset.pages[i].size;
    return true;
}

void writer_release(struct writer **writer)
{
    if (!*writer)
        return;
    sample_writer_release(&(*writer)->samples);
    arena_release(&(*writer)->arena);
    *writer = NULL;
}

size_t writer_size(const struct writer *writer)
{
    return writer->size_bytes;
}

bool writer_label_set(struct writer *writer, struct labels labels, uint32_t *id, struct err *err)
{
    if (!label_sets_add(&writer->sample_labels, labels, id) ||
        (*id == writer->last_carrier.count && !VEC_PUSH(&writer->arena, &writer->last_carrier, 0)))
        return arena_error(&writer->arena, err);
    return true;
}

int row_origin_compare(const struct row_origin *a, const struct row_origin *b)
{
    int order = COMPARE(hour_of(a->time_ns), hour_of(b->time_ns));
    if (order == 0 && a->group != b->group)
        order = column_group_compare(a->group, b->group);
    if (order == 0 && a->labels.items != b->labels.items)
        order = labels_compare(a->labels, b->labels);
    if (order == 0)
        order = COMPARE(a->time_ns, b->time_ns);
    return order ? order : COMPARE(a->identity, b->identity);
}

static bool number_group(struct writer *w, const struct column_group *group, uint32_t *id)
{
    struct buffer *key = &w->series_labels.scratch;
    key->size = 0;
    for (uint32_t i = 0; i < group->count; i++) {
        buffer_sized(key, group->type_ids[i]);
        buffer_byte(key, (uint8_t)group->kinds[i]);
    }
    struct column_group own = *group;
    own.ranking = (struct page){0};
    return !key->failed && intern_add(&w->group_keys, buffer_bytes(key), id) &&
           (*id < w->dataset.groups.count || VEC_PUSH(&w->arena, &w->dataset.groups, own));
}

static bool number_series(struct writer *w, const struct row_origin *origin, uint32_t *id)
{
    struct pair key;
    if (!number_group(w, origin->group, &key.first) ||
        !label_sets_add(&w->series_labels, origin->labels, &key.second) ||
        !intern_add(&w->series_keys, INTERN_KEY(key), id))
        return false;
    struct series series = {.labels = w->series_labels.sets.items[key.second], .group = key.first};
    return *id < w->dataset.series.count || VEC_PUSH(&w->arena, &w->dataset.series, series);
}

static bool weigh(struct writer *w, struct row *row)
{
    struct pair key = {row->series, row->source};
    uint32_t id;
    if (!intern_add(&w->cadence_keys, INTERN_KEY(key), &id) ||
        (id == w->cadences.count && !VEC_PUSH(&w->arena, &w->cadences, (struct cadence){0})))
        return false;
    cadence_advance(&w->cadences.items[id], row);
    row->weight_ms = cadence_weight(&w->cadences.items[id], row);
    return true;
}

static bool note_label_sets(struct writer *w, uint32_t series, const struct samples *samples)
{
    for (size_t i = 0; i < (samples->label_sets ? samples->count : 1); i++) {
        struct pair key = {series, samples->label_sets ? samples->label_sets[i] : 0};
        uint32_t id;
        if (w->last_carrier.items[key.second] != series + 1 &&
            !intern_add(&w->carried, INTERN_KEY(key), &id))
            return false;
        w->last_carrier.items[key.second] = series + 1;
    }
    return true;
}

/* Bounding the sum of magnitudes means that no part of a row can overflow either. */
static bool add_up(const struct samples *samples, uint32_t column_count, struct row *row,
                   uint32_t *columns_used)
{
    for (uint32_t column = 0; column < column_count; column++) {
        unsigned __int128 magnitude = 0;
        uint64_t total = 0;
        for (size_t i = 0; i < samples->count; i++) {
            int64_t value = samples->values[column][i];
            magnitude += value < 0 ? -(uint64_t)value : (uint64_t)value;
            total += (uint64_t)value;
        }
        if (magnitude > INT64_MAX)
            return false;
        row->totals[column] = (int64_t)total;
        *columns_used |= (uint32_t)(magnitude != 0) << column;
    }
    return true;
}

static bool seal_chunk(struct writer *w, struct err *err)
{
    struct chunk *chunk = &w->chunk;
    if (w->rows.count == 0)
        return true;
    chunk->row_count = (uint32_t)w->rows.count;
    VEC(uint32_t) series = {0};
    VEC_EACH(row, &w->rows)
        if ((row == w->rows.items || row[-1].series != row->series) &&
            !VEC_PUSH(&w->arena, &series, row->series))
            return arena_error(&w->arena, err);
    chunk->series =
        (struct id_list){series.items, (uint32_t)sort_unique_u32(series.items, series.count)};

    enum effort effort = w->first_variant ? EFFORT_INTERIM : w->options.effort;
    if (!rows_write(&w->arena, &w->dataset, chunk, w->rows.items, w->options.effort, err) ||
        !sample_writer_seal(&w->samples, effort, &w->arena, chunk->pages, err))
        return false;
    if (!VEC_PUSH(&w->arena, &w->dataset.chunks, *chunk))
        return arena_error(&w->arena, err);
    for (size_t i = 0; i < CHUNK_PAGES; i++)
        w->size_bytes += chunk->pages[i].size;
    *chunk = (struct chunk){0};
    w->rows.count = 0;
    return true;
}

bool writer_add_row(struct writer *w, const struct row_origin *origin,
                    const struct samples *samples, struct err *err)
{
    struct row row = {
        .sample_count = (uint32_t)samples->count,
        .time_ns = origin->time_ns,
        .duration_ns = origin->duration_ns,
        .period = origin->period,
        .identity = origin->identity,
    };
    if (!number_series(w, origin, &row.series) ||
        !intern_add(&w->source_keys, origin->source, &row.source) ||
        (column_group_has_snapshot(origin->group) && !weigh(w, &row)) ||
        !note_label_sets(w, row.series, samples))
        return arena_error(&w->arena, err);
    struct series *series = &w->dataset.series.items[row.series];
    if (!add_up(samples, origin->group->count, &row, &series->columns_used))
        return err_set(err, ERR_INVALID, "a profile's values add up to more than 64 bits hold");

    bool full = w->chunk.sample_count >= CHUNK_SAMPLES_TARGET || w->rows.count >= CHUNK_ROWS_TARGET;
    bool fits =
        series->group == w->chunk.group && hour_of(row.time_ns) == hour_of(w->chunk.range.from_ns);
    if ((full || !fits) && !seal_chunk(w, err))
        return false;
    struct time_range instant = {row.time_ns, row.time_ns + 1};
    range_extend(&series->range, instant);
    range_extend(&w->chunk.range, instant);
    range_extend(&w->dataset.range, instant);
    w->chunk.group = series->group;
    w->chunk.sample_count += row.sample_count;
    sample_writer_add(&w->samples, samples, origin->group->count, row.time_ns);
    return VEC_PUSH(&w->arena, &w->rows, row) || arena_error(&w->arena, err);
}

static struct pair carried_pair(const struct writer *w, uint32_t id)
{
    struct pair pair;
    memcpy(&pair, intern_key(&w->carried, id).data, sizeof pair);
    return pair;
}

static bool list_label_sets(struct writer *w)
{
    struct series *all = w->dataset.series.items;
    uint32_t count = (uint32_t)w->carried.keys.count;
    uint32_t *room = ARENA_ARRAY(&w->arena, uint32_t, count);
    if (!room)
        return false;
    for (uint32_t i = 0; i < count; i++)
        all[carried_pair(w, i).first].label_sets.count++;
    VEC_EACH(series, &w->dataset.series) {
        struct id_list list = {room, 0};
        room += series->label_sets.count;
        series->label_sets = list;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct id_list *list = &all[carried_pair(w, i).first].label_sets;
        list->items[list->count++] = carried_pair(w, i).second;
    }
    VEC_EACH(series, &w->dataset.series)
        sort_unique_u32(series->label_sets.items, series->label_sets.count);
    return true;
}

bool writer_finish(struct writer *w, struct arena *arena, struct encoded_datasets *out,
                   struct err *err)
{
    struct dataset *dataset = &w->dataset;
    if (!seal_chunk(w, err))
        return false;
    if (dataset->chunks.count == 0)
        return true;
    dataset->label_sets.items = w->sample_labels.sets.items;
    dataset->label_sets.count = w->sample_labels.sets.count;
    dataset->sources.items = w->source_keys.keys.items;
    dataset->sources.count = w->source_keys.keys.count;
    if (!list_label_sets(w))
        return arena_error(&w->arena, err);
    if (w->options.sums && !sums_build(&w->arena, dataset, w->options.sums, w->options.effort, err))
        return false;
    if (w->first_variant &&
        !recode_chunks(&w->arena, dataset, w->first_variant, !w->options.plain, err))
        return false;

    struct encoded_dataset encoded;
    return directory_assemble(arena, dataset, w->options.tenant, w->options.effort, &encoded,
                              err) &&
           (VEC_PUSH(arena, out, encoded) || arena_error(arena, err));
}
