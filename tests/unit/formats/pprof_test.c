#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/compress.h"
#include "common/formats/pprof.h"
#include "common/formats/wire.h"
#include "tests/unit/support/batch_text.h"

#include <cmocka.h>

enum {
    SAMPLE_TYPE = 1,
    SAMPLE,
    MAPPING,
    LOCATION,
    FUNCTION,
    STRING,
    TIME = 9,
};

/* Places in the string table. */
enum {
    CPU = 1,
    NANOSECONDS,
    MAIN,
    WORK,
    LEAF,
    FILE_NAME,
    BINARY,
    SPAN_ID,
    SPAN,
    STRING_COUNT,
};

static const char *const strings[STRING_COUNT] = {
    "",     "cpu",    "nanoseconds",  "main",    "work",
    "leaf", "app.py", "/lib/libc.so", "span_id", "00112233aabbccdd"};

struct rig {
    struct arena arena;
    struct buffer file;
    struct decode_limits limits;
    struct pprof_options options;
    struct batch batch;
    struct profile *profile;
    struct err err;
};

#define NUMBERS(...) (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__}))

/* A message whose fields 1, 2, 3, ... are those numbers. */
static void put(struct buffer *out, uint32_t field, const uint64_t *numbers, size_t count)
{
    size_t mark = wire_begin(out, field);
    for (uint32_t i = 0; i < count; i++)
        wire_put_varint(out, i + 1, numbers[i]);
    wire_end(out, mark);
}

static void put_location(struct rig *rig, uint64_t id, const uint64_t *functions, size_t count)
{
    size_t mark = wire_begin(&rig->file, LOCATION);
    wire_put_varint(&rig->file, 1, id);
    for (size_t i = 0; i < count; i++)
        put(&rig->file, 4, NUMBERS(functions[i], 7));
    wire_end(&rig->file, mark);
}

/* Leaves it open for labels. */
static size_t begin_sample(struct rig *rig, int64_t value, const uint64_t *locations, size_t count)
{
    size_t mark = wire_begin(&rig->file, SAMPLE);
    size_t list = wire_begin(&rig->file, 1);
    for (size_t i = 0; i < count; i++)
        buffer_varint(&rig->file, locations[i]);
    wire_end(&rig->file, list);
    wire_put_tag(&rig->file, 2, WIRE_VARINT);
    buffer_varint(&rig->file, (uint64_t)value);
    return mark;
}

static void put_sample(struct rig *rig, int64_t value, const uint64_t *locations, size_t count)
{
    wire_end(&rig->file, begin_sample(rig, value, locations, count));
}

static void put_tables(struct rig *rig)
{
    for (uint64_t id = 1; id <= 3; id++) {
        put(&rig->file, FUNCTION, NUMBERS(id, MAIN + id - 1, 0, FILE_NAME));
        put_location(rig, id, NUMBERS(id));
    }
}

static int rig_up(void **state)
{
    struct rig *rig = *state = test_calloc(1, sizeof *rig);
    rig->arena = arena_with_limit(64 * MIB);
    rig->file.arena = &rig->arena;
    rig->limits = decode_limits_default;
    put(&rig->file, SAMPLE_TYPE, NUMBERS(CPU, NANOSECONDS));
    for (size_t i = 0; i < STRING_COUNT; i++)
        wire_put_bytes(&rig->file, STRING, bytes_of(strings[i]));
    return 0;
}

static int rig_down(void **state)
{
    arena_release(&((struct rig *)*state)->arena);
    test_free(*state);
    return 0;
}

#define rigged(test) cmocka_unit_test_setup_teardown(test, rig_up, rig_down)

static bool read_bytes(struct rig *rig, struct bytes file)
{
    struct pprof_result result = {0};
    bool ok = (batch_init(&rig->batch, &rig->arena) || arena_error(&rig->arena, &rig->err)) &&
              pprof_read(&rig->batch, file, &rig->limits, &rig->options, &result, &rig->err);
    rig->profile = result.profile;
    return ok;
}

static void assert_reads(struct rig *rig, const char *wanted)
{
    if (!read_bytes(rig, buffer_bytes(&rig->file)))
        fail_msg("%s", rig->err.message);
    assert_string_equal(profile_to_text(&rig->batch, rig->profile), wanted);
}

static void assert_refused(struct rig *rig, enum err_code code, const char *cause)
{
    assert_false(read_bytes(rig, buffer_bytes(&rig->file)));
    assert_int_equal(rig->err.code, code);
    if (!strstr(rig->err.message, cause))
        fail_msg("%s", rig->err.message);
}

static void stacks_come_root_first_with_inlined_calls(void **state)
{
    struct rig *rig = *state;
    put_tables(rig);
    put_location(rig, 4, NUMBERS(3, 2));
    put_sample(rig, 5, NUMBERS(4, 1));
    put_sample(rig, 0, NUMBERS(1));
    put_sample(rig, -2, NUMBERS(2, 2, 2, 1));
    put_sample(rig, 1, NULL, 0);
    assert_reads(rig, "main;work;leaf 5 | main;work;work;work -2 |  1");
    assert_true(bytes_equal(rig->profile->types[0].name, BYTES("process_cpu")));
    assert_int_equal(rig->profile->types[0].period_type.size, 0);
}

static void ids_of_every_length_are_found(void **state)
{
    struct rig *rig = *state;
    static const uint64_t ids[] = {127, 128, 1 << 14, 1 << 21, 1 << 28, UINT64_MAX};
    put_tables(rig);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        put_location(rig, ids[i], NUMBERS(i % 3 + 1));
    put_sample(rig, 1, ids, COUNT_OF(ids));
    assert_reads(rig, "leaf;work;main;leaf;work;main 1");
}

static void unpacked_locations_are_joined(void **state)
{
    struct rig *rig = *state;
    put_tables(rig);
    wire_put_bytes(&rig->file, SAMPLE, BYTES("\x08\x03\x10\x09\x08\x01"));
    assert_reads(rig, "main;leaf 9");
}

static void functions_without_ids_take_their_locations(void **state)
{
    struct rig *rig = *state;
    put(&rig->file, FUNCTION, NUMBERS(0, MAIN));
    put(&rig->file, FUNCTION, NUMBERS(0, WORK));
    put_location(rig, 20, NUMBERS(20));
    put_location(rig, 10, NUMBERS(10));
    put_sample(rig, 1, NUMBERS(10, 20));
    assert_reads(rig, "main;work 1");
}

static void a_frame_without_a_name_shows_binary_and_offset(void **state)
{
    struct rig *rig = *state;
    put(&rig->file, MAPPING, NUMBERS(1, 0x7000, 0x9000, 0x100, BINARY));
    put(&rig->file, LOCATION, NUMBERS(1, 1, 0x7010));
    put_sample(rig, 1, NUMBERS(1));
    assert_reads(rig, "libc.so+0x110 1");
}

static void span_ids_stay_out_of_the_labels(void **state)
{
    struct rig *rig = *state;
    put_tables(rig);
    size_t mark = begin_sample(rig, 1, NUMBERS(1));
    put(&rig->file, 3, NUMBERS(SPAN_ID, SPAN));
    put(&rig->file, 3, NUMBERS(WORK, LEAF));
    put(&rig->file, 3, NUMBERS(CPU, 0, (uint64_t)-3));
    wire_end(&rig->file, mark);
    assert_reads(rig, "main{cpu=-3,work=leaf} 1");
    assert_memory_equal(rig->batch.extras.items[rig->profile->samples.items[0].extra].span_id,
                        "\x00\x11\x22\x33\xaa\xbb\xcc\xdd", 8);
    rig->limits.sample_labels = 2;
    assert_refused(rig, ERR_LIMIT, "max_profile_stacktrace_sample_labels");
}

static void deep_stacks_and_long_names_are_cut(void **state)
{
    struct rig *rig = *state;
    put_tables(rig);
    put_location(rig, 4, NUMBERS(3, 2));
    put_sample(rig, 1, NUMBERS(3, 4, 1));
    put_sample(rig, 2, NUMBERS(4));
    rig->limits.depth = 2;
    rig->limits.string_bytes = 3;
    assert_reads(rig, "ain;ork 1 | ork;eaf 2");
    assert_true(bytes_equal(rig->profile->types[0].sample_unit, BYTES("nanoseconds")));
}

static void scripting_profilers_get_the_file_in_the_name(void **state)
{
    struct rig *rig = *state;
    put_tables(rig);
    put_sample(rig, 1, NUMBERS(1));
    rig->options.naming = PPROF_NAME_WITH_RELATIVE_FILE;
    assert_reads(rig, "app.py main 1");
}

static void contradictions_are_refused_by_name(void **state)
{
    static const struct {
        uint32_t field;
        struct bytes message;
        const char *cause;
    } cases[] = {
        {SAMPLE_TYPE, BYTES_INIT("\x08\x0a"), "refers to string 10, but the string table has only"},
        {SAMPLE, BYTES_INIT("\x08\x09\x10\x01"), "location 9, which is not there"},
        {SAMPLE, BYTES_INIT("\x08\x00\x10\x01"), "location 0, which is not there"},
        {SAMPLE, BYTES_INIT("\x08\x01\x10\x01\x10\x01"), "2 values for 1 sample types"},
        {SAMPLE, BYTES_INIT("\x0a\x01\x81\x10\x01"), "sample is malformed"},
        {SAMPLE, BYTES_INIT("\x08\x01\x10\x01\x1a\x02\x08\x7f"), "label refers to string 127"},
        {LOCATION, BYTES_INIT("\x08\x02"), "two pprof locations have the ID 2"},
        {FUNCTION, BYTES_INIT("\x10\x01"), "function number 4 has no ID"},
        {FUNCTION, BYTES_INIT("\x08\x04\x10\x0a"), "function refers to string 10"},
        {TIME, BYTES_INIT(""), "field 9 has the wrong wire type"},
        {SAMPLE_TYPE, BYTES_INIT("\x08"), "value type is malformed"},
        {SAMPLE, BYTES_INIT("\x08\x01\x10\x01\x1a\x01\x08"), "label is malformed"},
    };
    struct rig *rig = *state;
    put_tables(rig);
    size_t size = rig->file.size;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig->file.size = size;
        wire_put_bytes(&rig->file, cases[i].field, cases[i].message);
        assert_refused(rig, ERR_INVALID, cases[i].cause);
    }
    rig->file.size = size - 1;
    assert_refused(rig, ERR_INVALID, "truncated");
}

static void size_limits_name_their_settings(void **state)
{
    struct rig *rig = *state;
    put_tables(rig);
    for (int i = 0; i < 100; i++)
        put_sample(rig, 1, NUMBERS(1));
    rig->limits.samples = 99;
    assert_refused(rig, ERR_LIMIT, "max_profile_stacktrace_samples");
    rig->limits.samples = 100;

    struct bytes gzipped;
    assert_true(compress_gzip(&rig->arena, buffer_bytes(&rig->file), 1, &gzipped, &rig->err));
    rig->limits.inflated_bytes = rig->file.size;
    assert_true(read_bytes(rig, gzipped));
    rig->limits.inflated_bytes--;
    assert_false(read_bytes(rig, gzipped));
    assert_non_null(strstr(rig->err.message, "max_profile_size_bytes"));
}

static void a_small_file_cannot_ask_for_endless_work(void **state)
{
    struct rig *rig = *state;
    static uint64_t inlined[8000];
    put_tables(rig);
    put_location(rig, 4, inlined, COUNT_OF(inlined));
    for (int i = 0; i < 20000; i++)
        put_sample(rig, 1, NUMBERS(4));
    assert_refused(rig, ERR_LIMIT, "far beyond its size");
}

static void each_allocation_may_fail(void **state)
{
    struct rig *rig = *state;
    put_tables(rig);
    size_t mark = begin_sample(rig, 1, NUMBERS(3, 2, 1));
    put(&rig->file, 3, NUMBERS(CPU, 0, 3));
    wire_end(&rig->file, mark);
    for (long successes = 0;; successes++) {
        arena_fail_after(successes);
        bool ok = read_bytes(rig, buffer_bytes(&rig->file));
        bool failed_one = arena_fail_after(-1) < 0;
        assert_int_equal(ok, !failed_one);
        if (ok)
            break;
        assert_int_equal(rig->err.code, ERR_OVERLOADED);
    }
    assert_string_equal(profile_to_text(&rig->batch, rig->profile), "main;work;leaf{cpu=3} 1");
}

static void types_get_the_names_that_pyroscope_gives(void **state)
{
    static const char *const cases[][4] = {
        {"samples", "cpu", NULL, "process_cpu"},
        {"samples", "wall", NULL, "wall"},
        {"alloc_objects", "x", NULL, "memory"},
        {"objects", "space", NULL, "memory"},
        {"contentions", "delay", NULL, "mutex"},
        {"contentions", "delay", "block_count", "block"},
        {"x", "goroutine", NULL, "goroutine"},
        {"goroutine", "x", "goroutines", "goroutines"},
        {"first", "threadcreate", NULL, "threadcreate"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct profile_type types[] = {{.sample_type = bytes_of(cases[i][0])},
                                       {.sample_type = bytes_of(cases[i][1])}};
        struct bytes shown[2] = {bytes_of(cases[i][2])};
        assert_true(bytes_equal(pprof_type_name(types, 2, cases[i][2] ? shown : NULL),
                                bytes_of(cases[i][3])));
    }
}

static void a_file_needs_its_strings_and_a_sample_type(void **state)
{
    static const struct {
        struct bytes file;
        const char *cause;
    } cases[] = {
        {BYTES_INIT("\x0a\x00"), "it has no strings"},
        {BYTES_INIT("\x0a\x00\x32\x01x"), "first string of a pprof file must be empty"},
        {BYTES_INIT("\x32\x00\x12\x02\x10\x01"), "no sample types"},
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig->file.size = 0;
        buffer_append(&rig->file, cases[i].file);
        assert_refused(rig, ERR_INVALID, cases[i].cause);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rigged(stacks_come_root_first_with_inlined_calls),
        rigged(ids_of_every_length_are_found),
        rigged(unpacked_locations_are_joined),
        rigged(functions_without_ids_take_their_locations),
        rigged(a_frame_without_a_name_shows_binary_and_offset),
        rigged(span_ids_stay_out_of_the_labels),
        rigged(deep_stacks_and_long_names_are_cut),
        rigged(scripting_profilers_get_the_file_in_the_name),
        rigged(contradictions_are_refused_by_name),
        rigged(size_limits_name_their_settings),
        rigged(a_small_file_cannot_ask_for_endless_work),
        rigged(each_allocation_may_fail),
        rigged(types_get_the_names_that_pyroscope_gives),
        rigged(a_file_needs_its_strings_and_a_sample_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
