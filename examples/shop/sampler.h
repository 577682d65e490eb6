/* sampler.h: a tiny CPU profiler for a program with one thread, linked with -rdynamic. */
#pragma once

#include <stdbool.h>

void sampler_start(void);

/* Posts the stacks sampled since the last call to Flarestack's /ingest, as folded text. `name` is
 * like "app.cpu{label=value}". Says on standard error why it failed, and drops those stacks. */
bool sampler_send(const char *server_url, const char *name);
