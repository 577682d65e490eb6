/* overrides.h: each tenant's limits, from a YAML file that is read again when it changes.
 * Any thread may call.
 *
 *     defaults:            # every tenant
 *       ingestion_rate_mb: 20
 *     overrides:
 *       shop:
 *         retention_period: 30d
 *
 *     SCOPED_LIMITS const struct tenant_limits *limits = overrides_get(self->overrides, tenant);
 */
#pragma once

#include "common/service/tenant_limits.h"

struct overrides;

/* With a NULL path every tenant has the built-in defaults. Fails if the file is bad now, naming
 * the line. If it turns bad later, that is logged and the last good one stays in force. */
bool overrides_open(const char *path, struct overrides **out, struct err *err) MUST_USE;
void overrides_free(struct overrides *self);

/* Never fails. The result does not change and lasts until it is released, even past
 * overrides_free(). */
const struct tenant_limits *overrides_get(struct overrides *self, const char *tenant);

/* Takes the variable's address, to serve as a cleanup function. Safe on a NULL variable. */
void overrides_release(const struct tenant_limits **limits);
#define SCOPED_LIMITS __attribute__((cleanup(overrides_release)))

/* Looks at the file now, as a thread otherwise does every two seconds. */
bool overrides_reload(struct overrides *self, struct err *err) MUST_USE;
