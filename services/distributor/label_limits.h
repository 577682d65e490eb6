/* label_limits.h: the pipeline's step that gives labels the form in which they are stored.
 *
 * Labels that are derived from the type, or that only steer the pipeline, are taken out. A span or
 * trace ID among the profile's labels moves to its samples. A label that is too long or is not
 * text refuses the profile, as do too many. A label with too many values is dropped. */
#pragma once

#include "services/distributor/pipeline.h"

bool label_limits_apply(struct pipeline *pipeline, struct profile *profile, struct err *err)
    MUST_USE;
