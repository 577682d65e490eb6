/* catalog.h: the services of the calling tenants, from the index alone. It knows datasets, not
 * profiles, so a service is listed when a stored window of it overlaps the range. */
#pragma once

#include "common/profile/selector.h"
#include "services/query-frontend/v1/call.h"

struct catalog {
    Api__Service **services; /* By name, without cost or memory. */
    size_t count;
};

/* Lists those that the selector's matchers on the service's name accept. */
bool catalog_load(struct api_call *call, struct time_range range, struct selector selector,
                  struct catalog *out, struct err *err) MUST_USE;

/* Whether the matcher is on the service's name. */
bool catalog_knows(const struct matcher *matcher);

/* The distinct type IDs of all its services, sorted. */
bool catalog_types(struct arena *arena, struct catalog catalog, struct text_list *out) MUST_USE;

bool catalog_names(struct arena *arena, struct catalog catalog, struct text_list *out) MUST_USE;

/* By name, as catalog_find() needs. */
void catalog_sort(struct catalog catalog);

/* NULL if there is none. */
Api__Service *catalog_find(struct catalog catalog, struct bytes name);

/* Sorts in byte order and drops repetitions. */
struct text_list text_list_distinct(struct bytes *items, size_t count);

/* The place of `text` in a sorted list, or the count if it is not there. */
size_t text_list_find(struct text_list list, struct bytes text);
