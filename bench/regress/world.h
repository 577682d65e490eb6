/* world.h: two versions of a made-up service, as a pure function of a seed.
 *
 * It has 3 to 9 handlers of 3 to 6 stages each, which share 16 helpers, and a garbage collector.
 * Between the versions the mix of its traffic jumps, and within each it drifts and differs by pod.
 * One release in ten has a sick pod, one a passing spike, and one a rename. */
#pragma once

#include "common/base/arena.h"

#define WORLD_PROFILES 12 /* Of each pod, on each side. */
#define WORLD_MAX_PODS 16
#define WORLD_MAX_NODES 1024
#define WORLD_NAME_BYTES 48
#define WORLD_PERIOD_NS 10000000

enum world_change {
    CHANGE_SELF,  /* A function's own code is slower. */
    CHANGE_CALLS, /* A function does more of all that it does. */
    CHANGE_NEW,   /* A function that was not there. */
    CHANGE_KINDS,
};

struct world_options {
    uint64_t seed;
    uint32_t pods;
    double cores;    /* Busy, over all pods. */
    double minutes;  /* On each side. */
    double increase; /* As a share of the service's CPU. 0 is an unchanged release. */
    double noise;    /* 1 is as fitted. */
};

struct world {
    struct world_options options;
    char names[WORLD_MAX_NODES][WORLD_NAME_BYTES];
    uint32_t name_count;
    struct world_node {
        uint32_t parent; /* Below its own number. Node 0 is the root. */
        uint32_t name;
    } nodes[WORLD_MAX_NODES];
    uint32_t node_count;

    enum world_change change;
    uint32_t culprit; /* A name. */
    double culprit_share;
    uint32_t samples[2][WORLD_MAX_PODS][WORLD_PROFILES][WORLD_MAX_NODES];
};

/* NULL when the arena refuses. */
struct world *world_make(struct arena *arena, struct world_options options) MUST_USE;
