/* overlap.h: a service that both the agent and its own profiler have sent one type of is read from
 * one of them, so that its cost counts once. docs/agent.md says which.
 *
 * It costs nothing until a query has met profiles of both. That query is then asked again. */
#pragma once

#include "common/profile/profiler.h"
#include "services/query-frontend/v1/call.h"

struct overlap {
    enum profiler preferred; /* 0 to go by what each has seen. */

    /* What was found, and for which selection. */
    bool known;
    struct selection of;
    size_t service_count;
    struct bytes first_service;
    unsigned chosen;  /* Of enum profiler: those that any of these services is read from. */
    struct bytes ban; /* A selector. */
};

/* Whether `overlap` was found for the same type, range and selectors. */
bool overlap_holds(const struct overlap *overlap, const struct selection *selection);

bool overlap_find(struct api_call *call, const struct selection *selection, struct overlap *overlap,
                  struct err *err) MUST_USE;

/* Leaves the profiles that would count twice out of the selection that it holds for. */
bool overlap_apply(struct arena *arena, const struct overlap *overlap, struct selection *selection,
                   struct err *err) MUST_USE;

/* For a summary, if there are such services. NULL when the arena refuses. */
char *overlap_note(struct arena *arena, const struct overlap *overlap);
