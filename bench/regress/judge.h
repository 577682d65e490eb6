/* judge.h: what Flarestack finds in a world, by either of two ways. */
#pragma once

#include "bench/regress/world.h"
#include "common/net/client.h"

struct verdict {
    size_t findings;
    bool names_culprit;
    bool covers_increase;         /* The culprit's interval holds the true size. */
    char other[WORLD_NAME_BYTES]; /* One of the other functions that it names. */
};

void verdict_add(struct verdict *verdict, const struct world *world, const char *function,
                 double low, double high);

/* By the statistics alone, in this process. */
bool judge_in_process(struct arena *arena, const struct world *world, struct verdict *out,
                      struct err *err) MUST_USE;

/* Pushes every profile to a server as pprof, and asks it for the service's regressions. */
bool judge_by_server(struct arena *arena, struct client *client, const struct world *world,
                     struct verdict *out, struct err *err) MUST_USE;
