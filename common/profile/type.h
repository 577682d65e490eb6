/* type.h: what a profile's values measure.
 * An ID is name:sample_type:sample_unit:period_type:period_unit; the last two may be empty. */
#pragma once

#include "common/profile/labels.h"

/* The numbers are stored. */
enum type_kind {
    TYPE_DELTA = 0,      /* What happened during the profile. Rows add up. */
    TYPE_CUMULATIVE = 1, /* What has happened since the process began. */
    TYPE_SNAPSHOT = 2,   /* What exists at one instant: live heap, goroutines. */
};

struct profile_type {
    struct bytes name;
    struct bytes sample_type;
    struct bytes sample_unit;
    struct bytes period_type;
    struct bytes period_unit;
    enum type_kind kind;
};

/* Takes five parts, or six of which the last is ignored. The parts borrow `id`, and the kind
 * is the usual one for the sample type. Fails with ERR_INVALID. */
bool profile_type_parse(struct bytes id, struct profile_type *out, struct err *err);

/* The ID, followed by a NUL. A colon inside a part is written as an underscore. */
bool profile_type_id(struct arena *arena, const struct profile_type *type, struct bytes *out)
    MUST_USE;

/* TYPE_SNAPSHOT for the sample types known to be one, otherwise TYPE_DELTA. */
enum type_kind profile_type_usual_kind(struct bytes sample_type);

/* A series as selectors and listings see it: its stored labels, and __name__, __profile_type__,
 * __type__, __unit__, __period_type__, __period_unit__ and __service_name__, which are derived. */
bool profile_type_labels(struct arena *arena, struct bytes id, struct labels series,
                         struct labels *out) MUST_USE;

/* One label of that set, without building it. */
struct bytes profile_type_label(struct bytes id, struct labels series, struct bytes name);
