/* recorded.h: the recording rules' metrics, in Prometheus's text format.
 *
 * A scrape works them out from the stored profiles, for the latest whole step, and stamps them with
 * its end. Nothing is kept, so every frontend gives the same, also after a restart, and Prometheus
 * stores each step once however often it asks. */
#pragma once

#include "services/query-frontend/pyroscope/call.h"

bool recorded_metrics(struct call *call, struct buffer *out, struct err *err) MUST_USE;
