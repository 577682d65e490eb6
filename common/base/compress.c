#include "common/base/compress.h"

#include <libdeflate.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/reader.h"
#include "common/base/units.h"

#define DEFLATE_MAX_RATIO 1032
#define FIRST_GUESS_RATIO 8
#define FIRST_GUESS_BYTES (16 * KIB)

/* Both libraries decode into one buffer of a size chosen beforehand. */
struct output {
    struct arena *arena;
    uint8_t *data;
    size_t size;
    size_t capacity;
    size_t limit_bytes;
};

bool compress_is_gzip(struct bytes in)
{
    return bytes_has_prefix(in, BYTES("\x1f\x8b"));
}

bool compress_is_zstd(struct bytes in)
{
    return bytes_has_prefix(in, BYTES("\x28\xb5\x2f\xfd"));
}

static bool too_large(size_t limit_bytes, struct err *err)
{
    return err_set(err, ERR_LIMIT, "it inflates to more than %s", SIZE_TEXT(limit_bytes));
}

static bool output_reserve(struct output *out, size_t capacity, struct err *err)
{
    capacity = MIN(capacity, out->limit_bytes);
    if (out->size == 0) {
        arena_discard(out->arena, out->data, out->capacity);
        *out = (struct output){.arena = out->arena, .limit_bytes = out->limit_bytes};
    }
    uint8_t *data = arena_grow(out->arena, out->data, out->capacity, capacity);
    if (!data)
        return arena_error(out->arena, err);
    out->data = data;
    out->capacity = capacity;
    return true;
}

static bool output_enlarge(struct output *out, struct err *err)
{
    if (out->capacity >= out->limit_bytes)
        return too_large(out->limit_bytes, err);
    return output_reserve(out, MAX(out->capacity * 2, FIRST_GUESS_BYTES), err);
}

static bool output_finish(struct output *out, bool ok, struct bytes *result)
{
    if (ok)
        *result = (struct bytes){out->data, out->size};
    else
        arena_discard(out->arena, out->data, out->capacity);
    return ok;
}

/* The trailer states the last member's size. In a cut-off file those bytes are noise, so an
 * unlikely value is not worth the memory. */
static size_t gzip_size_guess(struct bytes in, size_t limit_bytes)
{
    struct reader trailer = reader_of(bytes_slice(in, in.size - MIN(in.size, 4), in.size));
    uint32_t stated = 0;
    if (reader_u32(&trailer, &stated) && stated <= limit_bytes &&
        stated / DEFLATE_MAX_RATIO <= in.size)
        return stated;
    return MAX(in.size, FIRST_GUESS_BYTES);
}

static bool is_padding(struct bytes rest)
{
    while (rest.size && rest.data[rest.size - 1] == 0)
        rest.size--;
    return rest.size == 0;
}

static bool gunzip_members(struct libdeflate_decompressor *inflater, struct bytes in,
                           struct output *out, struct err *err)
{
    do {
        size_t used = 0, made = 0;
        enum libdeflate_result result =
            libdeflate_gzip_decompress_ex(inflater, in.data, in.size, out->data + out->size,
                                          out->capacity - out->size, &used, &made);
        if (result == LIBDEFLATE_INSUFFICIENT_SPACE) {
            if (!output_enlarge(out, err))
                return false;
            continue;
        }
        if (result != LIBDEFLATE_SUCCESS)
            return err_set(err, ERR_INVALID, "the gzip data is damaged or truncated");
        out->size += made;
        in = bytes_slice(in, used, in.size);
    } while (compress_is_gzip(in));
    return is_padding(in) || err_set(err, ERR_INVALID, "other bytes follow the gzip data");
}

bool compress_gunzip(struct arena *arena, struct bytes in, size_t limit_bytes, struct bytes *out,
                     struct err *err)
{
    if (!compress_is_gzip(in))
        return err_set(err, ERR_INVALID, "the data is not in gzip format");
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        return err_set(err, ERR_OVERLOADED, "out of memory; retry");
    struct output output = {.arena = arena, .limit_bytes = limit_bytes};
    size_t guess = gzip_size_guess(in, MIN(limit_bytes, arena->limit_bytes));
    bool ok = output_reserve(&output, guess, err) && gunzip_members(inflater, in, &output, err);
    libdeflate_free_decompressor(inflater);
    return output_finish(&output, ok, out);
}

/* Decoding in one call needs no window, however large a one the frames ask for. */
static bool unzstd_frames(ZSTD_DCtx *context, struct bytes in, struct output *out, struct err *err)
{
    for (;;) {
        size_t made = ZSTD_decompressDCtx(context, out->data, out->capacity, in.data, in.size);
        if (!ZSTD_isError(made)) {
            out->size = made;
            return true;
        }
        if (ZSTD_getErrorCode(made) != ZSTD_error_dstSize_tooSmall)
            return err_set(err, ERR_INVALID, "the zstd data is damaged or truncated (%s)",
                           ZSTD_getErrorName(made));
        if (!output_enlarge(out, err))
            return false;
    }
}

bool compress_unzstd(struct arena *arena, struct bytes in, size_t limit_bytes, struct bytes *out,
                     struct err *err)
{
    unsigned long long stated = ZSTD_getFrameContentSize(in.data, in.size);
    if (stated == ZSTD_CONTENTSIZE_ERROR)
        return err_set(err, ERR_INVALID, "the data is not in zstd format, or is truncated");
    if (stated == ZSTD_CONTENTSIZE_UNKNOWN)
        stated = MIN(in.size * FIRST_GUESS_RATIO, arena->limit_bytes / 4);
    else if (stated > limit_bytes)
        return too_large(limit_bytes, err);

    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return err_set(err, ERR_OVERLOADED, "out of memory; retry");
    struct output output = {.arena = arena, .limit_bytes = limit_bytes};
    bool ok = output_reserve(&output, stated, err) && unzstd_frames(context, in, &output, err);
    ZSTD_freeDCtx(context);
    return output_finish(&output, ok, out);
}

size_t compress_guess_size(struct bytes in, size_t limit_bytes)
{
    if (compress_is_gzip(in))
        return MIN(gzip_size_guess(in, limit_bytes), limit_bytes);
    unsigned long long stated = ZSTD_getFrameContentSize(in.data, in.size);
    return MIN(stated < ZSTD_CONTENTSIZE_ERROR ? stated : in.size * FIRST_GUESS_RATIO, limit_bytes);
}

bool compress_gzip(struct arena *arena, struct bytes in, int level, struct bytes *out,
                   struct err *err)
{
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(level);
    if (!deflater)
        return err_set(err, ERR_OVERLOADED, "out of memory; retry");
    size_t capacity = libdeflate_gzip_compress_bound(deflater, in.size);
    uint8_t *data = arena_alloc(arena, capacity);
    const void *from = in.size ? (const void *)in.data : "";
    if (data)
        *out =
            (struct bytes){data, libdeflate_gzip_compress(deflater, from, in.size, data, capacity)};
    libdeflate_free_compressor(deflater);
    return data || arena_error(arena, err);
}
