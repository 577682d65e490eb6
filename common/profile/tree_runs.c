/* Encoded, a run is varints:
 *
 *     node count | name count, text size, each name with its size | each node's depth, name, self
 */
#include "common/profile/tree_runs.h"

#include "common/profile/paths.h"

/* Large enough for the arena to take a block back. */
#define MIN_BLOCK_BYTES (8 * KIB)

static bool reserve_nodes(struct tree_run *run, struct arena *arena, size_t count)
{
    /* One more, for a merge to mark the end with. Asking for the impossible makes the arena record
     * the refusal. */
    size_t size = count < INT32_MAX ? (count + 1) * sizeof *run->nodes : SIZE_MAX / 2;
    size = MAX(size, MAX(run->node_block_bytes, MIN_BLOCK_BYTES));
    struct run_node *nodes = arena_grow(arena, run->nodes, run->node_block_bytes, size);
    if (!nodes)
        return false;
    run->nodes = nodes;
    run->node_block_bytes = size;
    return true;
}

static bool start_names(struct tree_run *run, struct arena *arena, size_t count, size_t text_bytes)
{
    run->name_block_bytes = MAX(count * sizeof *run->names + text_bytes, MIN_BLOCK_BYTES);
    if (!(run->names = arena_alloc(arena, run->name_block_bytes)))
        return false;
    run->names[0] = (struct bytes){(const uint8_t *)(run->names + count), 0};
    run->name_count = 1;
    run->text_bytes = 0;
    return true;
}

bool tree_run_init(struct tree_run *run, struct tree_runs *runs, size_t node_count,
                   size_t name_count, size_t text_bytes)
{
    *run = (struct tree_run){.nodes = runs->spare, .node_block_bytes = runs->spare_bytes};
    runs->spare = NULL;
    runs->spare_bytes = 0;
    return reserve_nodes(run, runs->arena, node_count) &&
           start_names(run, runs->arena, name_count, text_bytes);
}

uint32_t tree_run_add_name(struct tree_run *run, struct bytes name)
{
    uint8_t *at = (uint8_t *)run->names[0].data + run->text_bytes;
    run->names[run->name_count] = (struct bytes){memcpy(at, name.data, name.size), name.size};
    run->text_bytes += name.size;
    return run->name_count++;
}

void tree_run_discard(struct tree_run *run, struct arena *arena)
{
    arena_discard(arena, run->nodes, run->node_block_bytes);
    arena_discard(arena, run->names, run->name_block_bytes);
    *run = (struct tree_run){0};
}

/* Gives each side's names their numbers in `out`. */
static void merge_names(const struct tree_run *a, const struct tree_run *b, uint32_t *a_names,
                        uint32_t *b_names, struct tree_run *out)
{
    for (uint32_t i = 1, j = 1; i < a->name_count || j < b->name_count;) {
        int order = COMPARE(i == a->name_count, j == b->name_count);
        if (order == 0)
            order = bytes_compare(a->names[i], b->names[j]);
        uint32_t name = tree_run_add_name(out, order <= 0 ? a->names[i] : b->names[j]);
        if (order <= 0)
            a_names[i++] = name;
        if (order >= 0)
            b_names[j++] = name;
    }
}

/* Both sides' next nodes hang from the path just written, so the deeper one comes first. */
static inline uint64_t order_of(const struct run_node *node)
{
    return (uint64_t)node->depth << 32 | ~node->name;
}

/* Moves the nodes `shift` places up as well, marks their end, and gives the first. */
static struct run_node *rename_nodes(struct tree_run *run, const uint32_t *names, size_t shift)
{
    struct run_node *from = run->nodes, *to = from + shift;
    to[run->node_count] = (struct run_node){UINT32_MAX}; /* Its order is 0. */
    for (uint32_t i = run->node_count; i-- > 0;)
        to[i] = (struct run_node){names[from[i].name], from[i].depth, from[i].self};
    return to;
}

/* Which side comes next cannot be predicted, so it is computed and not branched on. */
static uint32_t merge_nodes(const struct run_node *a, const struct run_node *b,
                            struct run_node *out)
{
    for (uint32_t count = 0;; count++) {
        uint64_t a_order = order_of(a), b_order = order_of(b), first = MAX(a_order, b_order);
        if (!first)
            return count;
        int64_t from_a = a_order >= b_order, from_b = b_order >= a_order;
        out[count] = (struct run_node){~(uint32_t)first, (uint32_t)(first >> 32),
                                       (a->self & -from_a) + (b->self & -from_b)};
        a += from_a;
        b += from_b;
    }
}

static void set_spare(struct tree_runs *runs, struct run_node *nodes, size_t size_bytes)
{
    arena_discard(runs->arena, runs->spare, runs->spare_bytes);
    runs->spare = nodes;
    runs->spare_bytes = size_bytes;
}

/* In the first one's memory, since fresh pages cost more than the merge. Its nodes move out of the
 * way just far enough for the output never to catch up with them. */
static bool merge_last_two(struct tree_runs *runs)
{
    struct tree_run *a = &runs->runs[runs->count - 2], *b = a + 1;
    size_t name_count = (size_t)a->name_count + b->name_count;
    SCOPED_ARENA struct arena scratch = arena_child(runs->arena);
    uint32_t *names = ARENA_ARRAY(&scratch, uint32_t, name_count);
    if (!names || !reserve_nodes(a, runs->arena, (size_t)a->node_count + b->node_count))
        return false;
    struct tree_run sum = *a;
    if (!start_names(&sum, runs->arena, name_count, a->text_bytes + b->text_bytes))
        return false;
    merge_names(a, b, names, names + a->name_count, &sum);
    sum.node_count = merge_nodes(rename_nodes(a, names, b->node_count),
                                 rename_nodes(b, names + a->name_count, 0), sum.nodes);
    sum.weight += b->weight;
    arena_discard(runs->arena, a->names, a->name_block_bytes);
    arena_discard(runs->arena, b->names, b->name_block_bytes);
    set_spare(runs, b->nodes, b->node_block_bytes);
    *a = sum;
    runs->count--;
    return true;
}

bool tree_runs_add(struct tree_runs *runs, struct tree_run run)
{
    runs->runs[runs->count++] = run;
    runs->weight += run.weight;
    while (runs->count > 1 &&
           runs->runs[runs->count - 2].node_count / 2 <= runs->runs[runs->count - 1].node_count)
        if (!merge_last_two(runs))
            return false;
    return true;
}

bool tree_runs_merge_all(struct tree_runs *runs)
{
    while (runs->count > 1)
        if (!merge_last_two(runs))
            return false;
    set_spare(runs, NULL, 0);
    return true;
}

/* Totals are counted in bins of an eighth of a doubling, which keep their order. */
#define BIN_BITS 3
#define BIN_COUNT (64 << BIN_BITS)

static unsigned bin_of(int64_t total)
{
    unsigned shift = 63 - BIN_BITS - (unsigned)__builtin_clzll((uint64_t)total | 1 << BIN_BITS);
    return (shift << BIN_BITS) + (unsigned)(total >> shift);
}

/* What a pass from the last node to the first knows of the children that it has seen so far. */
struct level {
    int64_t total;
    uint32_t kept; /* Nodes, with their descendants. */
};

/* The highest bin in and above which more than `max_nodes` totals lie, or 0. */
static unsigned lowest_kept_bin(const struct tree_run *run, size_t max_nodes, struct level *levels)
{
    uint32_t counts[BIN_COUNT] = {0};
    for (const struct run_node *node = run->nodes + run->node_count; node-- > run->nodes;) {
        struct level *level = &levels[node->depth];
        int64_t total;
        if (node->self < 0 || __builtin_add_overflow(node->self, level[1].total, &total) ||
            __builtin_add_overflow(level->total, total, &level->total))
            return 0;
        level[1].total = 0;
        counts[bin_of(total)]++;
    }
    unsigned bin = BIN_COUNT - 1;
    for (size_t above = counts[bin]; bin && above <= max_nodes;)
        above += counts[--bin];
    levels[0].total = 0;
    return bin;
}

bool tree_run_fold(struct tree_run *run, size_t max_nodes, struct arena *arena)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint32_t deepest = 0;
    for (uint32_t i = 0; i < run->node_count; i++)
        deepest = MAX(deepest, run->nodes[i].depth);
    struct level *levels = ARENA_ARRAY(&scratch, struct level, (size_t)deepest + 2);
    if (!levels)
        return false;
    unsigned lowest = lowest_kept_bin(run, max_nodes, levels);
    if (!lowest)
        return true;

    struct run_node *end = run->nodes + run->node_count, *out = end;
    for (const struct run_node *from = end; from-- > run->nodes;) {
        struct run_node node = *from;
        struct level *level = &levels[node.depth], below = level[1];
        uint32_t folds = -(uint32_t)(bin_of(node.self + below.total) < lowest);
        level[1] = (struct level){0};
        level->total += node.self + below.total;
        level->kept += 1 + (below.kept & ~folds);
        node.self += below.total & (int32_t)folds;
        out += below.kept & folds;
        *--out = node;
    }
    run->node_count = (uint32_t)(end - out);
    memmove(run->nodes, out, run->node_count * sizeof *out);
    return true;
}

void tree_run_encode(const struct tree_run *run, struct buffer *out)
{
    buffer_varint(out, run ? run->node_count : 0);
    if (!run)
        return;
    buffer_varint(out, run->name_count - 1);
    buffer_varint(out, run->text_bytes);
    for (uint32_t i = 1; i < run->name_count; i++)
        buffer_sized(out, run->names[i]);
    for (uint32_t i = 0; i < run->node_count && buffer_reserve(out, 3 * VARINT_MAX_BYTES); i++) {
        uint8_t *at = varint_put(out->data + out->size, run->nodes[i].depth);
        at = varint_put(varint_put(at, run->nodes[i].name), zigzag_encode(run->nodes[i].self));
        out->size = (size_t)(at - out->data);
    }
}

static bool read_names(struct reader *r, uint32_t count, size_t text_bytes, struct tree_run *run)
{
    for (uint32_t i = 0; i < count; i++) {
        struct bytes name;
        if (!reader_sized(r, &name) || name.size > text_bytes - run->text_bytes ||
            bytes_compare(run->names[i], name) >= 0)
            return false;
        tree_run_add_name(run, name);
    }
    return true;
}

/* `latest` has room for each depth, to hold the name of the node's previous sibling. */
static bool read_nodes(struct reader *r, uint32_t count, uint32_t *latest, struct tree_run *run)
{
    for (uint32_t i = 0, deepest = 0; i < count; i++) {
        struct run_node *node = &run->nodes[i];
        if (!reader_index(r, deepest + 1, &node->depth) ||
            !reader_index(r, run->name_count, &node->name) || !reader_zigzag(r, &node->self) ||
            (i ? !node->depth || node->name <= latest[node->depth] : node->name))
            return false;
        latest[node->depth] = node->name;
        deepest = node->depth + 1;
        latest[deepest] = 0;
        run->weight = MAX(run->weight, magnitude(node->self));
    }
    run->node_count = count;
    return true;
}

bool tree_run_decode(struct reader *r, struct tree_runs *runs, struct tree_run *out,
                     struct err *err)
{
    uint32_t node_count, name_count, text_bytes;
    *out = (struct tree_run){0};
    if (!reader_count(r, &node_count) ||
        (node_count && (!reader_count(r, &name_count) || !reader_count(r, &text_bytes))))
        return answer_malformed(err);
    if (!node_count)
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(runs->arena);
    uint32_t *latest = arena_alloc(&scratch, ((size_t)node_count + 1) * sizeof *latest);
    if (!latest || !tree_run_init(out, runs, node_count, (size_t)name_count + 1, text_bytes))
        return arena_error(runs->arena, err);
    return (read_names(r, name_count, text_bytes, out) && read_nodes(r, node_count, latest, out)) ||
           answer_malformed(err);
}
