/* routes.h: Pyroscope's read API. docs/compatibility.md says where ours differs. */
#pragma once

#include "services/query-frontend/frontend.h"

bool pyroscope_mount(struct frontend *frontend, struct err *err) MUST_USE;
