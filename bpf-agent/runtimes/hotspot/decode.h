/* decode.h: HotSpot's compressed tables, and the few instructions that make and unmake its frames.
 * No I/O. */
#pragma once

#include "common/base/bytes.h"

/* Three numbers of at most five bytes. */
#define HOTSPOT_SCOPE_BYTES 15

/* One of the methods that are active at a point in compiled code. */
struct hotspot_raw_scope {
    uint32_t caller;   /* The offset of the scope that it was inlined into, or 0. */
    uint32_t method;   /* Its place in the code's metadata, from 1. */
    uint32_t bytecode; /* The index of the current one. */
};

bool hotspot_decode_scope(struct bytes in, unsigned version, struct hotspot_raw_scope *out)
    MUST_USE;

/* The part of `in` that is a table of lines. Empty if it has no end. */
struct bytes hotspot_line_table(struct bytes in, unsigned version);

/* 0 if the table does not say. */
uint32_t hotspot_line(struct bytes table, unsigned version, uint32_t bytecode);

/* Where a frame keeps its return address. */
enum hotspot_shape {
    SHAPE_UNKNOWN,
    SHAPE_BARE,    /* At SP. */
    SHAPE_PUSHED,  /* Above the caller's BP, which is at SP. */
    SHAPE_UNSAVED, /* At the end of the whole frame, which does not hold the caller's BP yet. */
    SHAPE_WHOLE,   /* At the end of the whole frame, above the caller's BP. */
    SHAPE_LINKED,  /* Above where BP points. */
};

/* The code on both sides of an instruction's start. */
struct hotspot_instructions {
    struct bytes before;
    struct bytes after;
};

/* For code that has not completed its frame. `before` reaches back no further than its entry. */
enum hotspot_shape hotspot_prologue_shape(struct hotspot_instructions code, uint32_t frame_bytes);

/* SHAPE_UNKNOWN unless the code has begun to take its frame down. */
enum hotspot_shape hotspot_epilogue_shape(struct hotspot_instructions code);

#define HOTSPOT_LOOP_TAIL_BYTES 32

/* If the code begins with a loop's poll for a safepoint, how far it is to the end of the jump that
 * closes the loop. Otherwise 0. */
size_t hotspot_loop_tail_bytes(struct bytes code);

/* Whether an adapter is on its way to the interpreter, and has put its caller's SP into R13. */
bool hotspot_adapter_has_saved_sp(struct bytes after);

bool hotspot_ends_in_call(struct bytes code);
