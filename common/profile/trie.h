/* trie.h: numbers distinct paths of 32-bit keys. It is the one structure behind stacks of
 * frames, trees of function names and their merges. Node 0 is the root, the empty path, and a
 * parent always has a lower number than its children.
 *
 * Most nodes of a call tree have one child, so a node points at its first child and only later
 * ones go through the hash table. Following a chain then reads memory in order. */
#pragma once

#include "common/base/vec.h"

#define TRIE_ROOT 0

struct trie_node {
    uint32_t parent;
    uint32_t key;
    uint32_t first_child; /* 0 for none. */
};

struct trie {
    struct arena *arena;
    VEC(struct trie_node) nodes;
    uint32_t *slots;
    size_t slot_count;
    size_t slots_used;
};

bool trie_init(struct trie *trie, struct arena *arena) MUST_USE;

bool trie_later_child(struct trie *trie, uint32_t parent, uint32_t key, uint32_t *child) MUST_USE;

/* Finds or adds the path `parent` + `key`. False when the arena refuses. */
MUST_USE static inline bool trie_child(struct trie *trie, uint32_t parent, uint32_t key,
                                       uint32_t *child)
{
    struct trie_node *nodes = trie->nodes.items;
    uint32_t first = nodes[parent].first_child;
    if (first && nodes[first].key == key) {
        *child = first;
        return true;
    }
    if (first || trie->nodes.count == trie->nodes.capacity)
        return trie_later_child(trie, parent, key, child);
    *child = nodes[parent].first_child = (uint32_t)trie->nodes.count++;
    nodes[*child] = (struct trie_node){parent, key, 0};
    return true;
}

/* Gives each node's place in pre-order, with siblings ordered by ranks[key], or by the key itself
 * when `ranks` is NULL. Every rank is below `rank_count`. Linear time. */
bool trie_preorder(const struct trie *trie, const uint32_t *ranks, size_t rank_count,
                   struct arena *arena, uint32_t **places) MUST_USE;
