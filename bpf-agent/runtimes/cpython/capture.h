/* capture.h: what CPython's BPF program and user space exchange. Both include it.
 *
 * A code object may be freed, and its address used again, before user space sees the sample. So a
 * frame refers to the strings and the line table themselves, each with a check of what it held at
 * the time of the sample. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define CPYTHON_MAX_FRAMES 320
/* The members that are read of a frame or a code object lie within this many bytes. */
#define CPYTHON_BLOCK_BYTES 256
/* The check covers an object's size and this much of its end. */
#define CPYTHON_CHECKED_BYTES 128

/* What says which native call of the interpreter's loop runs a frame. */
enum cpython_marks {
    CPYTHON_MARKS_NONE,         /* To 3.10: nothing, but each call runs one frame. */
    CPYTHON_MARKS_C_FRAMES,     /* 3.11: each has a _PyCFrame on the native stack. */
    CPYTHON_MARKS_ENTRY_FRAMES, /* From 3.12: each links in a frame on the native stack. */
};

/* Two addresses, and then offsets of members. */
struct cpython_layout {
    __u64 interpreters; /* Of the pointer to the newest one. */
    __u64 code_type;
    __u32 marks;
    __u32 has_c_frames; /* thread_frame leads to a _PyCFrame, which leads to the frame. */

    __u32 interpreter_next;
    __u32 interpreter_threads;
    __u32 thread_id;
    __u32 thread_frame;
    __u32 c_frame_current;
    __u32 c_frame_previous;

    __u32 frame_bytes; /* As far as it is read. */
    __u32 frame_previous;
    __u32 frame_code;
    __u32 frame_instruction;
    __u32 frame_owner;

    __u32 code_bytes;
    __u32 code_name;
    __u32 code_file;
    __u32 code_lines;
    __u32 code_first_line;
    __u32 code_instructions; /* 0 if frame_instruction is an index, and not a pointer. */

    __u32 ascii_text;
    __u32 other_text;
};

enum cpython_part {
    CPYTHON_NAME,
    CPYTHON_FILE,
    CPYTHON_LINES,
    CPYTHON_PART_COUNT,
};

struct cpython_frame {
    __u64 objects[CPYTHON_PART_COUNT];
    __u32 checks[CPYTHON_PART_COUNT]; /* 0 if the object was not resident. */
    __u32 first_line;
    __s32 instruction;
    /* 0, unless it is the outermost frame of a native call. Then the low half, made odd, of an
     * address in that call's native frame. */
    __u32 mark;
};

enum cpython_ending {
    CPYTHON_COMPLETE,
    CPYTHON_TOO_DEEP,
    CPYTHON_UNREADABLE,
};

/* Only the frames that are counted are sent. */
struct cpython_stack {
    __u32 ending;
    __u32 count;
    struct cpython_frame frames[CPYTHON_MAX_FRAMES]; /* Leaf first. */
};

/* How str and bytes objects begin. */
struct cpython_head {
    __u64 references;
    __u64 type;
    __u64 length;
    __u64 hash;
    __u64 state; /* Of a str: 2 bits, the width in 3, compact, ASCII. */
};

struct cpython_body {
    __u64 offset;
    __u64 size_bytes;
    __u64 width; /* Of a character. 0 for a str whose text is elsewhere. */
};

static inline __attribute__((always_inline)) struct cpython_body
cpython_body_of(const struct cpython_layout *layout, const struct cpython_head *head, bool is_text)
{
    if (!is_text)
        return (struct cpython_body){__builtin_offsetof(struct cpython_head, state), head->length,
                                     1};
    __u64 width = (head->state >> 2 & 7) * (head->state >> 5 & 1), is_ascii = head->state >> 6 & 1;
    return (struct cpython_body){is_ascii * layout->ascii_text + !is_ascii * layout->other_text,
                                 head->length * width, width};
}

/* `end` is the end of the body, filled up with zeros. Never 0. */
static inline __attribute__((always_inline)) __u32
cpython_check(struct cpython_body body, const __u64 end[CPYTHON_CHECKED_BYTES / 8])
{
    __u64 hash = body.size_bytes * 8 + body.width;
    for (int i = 0; i < CPYTHON_CHECKED_BYTES / 8; i++) {
        hash = (hash ^ end[i]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return (__u32)(hash * 0x9e3779b97f4a7c15 >> 32) | 1;
}
