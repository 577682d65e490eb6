#include "common/base/sort.h"

#include <endian.h>

#include "common/base/hash.h"

/* A three-way quicksort on seven bytes at a time. The key's last byte says how many bytes the
 * string had left, up to eight, which puts a prefix first even when the longer string goes on
 * with NULs. */
#define KEY_BYTES 7
#define INSERTION_SORT_BELOW 12

struct keyed {
    uint64_t key;
    uint32_t id;
};

/* Returns whether they are all the same. */
static bool load_keys(const struct bytes *strings, struct keyed *items, size_t count, size_t depth)
{
    uint64_t differences = 0;
    for (size_t i = 0; i < count; i++) {
        struct bytes string = strings[items[i].id];
        size_t left = string.size - depth;
        uint64_t word = 0;
        if (left >= sizeof word)
            memcpy(&word, string.data + depth, sizeof word);
        else if (left)
            memcpy(&word, string.data + depth, left);
        items[i].key = (be64toh(word) & ~UINT64_C(0xff)) | MIN(left, sizeof word);
        differences |= items[i].key ^ items[0].key;
    }
    return !differences;
}

static bool goes_before(const struct bytes *strings, struct keyed a, struct keyed b)
{
    return a.key != b.key ? a.key < b.key : bytes_compare(strings[a.id], strings[b.id]) < 0;
}

static void insertion_sort(const struct bytes *strings, struct keyed *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct keyed item = items[i];
        size_t at = i;
        for (; at && goes_before(strings, item, items[at - 1]); at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* Moves the items whose key is below `bound` to the front, without a branch on the data. */
static size_t partition(struct keyed *items, size_t count, uint64_t bound)
{
    size_t front = 0;
    for (size_t i = 0; i < count; i++) {
        struct keyed item = items[i];
        items[i] = items[front];
        items[front] = item;
        front += item.key < bound;
    }
    return front;
}

/* The pivot is unpredictable, so the recursion is logarithmic whatever the input. */
static void sort_keyed(const struct bytes *strings, struct keyed *items, size_t count, size_t depth)
{
    while (count >= INSERTION_SORT_BELOW) {
        uint64_t pivot = items[(hash_pair(count, depth) & UINT32_MAX) * count >> 32].key;
        size_t below = partition(items, count, pivot);
        size_t equal = partition(items + below, count - below, pivot + 1);
        sort_keyed(strings, items, below, depth);
        sort_keyed(strings, items + below + equal, count - below - equal, depth);
        if (equal == 1 || (pivot & 0xff) <= KEY_BYTES)
            return;
        items += below;
        count = equal;
        do
            depth += KEY_BYTES;
        while (load_keys(strings, items, count, depth) && (items->key & 0xff) > KEY_BYTES);
    }
    insertion_sort(strings, items, count);
}

bool sort_by_string(struct arena *arena, const struct bytes *strings, uint32_t *ids, size_t count)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct keyed *items = ARENA_ARRAY(&scratch, struct keyed, count);
    if (!items)
        return false;
    for (size_t i = 0; i < count; i++)
        items[i].id = ids[i];
    load_keys(strings, items, count, 0);
    sort_keyed(strings, items, count, 0);
    for (size_t i = 0; i < count; i++)
        ids[i] = items[i].id;
    return true;
}

static int compare_u32(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

size_t sort_unique_u32(uint32_t *items, size_t count)
{
    SORT(items, count, compare_u32);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || items[kept - 1] != items[i])
            items[kept++] = items[i];
    return kept;
}

uint64_t *sort_by_high_half(uint64_t *words, uint64_t *spare, size_t count)
{
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++)
        all |= words[i];
    for (unsigned shift = 32; count > 1 && shift < 64 && all >> shift; shift += 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(words[i] >> shift & 0xff) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[words[i] >> shift & 0xff]++] = words[i];
        uint64_t *sorted = spare;
        spare = words;
        words = sorted;
    }
    return words;
}
