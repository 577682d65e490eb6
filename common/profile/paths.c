#include "common/profile/paths.h"

#include "common/base/hash.h"

#define NODE_MAX_BYTES (2 * VARINT_MAX_BYTES + WIDE_MAX_BYTES)

bool answer_malformed(struct err *err)
{
    return err_set(err, ERR_INVALID, "a query backend's answer is malformed");
}

void paths_encode(const struct trie *trie, const struct tally *sums, struct buffer *out)
{
    buffer_varint(out, trie->nodes.count - 1);
    buffer_wide(out, paths_sum(sums, TRIE_ROOT));
    for (size_t i = 1; i < trie->nodes.count && buffer_reserve(out, NODE_MAX_BYTES); i++) {
        uint8_t *at = varint_put(out->data + out->size, i - trie->nodes.items[i].parent - 1);
        at = varint_put(at, trie->nodes.items[i].key);
        out->size = (size_t)(wide_put(at, paths_sum(sums, i)) - out->data);
    }
}

bool paths_merge(struct trie *trie, struct tally *sums, struct reader *r, const uint32_t *keys,
                 size_t key_count, struct err *err)
{
    uint32_t count;
    __int128 sum;
    if (!reader_count(r, &count) || !reader_wide(r, &sum))
        return answer_malformed(err);
    SCOPED_ARENA struct arena scratch = arena_child(trie->arena);
    uint32_t *merged = arena_alloc(&scratch, ((size_t)count + 1) * sizeof *merged);
    if (!merged || !tally_reserve(sums, (size_t)count + 1) || !tally_add(sums, TRIE_ROOT, sum))
        return arena_error(trie->arena, err);

    merged[0] = TRIE_ROOT;
    for (uint32_t i = 1; i <= count; i++) {
        uint32_t distance, key;
        if (!reader_index(r, i, &distance) || !reader_index(r, key_count, &key) ||
            !reader_wide(r, &sum))
            return answer_malformed(err);
        if (!trie_child(trie, merged[i - 1 - distance], keys[key], &merged[i]) ||
            !tally_reserve(sums, trie->nodes.count) || !tally_add(sums, merged[i], sum))
            return arena_error(trie->arena, err);
    }
    return !reader_left(r) || answer_malformed(err);
}

void strings_encode(const struct intern *strings, struct buffer *out)
{
    buffer_varint(out, strings->keys.count);
    VEC_EACH(text, &strings->keys)
        buffer_sized(out, *text);
}

bool strings_merge(struct intern *strings, struct reader *r, struct arena *scratch, uint32_t **ids,
                   uint32_t *count, struct err *err)
{
    if (!reader_count(r, count))
        return answer_malformed(err);
    if (!(*ids = ARENA_ARRAY(scratch, uint32_t, *count)))
        return arena_error(scratch, err);
    for (uint32_t i = 0; i < *count; i++) {
        struct bytes text;
        if (!reader_sized(r, &text))
            return answer_malformed(err);
        if (!intern_add(strings, text, &(*ids)[i]))
            return arena_error(strings->arena, err);
    }
    return true;
}

static void swap(uint64_t *values, size_t a, size_t b)
{
    uint64_t value = values[a];
    values[a] = values[b];
    values[b] = value;
}

/* Quickselect with a three-way split, since most totals of a large tree are ties. */
uint64_t nth_largest(uint64_t *values, size_t count, size_t rank)
{
    size_t from = 0, to = count;
    while (to - from > 1) {
        uint64_t pivot = values[from + hash_pair(from, to) % (to - from)];
        size_t above = from, below = to;
        for (size_t i = from; i < below;) {
            if (values[i] > pivot)
                swap(values, above++, i++);
            else if (values[i] < pivot)
                swap(values, i, --below);
            else
                i++;
        }
        if (rank < above)
            to = above;
        else if (rank >= below)
            from = below;
        else
            return pivot;
    }
    return values[from];
}
