/* freshness.h: the metric of each service's latest profile. It comes from the index, so it outlasts
 * restarts, and a deleted tenant leaves it. A thread of its own reads the index, and only while
 * somebody scrapes. */
#pragma once

#include "services/metastore/core.h"

struct freshness;

/* Of more than `max_services`, those that sent last are shown. */
bool freshness_start(struct core *core, size_t max_services, struct freshness **out,
                     struct err *err) MUST_USE;
void freshness_free(struct freshness *self);

/* Sets the metrics to the latest reading. Never waits for the index. */
void freshness_collect(struct freshness *self);
