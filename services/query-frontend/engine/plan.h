/* plan.h: cuts the datasets that a query touches into units of work. It does no I/O.
 *
 * Datasets of one service that overlap in time form a piece, so that copies of a profile always
 * meet. A unit is some pieces of one tenant that rendezvous hashing gives to one backend. */
#pragma once

#include "common/profile/grid.h"
#include "common/profile/selector.h"
#include "proto/flarestack/backend/v1/backend.pb-c.h"
#include "proto/flarestack/metastore/v1/metastore.pb-c.h"

struct plan_tenant {
    const char *name;
    struct time_range range; /* The plan's, less what has expired. */
    const Meta__Visibility *visibility;
};

struct plan_piece {
    uint32_t tenant;
    uint32_t service; /* Equal for the pieces of one service of one tenant. */
    size_t first_source;
    size_t source_count;
    struct time_range range; /* From its first row to just past its last. */
    uint64_t key;            /* A hash of its tenant, service and day. */
    uint64_t cost;           /* Roughly the bytes that it takes to answer from it. */
};

/* Start with the first three members. */
struct plan {
    struct arena *arena;
    struct time_range range; /* Of the rows to read. */
    int64_t margin_ns;       /* A part also gets the datasets this near to it. */

    VEC(struct plan_tenant) tenants;
    VEC(Backend__Source) sources;  /* By tenant, service and time, */
    VEC(struct plan_piece) pieces; /* as these are. */
};

struct plan_unit {
    const uint32_t *pieces; /* Ascending. */
    size_t piece_count;
    struct time_range range; /* Only the rows in it. */
    uint64_t key;            /* For choosing its backend. */
    size_t turn;             /* Its number among the units of that backend. */
};

struct plan_units {
    struct plan_unit *items;
    size_t count;
    size_t capacity;
};

/* From its first row to just past its last. */
struct time_range plan_source_range(const Backend__Source *source);

/* The one service that the selector allows, or empty. */
struct bytes plan_only_service(struct selector selector);

/* Adds what the metastore has of one tenant, leaving out the services that the selector rejects.
 * The plan borrows `tenant` and `found`. */
bool plan_add(struct plan *plan, const char *tenant, const Meta__QueryResponse *found,
              struct selector selector, struct err *err) MUST_USE;

bool plan_has_object(const struct plan *plan, const char *key);

/* Names the backend that is best for a key. */
typedef uint64_t (*plan_placer)(void *context, uint64_t key);

/* Gives each backend about one unit for each of its threads, since every further answer has to be
 * merged; fewer if there is little work, and more if a unit would keep others waiting. Last come
 * the units to run first. This and the next return false when the arena refuses. */
bool plan_cut(struct plan *plan, plan_placer place, void *context, size_t threads,
              struct plan_units *out) MUST_USE;

/* Fills in the parts of `request`, in `arena`. */
bool plan_describe(const struct plan *plan, const struct plan_unit *unit, struct arena *arena,
                   Backend__RunRequest *request) MUST_USE;

/* Makes two units of one that was too large. False if it is too short for that to help. */
bool plan_halve(const struct plan *plan, const struct plan_unit *unit, struct plan_unit halves[2]);
