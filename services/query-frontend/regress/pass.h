/* pass.h: the background pass. Every frontend runs it, and a record of each tenant's says whose
 * turn it is and what has been seen. Only a service with new profiles is read.
 *
 * A release is compared soon after it appears, and again whenever it has twice the profiles, so
 * that all its comparisons cost a few readings of its first hours. */
#pragma once

#include "services/query-frontend/regress/chore.h"
#include "services/query-frontend/regress/regress.h"

/* Sets regress->pass. The first round comes after one interval. */
bool pass_start(struct regress *regress, struct err *err) MUST_USE;
