/* router.h: the side of the router that the server uses. Services see only route.h. */
#pragma once

#include "common/base/bytes.h"
#include "common/net/gate.h"
#include "common/net/route.h"

#define ROUTER_MAX_MOUNTS 64

/* Which routes a caller may reach. */
enum reach {
    REACH_PUBLIC, /* All but ACCESS_INTERNAL. */
    REACH_ALL,
    REACH_METRICS, /* /metrics alone, with no token. */
    REACH_OWN,     /* As REACH_PUBLIC, for a client in this process: see guard.h. */
};

/* Only `mount` may be read off the loop's thread. */
struct mounted {
    struct mount mount;
    struct gate gate;
    size_t open_requests;
    bool closed; /* Its service is stopping. */
};

/* Mounts are only ever added, so readers need no lock. */
struct router {
    atomic_size_t count;
    struct mounted mounts[ROUTER_MAX_MOUNTS];
};

struct match {
    struct mounted *mounted;
    const struct route *route;
    bool method_allowed; /* If not, `route` is one that has the path. */
};

/* False if no route has the path. */
bool router_find(struct router *router, const char *method, struct bytes path, enum reach reach,
                 struct match *out);
