/* lookup.h: reading the index. Hold the state's lock. Results live in the arena, and the parts
 * of one result share strings. metastore.proto says what the answers mean. */
#pragma once

#include "services/metastore/state.h"

#define LOOKUP_MAX_DATASETS 250000
#define LOOKUP_PAGE_ITEMS 1000

/* lookup_datasets.c */

bool lookup_query(struct db *db, struct arena *arena, const Meta__QueryRequest *request,
                  Meta__QueryResponse *out, struct err *err) MUST_USE;
bool lookup_services(struct db *db, struct arena *arena, const Meta__ListServicesRequest *request,
                     Meta__ListServicesResponse *out, struct err *err) MUST_USE;
/* A page may be cut short to fit the arena. */
bool lookup_objects(struct db *db, struct arena *arena, const Meta__ListObjectsRequest *request,
                    Meta__ListObjectsResponse *out, struct err *err) MUST_USE;
/* Fills in all but the lease's length. Fails with ERR_UNAVAILABLE if it has ended. */
bool lookup_job(struct db *db, struct arena *arena, uint64_t id, Meta__Job *out, struct err *err)
    MUST_USE;

/* lookup.c */

/* A copy of a column, or NULL when the arena refuses. */
char *lookup_text(struct arena *arena, const struct db_rows *row, int column);
/* An initialised message, or NULL when the arena refuses. */
void *lookup_message(struct arena *arena, const ProtobufCMessageDescriptor *descriptor);
/* Reports a refusal by the arena or a failure of the database, whichever there was. */
bool lookup_check(struct db *db, struct arena *arena, bool allocated, struct err *err) MUST_USE;

/* Live, or waiting to be deleted. */
bool lookup_knows_key(struct db *db, const char *key);
int64_t lookup_cutoff(struct db *db, const char *tenant);
Meta__Visibility *lookup_visibility(struct db *db, struct arena *arena, const char *tenant,
                                    struct time_range times);

/* Fails with ERR_CORRUPT if a rebuild could not read something that may be this tenant's. */
bool lookup_check_whole(struct db *db, const char *tenant, struct err *err) MUST_USE;

bool lookup_tenants(struct db *db, struct arena *arena, const Meta__ListTenantsRequest *request,
                    Meta__ListTenantsResponse *out, struct err *err) MUST_USE;
/* Leaves the cluster's ID and the epoch to the caller. */
bool lookup_summary(struct db *db, struct arena *arena, Admin__InspectIndexResponse *out,
                    struct err *err) MUST_USE;
/* The first hundred objects that are unreadable or that compaction has given up on. */
bool lookup_problems(struct db *db, struct arena *arena, Admin__ObjectProblem ***problems,
                     size_t *count) MUST_USE;
