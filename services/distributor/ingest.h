/* ingest.h: Pyroscope's POST /ingest: one file of any format, bare or in a form, described by the
 * query string. */
#pragma once

#include "services/distributor/intake.h"

extern const struct protocol_binding ingest_binding;
