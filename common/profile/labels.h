/* labels.h: the names and values that describe a series or a sample. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/intern.h"

#define LABEL_SERVICE BYTES("service_name")
/* Not stored, but a query may group by it: the thread of samples that have one. */
#define LABEL_THREAD_ID BYTES("__thread_id__")
/* Another, which costs the sums: "<hash of its series and source>:<its session ID or PID>". */
#define LABEL_PROCESS BYTES("__process__")

struct label {
    struct bytes name;
    struct bytes value;
    /* A numeric sample label keeps its value as decimal text, so selectors see it as any other. */
    bool numeric;
    struct bytes unit;
};

/* Sorted by name, each name once, no empty value: an absent label and an empty one are the same. */
struct labels {
    const struct label *items;
    size_t count;
};

/* Puts `items` into that form, in place. Of equal names the last one wins. */
struct labels labels_normalize(struct label *items, size_t count);

/* Empty when absent. */
struct bytes labels_get(struct labels labels, struct bytes name);

/* The labels of both; `first` wins a clash. The result borrows their text. */
bool labels_union(struct arena *arena, struct labels first, struct labels second,
                  struct labels *out) MUST_USE;

/* A copy with one label set, or removed if `value` is empty. It borrows all text. */
bool labels_with(struct arena *arena, struct labels labels, struct bytes name, struct bytes value,
                 struct labels *out) MUST_USE;

int labels_compare(struct labels a, struct labels b);

/* Stable across releases. */
uint64_t labels_hash(struct labels labels, uint64_t seed);

/* Numbers distinct label sets, and owns copies of them. Set 0 is the empty one. */
struct label_sets {
    VEC(struct labels) sets;
    struct intern keys;
    struct buffer scratch;
};

bool label_sets_init(struct label_sets *table, struct arena *arena) MUST_USE;
bool label_sets_add(struct label_sets *table, struct labels labels, uint32_t *id) MUST_USE;
