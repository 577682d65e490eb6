/* render.h: the routes under /pyroscope/, which take their query from the URL. Each appends its
 * reply's body. */
#pragma once

#include "services/query-frontend/pyroscope/call.h"

/* JSON, unless render_wants_dot(). */
bool render_single(struct call *call, struct buffer *out, struct err *err) MUST_USE;
bool render_wants_dot(const struct request *request);

bool render_diff(struct call *call, struct buffer *out, struct err *err) MUST_USE;
bool render_label_values(struct call *call, struct buffer *out, struct err *err) MUST_USE;
