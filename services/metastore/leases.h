/* leases.h: until when each job, and each key to delete, is left to the worker that has it.
 * Any thread may call. Short of memory, a lease is simply not recorded. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/err.h"

struct leases;

bool leases_new(int64_t duration_ns, struct leases **out, struct err *err) MUST_USE;
void leases_free(struct leases *self);
void leases_forget_all(struct leases *self);

/* A job is known by its token. The lease of one that is not known yet starts now. */
bool leases_job_expired(struct leases *self, uint64_t token);
void leases_renew_job(struct leases *self, uint64_t token);
void leases_end_job(struct leases *self, uint64_t token);

/* False if a worker has it already. */
bool leases_take_key(struct leases *self, const char *key);
void leases_release_keys(struct leases *self, char *const *keys, size_t count);
