/* grouper.h: the group of each sample: its labels among those that the query groups by.
 *
 * Most queries group by series labels alone, which needs no samples and suits most sums. Whether
 * a name is a sample label shows only in the datasets, so a unit starts out assuming that it is
 * not. A dataset that proves it wrong sets query->groups_by_samples and fails the scan, and the
 * unit then starts again. */
#pragma once

#include "services/query-backend/query.h"

struct grouped;

struct grouper {
    struct query *query;
    struct label_sets *groups;
    bool by_thread;
    bool by_process;      /* __process__, which is a row's series and source. Sums have none. */
    struct label *labels; /* Scratch. */

    const struct dataset *dataset;
    struct grouped *of_series;
    struct grouped *latest; /* By sample label set. */
};

/* Groups are numbered in `groups`. False when the arena refuses, here and below. */
bool grouper_init(struct grouper *grouper, struct arena *arena, struct query *query,
                  struct label_sets *groups) MUST_USE;

/* What the scan must give it. */
unsigned grouper_needs(const struct grouper *grouper);

/* Whether all the sum's series are in one group. */
bool grouper_takes_sum(const struct grouper *grouper, const struct dataset *dataset,
                       const struct sum *sum);

bool grouper_begin(struct grouper *grouper, const struct dataset *dataset, struct arena *scratch,
                   struct err *err) MUST_USE;

/* Whether the samples of a piece can be in different groups. */
static inline bool grouper_splits(const struct grouper *grouper, const struct scan_piece *piece)
{
    return (grouper->query->groups_by_samples && piece->label_sets) ||
           (grouper->by_thread && piece->extras);
}

/* For a piece that does not split, and for one that does. */
bool grouper_of_piece(struct grouper *grouper, const struct scan_piece *piece, uint32_t *group)
    MUST_USE;
bool grouper_of_sample(struct grouper *grouper, const struct scan_piece *piece, size_t sample,
                       uint32_t *group) MUST_USE;

/* One label as selectors see it: the series' own or a derived one, else the sample's. */
struct bytes visible_label(struct bytes type_id, struct labels series, struct labels sample,
                           struct bytes name);
