/* maglev.h: places in the source for Maglev's code, which has no table of them.
 *
 * It has an exit for each point at which it can be deoptimised, and the relocations give each
 * exit's place. A call's exit is in the table of safepoints, and a check jumps to its own. So a
 * call is placed exactly, and any other instruction lies between two known points. Pure functions
 * of bytes that may be anything. */
#pragma once

#include "bpf-agent/runtimes/v8/capture.h"
#include "bpf-agent/runtimes/v8/positions.h"

#define V8_SAFEPOINTS_HEAD_BYTES 16

struct v8_maglev {
    struct bytes relocations;
    struct bytes safepoints;   /* They follow the instructions. */
    struct bytes instructions; /* Those around the offset that is asked for. */
    uint64_t instructions_offset;
};

/* The size of the whole table that begins with `head`. */
uint64_t v8_safepoints_bytes(const struct v8_shapes *shapes, struct bytes head);

/* The nearest points on either side of `offset`, which are the same if it is the last byte of a
 * call. A side that has none is in no inlined call. False if the tables are malformed. */
bool v8_maglev_around(const struct v8_shapes *shapes, const struct v8_maglev *code, uint64_t offset,
                      bool is_call, struct arena *scratch, struct v8_position out[2]) MUST_USE;
