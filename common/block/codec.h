/* codec.h: zstd with one context for each thread, since making one costs more than a small
 * stream does. Contexts are kept small: they are outside every budget. */
#pragma once

#include "common/block/page.h"

/* The numbers are stored. */
enum codec {
    CODEC_RAW = 0,
    CODEC_ZSTD = 1
};

/* Returns the compressed size, or 0 if it is not worth it or does not fit in `room`. */
size_t codec_compress(struct bytes in, enum effort effort, bool unrepetitive, uint8_t *out,
                      size_t room);

/* ERR_NONE when `in` inflates to exactly `size` bytes, else ERR_CORRUPT or ERR_OVERLOADED. */
enum err_code codec_decompress(struct bytes in, uint8_t *out, size_t size);
