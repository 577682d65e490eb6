#include "common/block/stack_pages.h"

/* The first two streams of the names page and of the frames page hold sorted strings. */
enum {
    STRING_SIZES,
    STRING_SUFFIXES,
    STRING_STREAMS
};
enum {
    TREE_RISES,
    TREE_NAMES,
    TREE_STREAMS
};
enum {
    FRAME_COUNTS = STRING_STREAMS,
    FRAME_CHANGES,
    FRAME_STRING_IDS,
    FRAME_START_LINES,
    FRAME_LINES,
    FRAME_COLUMNS,
    FRAME_ADDRESSES,
    FRAME_STREAMS
};
enum {
    VARIANT_COUNTS,
    VARIANT_PARENTS,
    VARIANT_FRAMES,
    VARIANT_STREAMS
};

/* A frame begins with a mask of what differs from the frame before it: the five strings other
 * than its name in the low bits, then these. */
#define FRAME_OTHER_STRINGS(frame)                                                   \
    {                                                                                \
        &(frame)->file, &(frame)->system_name, &(frame)->binary, &(frame)->build_id, \
            &(frame)->kind                                                           \
    }
enum {
    CHANGED_START_LINE = 1 << 5,
    IS_INLINED = 1 << 6,
    HAS_COLUMN = 1 << 7,
    ADDRESS_KIND_AT = 8
};

static size_t shared_prefix(struct bytes a, struct bytes b)
{
    size_t limit = MIN(a.size, b.size);
    size_t size = 0;
    for (uint64_t x, y; size + sizeof x <= limit; size += sizeof x) {
        memcpy(&x, a.data + size, sizeof x);
        memcpy(&y, b.data + size, sizeof y);
        if (x != y)
            return size + (size_t)__builtin_ctzll(le64toh(x ^ y)) / 8;
    }
    while (size < limit && a.data[size] == b.data[size])
        size++;
    return size;
}

static void write_strings(struct page_builder *page, const struct bytes *strings, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += strings[i].size;
    buffer_varint(&page->streams[STRING_SIZES], count);
    buffer_varint(&page->streams[STRING_SIZES], total);
    buffer_reserve(&page->streams[STRING_SUFFIXES], total / 2);
    for (size_t i = 0; i < count; i++) {
        size_t shared = i ? shared_prefix(strings[i - 1], strings[i]) : 0;
        buffer_varint(&page->streams[STRING_SIZES], shared);
        buffer_varint(&page->streams[STRING_SIZES], strings[i].size - shared);
        buffer_append(&page->streams[STRING_SUFFIXES],
                      bytes_slice(strings[i], shared, strings[i].size));
    }
}

static bool write_tree(struct page_builder *page, struct arena *scratch,
                       const struct stack_table *table)
{
    uint32_t *depths = ARENA_ARRAY(scratch, uint32_t, table->node_count);
    if (!depths)
        return false;
    uint32_t deepest = 0;
    for (uint32_t node = 1; node < table->node_count; node++) {
        depths[node] = depths[table->node_parent[node]] + 1;
        deepest = MAX(deepest, depths[node]);
    }
    buffer_varint(&page->streams[TREE_RISES], deepest);
    for (uint32_t node = 1; node < table->node_count; node++) {
        buffer_varint(&page->streams[TREE_RISES], depths[node - 1] + 1 - depths[node]);
        buffer_varint(&page->streams[TREE_NAMES], table->node_name[node]);
    }
    return true;
}

/* Each name's first frame, and one more entry for the end. */
static uint32_t *first_frames(struct arena *arena, const struct stack_table *table)
{
    uint32_t *first = ARENA_ARRAY(arena, uint32_t, (size_t)table->name_count + 1);
    if (!first)
        return NULL;
    for (uint32_t i = 0; i < table->frame_count; i++)
        first[table->frames[i].name + 1]++;
    for (uint32_t name = 0; name < table->name_count; name++)
        first[name + 1] += first[name];
    return first;
}

/* Lines count from the frame before, or from the function's start when that is another one. */
static uint32_t line_base(const struct frame *frame, const struct frame *before)
{
    bool same = frame->name == before->name && frame->start_line == before->start_line;
    return same || !frame->start_line ? before->line : frame->start_line;
}

static void write_frame(struct page_builder *page, const struct frame *frame,
                        const struct frame *before, uint64_t *address)
{
    const uint32_t *fields[] = FRAME_OTHER_STRINGS(frame);
    const uint32_t *fields_before[] = FRAME_OTHER_STRINGS(before);
    uint64_t changes = (uint64_t)frame->address_kind << ADDRESS_KIND_AT;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (*fields[i] != *fields_before[i]) {
            changes |= 1U << i;
            buffer_zigzag(&page->streams[FRAME_STRING_IDS],
                          (int64_t)*fields[i] - *fields_before[i]);
        }
    }
    if (frame->start_line != before->start_line) {
        changes |= CHANGED_START_LINE;
        buffer_zigzag(&page->streams[FRAME_START_LINES],
                      (int64_t)frame->start_line - before->start_line);
    }
    buffer_zigzag(&page->streams[FRAME_LINES], (int64_t)frame->line - line_base(frame, before));
    if (frame->column) {
        changes |= HAS_COLUMN;
        buffer_varint(&page->streams[FRAME_COLUMNS], frame->column);
    }
    if (frame->address_kind != ADDRESS_NONE) {
        buffer_zigzag(&page->streams[FRAME_ADDRESSES], (int64_t)(frame->address - *address));
        *address = frame->address;
    }
    buffer_varint(&page->streams[FRAME_CHANGES], changes | (frame->inlined ? IS_INLINED : 0));
}

static void write_frames(struct page_builder *page, const struct stack_table *table,
                         const uint32_t *first_frame)
{
    static const struct frame none;
    write_strings(page, table->strings + table->name_count,
                  table->string_count - table->name_count);
    buffer_varint(&page->streams[FRAME_COUNTS], table->frame_count);
    for (uint32_t name = 0; name < table->name_count; name++)
        buffer_varint(&page->streams[FRAME_COUNTS], first_frame[name + 1] - first_frame[name]);
    uint64_t address = 0;
    for (uint32_t i = 0; i < table->frame_count; i++)
        write_frame(page, &table->frames[i], i ? &table->frames[i - 1] : &none, &address);
}

/* What can have only one value is not written: the parent of a variant whose parent node has
 * one, and the frame of a name that has one. */
static void write_variants(struct page_builder *page, const struct stack_table *table,
                           const uint32_t *first_frame)
{
    const uint32_t *first = table->first_variant;
    for (uint32_t node = 1; node < table->node_count; node++) {
        uint32_t name = table->node_name[node];
        uint32_t parent = first[table->node_parent[node]];
        bool one_parent = first[table->node_parent[node] + 1] - parent == 1;
        bool one_frame = first_frame[name + 1] - first_frame[name] == 1;
        buffer_varint(&page->streams[VARIANT_COUNTS], first[node + 1] - first[node] - 1);
        for (uint32_t v = first[node]; v < first[node + 1]; v++) {
            if (!one_parent)
                buffer_varint(&page->streams[VARIANT_PARENTS], table->variant_parent[v] - parent);
            if (!one_frame)
                buffer_varint(&page->streams[VARIANT_FRAMES],
                              table->variant_frame[v] - first_frame[name]);
            parent = table->variant_parent[v];
        }
    }
}

bool stack_pages_write(struct arena *arena, const struct stack_table *table, enum effort effort,
                       struct dataset *dataset, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct page_builder page;
    page_builder_init(&page, &scratch);
    dataset->node_count = table->node_count;
    dataset->variant_count = table->variant_count;

    write_strings(&page, table->strings, table->name_count);
    if (!page_seal(&page, effort, arena, &dataset->pages[PAGE_NAMES], err))
        return false;
    uint32_t *first_frame = first_frames(&scratch, table);
    if (!first_frame || !write_tree(&page, &scratch, table))
        return arena_error(&scratch, err);
    if (!page_seal(&page, effort, arena, &dataset->pages[PAGE_TREE], err))
        return false;
    write_frames(&page, table, first_frame);
    if (!page_seal(&page, effort, arena, &dataset->pages[PAGE_FRAMES], err))
        return false;
    write_variants(&page, table, first_frame);
    return page_seal(&page, effort, arena, &dataset->pages[PAGE_VARIANTS], err);
}

struct load {
    struct arena *arena;
    struct arena *scratch; /* Released after each page. */
    const struct dataset *dataset;
    struct stack_table *table;
    struct reader streams[PAGE_MAX_STREAMS];
    struct err *err;
};

static bool damaged(struct load *load, const char *what)
{
    return dataset_damaged(load->dataset, what, load->err);
}

/* Appends a page's strings to the table's. */
static bool read_strings(struct load *load)
{
    struct stack_table *table = load->table;
    struct reader *sizes = &load->streams[STRING_SIZES];
    uint32_t count;
    uint64_t room;
    if (!reader_index(sizes, MIN(reader_left(sizes), (size_t)INT32_MAX), &count) ||
        !reader_varint(sizes, &room))
        return damaged(load, "bad count of strings");
    uint8_t *text = arena_alloc(load->arena, room);
    struct bytes *strings =
        arena_grow(load->arena, table->strings, table->string_count * sizeof *strings,
                   ((size_t)table->string_count + count) * sizeof *strings);
    if (!text || !strings)
        return arena_error(load->arena, load->err);
    table->strings = strings;

    struct bytes before = {text, 0};
    for (uint32_t i = 0; i < count; i++) {
        uint64_t shared;
        uint64_t size;
        struct bytes suffix;
        if (!reader_varint(sizes, &shared) || !reader_varint(sizes, &size) ||
            !reader_take(&load->streams[STRING_SUFFIXES], size, &suffix) || shared > before.size ||
            shared + size > room)
            return damaged(load, "a string is out of bounds");
        if (i && (!size || (shared < before.size && suffix.data[0] <= before.data[shared])))
            return damaged(load, "strings are out of order");
        memcpy(text, before.data, shared);
        if (size)
            memcpy(text + shared, suffix.data, size);
        before = strings[table->string_count++] = (struct bytes){text, shared + size};
        text += before.size;
        room -= before.size;
    }
    return true;
}

static bool read_names(struct load *load)
{
    if (!read_strings(load))
        return false;
    load->table->name_count = load->table->string_count;
    return (load->table->name_count && load->table->strings[0].size == 0) ||
           damaged(load, "the first name is not the empty one");
}

static bool read_tree(struct load *load)
{
    struct stack_table *table = load->table;
    struct reader rises = load->streams[TREE_RISES];
    struct reader names = load->streams[TREE_NAMES];
    uint32_t count = table->node_count = load->dataset->node_count;
    uint32_t deepest;
    if (!reader_index(&rises, count, &deepest) || count - 1 > reader_left(&rises))
        return damaged(load, "bad size of the tree");
    uint32_t *parents = table->node_parent = arena_alloc(load->arena, count * sizeof *parents);
    uint32_t *node_names = table->node_name = arena_alloc(load->arena, count * sizeof *node_names);
    uint32_t *path = ARENA_ARRAY(load->scratch, uint32_t, (size_t)deepest + 2);
    if (!parents || !node_names || !path)
        return arena_error(load->arena, load->err);

    /* path[depth] is the latest node at that depth, or the root where a node has no child yet;
     * its name is 0, so one comparison checks a first child and a later sibling alike. */
    parents[0] = node_names[0] = 0;
    uint32_t name_count = table->name_count;
    for (uint32_t node = 1, depth = 0; node < count; node++) {
        uint32_t rise;
        uint32_t name;
        if (!reader_index(&rises, (uint64_t)depth + 1, &rise) ||
            !reader_index(&names, name_count, &name))
            return damaged(load, "a node is out of bounds");
        depth = depth + 1 - rise;
        if (depth > deepest || name <= node_names[path[depth]])
            return damaged(load, "nodes are out of order");
        parents[node] = path[depth - 1];
        node_names[node] = name;
        path[depth] = node;
        path[depth + 1] = 0;
    }
    return true;
}

/* Adds a stored difference to *value, which must stay below `bound`. */
static bool read_change(struct reader *r, uint64_t bound, uint32_t *value)
{
    int64_t change;
    if (!reader_zigzag(r, &change) || *value + (uint64_t)change >= bound)
        return false;
    *value += (uint32_t)change;
    return true;
}

static bool read_frame(struct load *load, struct frame *frame, const struct frame *before,
                       uint64_t *address)
{
    const uint64_t any_u32 = (uint64_t)UINT32_MAX + 1;
    struct reader *streams = load->streams;
    uint32_t changes;
    if (!reader_index(&streams[FRAME_CHANGES], (uint64_t)UINT16_MAX + 1, &changes))
        return false;
    uint32_t *fields[] = FRAME_OTHER_STRINGS(frame);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (changes >> i & 1 &&
            !read_change(&streams[FRAME_STRING_IDS], load->table->string_count, fields[i]))
            return false;
    if (changes & CHANGED_START_LINE &&
        !read_change(&streams[FRAME_START_LINES], any_u32, &frame->start_line))
        return false;
    frame->line = line_base(frame, before);
    frame->column = 0;
    if (!read_change(&streams[FRAME_LINES], any_u32, &frame->line) ||
        (changes & HAS_COLUMN && !reader_index(&streams[FRAME_COLUMNS], any_u32, &frame->column)))
        return false;
    frame->inlined = (changes & IS_INLINED) != 0;
    frame->address_kind = (uint16_t)(changes >> ADDRESS_KIND_AT);
    frame->address = 0;
    if (frame->address_kind == ADDRESS_NONE)
        return true;
    int64_t change;
    if (!reader_zigzag(&streams[FRAME_ADDRESSES], &change))
        return false;
    frame->address = *address += (uint64_t)change;
    return true;
}

static bool read_frames(struct load *load)
{
    struct stack_table *table = load->table;
    struct reader *counts = &load->streams[FRAME_COUNTS];
    if (!read_strings(load))
        return false;
    if (!reader_index(counts,
                      MIN(reader_left(&load->streams[FRAME_CHANGES]), (size_t)INT32_MAX) + 1,
                      &table->frame_count))
        return damaged(load, "bad count of frames");
    table->frames = arena_alloc(load->arena, table->frame_count * sizeof *table->frames);
    if (!table->frames)
        return arena_error(load->arena, load->err);

    struct frame before = {0};
    uint64_t address = 0;
    uint32_t done = 0;
    for (uint32_t name = 0; name < table->name_count; name++) {
        uint32_t count;
        if (!reader_index(counts, table->frame_count - done + 1, &count))
            return damaged(load, "a name has too many frames");
        for (; count; count--) {
            struct frame *frame = &table->frames[done++];
            *frame = before;
            frame->name = name;
            if (!read_frame(load, frame, &before, &address))
                return damaged(load, "a frame is out of bounds");
            before = *frame;
        }
    }
    return done == table->frame_count || damaged(load, "frames are missing");
}

static bool read_variants(struct load *load)
{
    struct stack_table *table = load->table;
    uint32_t total = table->variant_count = load->dataset->variant_count;
    uint32_t *first_frame = first_frames(load->scratch, table);
    uint32_t *first = table->first_variant =
        arena_alloc(load->arena, ((size_t)table->node_count + 1) * sizeof *first);
    table->variant_parent = arena_alloc(load->arena, total * sizeof *table->variant_parent);
    table->variant_frame = arena_alloc(load->arena, total * sizeof *table->variant_frame);
    if (!first_frame || !first || !table->variant_parent || !table->variant_frame)
        return arena_error(load->arena, load->err);

    first[0] = table->variant_parent[0] = table->variant_frame[0] = 0;
    first[1] = 1;
    for (uint32_t node = 1; node < table->node_count; node++) {
        uint32_t name = table->node_name[node];
        uint32_t frames = first_frame[name + 1] - first_frame[name];
        uint32_t parent = first[table->node_parent[node]];
        uint32_t parents_end = first[table->node_parent[node] + 1];
        bool one_parent = parents_end - parent == 1;
        uint32_t more;
        if (!frames || !reader_index(&load->streams[VARIANT_COUNTS], total - first[node], &more))
            return damaged(load, "a node has a bad count of variants");
        first[node + 1] = first[node] + more + 1;
        for (uint32_t v = first[node]; v < first[node + 1]; v++) {
            uint32_t step = 0;
            uint32_t frame = 0;
            if ((!one_parent &&
                 !reader_index(&load->streams[VARIANT_PARENTS], parents_end - parent, &step)) ||
                (frames > 1 && !reader_index(&load->streams[VARIANT_FRAMES], frames, &frame)))
                return damaged(load, "a variant is out of bounds");
            table->variant_parent[v] = parent += step;
            table->variant_frame[v] = first_frame[name] + frame;
        }
    }
    return first[table->node_count] == total || damaged(load, "variants are missing");
}

bool dataset_load_stacks(struct arena *arena, const struct dataset *dataset, bool detail,
                         struct stack_table *out, struct err *err)
{
    static bool (*const readers[DATASET_PAGES])(struct load *) = {
        [PAGE_NAMES] = read_names,
        [PAGE_TREE] = read_tree,
        [PAGE_FRAMES] = read_frames,
        [PAGE_VARIANTS] = read_variants,
    };
    __attribute__((cleanup(page_window_release))) struct page_window window = {arena_child(arena)};
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct load load = {
        .arena = arena, .scratch = &scratch, .dataset = dataset, .table = out, .err = err};
    *out = (struct stack_table){0};

    size_t last = detail ? PAGE_VARIANTS : PAGE_TREE;
    for (size_t i = PAGE_NAMES; i <= last; i++) {
        uint64_t until = 0;
        for (size_t next = i + 1; next <= last; next++)
            if (!page_read_along(dataset->pages[i], dataset->pages[next], 4 * MIB, &until))
                break;
        struct bytes page;
        if (!page_fetch(&window, dataset, dataset->pages[i], until, &page, err) ||
            !page_open(&scratch, dataset, page, ALL_STREAMS, load.streams, FRAME_STREAMS, err) ||
            !readers[i](&load))
            return false;
        arena_release(&scratch);
    }
    return true;
}
