/* upload.h: one request's profiles, between a protocol's reader and the encoder, and what is to be
 * said about them. Everything lives in the batch's arena. */
#pragma once

#include "common/formats/pprof.h"
#include "common/service/tenant_limits.h"
#include "services/distributor/reason.h"

#define LABEL_TYPE_NAME BYTES("__name__")

/* Cases of one reason. The text is the first one's. */
struct finding {
    size_t count;
    struct bytes service;
    const char *cause;
};

struct upload {
    struct batch batch;
    const struct tenant_limits *limits;
    int64_t now_ns;

    /* The reader adds profiles with their labels as they were sent, and fills these. */
    size_t size_bytes;    /* Uncompressed. */
    struct bytes service; /* The one at hand, for the report of a failure. */

    /* Set by a protocol that can succeed in part. For each profile, the number of the message that
     * it came from; a message is stored or refused as a whole. */
    const uint32_t *origins;
    size_t refused_count; /* Of those messages. */
    struct err first_refusal;

    enum reason reason; /* Of the latest upload_refuse(). */
    struct finding findings[REASON_COUNT];

    struct rewriter rewriter;
};

/* The upload must not move afterwards. `limits` outlives it. */
bool upload_init(struct upload *self, struct arena *arena, const struct tenant_limits *limits,
                 int64_t now_ns, struct err *err) MUST_USE;

/* As err_set(), and remembers the reason. */
#define upload_refuse(upload, why, err, ...) ((upload)->reason = (why), err_set(err, __VA_ARGS__))

/* The reason of the failure at hand. */
enum reason upload_reason(const struct upload *self, const struct err *err);

/* Notes something that does not fail the request. */
void upload_note(struct upload *self, enum reason reason, const char *format, ...) PRINTF_LIKE(3);

/* Notes that `count` messages are left out for the failure at hand. */
void upload_leave_out(struct upload *self, size_t count, const struct err *err);

/* Adds to size_bytes. Fails with ERR_TOO_LARGE past the tenant's limit. */
bool upload_count_bytes(struct upload *self, size_t size_bytes, struct err *err) MUST_USE;

/* Reads one pprof file, and counts its bytes. */
bool upload_read_pprof(struct upload *self, struct bytes file, enum pprof_naming naming,
                       struct profile **out, struct err *err) MUST_USE;

/* Marks the types that Go counts from the start of the process. */
void upload_mark_cumulative(struct profile *profile);
