/* records.h: a tenant's records of one kind, as the metastore keeps them. Results live in the
 * arena. A record's description is one number, its stamp, which listings have too. */
#pragma once

#include "services/query-frontend/pyroscope/call.h"

struct records {
    struct metastore_client *metastore;
    struct arena *arena;
    const char *tenant;
    const char *kind;
    int64_t deadline_ns;
};

struct record {
    const char *name;
    struct bytes value;
    int64_t stamp;
    int64_t expires_ns;  /* 0 for never. */
    uint64_t generation; /* Of what was read. */
    bool value_left_out; /* By a listing, for its size. */
};

#define RECORD_NAME_MAX_BYTES 512
#define RECORDS_PER_PAGE 1000

/* Those of the request's first tenant, with a deadline that starts now. */
struct records records_of(const struct call *call, const char *kind);

/* Fails with ERR_NOT_FOUND if there is none. */
bool records_get(const struct records *records, const char *name, struct record *out,
                 struct err *err) MUST_USE;

/* The first RECORDS_PER_PAGE, by name. */
bool records_list(const struct records *records, struct record **out, size_t *count,
                  struct err *err) MUST_USE;

/* Sets *full if there are `most` or more, which is at most RECORDS_PER_PAGE. */
bool records_full(const struct records *records, size_t most, bool *full, struct err *err) MUST_USE;

/* With `if_unchanged`, fails with ERR_EXISTS unless the stored record has record->generation,
 * where 0 stands for none. */
bool records_put(const struct records *records, const struct record *record, bool if_unchanged,
                 struct err *err) MUST_USE;

bool records_delete(const struct records *records, const char *name, struct err *err) MUST_USE;
