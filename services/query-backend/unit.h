/* unit.h: runs one unit of a query: scans its parts, and encodes what they add up to. */
#pragma once

#include "proto/flarestack/backend/v1/backend.pb-c.h"
#include "services/query-backend/symbol_lookup.h"

/* The newest RunRequest.version that this build answers. */
#define UNIT_VERSION 1

struct unit {
    const Backend__RunRequest *request;
    const char *tenant;
    struct reads reads;
    struct symbol_lookup symbols;

    /* Results, as RunResponse describes them. */
    Backend__Stats stats;
    int64_t *covered;
    size_t covered_count;
};

/* Works in `work`, and leaves nothing there. The answer and `covered` live in `arena`. A unit that
 * failed may be run again. */
bool unit_run(struct unit *unit, struct arena *work, struct arena *arena, struct bytes *answer,
              struct err *err) MUST_USE;
