/* check.h: --check. */
#pragma once

#include "bpf-agent/profiler.h"

/* Prints a line for each thing that the agent needs, with the remedy for what is missing. It loads
 * the programs and opens the events, but keeps no sample. False if the agent could not do its job.
 */
bool check_run(const struct profiler_options *options, FILE *out);
