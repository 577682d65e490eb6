/* sampler.h: a tiny CPU profiler for a program with one thread, linked with -rdynamic. */
#pragma once

#include <stdbool.h>

#define SAMPLER_RATE_HZ 100

void sampler_start(void);

/* Hands over each stack sampled since the last call, root first, and forgets it. The names last
 * for ever. `visit` may be NULL. */
void sampler_take(void (*visit)(void *data, const char *const *names, int count), void *data);

/* Posts the stacks sampled since the last call to Flarestack's /ingest, as folded text. `name` is
 * like "app.cpu{label=value}". Says on standard error why it failed, and drops those stacks. */
bool sampler_send(const char *server_url, const char *name);
