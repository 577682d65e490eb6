#include "common/block/samples.h"

#include "common/base/sort.h"
#include "common/block/extras.h"
#include "common/block/fields.h"

enum {
    SHAPES,
    NODES,
    LABEL_SETS,
    VALUES,
    WEIGHTED = VALUES + MAX_COLUMNS,
    RANK_COUNTS = WEIGHTED + MAX_COLUMNS
};

/* What SHAPES says of one row. */
struct shape {
    bool labelled;
    int64_t factors[MAX_COLUMNS]; /* 0: the column is all zero, and stores nothing. */
    uint32_t bases[MAX_COLUMNS];  /* The column whose quotients it uses: itself or an earlier. */
};

static bool stores_values(const struct shape *shape, uint32_t column)
{
    return shape->factors[column] && shape->bases[column] == column;
}

static bool provide(struct sample_space *space, void *array, size_t item_size)
{
    void *memory;
    memcpy(&memory, array, sizeof memory);
    if (!memory)
        memory = arena_alloc(space->arena, space->capacity * item_size);
    memcpy(array, &memory, sizeof memory);
    return memory != NULL;
}

static void enlarge(struct sample_space *space, size_t count)
{
    struct samples *old = &space->arrays;
    arena_discard(space->arena, old->nodes, space->capacity * sizeof *old->nodes);
    arena_discard(space->arena, old->label_sets, space->capacity * sizeof *old->label_sets);
    arena_discard(space->arena, old->variants, space->capacity * sizeof *old->variants);
    arena_discard(space->arena, old->extras, space->capacity * sizeof *old->extras);
    for (size_t i = 0; i < MAX_COLUMNS; i++) {
        arena_discard(space->arena, old->values[i], space->capacity * sizeof(int64_t));
        arena_discard(space->arena, old->weighted[i], space->capacity * sizeof(__int128));
    }
    *old = (struct samples){0};
    space->capacity = count + count / 4;
}

bool sample_space_take(struct sample_space *space, size_t count, unsigned parts,
                       struct samples *out)
{
    if (count > space->capacity)
        enlarge(space, count);
    struct samples *arrays = &space->arrays;
    if (!provide(space, &arrays->nodes, sizeof *arrays->nodes) ||
        !provide(space, &arrays->label_sets, sizeof *arrays->label_sets) ||
        (parts & SAMPLES_VARIANTS && !provide(space, &arrays->variants, sizeof(uint32_t))) ||
        (parts & SAMPLES_EXTRAS && !provide(space, &arrays->extras, sizeof *arrays->extras)))
        return false;
    *out = (struct samples){
        .count = count,
        .nodes = arrays->nodes,
        .label_sets = arrays->label_sets,
        .variants = parts & SAMPLES_VARIANTS ? arrays->variants : NULL,
        .extras = parts & SAMPLES_EXTRAS ? arrays->extras : NULL,
    };
    for (size_t i = 0; i < MAX_COLUMNS; i++) {
        if (!(parts >> i & 1))
            continue;
        if (!provide(space, &arrays->values[i], sizeof(int64_t)) ||
            (parts & SAMPLES_WEIGHTED && !provide(space, &arrays->weighted[i], sizeof(__int128))))
            return false;
        out->values[i] = arrays->values[i];
        out->weighted[i] = parts & SAMPLES_WEIGHTED ? arrays->weighted[i] : NULL;
    }
    return true;
}

static inline void copy_sample(struct samples *to, size_t at, const struct samples *from, size_t i)
{
    to->nodes[at] = from->nodes[i];
    if (from->label_sets)
        to->label_sets[at] = from->label_sets[i];
    if (from->variants)
        to->variants[at] = from->variants[i];
    if (from->extras)
        to->extras[at] = from->extras[i];
    for (size_t column = 0; column < MAX_COLUMNS; column++) {
        if (from->values[column])
            to->values[column][at] = from->values[column][i];
        if (from->weighted[column])
            to->weighted[column][at] = from->weighted[column][i];
    }
}

void samples_move(struct samples *samples, size_t to, size_t from)
{
    copy_sample(samples, to, samples, from);
}

bool samples_sort(struct sample_sorter *sorter, struct samples *samples)
{
    size_t count = samples->count;
    unsigned parts =
        (samples->variants ? SAMPLES_VARIANTS : 0) | (samples->extras ? SAMPLES_EXTRAS : 0);
    for (size_t column = 0; column < MAX_COLUMNS; column++)
        parts |= samples->values[column] ? 1U << column : 0;
    struct samples sorted;
    if (!VEC_RESERVE(sorter->space.arena, &sorter->order, 2 * count) ||
        !sample_space_take(&sorter->space, count, parts, &sorted))
        return false;
    uint64_t *order = sorter->order.items;
    for (size_t i = 0; i < count; i++)
        order[i] = (uint64_t)samples->nodes[i] << 32 | i;
    order = sort_by_high_half(order, order + count, count);

    sorted.label_sets = samples->label_sets ? sorted.label_sets : NULL;
    for (size_t i = 0; i < count; i++)
        copy_sample(&sorted, i, samples, (uint32_t)order[i]);
    *samples = sorted;
    return true;
}

void sample_writer_init(struct sample_writer *writer, struct arena *scratch)
{
    *writer = (struct sample_writer){.links_arena = arena_child(scratch)};
    writer->links.arena = &writer->links_arena;
    page_builder_init(&writer->samples, scratch);
    page_builder_init(&writer->variants, scratch);
    page_builder_init(&writer->extras, scratch);
    writer->samples.unrepetitive = 1U << NODES;
}

void sample_writer_release(struct sample_writer *writer)
{
    arena_release(&writer->links_arena);
    writer->links = (struct intern){.arena = &writer->links_arena};
}

static int64_t quotient(int64_t value, int64_t factor)
{
    return factor == 1 ? value : value / factor;
}

static bool proportional(const struct samples *samples, const struct shape *shape, uint32_t a,
                         uint32_t b)
{
    for (size_t i = 0; i < samples->count; i++)
        if ((__int128)samples->values[a][i] * shape->factors[b] !=
            (__int128)samples->values[b][i] * shape->factors[a])
            return false;
    return true;
}

static void find_shape(const struct samples *samples, uint32_t column_count, struct shape *shape)
{
    *shape = (struct shape){0};
    for (size_t i = 0; samples->label_sets && i < samples->count && !shape->labelled; i++)
        shape->labelled = samples->label_sets[i] != 0;
    for (uint32_t column = 0; column < column_count; column++) {
        shape->factors[column] = common_factor(samples->values[column], samples->count);
        uint32_t base = 0;
        while (base < column &&
               !(stores_values(shape, base) && proportional(samples, shape, base, column)))
            base++;
        shape->bases[column] = base;
    }
}

static void write_numbers(struct buffer *out, const uint32_t *numbers, size_t count, bool as_steps)
{
    if (!buffer_reserve(out, count * 5))
        return;
    uint8_t *at = out->data + out->size;
    for (size_t i = 0; i < count; i++)
        at = varint_put(at, numbers ? numbers[i] - (as_steps && i ? numbers[i - 1] : 0) : 0);
    out->size = (size_t)(at - out->data);
}

static void write_column(struct buffer *streams, const struct samples *samples,
                         const struct shape *shape, uint32_t column)
{
    int64_t factor = shape->factors[column];
    buffer_varint(&streams[SHAPES], (uint64_t)factor);
    if (factor && column)
        buffer_varint(&streams[SHAPES], shape->bases[column]);
    for (size_t i = 0; stores_values(shape, column) && i < samples->count; i++)
        buffer_zigzag(&streams[VALUES + column], quotient(samples->values[column][i], factor));
    for (size_t i = 0; samples->weighted[column] && i < samples->count; i++) {
        buffer_varint(&streams[WEIGHTED + column], (uint64_t)samples->weighted[column][i]);
        buffer_zigzag(&streams[WEIGHTED + column], (int64_t)(samples->weighted[column][i] >> 64));
    }
}

void sample_writer_add(struct sample_writer *writer, const struct samples *samples,
                       uint32_t column_count, int64_t time_ns)
{
    struct buffer *streams = writer->samples.streams;
    struct shape shape;
    find_shape(samples, column_count, &shape);
    buffer_varint(&streams[SHAPES], shape.labelled);
    if (writer->ranking)
        ranks_write(writer->ranking, samples->nodes, samples->count, &streams[RANK_COUNTS],
                    &streams[NODES]);
    else
        write_numbers(&streams[NODES], samples->nodes, samples->count, true);
    if (shape.labelled)
        write_numbers(&streams[LABEL_SETS], samples->label_sets, samples->count, false);
    for (uint32_t column = 0; column < column_count; column++)
        write_column(streams, samples, &shape, column);

    write_numbers(&writer->variants.streams[0], samples->variants, samples->count, false);
    for (size_t i = 0; samples->variants && i < samples->count && !writer->has_variants; i++)
        writer->has_variants = samples->variants[i] != 0;
    writer->has_extras |= extras_write(&writer->extras, &writer->links, samples, time_ns);
}

bool sample_writer_seal(struct sample_writer *writer, enum effort effort, struct arena *arena,
                        struct page pages[CHUNK_PAGES], struct err *err)
{
    /* A page that would hold only zeros is left out. */
    if (!writer->has_variants)
        writer->variants.streams[0].size = 0;
    if (!writer->has_extras)
        writer->extras.streams[0].size = 0;
    writer->has_variants = writer->has_extras = false;
    sample_writer_release(writer);
    return page_seal(&writer->samples, effort, arena, &pages[CHUNK_SAMPLES], err) &&
           page_seal(&writer->variants, effort, arena, &pages[CHUNK_VARIANTS], err) &&
           page_seal(&writer->extras, effort, arena, &pages[CHUNK_EXTRAS], err);
}

bool sample_reader_open(struct sample_reader *reader, struct arena *arena,
                        const struct dataset *dataset, uint32_t group,
                        const struct ranking *ranking, unsigned parts,
                        const struct bytes pages[CHUNK_PAGES], struct err *err)
{
    uint32_t column_count = dataset->groups.items[group].count;
    unsigned absent_columns = SAMPLES_ALL_COLUMNS & ~((1U << column_count) - 1);
    *reader = (struct sample_reader){
        .dataset = dataset,
        .ranking = ranking,
        .column_count = column_count,
        .parts = parts & ~absent_columns,
        .has_variants = !ranking && parts & SAMPLES_VARIANTS && pages[CHUNK_VARIANTS].size,
        .has_extras = parts & SAMPLES_EXTRAS && pages[CHUNK_EXTRAS].size,
    };
    unsigned wanted = ((1U << WEIGHTED) - 1) | 1U << RANK_COUNTS;
    if (parts & SAMPLES_WEIGHTED)
        wanted |= (parts & SAMPLES_ALL_COLUMNS) << WEIGHTED;
    return page_open(arena, dataset, pages[CHUNK_SAMPLES], wanted, reader->samples, SAMPLE_STREAMS,
                     err) &&
           (!reader->has_variants || page_open(arena, dataset, pages[CHUNK_VARIANTS], ALL_STREAMS,
                                               &reader->variants, 1, err)) &&
           (!reader->has_extras || page_open(arena, dataset, pages[CHUNK_EXTRAS], ALL_STREAMS,
                                             reader->extras, EXTRA_STREAMS, err));
}

static bool read_shape(struct sample_reader *reader, struct shape *shape)
{
    struct reader *r = &reader->samples[SHAPES];
    uint32_t flags;
    *shape = (struct shape){0};
    if (!reader_index(r, 2, &flags))
        return false;
    shape->labelled = flags;
    for (uint32_t column = 0; column < reader->column_count; column++) {
        uint64_t factor;
        if (!reader_varint(r, &factor) || factor > INT64_MAX)
            return false;
        shape->factors[column] = (int64_t)factor;
        if (factor && column &&
            (!reader_index(r, column + 1, &shape->bases[column]) ||
             !stores_values(shape, shape->bases[column])))
            return false;
    }
    return true;
}

static bool read_nodes(struct reader *stream, uint32_t bound, uint32_t *nodes, size_t count)
{
    struct reader r = *stream;
    uint32_t node = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t step;
        if (!reader_short_index(&r, bound - node, &step))
            return false;
        nodes[i] = node += step;
    }
    *stream = r;
    return true;
}

static bool read_numbers(struct reader *stream, uint64_t bound, uint32_t *numbers, size_t count)
{
    struct reader r = *stream;
    for (size_t i = 0; i < count; i++)
        if (!reader_index(&r, bound, &numbers[i]))
            return false;
    *stream = r;
    return true;
}

/* Takes a copy of the stream, since two columns may read the same quotients. */
static bool read_values(struct reader r, int64_t factor, int64_t *values, size_t count)
{
    if (factor == 0)
        return memset(values, 0, count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        int64_t value;
        if (!reader_zigzag(&r, &value) || __builtin_mul_overflow(value, factor, &values[i]))
            return false;
    }
    return true;
}

static bool read_weighted(struct reader *r, __int128 *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t low;
        int64_t high;
        if (!reader_varint(r, &low) || !reader_zigzag(r, &high))
            return false;
        values[i] = (__int128)((unsigned __int128)high << 64 | low);
    }
    return true;
}

static bool skip_values(struct sample_reader *reader, const struct shape *shape, size_t count)
{
    for (uint32_t column = 0; column < reader->column_count; column++)
        if (stores_values(shape, column) && !skip_varints(&reader->samples[VALUES + column], count))
            return false;
    return true;
}

static struct rank_streams rank_streams_of(struct sample_reader *reader)
{
    return (struct rank_streams){&reader->samples[RANK_COUNTS], &reader->samples[NODES]};
}

static bool read_ranked_stacks(struct sample_reader *reader, struct samples *out)
{
    const struct ranking *ranking = reader->ranking;
    if (!ranks_read(ranking, rank_streams_of(reader), out->count, out->nodes))
        return false;
    for (size_t i = 0; out->variants && i < out->count; i++)
        out->variants[i] = ranking->variants[out->nodes[i]];
    for (size_t i = 0; i < out->count; i++)
        out->nodes[i] = ranking->nodes[out->nodes[i]];
    return true;
}

static bool read_stacks(struct sample_reader *reader, struct samples *out)
{
    const struct dataset *dataset = reader->dataset;
    if (reader->ranking)
        return read_ranked_stacks(reader, out);
    if (out->variants && !reader->has_variants)
        memset(out->variants, 0, out->count * sizeof *out->variants);
    else if (out->variants &&
             !read_numbers(&reader->variants, dataset->variant_count, out->variants, out->count))
        return false;
    return read_nodes(&reader->samples[NODES], dataset->node_count, out->nodes, out->count);
}

static bool skip_stacks(struct sample_reader *reader, size_t count)
{
    if (reader->ranking)
        return ranks_read(reader->ranking, rank_streams_of(reader), count, NULL);
    return skip_varints(&reader->samples[NODES], count) &&
           (!reader->has_variants || skip_varints(&reader->variants, count));
}

static bool read_row(struct sample_reader *reader, const struct shape *shape, int64_t time_ns,
                     struct samples *out)
{
    const struct dataset *dataset = reader->dataset;
    struct reader *streams = reader->samples;
    if (!shape->labelled)
        out->label_sets = NULL;
    if (!read_stacks(reader, out) ||
        (shape->labelled && !read_numbers(&streams[LABEL_SETS], dataset->label_sets.count,
                                          out->label_sets, out->count)))
        return false;
    for (uint32_t i = 0; i < reader->column_count; i++) {
        if (out->values[i] && !read_values(streams[VALUES + shape->bases[i]], shape->factors[i],
                                           out->values[i], out->count))
            return false;
        if (out->weighted[i] &&
            !read_weighted(&streams[WEIGHTED + i], out->weighted[i], out->count))
            return false;
    }
    return skip_values(reader, shape, out->count) &&
           (!reader->has_extras || extras_read(reader->extras, time_ns, out));
}

bool sample_reader_next(struct sample_reader *reader, uint32_t count, int64_t time_ns,
                        struct sample_space *space, struct samples *out, struct err *err)
{
    struct shape shape;
    size_t most = reader_left(&reader->samples[NODES]) * (reader->ranking ? 8 : 1);
    if (!read_shape(reader, &shape) || count > most)
        return dataset_damaged(reader->dataset, "a row's samples are missing", err);
    unsigned parts = reader->has_extras ? reader->parts : reader->parts & ~SAMPLES_EXTRAS;
    if (!sample_space_take(space, count, parts, out))
        return arena_error(space->arena, err);
    return read_row(reader, &shape, time_ns, out) ||
           dataset_damaged(reader->dataset, "a sample is out of bounds", err);
}

bool sample_reader_skip(struct sample_reader *reader, uint32_t count, struct err *err)
{
    struct shape shape;
    return (read_shape(reader, &shape) && skip_stacks(reader, count) &&
            (!shape.labelled || skip_varints(&reader->samples[LABEL_SETS], count)) &&
            skip_values(reader, &shape, count) &&
            (!reader->has_extras || extras_skip(reader->extras, count))) ||
           dataset_damaged(reader->dataset, "a row's samples are missing", err);
}
