/* query_frontend.h: serves both read APIs. It keeps no state: any instance answers any request. */
#pragma once

#include "common/service/service.h"
#include "services/query-frontend/v1/api.h" /* Commands answer questions about files with it. */

extern const struct service query_frontend_service;
