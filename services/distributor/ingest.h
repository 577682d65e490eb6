/* ingest.h: Pyroscope's POST /ingest: one file of any format, bare or in a form, described by the
 * query string. */
#pragma once

#include "services/distributor/intake.h"

extern const struct protocol_binding ingest_binding;

/* What is read of the request: the parameters of those names, a header and the body. */
struct ingest_input {
    struct bytes name;
    struct bytes from;
    struct bytes until;
    struct bytes format;
    struct bytes sample_rate;
    struct bytes spy_name;
    struct bytes content_type;
    struct bytes body;
};

bool ingest_read(const struct ingest_input *input, struct upload *upload, struct err *err) MUST_USE;
