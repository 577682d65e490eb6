/* format_check.h: what must hold of any bytes given to a reader. They are refused with a cause, or
 * give a well-formed batch whose total survives being written as OTLP and read back. */
#pragma once

#include <assert.h>

#include "common/formats/format.h"
#include "common/formats/otlp.h"
#include "common/formats/otlp_write.h"

/* Low enough for short inputs to reach. */
static const struct decode_limits fuzz_limits = {
    .inflated_bytes = MIB, .samples = 20000, .sample_labels = 8, .depth = 64, .string_bytes = 200};

/* Returns the sum of all values, modulo 2^64. */
static inline uint64_t check_batch(const struct batch *batch)
{
    uint64_t total = 0;
    for (size_t i = 0; i < batch->profiles.count; i++) {
        const struct profile *profile = batch->profiles.items[i];
        assert(profile->time_ns >= 0 && profile->duration_ns >= 0 && profile->type_count);
        assert(profile->values.count == profile->samples.count * profile->type_count);
        for (size_t j = 0; j < profile->samples.count; j++) {
            struct sample sample = profile->samples.items[j];
            assert(sample.stack < batch->symbols.stacks.nodes.count);
            assert(sample.label_set < batch->label_sets.sets.count);
            assert(sample.extra < batch->extras.count);
        }
        for (size_t j = 0; j < profile->values.count; j++)
            total += (uint64_t)profile->values.items[j];
    }
    return total;
}

static inline void check_round_trip(struct arena *arena, const struct batch *batch,
                                    size_t split_bytes)
{
    struct otlp_write_options options = {.max_request_bytes = split_bytes};
    struct otlp_requests requests;
    struct batch copy;
    struct err err;
    uint64_t total = check_batch(batch);
    if (!otlp_write(arena, batch, &options, &requests, &err) || !batch_init(&copy, arena))
        return;
    for (size_t i = 0; i < requests.bodies.count; i++) {
        struct otlp_result result;
        if (!otlp_read(&copy, requests.bodies.items[i], OTLP_PROTOBUF, &decode_limits_default,
                       &result, &err)) {
            assert(err.code == ERR_LIMIT);
            return;
        }
        assert(!result.rejected_count);
    }
    assert(check_batch(&copy) == total);
}

static inline void check_format(enum format format, struct bytes in, struct format_options options)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct batch batch;
    struct format_report report;
    struct err err = {0};
    bool ready = batch_init(&batch, &arena);
    assert(ready);
    options.limits = &fuzz_limits;
    if (format_read(&batch, format, in, &options, &report, &err))
        check_round_trip(&arena, &batch, in.size % 2 ? 0 : 300 + in.size / 2);
    else
        assert(err.message[0] &&
               (err.code == ERR_INVALID || err.code == ERR_LIMIT || err.code == ERR_UNIMPLEMENTED));
}

/* Rates and kinds that scale differently, chosen by the input's size. */
static inline struct format_options fuzz_options(size_t size)
{
    static const struct format_options choices[] = {
        {0},
        {.rate_stated = true, .rate_hz = 19},
        {.rate_stated = true, .rate_hz = 0},
        {.rate_stated = true, .rate_hz = UINT32_MAX},
        {.kind = BYTES_INIT("alloc_space")},
        {.kind = BYTES_INIT("seconds")},
        {0},
    };
    return choices[size % COUNT_OF(choices)];
}
