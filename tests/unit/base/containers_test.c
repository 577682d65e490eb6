/* Arenas, varints, interning and sorting. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/hash.h"
#include "common/base/intern.h"
#include "common/base/reader.h"
#include "common/base/sort.h"

#include <cmocka.h>

static void a_refusal_says_whose_fault_it_is(void **state)
{
    struct budget budget = {.limit_bytes = MIB};
    SCOPED_ARENA struct arena first = arena_with_budget(&budget, MIB);
    SCOPED_ARENA struct arena second = arena_with_budget(&budget, MIB);
    struct err err;
    assert_non_null(arena_alloc(&first, 600 * KIB));
    assert_null(arena_alloc(&second, 600 * KIB));
    assert_false(arena_error(&second, &err));
    assert_int_equal(err.code, ERR_OVERLOADED);
    assert_null(arena_alloc(&first, 600 * KIB));
    assert_false(arena_error(&first, &err));
    assert_int_equal(err.code, ERR_LIMIT);
    assert_null(arena_array(&second, SIZE_MAX / 2, 4));
    arena_release(&first);
    assert_int_equal(budget_used(&budget), 0);
}

static void a_child_counts_towards_its_parent(void **state)
{
    SCOPED_ARENA struct arena parent = arena_with_limit(MIB);
    struct arena child = arena_child(&parent);
    void *memory = arena_alloc(&child, 600 * KIB);
    assert_non_null(memory);
    assert_null(arena_alloc(&parent, 600 * KIB));
    arena_discard(&child, memory, 600 * KIB);
    assert_non_null(arena_alloc(&parent, 600 * KIB));
    assert_null(arena_alloc(&child, 600 * KIB));
    arena_release(&child);
}

static void varints_round_trip_and_bad_ones_are_refused(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    static const int64_t values[] = {0, -1, 63, 64, -65, INT32_MAX, INT64_MAX, INT64_MIN};
    struct buffer out = {.arena = &arena};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        buffer_zigzag(&out, values[i]);
    struct reader r = reader_of(buffer_bytes(&out));
    int64_t value = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        assert_true(reader_zigzag(&r, &value));
        assert_int_equal(value, values[i]);
    }
    assert_false(reader_zigzag(&r, &value));
    r = reader_of(BYTES("\x80\x80"));
    assert_false(reader_zigzag(&r, &value));
    r = reader_of(BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"));
    assert_false(reader_zigzag(&r, &value));
    struct bytes text;
    r = reader_of(BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01x"));
    assert_false(reader_sized(&r, &text));
}

static void numbers_and_utf8_are_checked_strictly(void **state)
{
    int64_t value;
    assert_true(bytes_to_i64(BYTES("-9223372036854775808"), &value));
    assert_int_equal(value, INT64_MIN);
    assert_false(bytes_to_i64(BYTES("9223372036854775808"), &value));
    assert_false(bytes_to_i64(BYTES("-"), &value));
    assert_false(bytes_to_i64(BYTES("1 "), &value));
    assert_true(bytes_is_utf8(BYTES("plain text, then é, € and 😀")));
    assert_int_equal(bytes_utf8_prefix(BYTES("overlong \xc0\x80")), 9);
    assert_int_equal(bytes_utf8_prefix(BYTES("surrogate \xed\xa0\x80")), 10);
    assert_int_equal(bytes_utf8_prefix(BYTES("beyond \xf4\x90\x80\x80")), 7);
    assert_int_equal(bytes_utf8_prefix(BYTES("cut \xe2\x82")), 4);
}

/* Stored checksums and identities depend on it. The value is XXH3's published one for no bytes. */
static void the_stable_hash_is_xxh3(void **state)
{
    assert_int_equal(hash_bytes(BYTES(""), 0), 0x2d06800538d394c2);
}

static void interned_strings_sort_in_byte_order(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct intern table = {.arena = &arena};
    /* Long shared prefixes, NULs, and strings that are prefixes of others. */
    for (uint64_t i = 0; i < 20000; i++) {
        uint64_t bits = hash_u64(i, 0);
        uint8_t text[32] = {0};
        for (size_t at = 0; at < sizeof text; at += 3)
            text[at] = bits >> at & 1 ? 0xff : 0;
        struct bytes key = {text, (bits >> 40) % sizeof text};
        uint32_t id;
        uint32_t found = 0;
        assert_true(intern_add(&table, key, &id) && intern_find(&table, key, &found));
        assert_true(found == id && bytes_equal(intern_key(&table, id), key));
    }
    uint32_t count = (uint32_t)table.keys.count;
    assert_in_range(count, 1000, 19000);
    uint32_t *ids = ARENA_ARRAY(&arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        ids[i] = i;
    assert_true(sort_by_string(&arena, table.keys.items, ids, count));
    for (uint32_t i = 1; i < count; i++)
        assert_true(bytes_compare(intern_key(&table, ids[i - 1]), intern_key(&table, ids[i])) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_says_whose_fault_it_is),
        cmocka_unit_test(a_child_counts_towards_its_parent),
        cmocka_unit_test(varints_round_trip_and_bad_ones_are_refused),
        cmocka_unit_test(numbers_and_utf8_are_checked_strictly),
        cmocka_unit_test(the_stable_hash_is_xxh3),
        cmocka_unit_test(interned_strings_sort_in_byte_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
