/* push.h: the two calls that carry pprof files with labels: Pyroscope's Push and Parca's WriteRaw.
 * If one profile of a request is refused, none is stored. */
#pragma once

#include "services/distributor/intake.h"

extern const struct protocol_binding push_binding;
extern const struct protocol_binding write_raw_binding;
