/* pprof_frames.h: turns a pprof file's strings and locations into a batch's strings and frames,
 * each on its first use. Private to the pprof reader. */
#pragma once

#include "common/formats/pprof.h"
#include "common/formats/pprof_index.h"

struct pprof_location {
    uint32_t first_frame; /* In pprof_frames.frames, outermost call first. */
    uint32_t frame_count; /* 0 until it is converted. */
    /* The stack that last led here, and the stack that this made of it. Most locations have few
     * callers, so this spares most look-ups in the trie. */
    uint32_t last_caller;
    uint32_t last_stack;
};

struct pprof_frames {
    /* The caller fills these. */
    struct arena *scratch;
    const struct pprof_index *index;
    struct symbols *symbols;
    const struct decode_limits *limits;
    enum pprof_naming naming;

    struct pprof_location *locations; /* By position. */
    VEC(uint32_t) frames;
    bool has_go_files;
    /* A few bytes can refer to a long string or a deep stack again and again, so the work is
     * bounded by the file's size. The unit is one frame. */
    int64_t work_left;

    struct pprof_string *strings;
    struct pprof_function *functions;
    struct pprof_mapping *mappings;
    struct buffer joined_name;
};

bool pprof_frames_init(struct pprof_frames *self, struct err *err) MUST_USE;

/* The batch's number for the file's string, uncut. `user` says what refers to it. */
bool pprof_frames_string(struct pprof_frames *self, uint64_t string, const char *user, uint32_t *id,
                         struct err *err) MUST_USE;

/* Fills first_frame and frame_count of the location at that position. */
bool pprof_frames_convert(struct pprof_frames *self, size_t position, struct err *err) MUST_USE;

/* Checks the references to strings that no sample led to: a bad one shows that the table is cut
 * short or shifted, so that the names in use cannot be trusted either. */
bool pprof_frames_check_rest(const struct pprof_frames *self, struct err *err) MUST_USE;

static inline void pprof_frames_spend_text(struct pprof_frames *self, size_t size_bytes)
{
    self->work_left -= (int64_t)(size_bytes / sizeof(uint64_t));
}

MUST_USE static inline bool pprof_frames_check_work(const struct pprof_frames *self,
                                                    struct err *err)
{
    return LIKELY(self->work_left >= 0) ||
           err_set(err, ERR_LIMIT,
                   "the pprof file repeats long strings or deep inlined calls far beyond its size");
}

/* Reads the varint fields 1 to `count` of a message into numbers[0] to numbers[count - 1], which
 * start as zeros. False if the message is damaged. */
MUST_USE static inline bool pprof_read_numbers(struct bytes message, uint64_t *numbers,
                                               uint32_t count)
{
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.number > count)
            continue;
        if (field.type != WIRE_VARINT)
            return false;
        numbers[field.number - 1] = field.value;
    }
    return !wire.failed;
}

#define pprof_damaged(err, what) err_set(err, ERR_INVALID, "a pprof " what " is malformed")
