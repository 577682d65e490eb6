#include "common/profile/labels.h"

#include <assert.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/reader.h"

/* A stable sort that needs no memory: merges by rotation, O(n log^2 n) at worst. */
static void reverse(struct label *items, size_t from, size_t to)
{
    for (; from + 1 < to; from++, to--) {
        struct label swap = items[from];
        items[from] = items[to - 1];
        items[to - 1] = swap;
    }
}

/* The first place in [from, to) whose name compares above `limit` with `name`. */
static size_t bound(const struct label *items, size_t from, size_t to, struct bytes name, int limit)
{
    while (from < to) {
        size_t middle = from + (to - from) / 2;
        if (bytes_compare(items[middle].name, name) > limit)
            to = middle;
        else
            from = middle + 1;
    }
    return from;
}

static void merge(struct label *items, size_t from, size_t middle, size_t to)
{
    if (from == middle || middle == to ||
        bytes_compare(items[middle - 1].name, items[middle].name) <= 0)
        return;
    size_t left = from + (middle - from) / 2;
    size_t right = middle + (to - middle + 1) / 2;
    if (middle - from > to - middle)
        right = bound(items, middle, to, items[left].name, -1);
    else
        left = bound(items, from, middle, items[right - 1].name, 0);
    reverse(items, left, middle);
    reverse(items, middle, right);
    reverse(items, left, right);
    size_t joint = left + (right - middle);
    merge(items, from, left, joint);
    merge(items, joint, right, to);
}

struct labels labels_normalize(struct label *items, size_t count)
{
    for (size_t width = 1; width < count; width *= 2)
        for (size_t from = 0; from + width < count; from += 2 * width)
            merge(items, from, from + width, MIN(from + 2 * width, count));

    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool superseded = i + 1 < count && bytes_equal(items[i].name, items[i + 1].name);
        if (!superseded && items[i].value.size)
            items[kept++] = items[i];
    }
    return (struct labels){items, kept};
}

struct bytes labels_get(struct labels labels, struct bytes name)
{
    size_t at = bound(labels.items, 0, labels.count, name, -1);
    bool found = at < labels.count && bytes_equal(labels.items[at].name, name);
    return found ? labels.items[at].value : (struct bytes){0};
}

bool labels_union(struct arena *arena, struct labels first, struct labels second,
                  struct labels *out)
{
    struct label *items = ARENA_ARRAY(arena, struct label, first.count + second.count);
    if (!items)
        return false;
    size_t count = 0;
    for (size_t i = 0, j = 0; i < first.count || j < second.count;) {
        int order = COMPARE(i == first.count, j == second.count);
        if (order == 0)
            order = bytes_compare(first.items[i].name, second.items[j].name);
        items[count] = order <= 0 ? first.items[i] : second.items[j];
        count += items[count].value.size != 0;
        i += order <= 0;
        j += order >= 0;
    }
    *out = (struct labels){items, count};
    return true;
}

bool labels_with(struct arena *arena, struct labels labels, struct bytes name, struct bytes value,
                 struct labels *out)
{
    struct label label = {.name = name, .value = value};
    return labels_union(arena, (struct labels){&label, 1}, labels, out);
}

static int label_compare(const struct label *a, const struct label *b)
{
    int order = bytes_compare(a->name, b->name);
    if (order == 0)
        order = bytes_compare(a->value, b->value);
    if (order == 0)
        order = COMPARE(a->numeric, b->numeric);
    return order ? order : bytes_compare(a->unit, b->unit);
}

int labels_compare(struct labels a, struct labels b)
{
    for (size_t i = 0; i < a.count && i < b.count; i++) {
        int order = label_compare(&a.items[i], &b.items[i]);
        if (order)
            return order;
    }
    return COMPARE(a.count, b.count);
}

uint64_t labels_hash(struct labels labels, uint64_t seed)
{
    uint64_t hash = hash_u64(labels.count, seed);
    for (size_t i = 0; i < labels.count; i++) {
        hash = hash_bytes(labels.items[i].value, hash_bytes(labels.items[i].name, hash));
        if (labels.items[i].numeric)
            hash = hash_bytes(labels.items[i].unit, hash);
    }
    return hash;
}

bool label_sets_init(struct label_sets *table, struct arena *arena)
{
    *table = (struct label_sets){.keys.arena = arena, .scratch.arena = arena};
    uint32_t empty;
    return label_sets_add(table, (struct labels){0}, &empty);
}

/* The text of the copies lies inside the table's own copy of the key. */
static void labels_from_key(struct bytes key, struct label *items, size_t count)
{
    struct reader r = reader_of(key);
    for (size_t i = 0; i < count; i++) {
        uint8_t numeric = 0;
        bool whole = reader_sized(&r, &items[i].name) && reader_sized(&r, &items[i].value) &&
                     reader_sized(&r, &items[i].unit) && reader_byte(&r, &numeric);
        assert(whole);
        items[i].numeric = numeric;
    }
}

bool label_sets_add(struct label_sets *table, struct labels labels, uint32_t *id)
{
    struct buffer *key = &table->scratch;
    key->size = 0;
    for (size_t i = 0; i < labels.count; i++) {
        buffer_sized(key, labels.items[i].name);
        buffer_sized(key, labels.items[i].value);
        buffer_sized(key, labels.items[i].unit);
        buffer_byte(key, labels.items[i].numeric);
    }
    if (key->failed)
        return false;
    if (intern_find(&table->keys, buffer_bytes(key), id))
        return true;

    struct label *items = ARENA_ARRAY(key->arena, struct label, labels.count);
    if (!items || !VEC_RESERVE(key->arena, &table->sets, 1) ||
        !intern_add(&table->keys, buffer_bytes(key), id))
        return false;
    labels_from_key(intern_key(&table->keys, *id), items, labels.count);
    table->sets.items[table->sets.count++] = (struct labels){items, labels.count};
    return true;
}
