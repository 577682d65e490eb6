/* sites.h: what each site of one service held in each of its lives. A stack's site is its innermost
 * function outside the runtime and the standard library. All memory is the call's. */
#pragma once

#include "services/query-frontend/insight/lives.h"

/* Start with the call, and {.arena = call->arena} in `names`. */
struct sites {
    struct api_call *call;
    struct intern names; /* Of every function that was met. */
    VEC(struct function_role) roles;
    VEC(struct bytes) sites;
};

struct function_role {
    uint32_t standing; /* Of a stack's functions, the innermost with the highest is its site. */
    uint32_t site;     /* Plus one, once it has been one. */
};

/* Start with the life. */
struct history {
    const struct life *life;
    uint32_t read; /* A bit for each instant. */
    VEC(struct held) held;
};

struct held {
    int64_t at[GROWTH_MOST_READINGS];
};

/* Does nothing if the instant has been read. */
bool history_read(struct sites *sites, struct history *history, size_t instant, struct err *err)
    MUST_USE;

/* Zeros for a site that this life lacks, and at the instants that have not been read. */
struct readings history_of_site(const struct history *history, size_t site);

/* For each site that is `wanted`: the stack that grew most in this life, from the root to the site,
 * in `arena`. Both arrays are by site. */
bool history_paths(struct sites *sites, const struct history *history, struct arena *arena,
                   Api__Leak *const *wanted, size_t count, struct err *err) MUST_USE;
