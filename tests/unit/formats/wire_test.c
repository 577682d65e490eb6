#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/formats/wire.h"

#include <cmocka.h>

static void nested_messages_of_any_size_read_back(void **state)
{
    static const size_t sizes[] = {0, 125, 126, 127, 16380, 16384, 3 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
        struct buffer out = {.arena = &arena};
        uint8_t *payload = ARENA_ARRAY(&arena, uint8_t, sizes[i]);
        memset(payload, 'x', sizes[i]);
        size_t mark = wire_begin(&out, 1000);
        wire_put_bytes(&out, 1, (struct bytes){payload, sizes[i]});
        wire_end(&out, mark);
        wire_put_fixed64(&out, 2, UINT64_MAX - 1);

        struct wire outer = wire_of(buffer_bytes(&out));
        struct wire_field field = {0};
        assert_true(wire_next(&outer, &field));
        assert_int_equal(field.tag, WIRE_TAG(1000, WIRE_BYTES));
        struct wire inner = wire_of(field.bytes);
        assert_true(wire_next(&inner, &field));
        assert_true(bytes_equal(field.bytes, (struct bytes){payload, sizes[i]}));
        assert_true(wire_next(&outer, &field));
        assert_int_equal(field.value, UINT64_MAX - 1);
        assert_false(wire_next(&inner, &field) || wire_next(&outer, &field));
        assert_false(inner.failed || outer.failed);
    }
}

static void damage_is_told_from_the_end(void **state)
{
    static const struct bytes cases[] = {
        BYTES_INIT("\x08"),
        BYTES_INIT("\x08\x80"),
        BYTES_INIT("\x00\x01"),
        BYTES_INIT("\x0a\x02x"),
        BYTES_INIT("\x0b\x0c"),
        BYTES_INIT("\x09xxxxxxx"),
        BYTES_INIT("\x0dxxx"),
        BYTES_INIT("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
        BYTES_INIT("\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct wire wire = wire_of(cases[i]);
        struct wire_field field;
        assert_false(wire_next(&wire, &field));
        assert_true(wire.failed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_messages_of_any_size_read_back),
        cmocka_unit_test(damage_is_told_from_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
