/* unnamed.h: the name of a frame that has none.
 *
 * Trees are keyed by name alone, so such a frame's name holds what is needed to look it up once
 * symbols arrive. It begins with a byte that no UTF-8 text has, and must pass through
 * name_display() before it leaves the cluster:
 *
 *     0xff, u8 address kind, u64 big-endian address, varint size, build ID, binary
 */
#pragma once

#include "common/profile/symbols.h"

struct unnamed {
    struct bytes binary;
    struct bytes build_id;
    uint64_t address;
    enum address_kind address_kind;
};

static inline bool name_is_unnamed(struct bytes name)
{
    return name.size && name.data[0] == 0xff;
}

/* A frame that was named from a symbol table: debug information may add lines and inlined calls. */
static inline bool frame_is_coarse(const struct frame *frame, const struct bytes *strings)
{
    return !frame->line && frame->build_id && !frame->inlined &&
           (frame->address_kind == ADDRESS_ELF_VIRTUAL ||
            frame->address_kind == ADDRESS_FILE_OFFSET) &&
           !name_is_unnamed(strings[frame->name]) &&
           !bytes_equal(strings[frame->kind], BYTES("kernel"));
}

void unnamed_encode(const struct unnamed *unnamed, struct buffer *out);

/* False for an ordinary name. The result borrows `name`. */
bool unnamed_decode(struct bytes name, struct unnamed *out);

/* An ordinary name as it is. An unnamed frame as "libc.so.6+0x9a1b0", or as much of that as is
 * known, or "[unknown]". Frames of different builds can look alike. */
bool name_display(struct arena *arena, struct bytes name, struct bytes *out) MUST_USE;
