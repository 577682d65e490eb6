/* label_rules.h: the relabeling rules of --relabel-config, which follow the file as it changes. One
 * thread at a time may use them. */
#pragma once

#include "common/profile/relabel.h"

/* Start with {.path = path}. With a NULL path there are no rules. */
struct label_rules {
    const char *path;
    struct relabel_rules list;
    bool may_set_tenant;

    struct arena *arena;
    uint64_t seen; /* A hash of the latest text or trouble. */
};

/* Reads the file again. *changed says whether it differs from the last time, and only then can
 * this fail, leaving the rules as they were. */
bool label_rules_refresh(struct label_rules *rules, bool *changed, struct err *err) MUST_USE;

void label_rules_release(struct label_rules *rules);
