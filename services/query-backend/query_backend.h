/* query_backend.h: answers one unit of a query at a time from the objects in the bucket. It keeps
 * no state but a cache, so any backend can take any unit. */
#pragma once

#include "common/service/service.h"
#include "services/query-backend/extractor.h"

extern const struct service query_backend_service;
