/* webhook.h: posts each stored finding, on a thread that nothing else waits for.
 *
 * A frontend first claims the finding by a conditional write, so no two call at once, and writes
 * again when the webhook has answered. A call is repeated only if that answer was a failure or
 * never came, or the frontend died before it could write. */
#pragma once

#include "services/query-frontend/regress/chore.h"
#include "services/query-frontend/regress/regress.h"

/* Sets regress->webhook. Wake it when there is a new finding. */
bool webhook_start(struct regress *regress, struct err *err) MUST_USE;
