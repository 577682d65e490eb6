/* shelf.h: a world's datasets in a temporary file bucket, as a backend's unit names them. */
#pragma once

#include "services/query-backend/unit.h"
#include "tests/unit/support/world.h"

struct shelf {
    char folder[64];
    struct bucket *bucket;
    Backend__Part part; /* All the datasets, at all times. */
};

/* The sources live in the world's arena. */
void shelf_fill(struct shelf *shelf, struct world *world);
void shelf_remove(struct shelf *shelf);

/* Runs the query over the part, with the cache and the cancellation of `unit`. */
bool shelf_run(struct shelf *shelf, Backend__Query *query, struct unit *unit, struct arena *arena,
               struct bytes *answer, struct err *err);
