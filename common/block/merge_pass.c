#include "common/block/merge_pass.h"

#include "common/base/hash.h"
#include "common/block/cursor.h"
#include "common/block/fields.h"

#define MAX_AHEAD_BYTES (512 * KIB)

struct input {
    struct dataset dataset;
    struct erasures erasures;
    uint8_t *wants;
    struct cursor cursor;
    size_t chunk;
    uint32_t row;
    struct row_origin origin; /* Of that row, unless the input is used up. */

    uint32_t *first_variant; /* By node. */
    uint32_t *stacks;        /* By variant: its stack among the united ones. */
    uint32_t *label_sets;    /* The writer's numbers, plus one. */
    bool renamed;            /* So its stacks have changed their order. */
};

struct pass {
    struct arena *arena;
    const struct merge_options *options;
    struct arena input_arena; /* What the inputs hold for as long as they are open. */
    struct input *inputs;
    size_t input_count;
    struct stack_place *places; /* By united stack. */
    struct writer *writer;
    struct sample_space space;
    struct sample_sorter sorter;

    struct input **heap; /* Those not used up, the next row's first. */
    size_t heap_size;
    int64_t hour;
    struct arena seen_arena;
    struct intern seen; /* The hour's times, identities and types. */
    struct err *err;
};

static bool proceed(const struct pass *p)
{
    return !p->options->proceed || p->options->proceed(p->options->context, p->err);
}

static bool used_up(const struct input *in)
{
    return in->chunk == in->dataset.chunks.count;
}

/* Stays at the current row if it is in the range, or goes on to the next that is. */
static bool settle(const struct pass *p, struct input *in)
{
    for (; !used_up(in); in->chunk++, in->row = 0) {
        if (!in->wants[in->chunk])
            continue;
        if (!cursor_open(&in->cursor, in->chunk, p->err))
            return false;
        for (; in->row < in->dataset.chunks.items[in->chunk].row_count; in->row++) {
            const struct row *row = &in->cursor.rows[in->row];
            if (!time_range_holds(p->options->range, row->time_ns))
                continue;
            const struct series *series = &in->dataset.series.items[row->series];
            in->origin = (struct row_origin){&in->dataset.groups.items[series->group],
                                             series->labels,
                                             in->dataset.sources.items[row->source],
                                             row->time_ns,
                                             row->duration_ns,
                                             row->period,
                                             row->identity};
            return true;
        }
    }
    cursor_release(&in->cursor);
    return true;
}

static bool rewind_input(const struct pass *p, struct input *in)
{
    in->chunk = in->row = 0;
    return settle(p, in);
}

static bool advance(const struct pass *p, struct input *in)
{
    in->row++;
    return settle(p, in);
}

/* Zeroes a column's deleted values, or all if it is `repeated`. Returns whether it had to look. */
static bool erase_column(const struct input *in, uint32_t column, bool repeated,
                         struct samples *samples)
{
    const struct row *row = &in->cursor.rows[in->row];
    struct time_range instant = {row->time_ns, row->time_ns + 1};
    enum reach reach = repeated ? REACH_ALL : erasures_reach_row(&in->erasures, row, column);
    for (size_t i = 0; reach != REACH_NONE && i < samples->count; i++)
        if (reach == REACH_ALL ||
            erasures_cover(&in->erasures, row->series, column,
                           samples->label_sets ? samples->label_sets[i] : 0, instant))
            samples->values[column][i] = 0;
    return reach != REACH_NONE;
}

/* What is left of the current row, with variants as the input numbers them from its root. */
static bool read_samples(struct pass *p, struct input *in, unsigned repeated_columns,
                         struct samples *samples)
{
    if (!cursor_samples(&in->cursor, in->row, SAMPLES_EVERYTHING, &p->space, samples, p->err))
        return false;
    uint32_t column_count = in->origin.group->count;
    bool erased = false;
    for (uint32_t column = 0; column < column_count; column++)
        erased |= erase_column(in, column, repeated_columns >> column & 1, samples);
    if (erased) {
        size_t kept = 0;
        for (size_t i = 0; i < samples->count; i++) {
            bool any = false;
            for (uint32_t column = 0; column < column_count; column++)
                any |= samples->values[column][i] != 0;
            if (any)
                samples_move(samples, kept++, i);
        }
        samples->count = kept;
    }
    for (size_t i = 0; i < samples->count; i++)
        if (!stack_table_variant(in->first_variant, samples->nodes[i], samples->variants[i],
                                 &samples->variants[i]))
            return dataset_damaged(&in->dataset, "a sample names a missing variant", p->err);
    return true;
}

static bool mark_used(struct pass *p, struct input *in, bool *used)
{
    while (!used_up(in)) {
        struct samples samples;
        if (!read_samples(p, in, 0, &samples))
            return false;
        for (size_t i = 0; i < samples.count; i++)
            used[samples.variants[i]] = true;
        if (!advance(p, in))
            return false;
    }
    return true;
}

static bool import_stacks(struct pass *p, struct input *in, struct symbols *symbols)
{
    SCOPED_ARENA struct arena scratch = arena_child(p->arena);
    struct stack_table table;
    if (!dataset_load_stacks(&scratch, &in->dataset, true, &table, p->err))
        return false;
    size_t first_bytes = ((size_t)table.node_count + 1) * sizeof *in->first_variant;
    in->first_variant = arena_alloc(&p->input_arena, first_bytes);
    in->stacks = arena_alloc(&p->input_arena, table.variant_count * sizeof *in->stacks);
    in->label_sets = ARENA_ARRAY(&p->input_arena, uint32_t, in->dataset.label_sets.count);
    bool whole = !in->erasures.count && time_range_covers(p->options->range, in->dataset.range);
    bool *used = whole ? NULL : ARENA_ARRAY(&scratch, bool, table.variant_count);
    if (!in->first_variant || !in->stacks || !in->label_sets || (!whole && !used))
        return arena_error(p->arena, p->err);
    memcpy(in->first_variant, table.first_variant, first_bytes);
    if (!whole && !mark_used(p, in, used))
        return false;
    cursor_release(&in->cursor);
    if (p->options->rename &&
        !p->options->rename(p->options->rename_context, &scratch, &in->dataset, &table, used,
                            symbols, in->stacks, &in->renamed, p->err))
        return false;
    return in->renamed || stack_table_import(&scratch, &table, used, symbols, in->stacks) ||
           arena_error(p->arena, p->err);
}

static bool open_input(struct pass *p, const struct dataset_ref *ref, size_t ahead_bytes)
{
    struct arena *arena = &p->input_arena;
    struct input *in = &p->inputs[p->input_count];
    if (!dataset_open(arena, &ref->source, ref->where, &in->dataset, p->err) ||
        !erasures_find(arena, &in->dataset, ref->last_deletion, p->options->deletions,
                       p->options->deletion_count, BYTES(""), &in->erasures, p->err))
        return false;
    in->wants = ARENA_ARRAY(arena, uint8_t, in->dataset.chunks.count);
    if (!in->wants)
        return arena_error(p->arena, p->err);
    for (size_t i = 0; i < in->dataset.chunks.count; i++)
        if (time_range_overlaps(in->dataset.chunks.items[i].range, p->options->range))
            in->wants[i] = WANT_SAMPLES;
    cursor_init(&in->cursor, arena, &in->dataset, in->wants, ahead_bytes);
    /* One without a row in the range is left out, so that halving an empty range ends at once. */
    bool ok = rewind_input(p, in);
    cursor_release(&in->cursor);
    p->input_count += ok && !used_up(in);
    return ok;
}

/* The united symbols and their table are gone again before the first row is written. */
static bool unite_stacks(struct pass *p)
{
    SCOPED_ARENA struct arena scratch = arena_child(p->arena);
    struct symbols symbols;
    if (!symbols_init(&symbols, &scratch))
        return arena_error(p->arena, p->err);
    for (struct input *in = p->inputs; in < p->inputs + p->input_count; in++)
        if (!proceed(p) || !rewind_input(p, in) || !import_stacks(p, in, &symbols))
            return false;

    struct stack_table table;
    struct stack_place *places;
    size_t size = symbols.stacks.nodes.count * sizeof *places;
    if (!stack_table_build(&scratch, &symbols, NULL, &table, &places) ||
        !(p->places = arena_alloc(p->arena, size)))
        return arena_error(p->arena, p->err);
    memcpy(p->places, places, size);
    return writer_new(p->arena, &p->options->writer, &table, &p->writer, p->err);
}

static void sift_down(struct pass *p, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < p->heap_size; at = child) {
        if (child + 1 < p->heap_size &&
            row_origin_compare(&p->heap[child + 1]->origin, &p->heap[child]->origin) < 0)
            child++;
        if (row_origin_compare(&p->heap[child]->origin, &p->heap[at]->origin) >= 0)
            return;
        struct input *lower = p->heap[at];
        p->heap[at] = p->heap[child];
        p->heap[child] = lower;
    }
}

/* A retry may have been relabeled otherwise, and so is not always the next row. */
static bool find_repeats(struct pass *p, const struct row_origin *origin, unsigned *columns)
{
    if (hour_of(origin->time_ns) != p->hour) {
        p->hour = hour_of(origin->time_ns);
        arena_release(&p->seen_arena);
        p->seen = (struct intern){.arena = &p->seen_arena};
    }
    *columns = 0;
    for (uint32_t column = 0; column < origin->group->count; column++) {
        uint64_t key[] = {(uint64_t)origin->time_ns, origin->identity,
                          hash_bytes(origin->group->type_ids[column], 0)};
        size_t known = p->seen.keys.count;
        uint32_t id;
        if (!intern_add(&p->seen, INTERN_KEY(key), &id))
            return arena_error(p->arena, p->err);
        *columns |= (unsigned)(id < known) << column;
    }
    return true;
}

static bool keeps_node_order(const struct input *in)
{
    return !in->renamed && !in->origin.group->ranking.size;
}

static bool renumber(struct pass *p, struct input *in, struct samples *samples)
{
    for (size_t i = 0; i < samples->count; i++) {
        struct stack_place place = p->places[in->stacks[samples->variants[i]]];
        samples->nodes[i] = place.node;
        samples->variants[i] = place.variant;
        if (i && keeps_node_order(in) && place.node < samples->nodes[i - 1])
            return dataset_damaged(&in->dataset, "the tree is out of order", p->err);
    }
    for (size_t i = 0; samples->label_sets && i < samples->count; i++) {
        uint32_t *known = &in->label_sets[samples->label_sets[i]];
        if (!*known) {
            if (!writer_label_set(p->writer, in->dataset.label_sets.items[samples->label_sets[i]],
                                  known, p->err))
                return false;
            ++*known;
        }
        samples->label_sets[i] = *known - 1;
    }
    return true;
}

static bool copy_row(struct pass *p, struct input *in)
{
    unsigned repeated;
    struct samples samples;
    if (!find_repeats(p, &in->origin, &repeated) || !read_samples(p, in, repeated, &samples))
        return false;
    if (samples.count == 0)
        return true;
    if (!renumber(p, in, &samples))
        return false;
    if (!keeps_node_order(in) && !samples_sort(&p->sorter, &samples))
        return arena_error(p->arena, p->err);
    if (!writer_add_row(p->writer, &in->origin, &samples, p->err))
        return false;
    return writer_size(p->writer) <= p->options->max_dataset_bytes ||
           err_set(p->err, ERR_LIMIT, "a dataset passes %zu bytes", p->options->max_dataset_bytes);
}

static bool copy_rows(struct pass *p)
{
    for (struct input *in = p->inputs; in < p->inputs + p->input_count; in++) {
        if (!rewind_input(p, in))
            return false;
        if (!used_up(in))
            p->heap[p->heap_size++] = in;
    }
    for (size_t i = p->heap_size / 2; i-- > 0;)
        sift_down(p, i);
    while (p->heap_size) {
        struct input *in = p->heap[0];
        if (!proceed(p) || !copy_row(p, in) || !advance(p, in))
            return false;
        if (used_up(in))
            p->heap[0] = p->heap[--p->heap_size];
        sift_down(p, 0);
    }
    return true;
}

static void pass_release(struct pass *p)
{
    for (size_t i = 0; i < p->input_count; i++)
        cursor_release(&p->inputs[i].cursor);
    writer_release(&p->writer);
    arena_release(&p->seen_arena);
    arena_release(&p->input_arena);
}

static size_t room_in(const struct arena *arena)
{
    while (arena->parent)
        arena = arena->parent;
    return arena->limit_bytes - arena->held_bytes;
}

bool merge_pass(struct arena *arena, const struct dataset_ref *refs, size_t ref_count,
                const struct merge_options *options, struct encoded_datasets *out, bool *crowded,
                struct err *err)
{
    size_t room_bytes = room_in(arena);
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    __attribute__((cleanup(pass_release))) struct pass p = {
        .arena = &scratch,
        .options = options,
        .input_arena = arena_child(&scratch),
        .inputs = ARENA_ARRAY(&scratch, struct input, ref_count),
        .space.arena = &scratch,
        .sorter.space.arena = &scratch,
        .heap = ARENA_ARRAY(&scratch, struct input *, ref_count),
        .hour = -1,
        .seen_arena = arena_child(&scratch),
        .err = err,
    };
    *crowded = true;
    if (!p.inputs || !p.heap)
        return arena_error(arena, err);
    size_t ahead_bytes = MIN(arena->limit_bytes / 8 / CHUNK_PAGES / ref_count, MAX_AHEAD_BYTES);
    for (size_t i = 0; i < ref_count; i++)
        if (!open_input(&p, &refs[i], ahead_bytes))
            return false;
    bool ok = p.input_count == 0 ||
              (unite_stacks(&p) && copy_rows(&p) && writer_finish(p.writer, arena, out, err));
    *crowded = scratch.failure == ERR_LIMIT && p.input_arena.held_bytes > room_bytes / 2;
    return ok;
}
