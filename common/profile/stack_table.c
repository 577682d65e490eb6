#include "common/profile/stack_table.h"

#include "common/base/sort.h"

#define UNSET UINT32_MAX
#define FRAMES_AT_ONCE 64U
#define INSERTION_SORT_BELOW 16

/* Something to order within a group of its like. */
struct member {
    uint64_t key;
    uint32_t id;
};

struct build {
    struct arena *arena;
    struct arena *scratch;
    const struct symbols *symbols;
    struct stack_table *table;
    VEC(uint32_t) stacks;   /* Those in use, parents first, without the root. */
    VEC(uint32_t) frames;   /* Those in use. */
    uint32_t *string_ranks; /* By string of `symbols`. */
    uint32_t *frame_ranks;  /* By frame of `symbols`. */
    struct stack_place *places;
};

static int compare_members(const void *a, const void *b)
{
    return COMPARE(((const struct member *)a)->key, ((const struct member *)b)->key);
}

static void sort_members(struct member *members, size_t count)
{
    if (count >= INSERTION_SORT_BELOW) {
        qsort(members, count, sizeof *members, compare_members);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        struct member member = members[i];
        size_t at = i;
        for (; at && member.key < members[at - 1].key; at--)
            members[at] = members[at - 1];
        members[at] = member;
    }
}

static void counts_to_starts(uint32_t *starts, size_t count)
{
    uint32_t start = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t size = starts[i];
        starts[i] = start;
        start += size;
    }
}

static bool find_used(struct build *b, bool *used)
{
    const struct trie_node *nodes = b->symbols->stacks.nodes.items;
    size_t count = b->symbols->stacks.nodes.count;
    bool *seen = ARENA_ARRAY(b->scratch, bool, b->symbols->frames.count);
    if (!seen || !VEC_RESERVE(b->scratch, &b->stacks, count) ||
        !VEC_RESERVE(b->scratch, &b->frames, b->symbols->frames.count))
        return false;
    for (size_t i = count - 1; used && i > 0; i--)
        used[nodes[i].parent] |= used[i];
    for (uint32_t i = 1; i < count; i++) {
        if (used && !used[i])
            continue;
        b->stacks.items[b->stacks.count++] = i;
        seen[nodes[i].key] = true;
    }
    for (uint32_t i = 0; i < b->symbols->frames.count; i++)
        if (seen[i])
            b->frames.items[b->frames.count++] = i;
    return true;
}

static bool order_strings(struct build *b)
{
    const struct intern *strings = &b->symbols->strings;
    uint32_t *ids = ARENA_ARRAY(b->scratch, uint32_t, strings->keys.count);
    uint32_t *ranks = b->string_ranks = ARENA_ARRAY(b->scratch, uint32_t, strings->keys.count);
    if (!ids || !ranks)
        return false;

    /* Until they are sorted, a rank only says that the string was seen. */
    uint32_t count = 1;
    ranks[0] = 1;
    VEC_EACH(id, &b->frames) {
        uint32_t name = b->symbols->frames.items[*id].name;
        if (!ranks[name]++)
            ids[count++] = name;
    }
    uint32_t name_count = count;
    VEC_EACH(id, &b->frames) {
        const uint32_t *fields[] = FRAME_STRINGS(&b->symbols->frames.items[*id]);
        for (size_t i = 1; i < COUNT_OF(fields); i++) {
            if (!ranks[*fields[i]]) {
                ranks[*fields[i]] = 1;
                ids[count++] = *fields[i];
            }
        }
    }

    b->table->strings = ARENA_ARRAY(b->arena, struct bytes, count);
    if (!b->table->strings || !sort_by_string(b->scratch, strings->keys.items, ids, name_count) ||
        !sort_by_string(b->scratch, strings->keys.items, ids + name_count, count - name_count))
        return false;
    for (uint32_t rank = 0; rank < count; rank++) {
        ranks[ids[rank]] = rank;
        b->table->strings[rank] = intern_key(strings, ids[rank]);
    }
    b->table->name_count = name_count;
    b->table->string_count = count;
    return true;
}

/* Within a name the order only serves compression: it keeps a file's lines together. */
static uint64_t frame_order(const struct build *b, const struct frame *frame)
{
    uint64_t place = b->string_ranks[frame->file] + b->string_ranks[frame->build_id] * 31;
    return (place & 0xffff) << 48 | (uint64_t)(frame->start_line & 0xffff) << 32 |
           (frame->line ? frame->line : (uint32_t)frame->address);
}

static bool order_frames(struct build *b)
{
    struct stack_table *table = b->table;
    const struct frame *frames = b->symbols->frames.items;
    uint32_t *ends = ARENA_ARRAY(b->scratch, uint32_t, table->name_count);
    struct member *members = ARENA_ARRAY(b->scratch, struct member, b->frames.count);
    b->frame_ranks = ARENA_ARRAY(b->scratch, uint32_t, b->symbols->frames.count);
    table->frames = ARENA_ARRAY(b->arena, struct frame, b->frames.count);
    if (!ends || !members || !b->frame_ranks || !table->frames)
        return false;

    VEC_EACH(id, &b->frames)
        ends[b->string_ranks[frames[*id].name]]++;
    counts_to_starts(ends, table->name_count);
    VEC_EACH(id, &b->frames)
        members[ends[b->string_ranks[frames[*id].name]]++] =
            (struct member){frame_order(b, &frames[*id]), *id};
    for (uint32_t name = 0, start = 0; name < table->name_count; start = ends[name++])
        sort_members(members + start, ends[name] - start);

    table->frame_count = (uint32_t)b->frames.count;
    for (uint32_t rank = 0; rank < table->frame_count; rank++) {
        b->frame_ranks[members[rank].id] = rank;
        table->frames[rank] = frames[members[rank].id];
        uint32_t *fields[] = FRAME_STRINGS(&table->frames[rank]);
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            *fields[i] = b->string_ranks[*fields[i]];
    }
    return true;
}

static bool order_nodes(struct build *b)
{
    SCOPED_ARENA struct arena scratch = arena_child(b->scratch);
    struct stack_table *table = b->table;
    const struct trie_node *stacks = b->symbols->stacks.nodes.items;
    struct trie tree;
    if (!trie_init(&tree, &scratch) || !VEC_RESERVE(&scratch, &tree.nodes, b->stacks.count / 2))
        return false;
    VEC_EACH(stack, &b->stacks) {
        uint32_t name = b->string_ranks[b->symbols->frames.items[stacks[*stack].key].name];
        if (!trie_child(&tree, b->places[stacks[*stack].parent].node, name,
                        &b->places[*stack].node))
            return false;
    }

    uint32_t *preorder;
    table->node_count = (uint32_t)tree.nodes.count;
    table->node_parent = ARENA_ARRAY(b->arena, uint32_t, table->node_count);
    table->node_name = ARENA_ARRAY(b->arena, uint32_t, table->node_count);
    if (!table->node_parent || !table->node_name ||
        !trie_preorder(&tree, NULL, table->name_count, &scratch, &preorder))
        return false;
    for (uint32_t i = 1; i < table->node_count; i++) {
        table->node_parent[preorder[i]] = preorder[tree.nodes.items[i].parent];
        table->node_name[preorder[i]] = tree.nodes.items[i].key;
    }
    VEC_EACH(stack, &b->stacks)
        b->places[*stack].node = preorder[b->places[*stack].node];
    return true;
}

/* Nodes are taken in pre-order, so a variant's parent has its number before it is needed. */
static bool order_variants(struct build *b)
{
    struct stack_table *table = b->table;
    const struct trie_node *stacks = b->symbols->stacks.nodes.items;
    table->variant_count = (uint32_t)b->stacks.count + 1;
    uint32_t *first = table->first_variant = ARENA_ARRAY(b->arena, uint32_t, table->node_count + 2);
    table->variant_parent = ARENA_ARRAY(b->arena, uint32_t, table->variant_count);
    table->variant_frame = ARENA_ARRAY(b->arena, uint32_t, table->variant_count);
    if (!first || !table->variant_parent || !table->variant_frame)
        return false;

    /* variant_frame holds each variant's stack until its node's turn comes. */
    first[1] = 1;
    VEC_EACH(stack, &b->stacks)
        first[b->places[*stack].node + 1]++;
    counts_to_starts(first + 1, table->node_count);
    first[1] = 1;
    VEC_EACH(stack, &b->stacks)
        table->variant_frame[first[b->places[*stack].node + 1]++] = *stack;

    VEC(struct member) members = {0};
    for (uint32_t node = 1; node < table->node_count; node++) {
        uint32_t count = first[node + 1] - first[node];
        if (!VEC_RESERVE(b->scratch, &members, count))
            return false;
        for (uint32_t i = 0; i < count; i++) {
            uint32_t stack = table->variant_frame[first[node] + i];
            uint64_t parent = b->places[stacks[stack].parent].variant;
            members.items[i] =
                (struct member){parent << 32 | b->frame_ranks[stacks[stack].key], stack};
        }
        sort_members(members.items, count);
        for (uint32_t i = 0; i < count; i++) {
            b->places[members.items[i].id].variant = i;
            table->variant_parent[first[node] + i] =
                first[table->node_parent[node]] + (uint32_t)(members.items[i].key >> 32);
            table->variant_frame[first[node] + i] = (uint32_t)members.items[i].key;
        }
    }
    return true;
}

bool stack_table_build(struct arena *arena, const struct symbols *symbols, bool *used,
                       struct stack_table *table, struct stack_place **places)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct build b = {.arena = arena, .scratch = &scratch, .symbols = symbols, .table = table};
    *table = (struct stack_table){0};
    *places = b.places = ARENA_ARRAY(arena, struct stack_place, symbols->stacks.nodes.count);
    return b.places && find_used(&b, used) && order_strings(&b) && order_frames(&b) &&
           order_nodes(&b) && order_variants(&b);
}

/* Gives a frame's strings their numbers in `symbols`. */
static bool import_strings(const struct stack_table *table, struct frame *frame,
                           struct symbols *symbols, uint32_t *string_ids)
{
    uint32_t *fields[] = FRAME_STRINGS(frame);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        uint32_t string = *fields[i];
        if (string_ids[string] == UNSET &&
            !intern_add(&symbols->strings, table->strings[string], &string_ids[string]))
            return false;
        *fields[i] = string_ids[string];
    }
    return true;
}

static bool import_all_frames(const struct stack_table *table, struct symbols *symbols,
                              uint32_t *string_ids, uint32_t *frame_ids)
{
    struct frame batch[FRAMES_AT_ONCE];
    for (uint32_t first = 0; first < table->frame_count; first += FRAMES_AT_ONCE) {
        uint32_t count = MIN(table->frame_count - first, FRAMES_AT_ONCE);
        memcpy(batch, table->frames + first, count * sizeof *batch);
        for (uint32_t i = 0; i < count; i++)
            if (!import_strings(table, &batch[i], symbols, string_ids))
                return false;
        if (!symbols_frames(symbols, batch, count, frame_ids + first))
            return false;
    }
    return true;
}

static bool import_frame(const struct stack_table *table, uint32_t index, struct symbols *symbols,
                         uint32_t *string_ids, uint32_t *id)
{
    struct frame frame = table->frames[index];
    return import_strings(table, &frame, symbols, string_ids) && symbols_frame(symbols, frame, id);
}

static uint32_t *unset_ids(struct arena *arena, size_t count)
{
    uint32_t *ids = arena_alloc(arena, count * sizeof *ids);
    return ids ? memset(ids, 0xff, count * sizeof *ids) : NULL;
}

bool stack_table_import(struct arena *arena, const struct stack_table *table, bool *used,
                        struct symbols *symbols, uint32_t *stacks)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint32_t *string_ids = unset_ids(&scratch, table->string_count);
    uint32_t *frame_ids = unset_ids(&scratch, table->frame_count);
    if (!string_ids || !frame_ids)
        return false;
    for (uint32_t v = table->variant_count - 1; used && v > 0; v--)
        used[table->variant_parent[v]] |= used[v];

    /* With every frame wanted, one pass in their order spares the next loop its guesses. */
    if (!used && !import_all_frames(table, symbols, string_ids, frame_ids))
        return false;

    stacks[0] = TRIE_ROOT;
    for (uint32_t v = 1; v < table->variant_count; v++) {
        if (used && !used[v])
            continue;
        uint32_t frame = table->variant_frame[v];
        if (frame_ids[frame] == UNSET &&
            !import_frame(table, frame, symbols, string_ids, &frame_ids[frame]))
            return false;
        if (!trie_child(&symbols->stacks, stacks[table->variant_parent[v]], frame_ids[frame],
                        &stacks[v]))
            return false;
    }
    return true;
}
