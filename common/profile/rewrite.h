/* rewrite.h: takes out of function names what differs from one process or build to the next, so
 * that the same code is one frame.
 *
 *     Shop$$Lambda$53/0x0000000800c0d440.run   ->  Shop$$Lambda_.run
 *     slices.Sort[go.shape.[]int,go.shape.int] ->  slices.Sort
 */
#pragma once

#include "common/base/yaml_tree.h"
#include "common/profile/symbols.h"

struct rewrite_rule;

/* Zero is the empty list. Loaded rules never change, so any thread may use them. */
struct rewrite_rules {
    const struct rewrite_rule *items;
    size_t count;
};

/* Reads a list of {regex, replacement}. The result lives in `arena` and borrows the tree's text.
 * Fails with ERR_INVALID, naming the line. */
bool rewrite_load(struct arena *arena, const struct yaml *list, struct rewrite_rules *out,
                  struct err *err) MUST_USE;

struct rewriter {
    bool builtin;               /* JVM generated classes, unpacked libraries, Go generics. */
    struct rewrite_rules rules; /* Applied after those, in order. */
};

/* Sets symbols->rewrite, if there is anything to do. `rewriter` outlives the symbols' use. A name
 * that a rule would empty, or that its expression runs away on, is left as it was. */
void rewriter_attach(const struct rewriter *rewriter, struct symbols *symbols);
