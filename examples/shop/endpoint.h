/* endpoint.h: serves the sampler's stacks at /debug/pprof/profile?seconds=N, as Go programs do.
 * One request at a time, on the caller's thread. */
#pragma once

#include <stdbool.h>

/* Listens on every IPv4 interface. Says on standard error why it failed. */
bool endpoint_open(const char *port);

/* Takes a waiting request, or answers the one whose time is up. Call it several times a second. */
void endpoint_poll(void);
