/* tree_runs.h: adds up trees that are already in order, as those of datasets are, by merging.
 *
 * A run lists its nodes in pre-order with siblings by name, so the sum of two is one pass over
 * both with no hashing and no jumps in memory. Runs of like size are merged as they come, which
 * takes each node through a few passes and not through one for each tree. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/reader.h"

struct run_node {
    uint32_t name;
    uint32_t depth;
    int64_t self;
};

/* Node 0 is the root. Names are distinct and in byte order, and name 0 is the root's, and empty. */
struct tree_run {
    struct run_node *nodes;
    uint32_t node_count;
    struct bytes *names;
    uint32_t name_count;
    size_t text_bytes;
    uint64_t weight; /* At least the magnitude of any self. */
    size_t node_block_bytes;
    size_t name_block_bytes; /* The text is in it too. */
};

/* Each is more than twice the size of the next. */
#define TREE_RUNS_MAX 34

/* Start with {.arena = arena}. Calls return false when it refuses. */
struct tree_runs {
    struct arena *arena;
    struct tree_run runs[TREE_RUNS_MAX];
    size_t count;
    uint64_t weight; /* Of all together. */
    /* The nodes of a run that has been merged. Fresh pages would cost as much as the merge. */
    struct run_node *spare;
    size_t spare_bytes;
};

/* Makes room for a run of `runs`, which the caller fills: first its names, in order, then its
 * nodes, their count and its weight. The root's name is there already, and the counts include the
 * root. */
bool tree_run_init(struct tree_run *run, struct tree_runs *runs, size_t node_count,
                   size_t name_count, size_t text_bytes) MUST_USE;
uint32_t tree_run_add_name(struct tree_run *run, struct bytes name);
void tree_run_discard(struct tree_run *run, struct arena *arena);

/* Whether every sum is sure to stay within 64 bits with this run added. */
static inline bool tree_runs_have_room(const struct tree_runs *runs, const struct tree_run *run)
{
    return run->weight <= INT64_MAX - runs->weight;
}

/* Takes a run of the same arena, for which there is room. */
bool tree_runs_add(struct tree_runs *runs, struct tree_run run) MUST_USE;

/* Leaves at most one run. */
bool tree_runs_merge_all(struct tree_runs *runs) MUST_USE;

/* Makes leaves of subtrees that are sure not to be among the `max_nodes` largest, so that
 * tree_truncate() gives the same as before with less work. Negative values prevent it. */
bool tree_run_fold(struct tree_run *run, size_t max_nodes, struct arena *arena) MUST_USE;

/* NULL is encoded as no run, which decodes to one without nodes. Decoding checks the order, and
 * fails with ERR_INVALID or the arena's error. */
void tree_run_encode(const struct tree_run *run, struct buffer *out);
bool tree_run_decode(struct reader *r, struct tree_runs *runs, struct tree_run *out,
                     struct err *err) MUST_USE;
