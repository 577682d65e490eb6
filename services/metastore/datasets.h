/* datasets.h: visits datasets in the index, those of segments and of blocks alike.
 * Hold the state's lock. Each call returns false when the arena refuses or the visitor says so. */
#pragma once

#include "common/base/intern.h"
#include "services/metastore/state.h"

struct type_set {
    char **types;
    size_t count;
};

/* Fill the first four members. */
struct dataset_walk {
    struct db *db;
    struct arena *arena;
    /* What `dataset` points at is in the arena, and is shared with the others that equal it. */
    bool (*visit)(void *data, int64_t object, const Stored__Dataset *dataset);
    void *data;

    struct intern texts;
    struct intern type_set_keys;
    VEC(struct type_set) type_sets;
};

/* Those that overlap `times`, and belong to one of the services if any are given. */
bool datasets_of_tenant(struct dataset_walk *walk, const char *tenant, struct time_range times,
                        char *const *services, size_t service_count) MUST_USE;

bool datasets_of_object(struct dataset_walk *walk, int64_t object) MUST_USE;
