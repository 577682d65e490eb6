/* cell_table.h: adds up every answer that has no stacks: series, events and listings.
 *
 * A cell is one step of one group, and a group is a label set. A listing is the groups that have
 * a cell. Calls without an error argument return false or NULL when the arena refuses. */
#pragma once

#include "common/profile/event.h"
#include "common/profile/grid.h"
#include "common/profile/labels.h"
#include "common/profile/tally.h"

struct cell {
    __int128 value;
    __int128 self;
    uint64_t count;
    uint32_t group;
    uint32_t step;
    uint32_t exemplar; /* Its number in `events`, plus one. */
};

/* What one snapshot profile holds for one group. */
struct snapshot {
    struct profile_id profile;
    uint64_t process; /* A hash of its tenant, series and source. */
    int64_t total;    /* Of the selected samples, whichever function the query is about. */
    int64_t value;
    int64_t self;
    uint32_t group;
    uint32_t weight_ms : 31;
    uint32_t stated : 1; /* The weight is the profile's own duration. */
};

struct cell_table {
    struct arena *arena;
    struct label_sets label_sets;
    VEC(struct cell) cells;
    VEC(struct event) events;
    VEC(struct snapshot) snapshots;
    VEC(struct coverage) covered; /* By group, for means that are taken apart. May be short. */

    struct intern cell_keys;
    uint32_t latest_cell;
};

bool cell_table_init(struct cell_table *table, struct arena *arena) MUST_USE;

/* Finds or adds a cell. The pointer is valid until the next call. */
struct cell *cell_table_at(struct cell_table *table, uint32_t group, uint32_t step) MUST_USE;

static inline void cell_add(struct cell *cell, __int128 value, __int128 self, uint64_t count)
{
    cell->value = wide_add(cell->value, value);
    cell->self = self ? wide_add(cell->self, self) : cell->self;
    cell->count += count;
}

/* Adds to the time that the group's snapshots stand for. */
bool cell_table_cover(struct cell_table *table, uint32_t group, struct time_range span) MUST_USE;

/* Whether the event would be a better exemplar than the cell's. Its labels play no part. */
bool cell_prefers(const struct cell_table *table, const struct cell *cell,
                  const struct event *event);
bool cell_set_exemplar(struct cell_table *table, struct cell *cell, const struct event *event)
    MUST_USE;

/* Between a backend and the frontend. Merging fails with ERR_INVALID on malformed bytes, and on
 * a step that is not below `step_count`. */
void cell_table_encode(const struct cell_table *table, struct buffer *out);
bool cell_table_merge(struct cell_table *table, struct bytes encoded, uint32_t step_count,
                      struct err *err) MUST_USE;
