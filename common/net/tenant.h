/* tenant.h: tenant IDs, by Pyroscope's rules. */
#pragma once

#include "common/base/arena.h"

#define TENANT_HEADER "x-scope-orgid"
#define TENANT_ANONYMOUS "anonymous"
#define TENANT_MAX_BYTES 150
#define TENANT_MAX_PER_REQUEST 100

/* An ID is 1 to 150 bytes of A-Z a-z 0-9 ! - _ . * ' ( ), and is neither "." nor "..".
 * Fails with ERR_INVALID, saying which rule is broken. */
bool tenant_check(struct bytes id, struct err *err) MUST_USE;

/* Reads "a" or "a|b" into checked IDs, sorted and distinct. */
bool tenant_parse_list(struct arena *arena, struct bytes text, const char *const **ids,
                       size_t *count, struct err *err) MUST_USE;
