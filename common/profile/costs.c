#include "common/profile/costs.h"

#include <stdlib.h>

#include "common/profile/paths.h"
#include "common/profile/regex.h"

bool tree_check_magnitude(const struct tree *tree, struct err *err)
{
    unsigned __int128 sum = 0;
    for (uint32_t i = 0; i < tree->node_count; i++)
        sum += magnitude(tree->nodes[i].self);
    return sum <= INT64_MAX || tally_overflow(err);
}

bool stacks_total(const struct stack_set *set, int64_t *out, struct err *err)
{
    uint64_t sum = 0;
    *out = 0;
    VEC_EACH(sample, &set->samples) {
        sum += magnitude(sample->value);
        if (sum > INT64_MAX)
            return tally_overflow(err);
        *out += sample->value;
    }
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

uint32_t tree_find_name(const struct tree *tree, struct bytes name)
{
    const struct bytes *found =
        bsearch(&name, tree->names, tree->name_count - !!tree->other, sizeof(name), compare_names);
    return found ? (uint32_t)(found - tree->names) : 0;
}

bool tree_costs(struct arena *arena, const struct tree *tree, struct cost **out)
{
    struct cost *costs = ARENA_ARRAY(arena, struct cost, tree->name_count);
    /* Where the latest outermost call of each name ends. Calls before that are inside it. */
    uint32_t *counted_until = ARENA_ARRAY(arena, uint32_t, tree->name_count);
    if (!costs || !counted_until)
        return false;
    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        costs[node->name].self += node->self;
        if (i >= counted_until[node->name]) {
            costs[node->name].total += node->total;
            counted_until[node->name] = node->end;
        }
    }
    *out = costs;
    return true;
}

bool tree_match_names(struct arena *arena, const struct tree *tree, struct bytes expression,
                      bool **out, struct err *err)
{
    bool *flags = ARENA_ARRAY(arena, bool, tree->name_count);
    if (!flags)
        return arena_error(arena, err);
    *out = flags;
    if (!expression.size) {
        memset(flags + 1, true, tree->name_count - 1);
        return true;
    }
    const struct regex *regex;
    if (!regex_compile(arena, expression, REGEX_SEARCH, &regex, err))
        return false;
    for (uint32_t name = 1; name < tree->name_count; name++)
        if (!regex_test(regex, tree->names[name], &flags[name], err))
            return false;
    return true;
}

int64_t tree_matched_total(const struct tree *tree, const bool *flagged)
{
    int64_t total = 0;
    for (uint32_t i = 1; i < tree->node_count;) {
        bool matches = flagged[tree->nodes[i].name];
        total += matches ? tree->nodes[i].total : 0;
        i = matches ? tree->nodes[i].end : i + 1;
    }
    return total;
}

static int compare_ranked(const void *a, const void *b)
{
    const struct ranked *left = a, *right = b;
    int order = COMPARE(right->weight, left->weight);
    return order ? order : COMPARE(left->id, right->id);
}

void ranked_sort(struct ranked *items, size_t count)
{
    if (count)
        qsort(items, count, sizeof(*items), compare_ranked);
}

/* Fills graph->names, and `places` with each chosen name's index there plus one. */
static bool choose_functions(struct arena *arena, const struct tree *tree, size_t limit,
                             struct call_graph *graph, uint32_t *places)
{
    struct ranked *ranks = ARENA_ARRAY(arena, struct ranked, tree->name_count);
    graph->names = ARENA_ARRAY(arena, uint32_t, MIN(limit, tree->name_count));
    if (!ranks || !graph->names)
        return false;
    size_t count = 0;
    for (uint32_t name = 1; name < tree->name_count; name++)
        if (graph->costs[name].self || graph->costs[name].total)
            ranks[count++] = (struct ranked){magnitude(graph->costs[name].self), name};
    graph->function_count = count;

    ranked_sort(ranks, count);
    size_t by_self = 0;
    for (; by_self < MIN(count, limit / 2) && ranks[by_self].weight; by_self++)
        places[ranks[by_self].id] = 1;
    for (size_t i = 0; i < count; i++)
        ranks[i].weight = magnitude(graph->costs[ranks[i].id].total);
    ranked_sort(ranks, count);
    size_t room = limit - by_self;
    for (size_t i = 0; i < count; i++) {
        uint32_t name = ranks[i].id;
        if (!places[name] && !room)
            continue;
        room -= !places[name];
        graph->names[graph->name_count++] = name;
        places[name] = (uint32_t)graph->name_count;
    }
    return true;
}

static int compare_edges(const void *a, const void *b)
{
    const struct call_edge *left = a, *right = b;
    int order = COMPARE(magnitude(right->total), magnitude(left->total));
    order = order ? order : COMPARE(left->caller, right->caller);
    order = order ? order : COMPARE(left->callee, right->callee);
    return order ? order : COMPARE(left->indirect, right->indirect);
}

bool tree_call_graph(struct arena *arena, const struct tree *tree, size_t max_functions,
                     struct call_graph *out)
{
    struct cost *costs;
    uint32_t *places = ARENA_ARRAY(arena, uint32_t, tree->name_count);
    /* By node: itself if its function is chosen, else the nearest such node above it. */
    uint32_t *shown = ARENA_ARRAY(arena, uint32_t, tree->node_count);
    if (!places || !shown || !tree_costs(arena, tree, &costs))
        return false;
    *out = (struct call_graph){.costs = costs};
    if (!choose_functions(arena, tree, max_functions, out, places))
        return false;

    struct intern ids = {.arena = arena};
    VEC(struct call_edge) edges = {0};
    VEC(uint32_t) counted_until = {0};
    if (!VEC_RESERVE(arena, &edges, 1) || !VEC_RESERVE(arena, &counted_until, 1))
        return false;
    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        uint32_t above = shown[node->parent];
        shown[i] = places[node->name] ? i : above;
        if (!places[node->name] || !above)
            continue;
        uint32_t id, key[] = {places[tree->nodes[above].name] - 1, places[node->name] - 1,
                              above != node->parent};
        if (!intern_add(&ids, INTERN_KEY(key), &id))
            return false;
        if (id == edges.count &&
            (!VEC_PUSH(arena, &edges, (struct call_edge){key[0], key[1], 0, key[2]}) ||
             !VEC_PUSH(arena, &counted_until, 0)))
            return false;
        if (i >= counted_until.items[id]) {
            edges.items[id].total += node->total;
            counted_until.items[id] = node->end;
        }
    }
    qsort(edges.items, edges.count, sizeof(*edges.items), compare_edges);
    out->edges = edges.items;
    out->edge_count = edges.count;
    return true;
}
