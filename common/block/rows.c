#include "common/block/rows.h"

#include "common/block/fields.h"

/* Up to SAMPLE_COUNTS, a stream holds each row's difference from the row before it. */
enum {
    SERIES,
    TIME_STEPS,
    DURATIONS,
    PERIODS,
    SOURCES,
    WEIGHTS,
    SAMPLE_COUNTS,
    IDENTITIES,
    TOTALS,
    STREAMS = TOTALS + MAX_COLUMNS
};

static bool write_totals(struct buffer *out, const struct row *rows, size_t count, size_t column)
{
    int64_t *totals = ARENA_ARRAY(out->arena, int64_t, count);
    if (!totals)
        return false;
    for (size_t i = 0; i < count; i++)
        totals[i] = rows[i].totals[column];
    int64_t factor = common_factor(totals, count);
    buffer_zigzag(out, factor);
    for (size_t i = 0; factor && i < count; i++)
        buffer_zigzag(out, totals[i] / factor);
    return true;
}

bool rows_write(struct arena *arena, const struct dataset *dataset, struct chunk *chunk,
                const struct row *rows, enum effort effort, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct page_builder page;
    page_builder_init(&page, &scratch);
    uint64_t before[SAMPLE_COUNTS] = {0};
    int64_t time_ns = chunk->range.from_ns;
    for (const struct row *row = rows; row < rows + chunk->row_count; row++) {
        const uint64_t fields[SAMPLE_COUNTS] = {
            [SERIES] = row->series,
            [TIME_STEPS] = (uint64_t)(row->time_ns - time_ns),
            [DURATIONS] = (uint64_t)row->duration_ns,
            [PERIODS] = (uint64_t)row->period,
            [SOURCES] = row->source,
            [WEIGHTS] = row->weight_ms,
        };
        for (size_t i = 0; i < SAMPLE_COUNTS; i++) {
            buffer_zigzag(&page.streams[i], (int64_t)(fields[i] - before[i]));
            before[i] = fields[i];
        }
        time_ns = row->time_ns;
        buffer_varint(&page.streams[SAMPLE_COUNTS], row->sample_count);
        buffer_u64(&page.streams[IDENTITIES], row->identity);
    }
    for (uint32_t i = 0; i < dataset->groups.items[chunk->group].count; i++)
        if (!write_totals(&page.streams[TOTALS + i], rows, chunk->row_count, i))
            return arena_error(&scratch, err);
    return page_seal(&page, effort, arena, &chunk->pages[CHUNK_ROWS], err);
}

static bool read_totals(struct reader *r, struct row *rows, size_t count, size_t column)
{
    int64_t factor;
    if (!reader_zigzag(r, &factor))
        return false;
    for (size_t i = 0; factor && i < count; i++) {
        int64_t total;
        if (!reader_zigzag(r, &total) ||
            __builtin_mul_overflow(total, factor, &rows[i].totals[column]))
            return false;
    }
    return true;
}

static bool read_rows(struct reader *streams, const struct dataset *dataset,
                      const struct chunk *chunk, struct row *rows)
{
    uint64_t fields[SAMPLE_COUNTS] = {0};
    uint64_t time_ns = (uint64_t)chunk->range.from_ns;
    uint32_t samples_left = chunk->sample_count;
    for (struct row *row = rows; row < rows + chunk->row_count; row++) {
        for (size_t i = 0; i < SAMPLE_COUNTS; i++) {
            int64_t change;
            if (!reader_zigzag(&streams[i], &change))
                return false;
            fields[i] += (uint64_t)change;
        }
        time_ns += fields[TIME_STEPS];
        bool same_series = row > rows && row[-1].series == fields[SERIES];
        if ((!same_series && !id_list_holds(chunk->series, fields[SERIES])) ||
            !time_range_holds(chunk->range, (int64_t)time_ns) ||
            fields[SOURCES] >= dataset->sources.count || fields[WEIGHTS] > UINT32_MAX ||
            !reader_index(&streams[SAMPLE_COUNTS], samples_left + 1, &row->sample_count) ||
            !reader_u64(&streams[IDENTITIES], &row->identity))
            return false;
        samples_left -= row->sample_count;
        row->series = (uint32_t)fields[SERIES];
        row->time_ns = (int64_t)time_ns;
        row->duration_ns = (int64_t)fields[DURATIONS];
        row->period = (int64_t)fields[PERIODS];
        row->source = (uint32_t)fields[SOURCES];
        row->weight_ms = (uint32_t)fields[WEIGHTS];
    }
    for (uint32_t i = 0; i < dataset->groups.items[chunk->group].count; i++)
        if (!read_totals(&streams[TOTALS + i], rows, chunk->row_count, i))
            return false;
    return samples_left == 0;
}

bool rows_read(struct arena *arena, const struct dataset *dataset, const struct chunk *chunk,
               struct bytes page, struct row **out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct reader streams[STREAMS];
    if (!page_open(&scratch, dataset, page, ALL_STREAMS, streams, STREAMS, err))
        return false;
    if (reader_left(&streams[IDENTITIES]) != chunk->row_count * sizeof(uint64_t))
        return dataset_damaged(dataset, "a chunk has the wrong number of rows", err);
    *out = ARENA_ARRAY(arena, struct row, chunk->row_count);
    if (!*out)
        return arena_error(arena, err);
    return read_rows(streams, dataset, chunk, *out) ||
           dataset_damaged(dataset, "a row is out of bounds", err);
}
