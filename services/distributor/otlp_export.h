/* otlp_export.h: OTLP's Export over gRPC and HTTP. A profile that is refused is reported as a
 * partial success, unless all are: then the request fails. */
#pragma once

#include "services/distributor/intake.h"

extern const struct protocol_binding otlp_export_binding;

/* A route's word_error: a google.rpc.Status, with the codes that exporters retry. */
void otlp_export_word_error(struct request *request, const struct err *err, struct reply *reply);
