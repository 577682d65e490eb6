/* selector.h: Prometheus-style label selectors, such as {service_name="shop", pod=~"web-.*"}.
 * A parsed selector never changes, so any thread may use it. */
#pragma once

#include "common/profile/labels.h"

/* Scans keep one bit for each matcher. */
#define SELECTOR_MAX_MATCHERS 64

enum matcher_op {
    MATCH_EQUAL,
    MATCH_NOT_EQUAL,
    MATCH_REGEX,
    MATCH_NOT_REGEX,
};

struct regex;

struct matcher {
    struct bytes name;
    enum matcher_op op;
    struct bytes value;
    const struct regex *regex; /* For the last two operators. */
};

/* All matchers must accept. Zero is the selector that accepts everything. */
struct selector {
    const struct matcher *matchers;
    size_t count;
};

/* The result lives wholly in `arena`. Fails with ERR_INVALID, naming the column. */
bool selector_parse(struct arena *arena, struct bytes text, struct selector *out, struct err *err);

/* An absent label is tested as the empty value. Fails with ERR_LIMIT on a runaway expression. */
bool matcher_test(const struct matcher *matcher, struct bytes value, bool *accepted,
                  struct err *err);
