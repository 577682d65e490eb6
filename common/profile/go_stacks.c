#include "common/profile/go_stacks.h"

#include "common/base/hash.h"

/* How many frames in a row must be equal for two stacks to count as the same call path. */
#define OVERLAP 16
/* Recursion agrees with itself for ever, so there has to be an end. */
#define MAX_ADDED 128
/* A heap profile drops up to this many of the allocator's own frames after the cut. */
#define HIDDEN_FRAMES 4
#define HASH_BASE UINT64_C(0x9e3779b97f4a7c15)
#define NO_CALLER UINT32_MAX

/* OVERLAP frames in a row, and what was seen to call the outermost of them. */
struct run {
    uint64_t hash;
    uint32_t stack;  /* One that ends in this run. 0 marks a free slot. */
    uint32_t caller; /* A frame; NO_CALLER if they disagree, or if a whole stack begins here. */
};

struct repair {
    struct trie *trie;
    struct run *runs;
    size_t run_mask;
    uint64_t innermost_weight; /* HASH_BASE to the power of OVERLAP - 1. */
    uint32_t *frames;          /* The stack at hand, leaf first. */
};

size_t go_stacks_cut_depth(size_t most_locations, bool is_cpu)
{
    for (size_t limit = is_cpu ? 64 : 32; limit <= 128; limit *= 2)
        if (most_locations <= limit)
            return is_cpu ? limit : limit - HIDDEN_FRAMES;
    return SIZE_MAX;
}

static struct run *probe(const struct repair *r, uint64_t hash)
{
    for (size_t i = hash_pair(hash, 0) & r->run_mask;; i = (i + 1) & r->run_mask)
        if (!r->runs[i].stack || r->runs[i].hash == hash)
            return &r->runs[i];
}

/* The hash of the run that loses its innermost frame and gains a caller. */
static uint64_t slide(const struct repair *r, uint64_t hash, uint32_t innermost, uint32_t caller)
{
    return (hash - innermost * r->innermost_weight) * HASH_BASE + caller;
}

static void learn(struct repair *r, uint32_t stack, bool is_whole)
{
    const struct trie_node *nodes = r->trie->nodes.items;
    uint64_t hash = 0;
    uint32_t above = stack;
    for (size_t i = 0; i < OVERLAP; i++, above = nodes[above].parent)
        hash = hash * HASH_BASE + nodes[above].key;

    for (; above != TRIE_ROOT || is_whole; stack = nodes[stack].parent) {
        struct run *run = probe(r, hash);
        /* That stack was followed to its root before. */
        if (run->stack == stack)
            return;
        uint32_t caller = above == TRIE_ROOT ? NO_CALLER : nodes[above].key;
        *run = (struct run){hash, stack, run->stack && run->caller != caller ? NO_CALLER : caller};
        if (above == TRIE_ROOT)
            return;
        hash = slide(r, hash, nodes[stack].key, caller);
        above = nodes[above].parent;
    }
}

static bool extend(struct repair *r, uint32_t *stack, size_t max_depth)
{
    const struct trie_node *nodes = r->trie->nodes.items;
    size_t known = 0;
    for (uint32_t node = *stack; node != TRIE_ROOT; node = nodes[node].parent)
        r->frames[known++] = nodes[node].key;
    uint64_t hash = 0;
    for (size_t i = known - OVERLAP; i < known; i++)
        hash = hash * HASH_BASE + r->frames[i];

    size_t depth = known;
    for (const struct run *run; (run = probe(r, hash))->stack && run->caller != NO_CALLER;) {
        /* No end in sight: how deep it really was cannot be known. */
        if (depth == MIN(known + MAX_ADDED, max_depth))
            return true;
        hash = slide(r, hash, r->frames[depth - OVERLAP], run->caller);
        r->frames[depth++] = run->caller;
    }
    if (depth == known)
        return true;
    *stack = TRIE_ROOT;
    while (depth)
        if (!trie_child(r->trie, *stack, r->frames[--depth], stack))
            return false;
    return true;
}

bool go_stacks_repair(struct batch *batch, struct profile *profile, const struct go_stacks *stacks)
{
    const uint32_t *depths = stacks->depths;
    size_t cut_depth = MAX(stacks->cut_depth, OVERLAP);
    size_t deepest = 0;
    size_t run_count = 0;
    for (size_t i = 0; i < profile->samples.count; i++) {
        deepest = MAX(deepest, depths[i]);
        run_count += depths[i] >= OVERLAP ? depths[i] - OVERLAP + 1 : 0;
    }
    if (deepest < cut_depth)
        return true;

    SCOPED_ARENA struct arena scratch = arena_child(batch->arena);
    struct repair r = {.trie = &batch->symbols.stacks, .innermost_weight = 1};
    for (size_t i = 1; i < OVERLAP; i++)
        r.innermost_weight *= HASH_BASE;
    run_count = MIN(run_count, r.trie->nodes.count);
    while (r.run_mask < run_count + run_count / 4)
        r.run_mask = r.run_mask * 2 + 1;
    r.runs = ARENA_ARRAY(&scratch, struct run, r.run_mask + 1);
    r.frames = ARENA_ARRAY(&scratch, uint32_t, deepest + MAX_ADDED);
    if (!r.runs || !r.frames)
        return false;

    struct sample *samples = profile->samples.items;
    for (size_t i = 0; i < profile->samples.count; i++)
        if (depths[i] >= OVERLAP)
            learn(&r, samples[i].stack, depths[i] < cut_depth);
    for (size_t i = 0; i < profile->samples.count; i++)
        if (depths[i] >= cut_depth && !extend(&r, &samples[i].stack, stacks->max_depth))
            return false;
    return true;
}
