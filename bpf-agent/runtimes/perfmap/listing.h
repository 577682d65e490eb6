/* listing.h: the two kinds of file in which a compiler lists the code that it makes. No I/O.
 *
 * A perf map has a line for each function: its start and size in hexadecimal, and its name.
 * A jitdump has a header and then records, which begin with u32 kind, u32 size and u64 time. */
#pragma once

#include "common/base/bytes.h"

#define LISTING_MAX_NAME_BYTES 1024
/* With this much of what follows, or all of it, listing_next() can always go on. */
#define LISTING_WINDOW_BYTES (4 * KIB)

/* Bytes of the file. */
struct listing_part {
    uint64_t offset;
    uint32_t size_bytes;
};

/* Start with {.is_dump}. */
struct listing {
    bool is_dump;
    bool has_clock; /* Its times are of the monotonic clock. */
    bool in_long_line;
    bool damaged;         /* Nothing more can be read. */
    uint64_t offset;      /* Of what comes next. */
    uint64_t lines_start; /* The function that the latest record of lines was for. */
    struct listing_part lines;
};

struct listed_code {
    uint64_t start;
    uint64_t size_bytes; /* 0 if it was something else that was read. */
    uint64_t moved_from; /* If not 0, it has no name or lines of its own. */
    uint64_t time_ns;    /* 0 if unknown. */
    struct bytes name;   /* Borrows the input. */
    uint64_t name_offset;
    struct listing_part lines;
};

/* `in` is the file from listing->offset on, or the start of that. Moves the offset past one line
 * or record, and maybe past the end of `in`. False if that takes more input, or it is damaged. */
bool listing_next(struct listing *listing, struct bytes in, struct listed_code *out) MUST_USE;

/* `lines` are the bytes of a function's part. *file borrows them. False if they do not say. */
bool listing_find_line(struct bytes lines, uint64_t address, struct bytes *file, uint32_t *line)
    MUST_USE;
