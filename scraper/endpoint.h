/* endpoint.h: from the labels that discovery found to a URL and the labels of its profiles. */
#pragma once

#include "scraper/config.h"

#define LABEL_ADDRESS BYTES("__address__")
#define LABEL_PARAM_PREFIX BYTES("__param_")

/* What the command line says of every endpoint. */
struct endpoint_rules {
    struct labels external;
    const char *tenant; /* Unless __tenant_id__ names one. May be empty. */
    uint64_t shard_count;
    uint64_t shard_index;
};

enum endpoint_fate {
    ENDPOINT_ACTIVE,
    ENDPOINT_DROPPED,   /* By a relabeling rule. */
    ENDPOINT_ELSEWHERE, /* Another replica's. */
    ENDPOINT_INVALID,
};

struct endpoint {
    const char *url;
    const char *tenant;
    const char *type_name; /* The first part of its profile types' IDs. */
    struct labels labels;
    int64_t seconds; /* That the URL asks it to record for, or 0. */
};

/* What the relabeling rules see. False when the arena refuses. */
bool endpoint_initial_labels(struct arena *arena, const struct job *job,
                             const struct profile_config *profile, struct labels discovered,
                             struct labels *out) MUST_USE;

/* Fills *out if it is active, and `err` if it is invalid. The result borrows from the arguments. */
enum endpoint_fate endpoint_make(struct arena *arena, const struct endpoint_rules *rules,
                                 const struct job *job, const struct profile_config *profile,
                                 struct labels discovered, struct endpoint *out, struct err *err);
