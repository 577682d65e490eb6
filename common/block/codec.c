#include "common/block/codec.h"

#include <pthread.h>
#include <zstd.h>

/* Below this, a frame's own header eats the gain. */
#define SMALLEST_BYTES 64

struct setting {
    int level;
    int hash_log;
    int min_match; /* 0 leaves the level's. */
};

static const struct setting repetitive_settings[] = {
    [EFFORT_SEGMENT] = {-1, 13, 0},
    [EFFORT_INTERIM] = {1, 14, 0},
    [EFFORT_FINAL] = {13, 17, 0},
};

/* Chance matches in noise cost more than the literals that they replace. */
static const struct setting unrepetitive_setting = {1, 12, 7};

static pthread_key_t compressor_key;
static pthread_key_t decompressor_key;

static void free_compressor(void *context)
{
    ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
    ZSTD_freeDCtx(context);
}

__attribute__((constructor)) static void create_keys(void)
{
    pthread_key_create(&compressor_key, free_compressor);
    pthread_key_create(&decompressor_key, free_decompressor);
}

static size_t compress(ZSTD_CCtx *context, struct setting setting, struct bytes in, uint8_t *out,
                       size_t room)
{
    ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, setting.level);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, setting.hash_log);
    ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, setting.hash_log);
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, setting.min_match);
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    size_t size = ZSTD_compress2(context, out, room, in.data, in.size);
    return ZSTD_isError(size) ? 0 : size;
}

size_t codec_compress(struct bytes in, enum effort effort, bool unrepetitive, uint8_t *out,
                      size_t room)
{
    /* A segment lives too briefly to repay more than squeezing its largest streams. */
    size_t smallest = effort == EFFORT_SEGMENT ? 16 * KIB : SMALLEST_BYTES;
    if (in.size < smallest)
        return 0;
    ZSTD_CCtx *context = pthread_getspecific(compressor_key);
    if (!context) {
        context = ZSTD_createCCtx();
        if (!context)
            return 0;
        pthread_setspecific(compressor_key, context);
    }
    if (unrepetitive)
        return compress(context, unrepetitive_setting, in, out, room);
    if (effort == EFFORT_FINAL) {
        /* The hard search is slow, and wasted on bytes that a quick one cannot shrink. */
        size_t size = compress(context, repetitive_settings[EFFORT_INTERIM], in, out, room);
        if (size == 0 || size > in.size / 4 * 3)
            return size;
    }
    return compress(context, repetitive_settings[effort], in, out, room);
}

enum err_code codec_decompress(struct bytes in, uint8_t *out, size_t size)
{
    ZSTD_DCtx *context = pthread_getspecific(decompressor_key);
    if (!context) {
        context = ZSTD_createDCtx();
        if (!context)
            return ERR_OVERLOADED;
        pthread_setspecific(decompressor_key, context);
    }
    return ZSTD_decompressDCtx(context, out, size, in.data, in.size) == size ? ERR_NONE
                                                                             : ERR_CORRUPT;
}
