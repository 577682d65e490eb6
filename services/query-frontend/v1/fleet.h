/* fleet.h: a question about many services, split by the type that answers it for each. `cpu` is
 * one type for Go and another for Node, and neither may be missing from a ranking. */
#pragma once

#include "services/query-frontend/v1/source.h"

struct fleet_part {
    struct source source;   /* It selects no other part's service. */
    struct catalog members; /* By name. */
    bool set_apart; /* Its profiles are cumulative, and other services' of the type are not. */
};

struct fleet {
    struct fleet_part *parts;
    size_t count;
};

/* `whole` is open, and `type_name` may be empty for the name of its type. A service that has no
 * such type is in no part. */
bool fleet_split(const struct source *whole, struct catalog services, struct bytes type_name,
                 struct fleet *out, struct err *err) MUST_USE;

/* Makes the source skip services that are not in the list, if the list is short enough. */
bool fleet_narrow(struct source *source, struct catalog services, struct err *err) MUST_USE;

/* Whether the part's values can be added to those of `whole`. */
static inline bool fleet_adds_up(const struct fleet_part *part, const struct source *whole)
{
    return !part->set_apart && bytes_equal(part->source.type.sample_unit, whole->type.sample_unit);
}

/* Once a part has been read: if it has the type of `whole`, that learns its kind. */
static inline void fleet_learn_kind(struct source *whole, const struct fleet_part *part)
{
    if (part->source.overlap.service_count > whole->overlap.service_count)
        whole->overlap = part->source.overlap; /* For its note. */
    if (part->set_apart || !bytes_equal(part->source.selection.type_id, whole->selection.type_id))
        return;
    whole->type.kind = part->source.type.kind;
    whole->aggregation = part->source.aggregation;
}
