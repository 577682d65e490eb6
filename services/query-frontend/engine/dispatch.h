/* dispatch.h: sends a plan's units to the backends, several at a time, and merges each answer as
 * it comes, on the calling thread. A unit that fails for a passing reason goes to the next backend
 * in its ranking, and one that is too large is halved. */
#pragma once

#include "services/query-frontend/engine/ask.h"

/* Empties the answer for the ask's kind of query. False when its arena refuses. */
bool answer_reset(struct answer *answer, const struct ask *ask) MUST_USE;

/* When an object is gone, it fails with ERR_NOT_FOUND and the key as the whole message. No call
 * is under way any more when it returns. */
bool dispatch_plan(struct ask *ask, struct plan *plan, struct answer *answer, struct err *err)
    MUST_USE;
