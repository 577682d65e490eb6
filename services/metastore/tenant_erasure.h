/* tenant_erasure.h: listing tenants, and deleting one. For a leader that has caught up.
 *
 *     a mark -> the cut-off passes its last profile -> records, deletions and every other file
 *     under its prefix go -> the mark goes
 *
 * The mark is a record, so it outlasts an election and a rebuild, and whoever leads finishes the
 * work. The profiles leave as expired ones do. The cut-off stays, so that no old copy of an object
 * can bring them back. */
#pragma once

#include "proto/flarestack/v1/operations.pb-c.h"
#include "services/metastore/core.h"

/* The mark's kind. */
#define TENANT_ERASURE_KIND "tenant-erasure"

bool tenant_erasure_list(struct core *core, struct arena *arena,
                         const Ops__ListTenantsRequest *request, Ops__ListTenantsResponse *out,
                         struct err *err) MUST_USE;

bool tenant_erasure_step(struct core *core, struct arena *arena,
                         const Ops__DeleteTenantRequest *request, Ops__DeleteTenantResponse *out,
                         struct err *err) MUST_USE;

/* Works on those that were begun, for a few seconds at most. */
bool tenant_erasure_resume(struct core *core, struct err *err) MUST_USE;

/* Fails with ERR_PRECONDITION while the tenant is being deleted. */
bool tenant_erasure_check_absent(struct core *core, const char *tenant, struct err *err) MUST_USE;
