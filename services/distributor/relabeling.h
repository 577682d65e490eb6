/* relabeling.h: the pipeline's step for a tenant's rules.
 *
 * Rules see a profile's labels together with each sample's, once for each distinct set. A label
 * that they leave stays with the samples, unless the profile itself has one of that name, before
 * the rules or after. So a rule that moves a sample label into service_name splits the profile. */
#pragma once

#include "services/distributor/pipeline.h"

/* Appends what is left of the profile to pipeline->kept: nothing, itself or several parts. Their
 * types have the name that __name__ ended up with. */
bool relabeling_apply(struct pipeline *self, struct profile *profile, struct err *err) MUST_USE;
