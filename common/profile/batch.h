/* batch.h: the profiles of one request, decoded. Every format's reader adds to a batch, the
 * distributor's pipeline edits it, and block/encode.h turns it into datasets.
 *
 * All of it lives in one arena and may borrow the request's bytes. Calls return false or NULL
 * when the arena refuses. A batch must not move after batch_init(). */
#pragma once

#include "common/profile/labels.h"
#include "common/profile/symbols.h"
#include "common/profile/type.h"

/* What is nearly unique to a sample, and so would swamp the label sets. Unknown fields are 0. */
struct sample_extra {
    uint8_t trace_id[16];
    uint8_t span_id[8];
    int64_t time_ns;
    uint32_t thread_id;
    uint32_t cpu; /* The CPU's number plus one. */
};

/* Equal samples need not be added up, nor zero ones left out: the encoder does both. */
struct sample {
    uint32_t stack;     /* A node of symbols.stacks. The root stands for no stack at all. */
    uint32_t label_set; /* In batch.label_sets; 0 for none. */
    uint32_t extra;     /* In batch.extras; 0 for none. */
};

struct profile {
    /* When stored, they hold service_name, and none that profile_type_labels() derives. */
    struct labels labels;
    struct bytes source; /* The session ID or PID that made it, if known. Never a label. */
    int64_t time_ns;     /* Not negative when stored. A reader leaves 0 for "not stated". */
    int64_t duration_ns;
    int64_t period;

    struct profile_type *types;
    size_t type_count;
    VEC(struct sample) samples;
    VEC(int64_t) values; /* type_count for each sample. */

    /* A reader fills these, for the identity. The hash covers the profile's content as it was
     * sent, and is the same however often it is sent and whatever travels beside it. */
    uint64_t content_hash;
    struct bytes client_id;
    bool has_subsecond_clock;

    /* Of the profiles of one service and time that share a type and an identity, one is
     * counted. So the parts of a profile that is split by its labels each need their own. */
    uint64_t identity;
};

struct batch {
    struct arena *arena;
    struct symbols symbols;
    struct label_sets label_sets;
    VEC(struct sample_extra) extras;
    VEC(struct profile *) profiles;
};

bool batch_init(struct batch *batch, struct arena *arena) MUST_USE;

/* Appends a zeroed profile with room for its types. */
struct profile *batch_add_profile(struct batch *batch, size_t type_count) MUST_USE;

/* Gives 0 for an extra that holds nothing. */
bool batch_add_extra(struct batch *batch, const struct sample_extra *extra, uint32_t *id) MUST_USE;

/* `values` holds one for each of the profile's types. */
bool batch_add_sample(struct batch *batch, struct profile *profile, struct sample sample,
                      const int64_t *values) MUST_USE;

static inline int64_t *profile_values(const struct profile *profile, size_t sample)
{
    return &profile->values.items[sample * profile->type_count];
}
