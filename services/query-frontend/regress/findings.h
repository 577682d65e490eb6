/* findings.h: stored findings, as tenant records. The handler of ListFindings is here too. */
#pragma once

#include "proto/flarestack/regress/v1/records.pb-c.h"
#include "services/query-frontend/regress/trial.h"

struct shelf {
    struct metastore_client *metastore;
    const char *tenant;
};

struct stored_finding {
    Meta__Record *record; /* A large one has no value until findings_load(). */
    Regress__Docket *docket;
};

typedef VEC(struct stored_finding) stored_finding_list;

/* Those whose docket `wanted` accepts, in `arena`. */
bool findings_list(struct shelf shelf, struct arena *arena,
                   bool (*wanted)(const Regress__Docket *docket, const void *data),
                   const void *data, stored_finding_list *out, struct err *err) MUST_USE;

/* NULL on failure, which is ERR_NOT_FOUND if it has expired since it was listed. */
Api__Finding *findings_load(struct shelf shelf, struct arena *arena, struct stored_finding *stored,
                            struct err *err) MUST_USE;

/* Writes a loaded one's docket. Fails with ERR_EXISTS if another has written it since. */
bool findings_update(struct shelf shelf, struct arena *arena, struct stored_finding *stored,
                     struct err *err) MUST_USE;

/* Stores those of one service's findings that are news, and leaves only them in the list. */
bool findings_add(struct shelf shelf, struct arena *arena, finding_list *findings, bool to_deliver,
                  struct err *err) MUST_USE;

/* For any record: puts it if the stored one has its generation, and then sets the new one. */
bool shelf_replace(struct shelf shelf, struct arena *arena, Meta__Record *record, struct err *err)
    MUST_USE;

/* NULL in *out if there is none. */
bool shelf_get(struct shelf shelf, struct arena *arena, const char *kind, const char *name,
               Meta__Record **out, struct err *err) MUST_USE;

/* Long enough for an election. Monotonic. */
int64_t shelf_deadline(void);
