#include "common/profile/pgo.h"

struct reducer {
    struct symbols *symbols;
    struct arena *scratch;
    uint32_t keep_locations;
    bool aggregate_callees;
    struct trie stacks;
    VEC(uint32_t) frames; /* Of one stack, leaf first. */
};

static bool reduce_stack(struct reducer *r, uint32_t stack, uint32_t *reduced)
{
    const struct trie_node *nodes = r->symbols->stacks.nodes.items;
    uint32_t wanted = r->keep_locations ? r->keep_locations : UINT32_MAX;
    r->frames.count = 0;
    for (; stack != TRIE_ROOT && wanted; stack = nodes[stack].parent) {
        if (!VEC_PUSH(r->scratch, &r->frames, nodes[stack].key))
            return false;
        wanted -= !r->symbols->frames.items[nodes[stack].key].inlined;
    }
    if (r->aggregate_callees && r->frames.count) {
        struct frame leaf = r->symbols->frames.items[r->frames.items[0]];
        leaf.line = leaf.column = 0;
        if (!symbols_frame(r->symbols, leaf, &r->frames.items[0]))
            return false;
    }
    *reduced = TRIE_ROOT;
    for (size_t i = r->frames.count; i-- > 0;)
        if (!trie_child(&r->stacks, *reduced, r->frames.items[i], reduced))
            return false;
    return true;
}

bool pgo_reduce(struct stack_set *set, uint32_t keep_locations, bool aggregate_callees,
                struct err *err)
{
    struct arena *arena = set->symbols.arena;
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct reducer r = {&set->symbols, &scratch, keep_locations, aggregate_callees};
    struct tally sums = {.arena = &scratch};
    if (!trie_init(&r.stacks, arena))
        return arena_error(arena, err);
    VEC_EACH(sample, &set->samples) {
        uint32_t stack;
        if (!reduce_stack(&r, sample->stack, &stack) || !tally_reserve(&sums, (size_t)stack + 1) ||
            !tally_add(&sums, stack, sample->value))
            return arena_error(arena, err);
    }

    set->symbols.stacks = r.stacks;
    set->samples.count = 0;
    for (uint32_t stack = 0; stack < sums.size; stack++) {
        struct stack_value sample = {stack};
        if (!tally_narrow(&(struct narrowing){0}, tally_get(&sums, stack), &sample.value, err))
            return false;
        if (sample.value)
            set->samples.items[set->samples.count++] = sample;
    }
    return true;
}
