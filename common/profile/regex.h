/* regex.h: users' regular expressions, in RE2's syntax, with a bound on the work of each match.
 * Text is UTF-8, `.` matches a newline too, and `$` matches only at the very end.
 * A compiled expression lives wholly in its arena and never changes, so any thread may use it. */
#pragma once

#include "common/base/buffer.h"

#define REGEX_MAX_PATTERN_BYTES MIB
#define REGEX_DEFAULT_STEPS 500000

enum regex_mode {
    REGEX_WHOLE,  /* It must match the whole text, as in selectors and relabeling. */
    REGEX_SEARCH, /* It may match anywhere in the text, as in pprof's -focus. */
    /* As REGEX_WHOLE, for an expression that nobody can take back, such as a deletion's. Where it
     * runs away, regex_test() goes on with a slower engine that does not backtrack. */
    REGEX_WHOLE_SURELY,
};

struct regex;

/* Fails with ERR_INVALID, saying what is wrong and where in the pattern. */
bool regex_compile(struct arena *arena, struct bytes pattern, enum regex_mode mode,
                   const struct regex **out, struct err *err) MUST_USE;

/* Fails with ERR_LIMIT, naming --max-regex-steps, when the expression runs away on this text. */
bool regex_test(const struct regex *regex, struct bytes text, bool *matched, struct err *err)
    MUST_USE;

/* The same, and on a match appends `template` to `out` with $1, ${1}, $name and ${name} replaced
 * by what those groups captured. $$ is a dollar sign; an unknown group is empty. */
bool regex_expand(const struct regex *regex, struct bytes text, struct bytes template,
                  struct buffer *out, bool *matched, struct err *err) MUST_USE;

/* Appends `text` with every match replaced by the expanded template. */
bool regex_replace_all(const struct regex *regex, struct bytes text, struct bytes template,
                       struct buffer *out, bool *matched, struct err *err) MUST_USE;

/* Appends a pattern that matches exactly `text`. */
void regex_put_literal(struct buffer *out, struct bytes text);

/* Sets the process's bound on the backtracking steps of one match. 0 is the default. */
void regex_set_step_limit(uint32_t steps);
