/* relabel.h: Prometheus's relabeling, with all of its actions. Loaded rules never change, so any
 * thread may apply them. */
#pragma once

#include "common/base/yaml_tree.h"
#include "common/profile/labels.h"

struct relabel_rule;

/* Zero is the empty list. */
struct relabel_rules {
    const struct relabel_rule *items;
    size_t count;
};

/* Reads a list in the form of `relabel_configs`. The result lives in `arena` and borrows the
 * tree's text. Fails with ERR_INVALID, naming the line. */
bool relabel_load(struct arena *arena, const struct yaml *list, struct relabel_rules *out,
                  struct err *err) MUST_USE;

/* Replaces *labels by the result, which lives in `arena` and borrows from the input and the rules.
 * If a rule drops the whole set, *kept is false. Fails with ERR_LIMIT on a runaway expression, or
 * with the arena's error. */
bool relabel_apply(struct relabel_rules rules, struct arena *arena, struct labels *labels,
                   bool *kept, struct err *err) MUST_USE;
