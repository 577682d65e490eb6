#include "common/block/labels_page.h"

#include "common/block/fields.h"

enum {
    STRINGS,
    LABEL_SETS,
    SERIES,
    SOURCES,
    STREAMS
};

static void write_string(struct page_builder *page, struct intern *strings, size_t stream,
                         struct bytes text, bool flag)
{
    size_t known = strings->keys.count;
    uint32_t id = 0;
    if (!intern_borrow(strings, text, &id))
        page->streams[STRINGS].failed = true;
    else if (id == known)
        buffer_sized(&page->streams[STRINGS], text);
    buffer_varint(&page->streams[stream], (uint64_t)id << 1 | flag);
}

/* The flag on a label's name says that it is numeric, and that its unit follows the value. */
static void write_labels(struct page_builder *page, struct intern *strings, size_t stream,
                         struct labels labels)
{
    buffer_varint(&page->streams[stream], labels.count);
    for (size_t i = 0; i < labels.count; i++) {
        write_string(page, strings, stream, labels.items[i].name, labels.items[i].numeric);
        write_string(page, strings, stream, labels.items[i].value, false);
        if (labels.items[i].numeric)
            write_string(page, strings, stream, labels.items[i].unit, false);
    }
}

bool labels_page_write(struct arena *arena, struct dataset *dataset, enum effort effort,
                       struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct intern strings = {.arena = &scratch};
    struct page_builder page;
    page_builder_init(&page, &scratch);

    for (size_t i = 1; i < dataset->label_sets.count; i++)
        write_labels(&page, &strings, LABEL_SETS, dataset->label_sets.items[i]);
    VEC_EACH(series, &dataset->series) {
        write_labels(&page, &strings, SERIES, series->labels);
        buffer_varint(&page.streams[SERIES], series->group);
        buffer_varint(&page.streams[SERIES], series->columns_used);
        range_write(&page.streams[SERIES], dataset, series->range);
        id_list_write(&page.streams[SERIES], series->label_sets);
    }
    for (size_t i = 1; i < dataset->sources.count; i++)
        buffer_sized(&page.streams[SOURCES], dataset->sources.items[i]);
    return page_seal(&page, effort, arena, &dataset->pages[PAGE_LABELS], err);
}

struct load {
    struct arena *arena;
    struct dataset *dataset;
    VEC(struct bytes) strings;
    struct err *err;
};

static bool read_string(const struct load *load, struct reader *r, struct bytes *text, bool *flag)
{
    uint64_t reference;
    if (!reader_varint(r, &reference) || reference >> 1 >= load->strings.count)
        return false;
    *text = load->strings.items[reference >> 1];
    *flag = reference & 1;
    return true;
}

static bool read_labels(const struct load *load, struct reader *r, struct labels *out)
{
    uint32_t count;
    if (!count_read(r, &count))
        return dataset_damaged(load->dataset, "bad count of labels", load->err);
    struct label *items = ARENA_ARRAY(load->arena, struct label, count);
    if (!items)
        return arena_error(load->arena, load->err);
    for (uint32_t i = 0; i < count; i++) {
        struct label *label = &items[i];
        bool unused;
        if (!read_string(load, r, &label->name, &label->numeric) ||
            !read_string(load, r, &label->value, &unused) ||
            (label->numeric && !read_string(load, r, &label->unit, &unused)) ||
            (i && bytes_compare(items[i - 1].name, label->name) >= 0))
            return dataset_damaged(load->dataset, "a label is malformed", load->err);
    }
    *out = (struct labels){items, count};
    return true;
}

static bool read_series(const struct load *load, struct reader *r, struct series *series)
{
    const struct dataset *dataset = load->dataset;
    if (!read_labels(load, r, &series->labels))
        return false;
    if (!reader_index(r, dataset->groups.count, &series->group) ||
        !reader_index(r, 1U << dataset->groups.items[series->group].count, &series->columns_used) ||
        !range_read(r, dataset, &series->range))
        return dataset_damaged(dataset, "a series is malformed", load->err);
    return id_list_read(load->arena, dataset, r, dataset->label_sets.count, &series->label_sets,
                        load->err);
}

bool labels_page_read(struct arena *arena, struct bytes page, struct dataset *dataset,
                      struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct load load = {.arena = arena, .dataset = dataset, .err = err};
    struct reader streams[STREAMS];
    if (!page_open(arena, dataset, page, ALL_STREAMS, streams, STREAMS, err))
        return false;
    if (!VEC_PUSH(arena, &dataset->label_sets, (struct labels){0}) ||
        !VEC_PUSH(arena, &dataset->sources, (struct bytes){0}))
        return arena_error(arena, err);

    for (struct bytes text; reader_sized(&streams[STRINGS], &text);)
        if (!VEC_PUSH(&scratch, &load.strings, text))
            return arena_error(arena, err);
    for (struct bytes text; reader_sized(&streams[SOURCES], &text);)
        if (!VEC_PUSH(arena, &dataset->sources, text))
            return arena_error(arena, err);
    for (struct labels labels; reader_left(&streams[LABEL_SETS]);) {
        if (!read_labels(&load, &streams[LABEL_SETS], &labels))
            return false;
        if (!VEC_PUSH(arena, &dataset->label_sets, labels))
            return arena_error(arena, err);
    }
    for (struct series series; reader_left(&streams[SERIES]);) {
        if (!read_series(&load, &streams[SERIES], &series))
            return false;
        if (!VEC_PUSH(arena, &dataset->series, series))
            return arena_error(arena, err);
    }
    return true;
}
