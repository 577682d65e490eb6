/* probe.h: finds out in the background whether the metastore and the bucket can be reached.
 *
 * It looks at the start and whenever it is asked to, and keeps looking until they can. A writer
 * that is not ready may get no traffic, so traffic cannot be what shows that it has recovered. */
#pragma once

#include "services/segment-writer/store.h"

struct probe;

bool probe_new(struct store *store, struct probe **out, struct err *err) MUST_USE;

/* Waits for a look that is under way. */
void probe_free(struct probe *probe);

/* Something failed: look again. Any thread. */
void probe_again(struct probe *probe);

/* What the latest look found. Any thread. */
bool probe_passed(struct probe *probe, struct err *why) MUST_USE;
