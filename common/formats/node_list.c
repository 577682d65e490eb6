#include "common/formats/node_list.h"

#include "common/base/reader.h"
#include "common/formats/measure.h"

/* A node whose children are still to come. */
struct level {
    uint64_t children_left;
    struct stack_path path;
    /* In a trie: the part of `joined` that is a frame not yet ended by a semicolon. */
    size_t frame_from;
    size_t frame_to;
};

struct node_list {
    struct reading *r;
    struct buffer joined; /* In a trie: the texts along the current path. */
};

/* Moves `level` from the parent to the node, and gives the stack that the node's value is for. */
typedef bool (*node_step)(struct node_list *list, struct bytes text, bool has_value,
                          struct level *level, struct stack_path *stack);

static bool step_in_tree(struct node_list *list, struct bytes text, bool has_value,
                         struct level *level, struct stack_path *stack)
{
    bool added = reading_call_name(list->r, &level->path, text);
    *stack = level->path;
    return added;
}

static bool step_in_trie(struct node_list *list, struct bytes text, bool has_value,
                         struct level *level, struct stack_path *stack)
{
    size_t start = list->joined.size = level->frame_to;
    buffer_append(&list->joined, text);
    if (list->joined.failed)
        return reading_no_memory(list->r);
    struct bytes joined = buffer_bytes(&list->joined);
    for (; level->frame_to - start < text.size; level->frame_to++) {
        if (text.data[level->frame_to - start] != ';')
            continue;
        struct bytes frame = bytes_slice(joined, level->frame_from, level->frame_to);
        if (!reading_call_name(list->r, &level->path, frame))
            return false;
        level->frame_from = level->frame_to + 1;
    }
    *stack = level->path;
    return !has_value ||
           reading_call_name(list->r, stack, bytes_slice(joined, level->frame_from, joined.size));
}

static bool read_nodes(struct reading *r, struct bytes in, node_step step)
{
    struct measure measure;
    struct profile *profile;
    if (!measure_of_numbers(r, &measure) || !(profile = measure_add_profile(r, &measure)))
        return false;
    struct node_list list = {r, .joined.arena = r->scratch};
    if (!buffer_grow(&list.joined, KIB))
        return reading_no_memory(r);
    struct reader reader = reader_of(in);
    VEC(struct level) levels = {0};
    if (in.size && !VEC_PUSH(r->scratch, &levels, (struct level){.children_left = 1}))
        return reading_no_memory(r);

    while (levels.count) {
        struct level level = levels.items[levels.count - 1];
        if (--levels.items[levels.count - 1].children_left == 0)
            levels.count--;
        size_t offset = in.size - reader_left(&reader);
        struct bytes text;
        uint64_t value;
        if (!reader_sized(&reader, &text) || !reader_varint(&reader, &value) ||
            !reader_varint(&reader, &level.children_left) || value > INT64_MAX)
            return err_set(r->err, ERR_INVALID, "the node at byte %zu is cut short or damaged",
                           offset);
        struct stack_path stack;
        if (!step(&list, text, value != 0, &level, &stack) ||
            !measure_add_sample(r, &measure, profile, stack.node, value * DECIMAL_ONE))
            return false;
        if (level.children_left && !VEC_PUSH(r->scratch, &levels, level))
            return reading_no_memory(r);
    }
    return !reader_left(&reader) ||
           err_set(r->err, ERR_INVALID, "%zu bytes follow the last node; check the format",
                   reader_left(&reader));
}

bool node_list_read_tree(struct reading *r, struct bytes in)
{
    return read_nodes(r, in, step_in_tree);
}

bool node_list_read_trie(struct reading *r, struct bytes in)
{
    return read_nodes(r, in, step_in_trie);
}
