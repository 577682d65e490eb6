#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <zstd.h>

#include "common/base/buffer.h"
#include "common/base/compress.h"

#include <cmocka.h>

static const uint8_t zeros[4 * MIB];

static struct bytes gzipped(struct arena *arena, struct bytes in)
{
    struct bytes out;
    struct err err;
    assert_true(compress_gzip(arena, in, GZIP_DEFAULT, &out, &err));
    return out;
}

/* As a stream does, it leaves the size unstated. */
static struct bytes zstd_streamed(struct arena *arena, struct bytes in)
{
    size_t capacity = ZSTD_compressBound(in.size);
    uint8_t *out = arena_alloc(arena, capacity);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    size_t size = ZSTD_compress2(context, out, capacity, in.data, in.size);
    ZSTD_freeCCtx(context);
    return (struct bytes){out, size};
}

static const struct {
    struct bytes (*pack)(struct arena *arena, struct bytes in);
    typeof(compress_gunzip) *unpack;
} codecs[] = {{gzipped, compress_gunzip}, {zstd_streamed, compress_unzstd}};

static void parts_are_joined_and_a_cut_is_noticed(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        struct buffer both = {&arena};
        buffer_append(&both, codecs[i].pack(&arena, BYTES("a longer first part, ")));
        size_t first_bytes = both.size;
        buffer_append(&both, codecs[i].pack(&arena, BYTES("end")));
        struct bytes out;
        struct err err;
        assert_true(codecs[i].unpack(&arena, buffer_bytes(&both), MIB, &out, &err));
        assert_true(bytes_equal(out, BYTES("a longer first part, end")));
        for (size_t size = 0; size < both.size; size++) {
            bool ok = codecs[i].unpack(&arena, (struct bytes){both.data, size}, MIB, &out, &err);
            assert_int_equal(ok, size == first_bytes);
            assert_true(ok || err.code == ERR_INVALID);
        }
    }
}

static void the_limit_is_exact_and_a_bomb_keeps_no_memory(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        struct bytes bomb = codecs[i].pack(&arena, (struct bytes){zeros, sizeof zeros});
        SCOPED_ARENA struct arena work = arena_with_limit(sizeof zeros + 64 * KIB);
        struct bytes out;
        struct err err;
        assert_false(codecs[i].unpack(&work, bomb, sizeof zeros - 1, &out, &err));
        assert_int_equal(err.code, ERR_LIMIT);
        assert_in_range(work.held_bytes, 0, 16 * KIB);
        assert_true(codecs[i].unpack(&work, bomb, sizeof zeros, &out, &err));
        assert_int_equal(out.size, sizeof zeros);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_are_joined_and_a_cut_is_noticed),
        cmocka_unit_test(the_limit_is_exact_and_a_bomb_keeps_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
