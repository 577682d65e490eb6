/* grafter.h: carries one dataset's stacks over into the unit's answer, a tree or a set of stacks.
 *
 * A slot is what a dataset's values are added up by: a node, or a variant when the answer needs
 * files, lines or binaries. Only slots with a value, and their callers, are ever looked at. */
#pragma once

#include "common/profile/stack_set.h"
#include "common/profile/tree_builder.h"
#include "services/query-backend/query.h"

/* The answer so far. The query's kind says which builder is in use. */
struct graft_target {
    struct tree_builder tree;
    struct stack_builder stacks;
};

struct grafter {
    const struct query *query;
    struct graft_target *target;
    struct trie *paths; /* The target's. */
    struct tally *selves;
    struct arena *scratch;

    const struct stack_table *table;
    const uint32_t *parents; /* By slot. */
    const uint8_t *marks;    /* By slot, from stack_filter.h. NULL keeps everything. */
    bool joins_runs;
    uint32_t root; /* The path under which stacks go. */

    uint32_t *keys;   /* By name or frame: its key in the target, plus one. */
    uint32_t *places; /* By slot: its path in the target, plus one. */
    VEC(uint32_t) pending;
    VEC(uint32_t) placed; /* The slots that have a place below `root`. */
    struct buffer text;
};

/* Whether the query's slots are variants. */
bool graft_needs_variants(const struct query *query);

/* These return false when the arena refuses. `node_marks` may be NULL. */
bool graft_target_init(struct graft_target *target, const struct query *query, struct arena *arena)
    MUST_USE;
bool grafter_init(struct grafter *grafter, const struct query *query, struct graft_target *target,
                  const struct stack_table *table, const uint8_t *node_marks, struct arena *scratch)
    MUST_USE;

/* From now on stacks go below a frame "name=value" for each name that the query groups by. */
bool grafter_set_root(struct grafter *grafter, struct labels group) MUST_USE;

/* Adds the value to the slot's stack, unless the filters reject that. */
bool grafter_add(struct grafter *grafter, uint32_t slot, __int128 value) MUST_USE;

/* The same for the first `count` sums of a tally that is indexed by slot. It takes the place of
 * both calls above. */
bool grafter_add_all(struct grafter *grafter, const struct tally *values, uint32_t count) MUST_USE;
