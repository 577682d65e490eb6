/* roster.h: the running sources, what they have found, and the targets that relabeling makes of
 * that. On the loop's thread. */
#pragma once

#include "scraper/source.h"
#include "scraper/target.h"

struct roster {
    struct targets targets;
    struct endpoint_rules rules;
    struct pool *pool;
    struct keyed sources;
};

/* What became of one member and one of its job's profiles. */
struct claim {
    struct target *target; /* NULL unless it is active. */
    enum endpoint_fate fate;
};

struct group {
    struct keyed_entry entry;
    uint64_t round;
    size_t member_count;
    struct claim *claims; /* For each member, one for each profile. */
    size_t claim_count;
    size_t packed_size;
    uint8_t packed[]; /* The members' labels. */
};

void roster_register_metrics(void);

/* Makes this the configuration. Sources that it has unchanged keep running, and so do targets.
 * NULL ends everything. */
void roster_apply(struct roster *roster, struct config *config);
