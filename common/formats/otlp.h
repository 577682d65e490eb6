/* otlp.h: reads an OTLP ExportProfilesServiceRequest into a batch, in place. Revisions 1.7 to
 * 1.11 of the schema are told apart and read. Each entry of the dictionary is converted once, when
 * a sample first uses it.
 *
 * A Profile becomes one profile for each service and process that its samples name, with labels
 * (service_name among them), source, time, client_id and content hash set, and the type ID that
 * its kind has when an SDK sends it. The hash depends neither on the dictionary's numbering nor on
 * the rest of the request. A Profile without samples adds nothing. */
#pragma once

#include "common/formats/limits.h"
#include "common/profile/batch.h"

#define OTLP_HTTP_PATH "/v1development/profiles"
#define OTLP_GRPC_PATH \
    "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"

/* Of arrays and key-value lists inside an attribute's value. */
#define OTLP_MAX_VALUE_DEPTH 16

enum otlp_encoding {
    OTLP_PROTOBUF,
    OTLP_JSON,
};

struct otlp_result {
    const char *revision; /* "1.7", "1.8", "1.9" or "1.10", which 1.11 equals. */
    size_t profile_count; /* Profile messages, rejected ones included. */

    /* For each profile that was appended, in order, the number of its Profile message. */
    VEC(uint32_t) origins;

    /* Profile messages that contradict themselves or pass a limit. They added nothing. */
    size_t rejected_count;
    struct err first_rejection;
};

/* `in` is not compressed, and the batch borrows it. Succeeds even if every profile is rejected.
 * Fails with ERR_INVALID for a request that is damaged or of another revision, with ERR_LIMIT, or
 * with the arena's error, after which the batch is only fit to be dropped. */
bool otlp_read(struct batch *batch, struct bytes in, enum otlp_encoding encoding,
               const struct decode_limits *limits, struct otlp_result *out, struct err *err)
    MUST_USE;
