/* pipeline.h: turns profiles as they were sent into profiles as they are stored. For each, in
 * order:
 *
 *   1. its identity, from all that was sent, and its time, which must lie in the tenant's window;
 *   2. its usage groups, with their quotas and sampling (usage.h);
 *   3. relabeling, which may drop samples or types, or split the profile (relabeling.h);
 *   4. the limits on labels (label_limits.h).
 *
 * It does no I/O, and charges nothing until pipeline_pay(). */
#pragma once

#include "services/distributor/cardinality.h"
#include "services/distributor/ledger.h"
#include "services/distributor/upload.h"

#define SERVICE_UNKNOWN BYTES("unknown_service")

/* What a usage group owes for this request. */
struct group_usage {
    enum quota_verdict verdict;
    size_t size_bytes;
};

/* What became of a sample label set within the profile at hand. */
struct set_fate {
    size_t pass; /* It is unknown unless this is the pipeline's. */
    uint32_t label_set;
    uint32_t part;
};

struct pipeline {
    /* The caller fills these. */
    struct upload *upload;
    const char *tenant;
    struct retention retention;
    struct ledger *ledger;
    struct cardinality *cardinality;
    uint64_t nonce; /* Random: the ID of profiles that have nothing else to tell them apart. */

    size_t accepted_count; /* Profiles that were not refused. */

    /* The rest is for the steps. */
    uint64_t account;
    enum quota_verdict verdict;
    size_t kept_bytes;
    struct intern group_names;
    VEC(struct group_usage) groups;
    VEC(struct set_fate) fates;
    size_t pass;
    VEC(struct profile *) kept;
};

/* Before anything is decoded: fails with ERR_RATE if the tenant's rate or quota is used up, and
 * says when to try again, or leaves 0. */
bool pipeline_admit(struct pipeline *self, int64_t monotonic_ns, int64_t *retry_after_ns,
                    struct err *err) MUST_USE;

/* Replaces the batch's profiles by those to store. With upload->origins, a message that is refused
 * is left out and the rest go on. */
bool pipeline_run(struct pipeline *self, struct err *err) MUST_USE;

/* Charges the tenant's and its groups' quotas, and counts the bytes in /metrics. */
void pipeline_pay(const struct pipeline *self);

/* For the steps: forgets all fates, and has room for one for each of the batch's label sets. */
bool pipeline_begin_pass(struct pipeline *self) MUST_USE;

static inline struct arena *pipeline_arena(const struct pipeline *self)
{
    return self->upload->batch.arena;
}
