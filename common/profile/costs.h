/* costs.h: what functions and calls cost in a whole tree. A stack counts once for a function or a
 * call, however often it holds it. Calls without an error argument fail when the arena refuses. */
#pragma once

#include "common/profile/stack_set.h"

/* Fails with ERR_LIMIT unless the selves fit in 64 bits even without their signs. After that, no
 * sum of some of them can overflow, and so none here is checked. */
bool tree_check_magnitude(const struct tree *tree, struct err *err) MUST_USE;

/* The same check for stacks, which also gives their total. */
bool stacks_total(const struct stack_set *set, int64_t *out, struct err *err) MUST_USE;

/* The number of a name, or 0. */
uint32_t tree_find_name(const struct tree *tree, struct bytes name);

struct cost {
    int64_t self;
    int64_t total;
};

/* One for each name. */
bool tree_costs(struct arena *arena, const struct tree *tree, struct cost **out) MUST_USE;

/* One flag for each name: whether the expression, which is not anchored, matches it. */
bool tree_match_names(struct arena *arena, const struct tree *tree, struct bytes expression,
                      bool **out, struct err *err) MUST_USE;

/* The total of the stacks that hold a flagged name. */
int64_t tree_matched_total(const struct tree *tree, const bool *flagged);

struct ranked {
    uint64_t weight;
    uint32_t id;
};

/* By descending weight, then by ID. */
void ranked_sort(struct ranked *items, size_t count);

struct call_edge {
    uint32_t caller; /* These index call_graph.names. */
    uint32_t callee;
    int64_t total;
    bool indirect; /* Through functions that were left out. */
};

struct call_graph {
    const struct cost *costs; /* As from tree_costs(). */
    size_t function_count;    /* Of the whole tree. */
    uint32_t *names;          /* By descending total. */
    size_t name_count;
    struct call_edge *edges; /* By descending total. */
    size_t edge_count;
};

/* Chooses half of the functions by self, or the chain of callers under `main` would take every
 * place, and the rest by total. */
bool tree_call_graph(struct arena *arena, const struct tree *tree, size_t max_functions,
                     struct call_graph *out) MUST_USE;
