#include "common/block/verify.h"

#include "common/base/hash.h"
#include "common/block/adder.h"
#include "common/block/fields.h"
#include "common/block/writer.h"

struct check {
    struct arena *arena;
    struct dataset dataset;
    struct stack_table table;
    struct sample_space space;
    struct row_origin previous;
    struct dataset_report *report;
    struct err *err;
};

static bool damaged(const struct check *c, const char *what)
{
    return dataset_damaged(&c->dataset, what, c->err);
}

static bool check_row(struct check *c, const struct row *row, const struct samples *samples)
{
    const struct series *series = &c->dataset.series.items[row->series];
    struct row_origin origin = {&c->dataset.groups.items[series->group], series->labels,
                                .time_ns = row->time_ns, .identity = row->identity};
    if (c->previous.group && row_origin_compare(&c->previous, &origin) >= 0)
        return damaged(c, "rows are out of order");
    c->previous = origin;
    if (!time_range_holds(series->range, row->time_ns))
        return damaged(c, "a row lies outside its series' time");

    uint64_t totals[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < samples->count; i++) {
        uint32_t variant;
        if (!stack_table_variant(c->table.first_variant, samples->nodes[i], samples->variants[i],
                                 &variant) ||
            !id_list_holds(series->label_sets, samples->label_sets ? samples->label_sets[i] : 0))
            return damaged(c, "a sample refers to something that is not there");
        for (uint32_t column = 0; column < origin.group->count; column++) {
            if (samples->values[column][i] && !(series->columns_used >> column & 1))
                return damaged(c, "a series has values of a type that it does not list");
            totals[column] += (uint64_t)samples->values[column][i];
        }
    }
    return memcmp(totals, row->totals, sizeof totals) == 0 ||
           damaged(c, "a row's total is not that of its samples");
}

static bool check_chunks(struct check *c)
{
    SCOPED_CURSOR struct cursor cursor;
    cursor_init(&cursor, c->arena, &c->dataset, NULL, MIB);
    for (size_t i = 0; i < c->dataset.chunks.count; i++) {
        const struct chunk *chunk = &c->dataset.chunks.items[i];
        if (!cursor_open(&cursor, i, c->err))
            return false;
        for (uint32_t row = 0; row < chunk->row_count; row++) {
            struct samples samples;
            if (!cursor_samples(&cursor, row, SAMPLES_EVERYTHING, &c->space, &samples, c->err) ||
                !check_row(c, &cursor.rows[row], &samples))
                return false;
            c->report->samples += samples.count;
        }
        c->report->rows += chunk->row_count;
        c->report->row_bytes += chunk->pages[CHUNK_ROWS].size;
        for (size_t page = CHUNK_SAMPLES; page < CHUNK_PAGES; page++)
            c->report->sample_bytes += chunk->pages[page].size;
    }
    VEC_EACH(group, &c->dataset.groups)
        c->report->sample_bytes += group->ranking.size;
    return c->report->rows == c->report->description->rows ||
           damaged(c, "a dataset has other rows than its description counts");
}

/* The same in any order, since that of a node's label sets follows the order of rows' samples. */
static uint64_t fingerprint(const struct samples *samples)
{
    uint64_t all = 0;
    for (size_t i = 0; i < samples->count; i++) {
        uint64_t hash =
            hash_u64(samples->nodes[i], samples->label_sets ? samples->label_sets[i] : 0);
        for (size_t column = 0; column < MAX_COLUMNS; column++) {
            if (samples->values[column])
                hash = hash_u64((uint64_t)samples->values[column][i], hash);
            if (samples->weighted[column])
                hash = hash_bytes(INTERN_KEY(samples->weighted[column][i]), hash);
        }
        all += hash;
    }
    return all;
}

static bool check_sums(struct check *c)
{
    __attribute__((cleanup(page_window_release))) struct page_window window = {
        arena_child(c->arena)};
    const struct dataset *dataset = &c->dataset;
    struct adder *adder = adder_new(c->arena, dataset);
    if (!adder)
        return arena_error(c->arena, c->err);
    VEC_EACH(sum, &dataset->sums) {
        struct sum again = *sum;
        struct samples stored;
        struct samples added;
        struct bytes page;
        bool fits;
        if (!page_fetch(&window, dataset, sum->page, 0, &page, c->err) ||
            !sum_samples(dataset, sum, page, sum_parts(&dataset->groups.items[sum->group]),
                         &c->space, &stored, c->err) ||
            !adder_run(adder, &again, stored.count, &added, &fits, c->err))
            return false;
        if (!fits || again.row_count != sum->row_count ||
            memcmp(&again.range, &sum->range, sizeof sum->range) != 0 ||
            memcmp(again.totals, sum->totals, sizeof sum->totals) != 0 ||
            fingerprint(&stored) != fingerprint(&added))
            return damaged(c, "a sum differs from its rows");
        c->report->sum_bytes += sum->page.size;
    }
    return true;
}

static bool verify_dataset(struct arena *arena, const struct object_source *source,
                           struct dataset_report *report, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct check c = {.arena = &scratch, .space.arena = &scratch, .report = report, .err = err};
    if (!dataset_open(&scratch, source, report->description, &c.dataset, err) ||
        !dataset_load_stacks(&scratch, &c.dataset, true, &c.table, err) || !check_chunks(&c) ||
        !check_sums(&c))
        return false;
    report->series = c.dataset.series.count;
    report->sums = c.dataset.sums.count;
    report->names = c.table.name_count;
    report->nodes = c.table.node_count;
    report->frames = c.table.frame_count;
    report->variants = c.table.variant_count;
    report->head_bytes = report->description->head_size;
    for (size_t page = PAGE_NAMES; page < DATASET_PAGES; page++)
        report->symbol_bytes += c.dataset.pages[page].size;
    return true;
}

bool verify_object(struct arena *arena, const struct object_source *source, uint64_t size,
                   struct object_report *out, struct err *err)
{
    if (!object_read_footer(arena, source, size, &out->footer, err))
        return false;
    out->datasets = ARENA_ARRAY(arena, struct dataset_report, out->footer->n_datasets);
    if (!out->datasets)
        return arena_error(arena, err);
    for (size_t i = 0; i < out->footer->n_datasets; i++) {
        const Stored__Dataset *description = out->footer->datasets[i];
        out->datasets[i].description = description;
        if (!verify_dataset(arena, source, &out->datasets[i], err))
            return err_wrap(err, "service %.100s", description->service);
    }
    return true;
}

static bool check_pages(const struct dataset *dataset, struct bytes all, const struct page *pages,
                        size_t count, struct err *err)
{
    for (const struct page *page = pages; page < pages + count; page++) {
        uint64_t start = dataset->pages_offset + page->offset;
        struct reader unused;
        if (!page_open(NULL, dataset, bytes_slice(all, start, start + page->size), 0, &unused, 1,
                       err))
            return false;
    }
    return true;
}

bool verify_checksums(struct arena *arena, const char *key, const struct encoded_dataset *encoded,
                      struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct object_source source = object_in_memory(key, &encoded->bytes);
    Stored__Dataset where = encoded->description;
    struct dataset dataset;
    where.offset = 0;
    if (!dataset_open(&scratch, &source, &where, &dataset, err))
        return false;
    bool ok = check_pages(&dataset, encoded->bytes, dataset.pages, DATASET_PAGES, err);
    VEC_EACH(chunk, &dataset.chunks)
        ok = ok && check_pages(&dataset, encoded->bytes, chunk->pages, CHUNK_PAGES, err);
    VEC_EACH(group, &dataset.groups)
        ok = ok && check_pages(&dataset, encoded->bytes, &group->ranking, 1, err);
    VEC_EACH(sum, &dataset.sums)
        ok = ok && check_pages(&dataset, encoded->bytes, &sum->page, 1, err);
    return ok;
}
