#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/clock.h"
#include "tests/fuzz/hotspot_check.h"

#include <cmocka.h>

#define WHOLE "Shop.count:30;Shop.sell:22;Shop.main:12;"
#define UNKNOWN HOTSPOT_UNKNOWN_NAME ":0;"

static struct pretend vm;

static int start(void **state)
{
    pretend_start(&vm);
    return 0;
}

static int stop(void **state)
{
    hotspot_cache_clear(&vm.cache);
    return 0;
}

static void check(bool is_whole, const char *stack)
{
    bool reached = pretend_walk(&vm, 0);
    assert_string_equal(vm.stack, stack);
    assert_int_equal(reached, is_whole);
}

static void known_code_is_not_read_again(void **state)
{
    check(true, WHOLE);
    vm.read_count = 0;
    check(true, WHOLE);
    assert_int_equal(vm.read_count, 0);
}

static void every_instruction_of_a_method_leads_to_its_caller(void **state)
{
    /* Its offset, and how much of the frame is not there. */
    static const uint8_t places[][2] = {{0, 24}, {1, 16}, {5, 0}, {15, 0}, {19, 16}, {20, 24}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct hotspot_witness *witness = vm.outside.capture.witnesses;
        witness->address = vm.outside.registers[REGISTER_IP] = PRETEND_CODE + places[i][0];
        witness->blob_distance = witness->address - PRETEND_BLOB;
        vm.outside.registers[REGISTER_SP] = PRETEND_STACK + places[i][1];
        check(true, places[i][0] == 5 ? WHOLE : "Shop.sell:0;Shop.main:12;");
    }
}

static void code_that_was_replaced_before_it_was_read_has_no_name(void **state)
{
    pretend_compile(&vm, 8, PRETEND_METHODS, PRETEND_METHODS);
    check(false, UNKNOWN);
}

static void code_that_was_freed_before_it_was_read_has_no_name(void **state)
{
    pretend_put(&vm, PRETEND_BLOB - 8, false, 1);
    check(false, UNKNOWN);
}

static void each_sample_gets_the_code_of_its_own_time(void **state)
{
    check(true, WHOLE);
    pretend_compile(&vm, 8, PRETEND_METHODS + 2 * PRETEND_STEP, PRETEND_METHODS);
    check(true, WHOLE);
    vm.outside.capture.witnesses[0].blob_mark = 8;
    check(true, "Shop.main:10;Shop.count:32;Shop.main:12;");
}

static void a_class_in_the_place_of_another_does_not_lend_its_name(void **state)
{
    pretend_symbol(&vm, 0, "Ship", 9);
    pretend_walk(&vm, 0);
    assert_non_null(strstr(vm.stack, ":22;" UNKNOWN));
}

static void without_a_witness_code_must_have_been_seen_before(void **state)
{
    vm.outside.capture.done_count = 0;
    check(false, UNKNOWN);
    pretend_walk(&vm, clock_monotonic_ns() + 1);
    assert_string_equal(vm.stack, "Shop.count:30;Shop.sell:22;" UNKNOWN);
    assert_true(pretend_walk(&vm, clock_monotonic_ns() + 1));
    assert_string_equal(vm.stack, WHOLE);
}

static void a_scope_that_is_its_own_caller_leaves_the_outer_method(void **state)
{
    pretend_put(&vm, PRETEND_BLOB + 128 + 4, 5, 1);
    check(true, "Shop.sell:0;Shop.main:12;");
}

static void no_failure_to_read_or_allocate_is_remembered(void **state)
{
    for (long count = 0; count < 64; count++) {
        vm.memory.allowed_reads = count;
        pretend_walk(&vm, 0);
        vm.memory.allowed_reads = 4096;
        check(true, WHOLE);
        hotspot_cache_clear(&vm.cache);

        arena_fail_after(count);
        pretend_walk(&vm, 0);
        arena_fail_after(-1);
        check(true, WHOLE);
        hotspot_cache_clear(&vm.cache);
    }
}

static void numbers_of_both_encodings(void **state)
{
    struct hotspot_raw_scope scope;
    assert_true(hotspot_decode_scope(BYTES("\xc0\x01\xbf\x00"), 17, &scope));
    assert_memory_equal(&scope, (&(struct hotspot_raw_scope){256, 191, 0}), sizeof scope);
    assert_true(hotspot_decode_scope(BYTES("\xc0\x02\xbf\x04"), 21, &scope));
    assert_memory_equal(&scope, (&(struct hotspot_raw_scope){255, 190, 2}), sizeof scope);
    assert_false(hotspot_decode_scope(BYTES("\x01\x02\x00"), 21, &scope));
    assert_false(hotspot_decode_scope(BYTES("\x01\x02\xc0"), 17, &scope));
}

static void a_loop_goes_on_from_its_poll_to_the_jump_back(void **state)
{
    /* test [r10], eax; mov rsi, rax; cmp r8d, ebx; jl */
    assert_int_equal(
        hotspot_loop_tail_bytes(BYTES("\x41\x85\x02\x48\x8b\xf0\x44\x3b\xc3\x7c\xcc\x41")), 11);
    assert_int_equal(hotspot_loop_tail_bytes(BYTES("\x41\x85\x02\xe9\x63\xff\xff\xff")), 8);
    /* A jump that is cut off, one forwards, and one that follows no poll. */
    assert_int_equal(hotspot_loop_tail_bytes(BYTES("\x41\x85\x02\xe9\x63\xff\xff")), 0);
    assert_int_equal(hotspot_loop_tail_bytes(BYTES("\x41\x85\x02\x7c\x10")), 0);
    assert_int_equal(hotspot_loop_tail_bytes(BYTES("\x44\x3b\xc3\x7c\xcc")), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(known_code_is_not_read_again),
        TEST(every_instruction_of_a_method_leads_to_its_caller),
        TEST(code_that_was_replaced_before_it_was_read_has_no_name),
        TEST(code_that_was_freed_before_it_was_read_has_no_name),
        TEST(each_sample_gets_the_code_of_its_own_time),
        TEST(a_class_in_the_place_of_another_does_not_lend_its_name),
        TEST(without_a_witness_code_must_have_been_seen_before),
        TEST(a_scope_that_is_its_own_caller_leaves_the_outer_method),
        TEST(no_failure_to_read_or_allocate_is_remembered),
        TEST(numbers_of_both_encodings),
        TEST(a_loop_goes_on_from_its_poll_to_the_jump_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
