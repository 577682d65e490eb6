/* positions.h: from an offset in V8's code to a place in the source, and from that to a line.
 * Pure functions of bytes that may be anything. */
#pragma once

#include "common/base/vec.h"

#define V8_NO_PLACE UINT32_MAX
#define V8_NOT_INLINED UINT32_MAX

struct v8_position {
    uint32_t place; /* In characters of the source, or V8_NO_PLACE. */
    uint32_t call;  /* The inlined call that it is in, or V8_NOT_INLINED. */
};

/* The table's last entry at or before `offset`, which is -1 on entering a bytecode array.
 * *is_last says whether none follows. False if the table is malformed. */
bool v8_position_at(struct bytes table, int64_t offset, struct v8_position *out, bool *is_last)
    MUST_USE;

/* Where an inlined call was made, and the index of the function that it called. That is
 * V8_NOT_INLINED for a function that was inlined into itself. */
bool v8_inlined_call(struct bytes calls, uint32_t call, struct v8_position *caller,
                     uint32_t *function) MUST_USE;

/* The offset of the bytecode that the baseline code at `offset` was made from. `sizes` has a row
 * for each of the three widths of operands, with the size of every bytecode. */
bool v8_bytecode_at(struct bytes table, struct bytes bytecode, struct bytes sizes, uint64_t offset,
                    int64_t *out) MUST_USE;

#define V8_MAX_LINES (1u << 20)

/* Where the lines of a source end, at two bytes a line. Start with {.arena = arena}. */
struct v8_lines {
    struct arena *arena;
    VEC(uint16_t) ends;   /* Each within its block of 65,536 characters. */
    VEC(uint32_t) before; /* For each block but the first, how many lines end before it. */
    uint32_t length;
    bool after_return;
};

/* Takes the next characters, as a v8_take_characters. Fails if the arena refuses, or the lines are
 * too many. */
bool v8_lines_add(void *lines, struct bytes characters, bool one_byte) MUST_USE;

/* Counted from 1. 0 for a place beyond the source. */
uint32_t v8_lines_find(const struct v8_lines *lines, uint32_t place);
