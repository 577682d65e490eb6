/* selector.h: Prometheus-style label selectors, such as {service_name="shop", pod=~"web-.*"}.
 * A parsed selector never changes, so any thread may use it.
 *
 *     selector = metric | [metric] "{" [matcher {"," matcher} [","]] "}"
 *     matcher  = (name | string) ("=" | "!=" | "=~" | "!~") string | string
 *
 * A metric, or a string alone, must equal __name__. Strings take " or ' with Go's escapes, or
 * backticks with none. Expressions are regex.h's, and must match the whole value. */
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

/* Whether every matcher accepts its label. */
bool selector_test(struct selector selector, struct labels labels, bool *accepted, struct err *err);

/* The matchers of both, each distinct one once. The result borrows their text and expressions.
 * Fails with ERR_INVALID beyond SELECTOR_MAX_MATCHERS. */
bool selector_and(struct arena *arena, struct selector a, struct selector b, struct selector *out,
                  struct err *err);

/* Adds one matcher, copying its text and compiling it if need be. */
bool selector_add(struct arena *arena, struct selector *selector, struct bytes name,
                  enum matcher_op op, struct bytes value, struct err *err);

/* Appends text that parses back to the same matchers. It is UTF-8 with no control characters. */
void selector_print(struct buffer *out, struct selector selector);
void matcher_print(struct buffer *out, const struct matcher *matcher);

/* Whether a label's name is of the form [A-Za-z_][A-Za-z0-9_]*, and so needs no quotes. */
bool label_name_is_plain(struct bytes name);
