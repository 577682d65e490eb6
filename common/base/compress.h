/* compress.h: whole-buffer gzip and zstd for outside bytes. Results live in `arena`.
 * Decoders fail with ERR_INVALID on damaged or truncated input, with ERR_LIMIT as soon as the
 * output would pass `limit_bytes`, or with the arena's error. */
#pragma once

#include "common/base/arena.h"

/* By their magic numbers. */
bool compress_is_gzip(struct bytes in);
bool compress_is_zstd(struct bytes in);

/* Several members give their contents joined. */
bool compress_gunzip(struct arena *arena, struct bytes in, size_t limit_bytes, struct bytes *out,
                     struct err *err) MUST_USE;

/* Several frames give their contents joined. They need not state their size. */
bool compress_unzstd(struct arena *arena, struct bytes in, size_t limit_bytes, struct bytes *out,
                     struct err *err) MUST_USE;

/* What gzip or zstd data probably inflates to, at most `limit_bytes`. The data may lie. */
size_t compress_guess_size(struct bytes in, size_t limit_bytes);

#define GZIP_FAST 1
#define GZIP_DEFAULT 6

bool compress_gzip(struct arena *arena, struct bytes in, int level, struct bytes *out,
                   struct err *err) MUST_USE;
