#include "common/block/directory.h"

#include <inttypes.h>

#include "common/base/sort.h"
#include "common/block/fields.h"
#include "common/block/labels_page.h"

enum {
    GENERAL,
    CHUNKS,
    SUMS,
    COARSE,
    RANKINGS,
    STREAMS
};
enum {
    SUM_WHOLE = 1,
    SUM_LABELLED = 2,
    SUM_KNOWN_FLAGS = 3
};

/* Sums of another version are ignored, so their meaning can change without a new format. */
#define SUMS_VERSION 1

struct layout {
    VEC(const struct page *) pages;
    uint64_t size;
};

static bool place(struct arena *scratch, struct layout *layout, struct page *page)
{
    page->offset = layout->size;
    layout->size += page->size;
    return VEC_PUSH(scratch, &layout->pages, page);
}

static bool lay_out(struct arena *scratch, struct dataset *dataset, struct layout *layout)
{
    bool ok = true;
    for (size_t i = PAGE_LABELS; i <= PAGE_TREE; i++)
        ok = ok && place(scratch, layout, &dataset->pages[i]);
    VEC_EACH(sum, &dataset->sums)
        ok = ok && place(scratch, layout, &sum->page);
    for (size_t i = PAGE_FRAMES; i < DATASET_PAGES; i++)
        ok = ok && place(scratch, layout, &dataset->pages[i]);
    VEC_EACH(group, &dataset->groups)
        ok = ok && place(scratch, layout, &group->ranking);
    for (size_t i = 0; i < CHUNK_PAGES; i++)
        VEC_EACH(chunk, &dataset->chunks)
            ok = ok && place(scratch, layout, &chunk->pages[i]);
    return ok;
}

/* A page's offset counts from *end, where the previous one of its kind ended. */
static void write_page(struct buffer *out, struct page page, uint64_t *end)
{
    buffer_varint(out, page.size);
    if (page.size == 0)
        return;
    buffer_zigzag(out, (int64_t)(page.offset - *end));
    *end = page.offset + page.size;
}

static bool has_rankings(const struct dataset *dataset)
{
    VEC_EACH(group, &dataset->groups)
        if (group->ranking.size)
            return true;
    return false;
}

static void write_general(struct buffer *out, const struct dataset *dataset)
{
    buffer_varint(out, has_rankings(dataset) ? RANKED_VERSION : PLAIN_VERSION);
    buffer_sized(out, dataset->service);
    buffer_varint(out, (uint64_t)dataset->range.from_ns);
    buffer_varint(out, (uint64_t)(dataset->range.to_ns - dataset->range.from_ns));
    buffer_varint(out, dataset->node_count);
    buffer_varint(out, dataset->variant_count);
    buffer_varint(out, dataset->groups.count);
    VEC_EACH(group, &dataset->groups) {
        buffer_varint(out, group->count);
        for (uint32_t i = 0; i < group->count; i++) {
            buffer_sized(out, group->type_ids[i]);
            buffer_varint(out, group->kinds[i]);
        }
    }
    buffer_varint(out, DATASET_PAGES);
    uint64_t end = 0;
    for (size_t i = 0; i < DATASET_PAGES; i++)
        write_page(out, dataset->pages[i], &end);
}

static void write_chunks(struct buffer *out, const struct dataset *dataset)
{
    uint64_t ends[CHUNK_PAGES] = {0};
    buffer_varint(out, CHUNK_PAGES);
    VEC_EACH(chunk, &dataset->chunks) {
        buffer_varint(out, chunk->group);
        buffer_varint(out, chunk->row_count);
        buffer_varint(out, chunk->sample_count);
        range_write(out, dataset, chunk->range);
        id_list_write(out, chunk->series);
        for (size_t i = 0; i < CHUNK_PAGES; i++)
            write_page(out, chunk->pages[i], &ends[i]);
    }
}

static void write_sums(struct buffer *out, const struct dataset *dataset)
{
    uint64_t end = 0;
    if (dataset->sums.count)
        buffer_varint(out, SUMS_VERSION);
    VEC_EACH(sum, &dataset->sums) {
        buffer_varint(out, sum->group);
        buffer_varint(out, (sum->whole ? SUM_WHOLE : 0) | (sum->labelled ? SUM_LABELLED : 0));
        buffer_varint(out, sum->row_count);
        buffer_varint(out, sum->sample_count);
        range_write(out, dataset, sum->range);
        id_list_write(out, sum->series);
        for (uint32_t i = 0; i < dataset->groups.items[sum->group].count; i++)
            buffer_zigzag(out, sum->totals[i]);
        write_page(out, sum->page, &end);
    }
}

static void write_rankings(struct buffer *out, const struct dataset *dataset)
{
    uint64_t end = 0;
    if (!has_rankings(dataset))
        return;
    VEC_EACH(group, &dataset->groups)
        write_page(out, group->ranking, &end);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Lists the types that have a value in some series. */
static bool describe_types(struct arena *arena, const struct dataset *dataset,
                           Stored__Dataset *description)
{
    uint32_t *used = ARENA_ARRAY(arena, uint32_t, dataset->groups.count);
    char **types = ARENA_ARRAY(arena, char *, dataset->groups.count *MAX_COLUMNS);
    if (!used || !types)
        return false;
    VEC_EACH(series, &dataset->series)
        used[series->group] |= series->columns_used;
    size_t count = 0;
    for (size_t g = 0; g < dataset->groups.count; g++) {
        for (uint32_t i = 0; i < MAX_COLUMNS; i++) {
            if (!(used[g] >> i & 1))
                continue;
            types[count] = arena_string(arena, dataset->groups.items[g].type_ids[i]);
            if (!types[count++])
                return false;
        }
    }
    SORT(types, count, compare_texts);
    description->types = types;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(types[description->n_types - 1], types[i]) != 0)
            types[description->n_types++] = types[i];
    return true;
}

static bool describe(struct arena *arena, const struct dataset *dataset, const char *tenant,
                     Stored__Dataset *description)
{
    stored__dataset__init(description);
    description->tenant = arena_string(arena, bytes_of(tenant));
    description->service = arena_string(arena, dataset->service);
    description->min_time = dataset->range.from_ns;
    description->max_time = dataset->range.to_ns - 1;
    VEC_EACH(chunk, &dataset->chunks)
        description->rows += chunk->row_count;
    return description->tenant && description->service &&
           describe_types(arena, dataset, description);
}

bool directory_assemble(struct arena *arena, struct dataset *dataset, const char *tenant,
                        enum effort effort, struct encoded_dataset *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct layout layout = {0};
    if (!labels_page_write(&scratch, dataset, effort, err))
        return false;
    if (!lay_out(&scratch, dataset, &layout))
        return arena_error(arena, err);

    struct page_builder builder;
    struct page directory;
    page_builder_init(&builder, &scratch);
    write_general(&builder.streams[GENERAL], dataset);
    write_chunks(&builder.streams[CHUNKS], dataset);
    write_sums(&builder.streams[SUMS], dataset);
    write_rankings(&builder.streams[RANKINGS], dataset);
    VEC_EACH(binary, &dataset->coarse) {
        buffer_sized(&builder.streams[COARSE], binary->build_id);
        buffer_varint(&builder.streams[COARSE], binary->tried);
    }
    if (!page_seal(&builder, effort, &scratch, &directory, err))
        return false;

    size_t size = sizeof(uint32_t) + directory.size + layout.size;
    struct buffer bytes = {.arena = arena, .data = arena_alloc(arena, size), .capacity = size};
    if (!bytes.data || !describe(arena, dataset, tenant, &out->description))
        return arena_error(arena, err);
    buffer_u32(&bytes, (uint32_t)directory.size);
    buffer_append(&bytes, (struct bytes){directory.data, directory.size});
    out->description.head_size = bytes.size + dataset->pages[PAGE_LABELS].size;
    out->description.size = size;
    VEC_EACH(page, &layout.pages)
        buffer_append(&bytes, (struct bytes){(*page)->data, (*page)->size});
    return buffer_finish(&bytes, &out->bytes, err);
}

struct load {
    struct arena *arena;
    struct dataset *dataset;
    uint64_t pages_bytes;
    struct err *err;
};

static bool damaged(const struct load *load, const char *what)
{
    return dataset_damaged(load->dataset, what, load->err);
}

static bool read_page(const struct load *load, struct reader *r, struct page *page, uint64_t *end)
{
    int64_t gap;
    *page = (struct page){0};
    if (!reader_varint(r, &page->size))
        return false;
    if (page->size == 0)
        return true;
    if (!reader_zigzag(r, &gap))
        return false;
    page->offset = *end + (uint64_t)gap;
    *end = page->offset + page->size;
    return page->offset <= load->pages_bytes && page->size <= load->pages_bytes - page->offset;
}

static bool read_group(struct reader *r, struct column_group *group)
{
    if (!reader_index(r, MAX_COLUMNS + 1, &group->count) || group->count == 0)
        return false;
    for (uint32_t i = 0; i < group->count; i++) {
        uint32_t kind;
        if (!reader_sized(r, &group->type_ids[i]) || !reader_index(r, TYPE_SNAPSHOT + 1, &kind))
            return false;
        group->kinds[i] = kind;
    }
    return true;
}

static bool read_general(const struct load *load, struct reader *r)
{
    struct dataset *dataset = load->dataset;
    uint64_t version;
    if (!reader_varint(r, &version))
        return damaged(load, "a dataset has no version");
    if (version > RANKED_VERSION)
        return err_set(load->err, ERR_UNIMPLEMENTED,
                       "object %s holds format version %" PRIu64 ", and this build reads up to "
                       "version %d; upgrade Flarestack",
                       dataset->source.key, version, RANKED_VERSION);

    uint64_t from;
    uint64_t length;
    uint32_t group_count;
    if (!reader_sized(r, &dataset->service) || !reader_varint(r, &from) ||
        !reader_varint(r, &length) || from >= MAX_TIME_NS || length > MAX_TIME_NS - from ||
        !reader_index(r, INT32_MAX, &dataset->node_count) || dataset->node_count == 0 ||
        !reader_index(r, INT32_MAX, &dataset->variant_count) ||
        dataset->variant_count < dataset->node_count || !count_read(r, &group_count))
        return damaged(load, "a directory is malformed");
    dataset->range = (struct time_range){(int64_t)from, (int64_t)(from + length)};
    for (uint32_t i = 0; i < group_count; i++) {
        struct column_group group = {0};
        if (!read_group(r, &group))
            return damaged(load, "a profile type is malformed");
        if (!VEC_PUSH(load->arena, &dataset->groups, group))
            return arena_error(load->arena, load->err);
    }

    uint32_t page_count;
    uint64_t end = 0;
    if (!count_read(r, &page_count))
        return damaged(load, "a directory lists no pages");
    for (uint32_t i = 0; i < page_count && i < DATASET_PAGES; i++)
        if (!read_page(load, r, &dataset->pages[i], &end))
            return damaged(load, "a page lies outside its dataset");
    return true;
}

static bool read_series_list(const struct load *load, struct reader *r, uint32_t group,
                             struct id_list *list)
{
    const struct dataset *dataset = load->dataset;
    if (!id_list_read(load->arena, dataset, r, dataset->series.count, list, load->err))
        return false;
    for (uint32_t i = 0; i < list->count; i++)
        if (dataset->series.items[list->items[i]].group != group)
            return damaged(load, "a series is listed under another profile type");
    return true;
}

static bool within_an_hour(struct time_range range)
{
    return hour_of(range.from_ns) == hour_of(range.to_ns - 1);
}

static bool read_chunks(const struct load *load, struct reader *r)
{
    struct dataset *dataset = load->dataset;
    uint64_t ends[PAGE_MAX_STREAMS] = {0};
    uint32_t page_count;
    if (!reader_index(r, COUNT_OF(ends) + 1, &page_count))
        return damaged(load, "a directory lists no chunks");
    for (int64_t hour = 0; reader_left(r);) {
        struct chunk chunk = {0};
        if (!reader_index(r, dataset->groups.count, &chunk.group) ||
            !reader_index(r, INT32_MAX, &chunk.row_count) ||
            !reader_index(r, INT32_MAX, &chunk.sample_count) ||
            !range_read(r, dataset, &chunk.range) || !within_an_hour(chunk.range) ||
            hour_of(chunk.range.from_ns) < hour)
            return damaged(load, "a chunk is malformed");
        hour = hour_of(chunk.range.from_ns);
        if (!read_series_list(load, r, chunk.group, &chunk.series))
            return false;
        for (uint32_t i = 0; i < page_count; i++) {
            struct page unknown;
            if (!read_page(load, r, i < CHUNK_PAGES ? &chunk.pages[i] : &unknown, &ends[i]))
                return damaged(load, "a page lies outside its dataset");
        }
        if (!VEC_PUSH(load->arena, &dataset->chunks, chunk))
            return arena_error(load->arena, load->err);
    }
    return true;
}

static bool read_sums(const struct load *load, struct reader *r)
{
    struct dataset *dataset = load->dataset;
    uint64_t version;
    uint64_t end = 0;
    if (!reader_varint(r, &version) || version != SUMS_VERSION)
        return true;
    for (int64_t hour = -1; reader_left(r);) {
        struct sum sum = {0};
        uint32_t flags;
        if (!reader_index(r, dataset->groups.count, &sum.group) ||
            !reader_index(r, SUM_KNOWN_FLAGS + 1, &flags) || !reader_varint(r, &sum.row_count) ||
            !reader_index(r, INT32_MAX, &sum.sample_count) || !range_read(r, dataset, &sum.range))
            return damaged(load, "a sum is malformed");
        sum.whole = flags & SUM_WHOLE;
        sum.labelled = flags & SUM_LABELLED;
        int64_t previous_hour = hour;
        hour = sum.whole ? -1 : hour_of(sum.range.from_ns);
        if (hour < previous_hour || (!sum.whole && !within_an_hour(sum.range)))
            return damaged(load, "sums are out of order");
        if (!read_series_list(load, r, sum.group, &sum.series))
            return false;
        for (uint32_t i = 0; i < dataset->groups.items[sum.group].count; i++)
            if (!reader_zigzag(r, &sum.totals[i]))
                return damaged(load, "a sum has no total");
        if (!read_page(load, r, &sum.page, &end))
            return damaged(load, "a page lies outside its dataset");
        if (!VEC_PUSH(load->arena, &dataset->sums, sum))
            return arena_error(load->arena, load->err);
    }
    return true;
}

static bool read_coarse(const struct load *load, struct reader *r)
{
    for (struct coarse_binary binary; reader_left(r);) {
        if (!reader_sized(r, &binary.build_id) || !reader_varint(r, &binary.tried))
            return damaged(load, "a list of binaries is malformed");
        if (!VEC_PUSH(load->arena, &load->dataset->coarse, binary))
            return arena_error(load->arena, load->err);
    }
    return true;
}

static bool read_rankings(const struct load *load, struct reader *r)
{
    uint64_t end = 0;
    if (!reader_left(r))
        return true;
    VEC_EACH(group, &load->dataset->groups)
        if (!read_page(load, r, &group->ranking, &end))
            return damaged(load, "a page lies outside its dataset");
    return true;
}

bool dataset_open(struct arena *arena, const struct object_source *source,
                  const Stored__Dataset *where, struct dataset *out, struct err *err)
{
    *out = (struct dataset){.source = *source};
    struct load load = {.arena = arena, .dataset = out, .err = err};
    if (where->head_size > where->size || where->size > INT64_MAX)
        return damaged(&load, "a dataset is smaller than its head");
    struct bytes head;
    if (!source->read(source->context, arena, where->offset, where->head_size, &head, err))
        return false;

    struct reader r = reader_of(head);
    uint32_t directory_size;
    struct bytes directory;
    if (!reader_u32(&r, &directory_size) || !reader_take(&r, directory_size, &directory))
        return damaged(&load, "a directory is cut short");
    struct bytes pages = {r.at, reader_left(&r)};
    out->pages_offset = where->offset + (head.size - pages.size);
    load.pages_bytes = where->size - (head.size - pages.size);

    struct reader streams[STREAMS];
    if (!page_open(arena, out, directory, ALL_STREAMS, streams, STREAMS, err) ||
        !read_general(&load, &streams[GENERAL]))
        return false;
    /* Each page is whole in itself, so only this shows that the index led to the right bytes. */
    if (!bytes_equal(out->service, bytes_of(where->service)) ||
        out->range.from_ns != where->min_time || out->range.to_ns - 1 != where->max_time)
        return damaged(&load, "a dataset is not the one that its description names");
    struct page labels = out->pages[PAGE_LABELS];
    if (labels.offset + labels.size > pages.size)
        return damaged(&load, "the labels lie outside the dataset's head");
    return labels_page_read(arena, bytes_slice(pages, labels.offset, labels.offset + labels.size),
                            out, err) &&
           read_chunks(&load, &streams[CHUNKS]) && read_sums(&load, &streams[SUMS]) &&
           read_coarse(&load, &streams[COARSE]) && read_rankings(&load, &streams[RANKINGS]);
}
