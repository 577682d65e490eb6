/* otlp_write.h: turns a batch into OTLP export requests, in protobuf of the newest revision.
 * otlp_read() gives back the same types, labels, stacks, extras and values.
 *
 * A profile becomes one Profile for each of its types. Its labels become resource attributes, with
 * service_name as service.name. What the schema cannot say travels in `flarestack.*` attributes,
 * which other receivers ignore. A profile_id is derived from the profile's client_id and
 * content_hash, unless both are empty, so that writing it again gives the same ID. */
#pragma once

#include "common/profile/batch.h"

struct otlp_write_options {
    /* Requests stay below this size, splitting a profile's samples if they must. Only a single
     * sample that is larger, with its labels and symbols, goes beyond. 0: one request. */
    size_t max_request_bytes;
    /* Keeps the name service_name, for a receiver that is known to be Flarestack. */
    bool native_service_label;
};

struct otlp_requests {
    VEC(struct bytes) bodies; /* None for a batch without samples. */
};

/* The requests live in `arena`. Fails with the arena's error. */
bool otlp_write(struct arena *arena, const struct batch *batch,
                const struct otlp_write_options *options, struct otlp_requests *out,
                struct err *err) MUST_USE;
