/* wording.h: the texts of a finding. Each is in `arena`, or NULL when that refuses. */
#pragma once

#include "services/query-frontend/v1/source.h"

#define WORDING_EVERYTHING "(everything)"

/* It borrows nothing from the source. */
Api__ProfileType *wording_type(struct arena *arena, const struct source *source) MUST_USE;

/* A hash of the tenant, the service, the type, the function, and the version or else the hour.
 * Receivers of the webhook keep these, so it must never change. */
char *wording_id(struct arena *arena, const char *tenant, const Api__Finding *finding) MUST_USE;

char *wording_message(struct arena *arena, const Api__Finding *finding) MUST_USE;

/* Whether two findings are of one type, and one's function is on the other's path. As data come
 * in, the blame for one regression can move between them. */
bool findings_share_path(const Api__Finding *a, const Api__Finding *b);
