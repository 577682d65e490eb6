/* intake.h: takes a write request from its handler to its answer, without ever parking a thread.
 *
 *     retention known? --no--> ask the metastore
 *           |                        |
 *           v                        v
 *     admit, read, run the pipeline, encode <--- pause, if memory is in use by others
 *           |
 *           v
 *     deliver -> answer
 */
#pragma once

#include "common/service/overrides.h"
#include "common/service/service.h"
#include "services/distributor/cardinality.h"
#include "services/distributor/ledger.h"
#include "services/distributor/rejections.h"
#include "services/distributor/upload.h"

/* The state of the write routes. */
struct distributor {
    const struct service_context *context;
    struct pool *pool;
    struct overrides *overrides;
    struct ledger *ledger;
    struct cardinality *cardinality;
    struct rejections *rejections;
    int64_t write_timeout_ns;
    int64_t writer_timeout_ns;
};

/* What a protocol that can succeed in part tells the sender. */
struct receipt {
    size_t refused_count;
    const char *message; /* The first refusal's, or a warning. NULL if there is nothing to say. */
};

struct protocol_binding {
    /* Fills the upload from the request. It may be called again for the same request. */
    bool (*read)(const struct request *request, struct upload *upload, struct err *err);
    /* Answers a request that succeeded. Must be quick. */
    void (*acknowledge)(struct request *request, struct receipt receipt);
    int malformed_status; /* For REASON_MALFORMED, if not the usual one. */
};

/* On the distributor's pool, with the distributor as request->state. */
void intake_start(struct request *request, const struct protocol_binding *binding);

/* Counts and remembers a request that is refused before intake_start(). */
void intake_note_refusal(const struct request *request, const struct err *err);
