/* paths.h: what the builders of trees and of stack sets share: a trie with a sum for each node.
 * Encoded, it is varints:
 *
 *     node count, the root's sum, then for each other node: its distance from its parent, key, sum
 */
#pragma once

#include "common/base/intern.h"
#include "common/profile/tally.h"
#include "common/profile/trie.h"

static inline __int128 paths_sum(const struct tally *sums, size_t node)
{
    return node < sums->size ? tally_get(sums, node) : 0;
}

void paths_encode(const struct trie *trie, const struct tally *sums, struct buffer *out);

/* Adds the encoded paths, which must be all that is left of `r`. Their key k becomes keys[k]. */
bool paths_merge(struct trie *trie, struct tally *sums, struct reader *r, const uint32_t *keys,
                 size_t key_count, struct err *err) MUST_USE;

/* A count, then each string with its size. */
void strings_encode(const struct intern *strings, struct buffer *out);

/* Adds the encoded strings to the table, and gives their numbers there, in `scratch`. */
bool strings_merge(struct intern *strings, struct reader *r, struct arena *scratch, uint32_t **ids,
                   uint32_t *count, struct err *err) MUST_USE;

/* The error for bytes that no backend would send. Returns false. */
bool answer_malformed(struct err *err);

/* Reads how many items follow, each of at least one byte. */
MUST_USE static inline bool reader_count(struct reader *r, uint32_t *out)
{
    return reader_index(r, MIN(reader_left(r), (size_t)INT32_MAX), out);
}

/* The value that `rank` others, from 0, come before in descending order. Reorders `values`. */
uint64_t nth_largest(uint64_t *values, size_t count, size_t rank);

static inline uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}
