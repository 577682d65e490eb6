/* distributor.h: the write routes. A request is decoded once, held to its tenant's limits, encoded
 * as one dataset for each service and handed to the segment-writers. Nothing is kept on disk.
 *
 *     push, ingest, otlp_export   a protocol's bytes -> an upload (upload.h)
 *     pipeline                    identity, time window, usage, relabeling, label limits
 *     delivery                    datasets -> writers, with retries
 *     intake                      takes a request through those three and answers it
 */
#pragma once

#include "common/service/service.h"

extern const struct service distributor_service;
