/* from_index.h: listings of services and types, which every page asks for first, mostly need no
 * more than the metastore has already said. */
#pragma once

#include "services/query-frontend/engine/ask.h"

/* If the ask is such a listing, adds what the index proves to the answer, and empties the plan's
 * pieces that could add nothing more. Otherwise does nothing. */
bool answer_from_index(const struct ask *ask, struct plan *plan, struct answer *answer,
                       struct err *err) MUST_USE;
