/* instants.h: peak and last, for snapshots: the instant that stands for each step, and what every
 * process held then.
 *
 * An instant is the millisecond of a snapshot in the range. A snapshot holds until the next one of
 * its process, if that follows directly. The last of a run holds for its stated duration. Without
 * one it holds to the end if its successor is not overdue when the range's latest snapshot is
 * taken. Otherwise its process has ended, and it holds for one gap or until another process starts,
 * so that the two do not count together. */
#pragma once

#include "services/query-frontend/engine/ask.h"

struct chosen_instant {
    bool found;
    int64_t time_ms;
    __int128 total;
};

struct instants {
    struct grid grid;
    bool peak;                     /* Otherwise last. */
    int64_t latest_ms;             /* The latest instant; negative until there is one. */
    struct chosen_instant *chosen; /* By step. */

    /* The results. With one step, `profiles` lists the snapshots that hold at its instant. */
    struct cell_table *cells;
    VEC(struct profile_id) profiles;
};

/* Everything lives in the arena of `cells`, which is empty. Calls return false when it refuses. */
bool instants_init(struct instants *instants, struct grid grid, bool peak, struct cell_table *cells)
    MUST_USE;

/* The times of the snapshots that a slice needs. */
struct time_range instants_reach(struct time_range slice);

/* Considers the instants of one slice of the range. Slices come newest first, and meet at whole
 * milliseconds. `found` has the snapshots within its reach, and is reordered. */
bool instants_add(struct instants *instants, struct time_range slice, struct cell_table *found)
    MUST_USE;

/* Does all that for the ask's query, in slices that fit in memory. */
bool instants_find(const struct ask *ask, bool peak, struct cell_table *cells, struct instants *out,
                   struct err *err) MUST_USE;
