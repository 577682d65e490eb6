/* async.h: merges that run on after their request, and that the client polls for.
 *
 * A query's state is a record, so any frontend can answer a poll. Its stamp says how it stands:
 *
 *     a time    it is running; if it still is after that time, its frontend has died
 *     -1        it succeeded, and the value is the response
 *     -2        it failed, and the value is the message
 */
#pragma once

#include "services/query-frontend/pyroscope/merge.h"

/* merge_stacktraces(), or the start or a poll of one, as request->async says. */
bool async_merge(struct call *call, const merge_request *request, struct buffer *out,
                 struct err *err) MUST_USE;
