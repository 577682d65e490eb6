/* limits.h: what every reader of profiles is held to. The refusals name the per-tenant setting,
 * in the same words whatever the format. SIZE_MAX lifts a limit. */
#pragma once

#include "common/base/arena.h"

struct decode_limits {
    size_t inflated_bytes; /* One file, once inflated. More is refused. */
    size_t samples;        /* In one profile. More are refused. */
    size_t sample_labels;  /* On one sample. More are refused. */
    size_t depth;          /* Frames in a stack. A deeper one is cut, keeping the root's end. */
    size_t string_bytes;   /* A symbol or file name. A longer one is cut, keeping its end. */
};

extern const struct decode_limits decode_limits_default;

/* Gives `in` itself, or its content if it is gzip or zstd. Fails with ERR_INVALID, with
 * ERR_LIMIT past inflated_bytes, or with the arena's error. */
bool limits_inflate(const struct decode_limits *limits, struct arena *arena, struct bytes in,
                    struct bytes *out, struct err *err) MUST_USE;

/* Each fails with ERR_LIMIT if `count` is too many. */
bool limits_check_samples(const struct decode_limits *limits, size_t count, struct err *err)
    MUST_USE;
bool limits_check_sample_labels(const struct decode_limits *limits, size_t count, struct err *err)
    MUST_USE;

/* The end of a symbol that is too long, from a character's start. */
static inline struct bytes limits_cut_string(const struct decode_limits *limits, struct bytes text)
{
    if (LIKELY(text.size <= limits->string_bytes))
        return text;
    size_t from = text.size - limits->string_bytes;
    while (from < text.size && (text.data[from] & 0xc0) == 0x80)
        from++;
    return bytes_slice(text, from, text.size);
}
