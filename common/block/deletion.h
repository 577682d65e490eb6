/* deletion.h: the samples that a tenant has deleted, and that a dataset may still hold.
 * Scans hide them, and merges leave them out. */
#pragma once

#include "common/block/sieve.h"

struct deletion {
    uint64_t id;
    struct selector selector;
    struct time_range range;
};

/* Parses the selectors of stored deletions. */
bool deletions_parse(struct arena *arena, Stored__Deletion *const *stored, size_t count,
                     struct deletion **out, struct err *err);

struct erasure {
    struct time_range range;
    struct sieve sieve;
};

/* The deletions that overlap one dataset and have not been applied to it. */
struct erasures {
    struct erasure *items;
    size_t count;
    size_t capacity;
};

/* Looks at columns of `type_id` only, unless it is empty. */
bool erasures_find(struct arena *arena, const struct dataset *dataset, uint64_t last_applied,
                   const struct deletion *deletions, size_t count, struct bytes type_id,
                   struct erasures *out, struct err *err);

/* The widest reach of any erasure that overlaps `range`. */
enum reach erasures_reach(const struct erasures *erasures, uint32_t series, uint32_t column,
                          struct time_range range);

static inline enum reach erasures_reach_row(const struct erasures *erasures, const struct row *row,
                                            uint32_t column)
{
    struct time_range instant = {row->time_ns, row->time_ns + 1};
    return erasures->count ? erasures_reach(erasures, row->series, column, instant) : REACH_NONE;
}

/* Whether such samples are deleted at every instant of `range`. */
bool erasures_cover(const struct erasures *erasures, uint32_t series, uint32_t column,
                    uint32_t label_set, struct time_range range);
