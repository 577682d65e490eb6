/* symbols.h: the strings, frames and stacks of some profiles, each stored once.
 *
 * A stack is a node of `stacks`, whose keys are frame numbers, root first, with inlined calls
 * as frames of their own. A decoder adds each distinct string and frame once, remembers the
 * numbers, and builds stacks with trie_child(). Calls return false when the arena refuses. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/intern.h"
#include "common/profile/trie.h"

/* The numbers are stored. */
enum address_kind {
    ADDRESS_NONE = 0,
    ADDRESS_RAW = 1,         /* As the process saw it. */
    ADDRESS_FILE_OFFSET = 2, /* Into the binary. */
    ADDRESS_ELF_VIRTUAL = 3, /* With the load bias removed. */
};

/* Hashed as bytes, so it has no padding. Unknown fields are 0. A frame that has a name and a
 * line should carry no address: it would only split equal stacks. */
struct frame {
    uint64_t address;
    /* Strings. */
    uint32_t name;
    uint32_t system_name; /* 0 when it is the same as the name. */
    uint32_t file;
    uint32_t binary;
    uint32_t build_id;
    uint32_t kind; /* OpenTelemetry's frame type: "native", "kernel", "cpython", ... */

    uint32_t line;
    uint32_t column;
    uint32_t start_line;
    uint16_t address_kind;
    uint16_t inlined; /* 1 when it was inlined into the frame that calls it. */
};

/* A frame's string fields, name first, for treating them alike. */
#define FRAME_STRINGS(frame)                                                     \
    {                                                                            \
        &(frame)->name, &(frame)->system_name, &(frame)->file, &(frame)->binary, \
            &(frame)->build_id, &(frame)->kind                                   \
    }

/* Changes a function's name. It returns `name` itself, a part of it, or text written to
 * `scratch`, which is empty on entry. */
typedef struct bytes (*name_rewriter)(void *context, struct bytes name, struct buffer *scratch);

struct symbols {
    struct arena *arena;
    struct intern strings; /* String 0 is the empty one. */
    VEC(struct frame) frames;
    struct trie stacks;

    name_rewriter rewrite; /* Optional. */
    void *rewrite_context;

    uint32_t *frame_slots;
    size_t frame_slot_count;
    struct buffer rewritten;
    struct buffer repaired;
};

bool symbols_init(struct symbols *symbols, struct arena *arena) MUST_USE;

/* Copies outside text. NULs and bytes that are not UTF-8 become U+FFFD. */
bool symbols_string(struct symbols *symbols, struct bytes text, uint32_t *id) MUST_USE;

/* The same for a function's name, which passes through the rewriter first. */
bool symbols_name(struct symbols *symbols, struct bytes text, uint32_t *id) MUST_USE;

/* A frame whose name is 0 is given one that holds its binary, build ID and address:
 * see unnamed.h. */
bool symbols_frame(struct symbols *symbols, struct frame frame, uint32_t *id) MUST_USE;

/* The same for a few dozen at a time, whose cache misses then overlap. */
bool symbols_frames(struct symbols *symbols, const struct frame *frames, size_t count,
                    uint32_t *ids) MUST_USE;

/* Adds a frame of `from`. Its strings are borrowed, so `from` must outlive `to`. */
bool symbols_copy_frame(struct symbols *to, const struct symbols *from, uint32_t frame,
                        uint32_t *id) MUST_USE;

/* Makes room for that many more of each. Only speed depends on it. */
bool symbols_reserve(struct symbols *symbols, size_t strings, size_t frames, size_t stack_nodes)
    MUST_USE;

static inline struct bytes symbols_text(const struct symbols *symbols, uint32_t id)
{
    return intern_key(&symbols->strings, id);
}
