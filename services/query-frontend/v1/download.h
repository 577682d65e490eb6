/* download.h: Export as a plain GET, for tools that take an address, such as `go tool pprof`. */
#pragma once

#include "common/net/route.h"

extern const struct route download_route;
