#include "services/query-backend/grafter.h"

#include "common/profile/grouping.h"
#include "common/profile/paths.h"
#include "common/profile/unnamed.h"
#include "services/query-backend/stack_filter.h"

static bool wants_stacks(const struct query *q)
{
    return q->wire->kind == BACKEND__KIND__KIND_STACKS;
}

bool graft_needs_variants(const struct query *q)
{
    return wants_stacks(q) || grouping_needs_detail(q->wire->grouping);
}

bool graft_target_init(struct graft_target *target, const struct query *q, struct arena *arena)
{
    return wants_stacks(q) ? stack_builder_init(&target->stacks, arena)
                           : tree_builder_init(&target->tree, arena);
}

static uint8_t *marks_by_variant(const struct stack_table *table, const uint8_t *node_marks,
                                 struct arena *scratch)
{
    uint8_t *marks = ARENA_ARRAY(scratch, uint8_t, table->variant_count);
    for (uint32_t node = 0; marks && node < table->node_count; node++)
        for (uint32_t v = table->first_variant[node]; v < table->first_variant[node + 1]; v++)
            marks[v] = node_marks[node];
    return marks;
}

bool grafter_init(struct grafter *g, const struct query *q, struct graft_target *target,
                  const struct stack_table *table, const uint8_t *node_marks, struct arena *scratch)
{
    bool variants = table->first_variant;
    *g = (struct grafter){
        .query = q,
        .target = target,
        .paths = wants_stacks(q) ? &target->stacks.symbols.stacks : &target->tree.paths,
        .selves = wants_stacks(q) ? &target->stacks.selves : &target->tree.selves,
        .scratch = scratch,
        .table = table,
        .parents = variants ? table->variant_parent : table->node_parent,
        .marks = variants && node_marks ? marks_by_variant(table, node_marks, scratch) : node_marks,
        .joins_runs = !wants_stacks(q) && grouping_joins_runs(q->wire->grouping),
        .keys = ARENA_ARRAY(scratch, uint32_t, variants ? table->frame_count : table->name_count),
        .places =
            ARENA_ARRAY(scratch, uint32_t, variants ? table->variant_count : table->node_count),
        .text.arena = scratch,
    };
    if (!g->keys || !g->places || (node_marks && !g->marks))
        return false;
    g->places[0] = TRIE_ROOT + 1;
    return true;
}

bool grafter_set_root(struct grafter *g, struct labels group)
{
    const struct query *q = g->query;
    VEC_EACH(slot, &g->placed)
        g->places[*slot] = 0;
    g->placed.count = 0;
    g->root = TRIE_ROOT;
    for (size_t i = 0; i < q->group_by_count; i++) {
        uint32_t name;
        struct bytes text;
        if (!grouping_root_name(group, q->group_by[i], &g->text, &text) ||
            !intern_add(&g->target->tree.names, text, &name) ||
            !trie_child(g->paths, g->root, name, &g->root))
            return false;
    }
    g->places[0] = g->root + 1;
    return true;
}

static bool import_frame(struct grafter *g, struct frame frame, uint32_t *key)
{
    struct symbols *symbols = &g->target->stacks.symbols;
    uint32_t *texts[] = {&frame.name,   &frame.system_name, &frame.file,
                         &frame.binary, &frame.build_id,    &frame.kind};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (*texts[i] && !intern_add(&symbols->strings, g->table->strings[*texts[i]], texts[i]))
            return false;
    return symbols_frame(symbols, frame, key);
}

/* `item` is a frame if slots are variants, and otherwise a name. */
static bool make_key(struct grafter *g, uint32_t item, uint32_t *key)
{
    struct frame frame =
        g->table->first_variant ? g->table->frames[item] : (struct frame){.name = item};
    if (wants_stacks(g->query))
        return import_frame(g, frame, key);
    struct bytes text;
    return grouping_name(g->query->wire->grouping, &frame, g->table->strings, &g->text, &text) &&
           intern_add(&g->target->tree.names, text, key);
}

static inline bool key_of(struct grafter *g, uint32_t slot, uint32_t *key)
{
    uint32_t item = (g->table->first_variant ? g->table->variant_frame : g->table->node_name)[slot];
    if (UNLIKELY(!g->keys[item])) {
        if (!make_key(g, item, key))
            return false;
        g->keys[item] = *key + 1;
    }
    *key = g->keys[item] - 1;
    return true;
}

/* Moves *path from the caller's place to the slot's own, as the filters and the grouping say. */
static bool descend_slowly(struct grafter *g, uint32_t slot, uint32_t *path)
{
    uint8_t mark = g->marks ? g->marks[slot] : 0;
    if (mark & NODE_HIDDEN)
        return true;
    uint32_t key = 0;
    bool is_blank = g->query->search && !(mark & NODE_SOUGHT);
    if (!is_blank && !key_of(g, slot, &key))
        return false;
    if ((is_blank || g->joins_runs) && *path != g->root && g->paths->nodes.items[*path].key == key)
        return true;
    if (wants_stacks(g->query) && g->marks && g->marks[g->parents[slot]] & NODE_HIDDEN) {
        /* What it was inlined into is gone. */
        struct symbols *symbols = &g->target->stacks.symbols;
        struct frame frame = symbols->frames.items[key];
        frame.inlined = 0;
        if (!symbols_frame(symbols, frame, &key))
            return false;
    }
    return trie_child(g->paths, *path, key, path);
}

static inline bool descend(struct grafter *g, uint32_t slot, uint32_t *path)
{
    uint32_t key;
    if (g->marks || g->joins_runs)
        return descend_slowly(g, slot, path);
    return key_of(g, slot, &key) && trie_child(g->paths, *path, key, path);
}

static inline bool add_at(struct grafter *g, uint32_t path, __int128 value)
{
    return tally_reserve(g->selves, (size_t)path + 1) && tally_add(g->selves, path, value);
}

static inline bool is_kept(const struct grafter *g, uint32_t slot)
{
    return !g->marks || g->marks[slot] & NODE_KEPT;
}

bool grafter_add(struct grafter *g, uint32_t slot, __int128 value)
{
    if (!value || !is_kept(g, slot))
        return true;
    for (g->pending.count = 0; !g->places[slot]; slot = g->parents[slot])
        if (!VEC_PUSH(g->scratch, &g->pending, slot) || !VEC_PUSH(g->scratch, &g->placed, slot))
            return false;
    uint32_t path = g->places[slot] - 1;
    while (g->pending.count) {
        slot = g->pending.items[--g->pending.count];
        if (!descend(g, slot, &path))
            return false;
        g->places[slot] = path + 1;
    }
    return add_at(g, path, value);
}

/* Sets the place of each slot that has a value, or a callee with one, to 1. Returns how many
 * there are, the root included. */
static uint32_t mark_needed(struct grafter *g, const struct tally *values, uint32_t count)
{
    uint32_t *places = g->places, needed = 1;
    for (uint32_t slot = count - 1; slot > 0; slot--) {
        places[slot] |= (tally_get(values, slot) != 0) & (int)is_kept(g, slot);
        places[g->parents[slot]] |= places[slot];
        needed += places[slot];
    }
    return needed;
}

/* Whether the needed nodes can go into the answer as they are, and so stay in order. It marks
 * their names in `keys` if so. */
static bool can_be_a_run(struct grafter *g, const struct tally *values)
{
    const struct query *q = g->query;
    const struct stack_table *table = g->table;
    if (wants_stacks(q) || q->wire->grouping != GROUP_BY_FUNCTION || q->hide || q->search ||
        values->high)
        return false;
    for (uint32_t node = 1; node < table->node_count; node++)
        g->keys[table->node_name[node]] |= g->places[node];
    /* Unnamed frames sort last, and are displayed under other names. */
    for (uint32_t i = table->name_count - 1; name_is_unnamed(table->strings[i]); i--) {
        if (g->keys[i]) {
            memset(g->keys, 0, table->name_count * sizeof *g->keys);
            return false;
        }
    }
    return true;
}

static bool add_as_run(struct grafter *g, const struct tally *values, uint32_t node_count)
{
    const struct stack_table *table = g->table;
    size_t name_count = 1, text_bytes = 0;
    for (uint32_t i = 1; i < table->name_count; i++) {
        name_count += g->keys[i];
        text_bytes += g->keys[i] ? table->strings[i].size : 0;
    }
    struct tree_run run;
    if (!tree_run_init(&run, &g->target->tree.runs, node_count, name_count, text_bytes))
        return false;
    for (uint32_t i = 1; i < table->name_count; i++)
        if (g->keys[i])
            g->keys[i] = tree_run_add_name(&run, table->strings[i]);

    /* A needed node's place becomes its depth plus one. */
    for (uint32_t node = 0; node < table->node_count; node++) {
        if (!g->places[node])
            continue;
        uint32_t depth = node ? g->places[table->node_parent[node]] : 0;
        int64_t self = is_kept(g, node) ? values->low[node] : 0;
        g->places[node] = depth + 1;
        run.nodes[run.node_count++] =
            (struct run_node){g->keys[table->node_name[node]], depth, self};
        run.weight |= magnitude(self);
    }
    return tree_builder_add_run(&g->target->tree, run);
}

/* Passes in memory order beat climbing from each slot. */
bool grafter_add_all(struct grafter *g, const struct tally *values, uint32_t count)
{
    uint32_t *places = g->places, needed = mark_needed(g, values, count);
    if (can_be_a_run(g, values))
        return add_as_run(g, values, needed);
    for (uint32_t slot = 0; slot < count; slot++) {
        if (!places[slot])
            continue;
        uint32_t path = slot ? places[g->parents[slot]] - 1 : TRIE_ROOT;
        if (slot && !descend(g, slot, &path))
            return false;
        places[slot] = path + 1;
        __int128 value = tally_get(values, slot);
        if (value && is_kept(g, slot) && !add_at(g, path, value))
            return false;
    }
    return true;
}
