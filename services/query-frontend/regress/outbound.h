/* outbound.h: blocking HTTP calls to the servers that the operator configured, from any thread but
 * the loop's. They follow no redirect and use no proxy. */
#pragma once

#include <stdatomic.h>

#include "common/collect/http.h"

struct outbound;

/* NULL when out of memory. */
struct outbound *outbound_new(struct loop *loop);
void outbound_free(struct outbound *outbound);

/* Makes the call, whose `done` is not used, and succeeds on a 2xx. Its status is 0 if there was no
 * answer. Once `canceled`, which may be NULL, turns true, it waits only `grace_ns` more. */
bool outbound_call(struct outbound *outbound, struct http_call *call, const atomic_bool *canceled,
                   int64_t grace_ns, struct err *err) MUST_USE;
