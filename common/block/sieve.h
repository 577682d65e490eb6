/* sieve.h: what one selector selects of one dataset, worked out once from its labels.
 *
 * A matcher whose label a series has is decided by the series. The others stay pending, and are
 * decided by each sample's label set. */
#pragma once

#include "common/block/dataset.h"
#include "common/profile/selector.h"

/* How many of a series' samples. */
enum reach {
    REACH_NONE,
    REACH_SOME,
    REACH_ALL
};

struct verdict {
    enum reach reach;
    bool possible;    /* The series' own labels pass. */
    uint64_t pending; /* A bit for each matcher. */
};

struct sieve {
    struct verdict *verdicts; /* MAX_COLUMNS for each series. */
    uint64_t *accepting;      /* By label set: the matchers that accept it. */
};

/* Columns of other types than `type_id` are not selected, unless it is empty. */
bool sieve_init(struct sieve *sieve, struct arena *arena, const struct dataset *dataset,
                struct selector selector, struct bytes type_id, struct err *err);

static inline const struct verdict *sieve_verdict(const struct sieve *sieve, uint32_t series,
                                                  uint32_t column)
{
    return &sieve->verdicts[(size_t)series * MAX_COLUMNS + column];
}

static inline bool sieve_passes(const struct sieve *sieve, const struct verdict *verdict,
                                uint32_t label_set)
{
    return verdict->possible && (verdict->pending & ~sieve->accepting[label_set]) == 0;
}
