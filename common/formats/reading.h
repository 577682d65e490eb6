/* reading.h: what the readers behind format.h share while they read one file. Private to them.
 * Calls that fail have filled `err`. */
#pragma once

#include "common/formats/format.h"

struct reading {
    struct batch *batch;
    struct arena *scratch; /* Released when the file has been read. */
    const struct format_options *options;
    const struct decode_limits *limits;
    struct format_report *report;
    struct err *err;

    /* A few bytes can refer to many, so the steps taken are held to a multiple of the input.
     * A step is about one frame, or eight bytes of text. */
    uint64_t steps_left;

    struct intern names; /* Frames that are only a name, by that name as it was sent. */
    VEC(uint32_t) named_frames;
};

#define READING_STEPS_PER_BYTE 64

/* Real files take a few steps for each byte. */
static inline uint64_t reading_steps_for(size_t input_bytes)
{
    return (UINT64_C(1) << 24) + (uint64_t)input_bytes * READING_STEPS_PER_BYTE;
}

/* A path from the root. Frames past the limit on depth are left out. */
struct stack_path {
    uint32_t node;
    uint32_t depth;
};

void reading_describe_steps(struct err *err);

MUST_USE static inline bool reading_spend(struct reading *r, size_t steps)
{
    if (UNLIKELY(steps > r->steps_left)) {
        reading_describe_steps(r->err);
        return false;
    }
    r->steps_left -= steps;
    return true;
}

/* After the batch's arena or the scratch refused. Returns false. */
static inline bool reading_no_memory(struct reading *r)
{
    return arena_error(r->batch->arena, r->err);
}

/* Adds a sentence to the report's note. */
void reading_note(struct reading *r, const char *format, ...) PRINTF_LIKE(2);

/* The batch's number for a function's name, or for other text, cut to the limit. */
bool reading_name(struct reading *r, struct bytes text, uint32_t *id) MUST_USE;
bool reading_string(struct reading *r, struct bytes text, uint32_t *id) MUST_USE;

bool reading_frame(struct reading *r, struct frame frame, uint32_t *id) MUST_USE;

MUST_USE static inline bool reading_call(struct reading *r, struct stack_path *path, uint32_t frame)
{
    if (UNLIKELY(path->depth >= r->limits->depth))
        return true;
    path->depth++;
    return LIKELY(trie_child(&r->batch->symbols.stacks, path->node, frame, &path->node)) ||
           reading_no_memory(r);
}

/* The same for a frame that is only a name. An empty name adds nothing. */
bool reading_call_name(struct reading *r, struct stack_path *path, struct bytes name) MUST_USE;

/* Appends a profile of the types with these IDs, which outlive the batch. NULL on failure. */
struct profile *reading_add_profile(struct reading *r, const char *const *type_ids, size_t count);

bool reading_add_sample(struct reading *r, struct profile *profile, struct sample sample,
                        const int64_t *values) MUST_USE;

/* A line or column number; 0 for one that is out of range. */
static inline uint32_t reading_position(int64_t number)
{
    return number > 0 && number <= UINT32_MAX ? (uint32_t)number : 0;
}
