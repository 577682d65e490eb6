#include "common/profile/trie.h"

#include "common/base/hash.h"

#define FIRST_SLOTS ((size_t)256)
#define MAX_NODES ((size_t)INT32_MAX)

bool trie_init(struct trie *trie, struct arena *arena)
{
    *trie = (struct trie){.arena = arena};
    return VEC_PUSH(arena, &trie->nodes, (struct trie_node){0});
}

/* The path's slot, or the free one where it belongs. */
static uint32_t *probe(const struct trie *trie, uint32_t parent, uint32_t key)
{
    size_t mask = trie->slot_count - 1;
    for (size_t i = hash_pair((uint64_t)parent << 32 | key, 0) & mask;; i = (i + 1) & mask) {
        const struct trie_node *node = &trie->nodes.items[trie->slots[i]];
        if (!trie->slots[i] || (node->parent == parent && node->key == key))
            return &trie->slots[i];
    }
}

static bool grow_slots(struct trie *trie)
{
    uint32_t *old = trie->slots;
    size_t old_count = trie->slot_count;
    size_t count = MAX(old_count * (old_count < 64 * KIB ? 4 : 2), FIRST_SLOTS);
    uint32_t *slots = ARENA_ARRAY(trie->arena, uint32_t, count);
    if (!slots)
        return false;
    trie->slots = slots;
    trie->slot_count = count;
    for (size_t i = 0; i < old_count; i++)
        if (old[i])
            *probe(trie, trie->nodes.items[old[i]].parent, trie->nodes.items[old[i]].key) = old[i];
    arena_discard(trie->arena, old, old_count * sizeof *old);
    return true;
}

bool trie_later_child(struct trie *trie, uint32_t parent, uint32_t key, uint32_t *child)
{
    /* Asking for the impossible makes the arena record the refusal. */
    size_t room = trie->nodes.count < MAX_NODES ? 1 : SIZE_MAX / 2;
    if (!VEC_RESERVE(trie->arena, &trie->nodes, room))
        return false;

    uint32_t *link = &trie->nodes.items[parent].first_child;
    if (*link) {
        if (trie->slots_used * 2 >= trie->slot_count && !grow_slots(trie))
            return false;
        link = probe(trie, parent, key);
        trie->slots_used += !*link;
    }
    if (!*link) {
        *link = (uint32_t)trie->nodes.count++;
        trie->nodes.items[*link] = (struct trie_node){parent, key, 0};
    }
    *child = *link;
    return true;
}

static uint32_t rank_of(const struct trie_node *node, const uint32_t *ranks)
{
    return ranks ? ranks[node->key] : node->key;
}

bool trie_preorder(const struct trie *trie, const uint32_t *ranks, size_t rank_count,
                   struct arena *arena, uint32_t **places)
{
    const struct trie_node *nodes = trie->nodes.items;
    size_t count = trie->nodes.count;
    uint32_t *place = ARENA_ARRAY(arena, uint32_t, count);
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint32_t *below = ARENA_ARRAY(&scratch, uint32_t, count);
    uint32_t *by_rank = ARENA_ARRAY(&scratch, uint32_t, count);
    uint32_t *starts = ARENA_ARRAY(&scratch, uint32_t, rank_count + 1);
    if (!place || !below || !by_rank || !starts)
        return false;

    for (size_t i = count - 1; i > 0; i--) {
        below[nodes[i].parent] += below[i] + 1;
        starts[rank_of(&nodes[i], ranks) + 1]++;
    }
    for (size_t rank = 1; rank < rank_count; rank++)
        starts[rank] += starts[rank - 1];
    for (size_t i = 1; i < count; i++) {
        by_rank[starts[rank_of(&nodes[i], ranks)]++] = (uint32_t)i;
        place[i] = below[i] + 1;
    }

    /* Last sibling first, each takes the end of what is left below its parent. That turns
     * place[] from a subtree's size into its distance from the parent. */
    for (size_t i = count - 1; i > 0; i--) {
        uint32_t node = by_rank[i - 1];
        below[nodes[node].parent] -= place[node];
        place[node] = below[nodes[node].parent] + 1;
    }
    for (size_t i = 1; i < count; i++)
        place[i] += place[nodes[i].parent];
    *places = place;
    return true;
}
