#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/formats/wire.h"
#include "tests/unit/support/format_rig.h"

#include <cmocka.h>

enum {
    LONG = 10,
    BYTE,
    DOUBLE,
    STRING,
    SYMBOL,
    CLASS,
    METHOD,
    FRAME,
    TRACE,
    STATE,
    NOVELTY,
    SAMPLE,
    WALL_SAMPLE,
    PARK,
    SETTING,
    NOVEL_EVENT,
    UNDESCRIBED,
};

enum {
    RUNNABLE = 1,
    SLEEPING
};

/* Fields stand in an unusual order, among unknown ones. */
static const struct {
    const char *name;
    struct {
        const char *name;
        int class;
        const char *flag;
    } fields[8];
} classes[] = {
    [LONG] = {"long"},
    [BYTE] = {"byte"},
    [DOUBLE] = {"double"},
    [STRING] = {"java.lang.String"},
    [SYMBOL] = {"jdk.types.Symbol", {{"string", STRING}}},
    [CLASS] = {"java.lang.Class", {{"hidden", BYTE}, {"name", SYMBOL, "constantPool"}}},
    [METHOD] = {"jdk.types.Method",
                {{"name", SYMBOL, "constantPool"}, {"type", CLASS, "constantPool"}}},
    [FRAME] = {"jdk.types.StackFrame", {{"lineNumber", LONG}, {"method", METHOD, "constantPool"}}},
    [TRACE] = {"jdk.types.StackTrace", {{"frames", FRAME, "dimension"}}},
    [STATE] = {"jdk.types.ThreadState", {{"name", STRING}}},
    [NOVELTY] = {"future.Novelty", {{"ratio", DOUBLE}, {"notes", STRING, "dimension"}}},
    [SAMPLE] = {"jdk.ExecutionSample",
                {{"state", STATE, "constantPool"},
                 {"stackTrace", TRACE, "constantPool"},
                 {"contextId", LONG},
                 {"spanId", LONG},
                 {"spanName", LONG},
                 {"traceIdLo", LONG},
                 {"mood", LONG}}},
    [WALL_SAMPLE] = {"profiler.WallClockSample",
                     {{"state", STATE, "constantPool"},
                      {"stackTrace", TRACE, "constantPool"},
                      {"samples", LONG}}},
    [PARK] = {"jdk.ThreadPark", {{"duration", LONG}, {"stackTrace", TRACE, "constantPool"}}},
    [SETTING] = {"jdk.ActiveSetting", {{"id", LONG}, {"name", STRING}, {"value", STRING}}},
    [NOVEL_EVENT] = {"future.Event", {{"novelty", NOVELTY}}},
};

#define START_NS 1700000000123456789
#define TICKS_PER_SECOND 4000000000

static void put_event(struct buffer *out, uint8_t class, struct bytes fields)
{
    /* Padded to four bytes, as recorders write it. */
    size_t size = 5 + fields.size;
    for (size_t i = 0; i < 4; i++)
        buffer_byte(out, (uint8_t)((size >> 7 * i & 0x7f) | (i < 3 ? 0x80 : 0)));
    buffer_byte(out, class);
    buffer_append(out, fields);
}

#define EVENT(out, class, ...) \
    put_event(out, class,      \
              (struct bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__})})

static void put_setting(struct buffer *out, const char *name, const char *value)
{
    struct buffer fields = {out->arena};
    buffer_printf(&fields, "%c\3%c%s\3%c%s", SAMPLE, (int)strlen(name), name, (int)strlen(value),
                  value);
    put_event(out, SETTING, buffer_bytes(&fields));
}

/* An element up to its children. `words` are its name, then keys and values, then NULL. */
static void put_element(struct buffer *out, struct intern *strings, size_t children,
                        const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    for (size_t i = 0; i < count; i++) {
        uint32_t id;
        assert_true(intern_add(strings, bytes_of(words[i]), &id));
        buffer_varint(out, id);
        if (i == 0)
            buffer_varint(out, count / 2);
    }
    buffer_varint(out, children);
}

static void put_metadata(struct buffer *out)
{
    struct arena *arena = out->arena;
    struct intern strings = {arena};
    struct buffer tree = {arena}, fields = {arena};
    put_element(&tree, &strings, COUNT_OF(classes) - LONG, (const char *[]){"root", NULL});
    for (int id = LONG; id < (int)COUNT_OF(classes); id++) {
        size_t count = 0;
        while (classes[id].fields[count].name)
            count++;
        put_element(&tree, &strings, count,
                    (const char *[]){"class", "name", classes[id].name, "id",
                                     arena_printf(arena, "%d", id), NULL});
        for (size_t i = 0; i < count; i++) {
            const char *flag = classes[id].fields[i].flag;
            put_element(&tree, &strings, 0,
                        (const char *[]){"field", "name", classes[id].fields[i].name, "class",
                                         arena_printf(arena, "%d", classes[id].fields[i].class),
                                         flag, flag && flag[0] == 'd' ? "1" : "true", NULL});
        }
    }
    buffer_append(&fields, BYTES("\0\0\0"));
    buffer_varint(&fields, strings.keys.count);
    VEC_EACH(text, &strings.keys) {
        buffer_byte(&fields, 3);
        buffer_sized(&fields, *text);
    }
    buffer_append(&fields, buffer_bytes(&tree));
    put_event(out, 0, buffer_bytes(&fields));
}

/* Trace 1 is App.main, and trace 2 is App.main calling App.r🔥, in every encoding of a string. */
static void put_constants(struct buffer *out)
{
    /* clang-format off */
    EVENT(out, 1, 0, 0, 0, 0, 5,
          NOVELTY, 1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 2, 0, 3, 1, 'x',
          TRACE, 2, 1, 1, 10, 1, 2, 2, 20, 2, 11, 1,
          METHOD, 2, 1, 2, 1, 2, 3, 1,
          CLASS, 1, 1, 0xff, 1,
          STATE, 2,
          RUNNABLE, 3, 14, 'S', 'T', 'A', 'T', 'E', '_', 'R', 'U', 'N', 'N', 'A', 'B', 'L', 'E',
          SLEEPING, 3, 14, 'S', 'T', 'A', 'T', 'E', '_', 'S', 'L', 'E', 'E', 'P', 'I', 'N', 'G');
    EVENT(out, 1, 0, 0, 0, 0, 3,
          SYMBOL, 3, 1, 5, 3, 'A', 'p', 'p', 2, 2, 9, 3, 4, 3, 'r', 0xbd, 0xb0, 3, 0xa5, 0xba, 3,
          STRING, 1, 9, 3, 4, 'm', 'a', 'i', 'n',
          UNDESCRIBED, 1, 0xff, 0xff);
    /* clang-format on */
}

static struct bytes chunk_of(const struct buffer *events)
{
    enum {
        HEADER_BYTES = 68
    };
    struct buffer body = {events->arena}, out = {events->arena};
    buffer_append(&body, buffer_bytes(events));
    put_constants(&body);
    size_t metadata = HEADER_BYTES + body.size;
    put_metadata(&body);
    buffer_append(&out, BYTES("FLR\0\0\2\0\1"));
    const uint64_t words[] = {HEADER_BYTES + body.size, 0, metadata, START_NS, 5, 0,
                              TICKS_PER_SECOND};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        buffer_u64(&out, __builtin_bswap64(words[i]));
    buffer_append(&out, BYTES("\0\0\0\1"));
    buffer_append(&out, buffer_bytes(&body));
    return buffer_bytes(&out);
}

static void put_sample(struct buffer *out, uint8_t thread_state, uint8_t trace)
{
    EVENT(out, SAMPLE, thread_state, trace, 0, 0, 0, 0, 0x81, 1);
}

static void ten_samples_among_unknown_events_and_pools_are_ten(void **state)
{
    struct format_rig *rig = *state;
    struct buffer events = {&rig->arena};
    for (int i = 0; i < 10; i++) {
        put_sample(&events, RUNNABLE, i < 7 ? 2 : i < 9);
        EVENT(&events, NOVEL_EVENT, 1, 2, 3, 4, 5, 6, 7, 8, 0);
        EVENT(&events, UNDESCRIBED, 0xff);
    }
    assert_string_equal(format_rig_read(rig, FORMAT_DETECT, chunk_of(&events)),
                        "App.main;App.r🔥 70000000 | App.main 20000000 |  10000000");
    assert_int_equal(format_rig_leaf(rig, 0, 0)->line, 20);
    assert_int_equal(rig->batch.profiles.items[0]->time_ns, START_NS);
    assert_true(rig->batch.profiles.items[0]->has_subsecond_clock);
}

static void the_recorders_interval_holds_unless_a_rate_is_stated(void **state)
{
    struct format_rig *rig = *state;
    struct buffer events = {&rig->arena};
    put_sample(&events, RUNNABLE, 1);
    EVENT(&events, WALL_SAMPLE, RUNNABLE, 1, 3);
    put_setting(&events, "period", "20 ms");
    put_setting(&events, "wall", "7");
    assert_string_equal(format_rig_read(rig, FORMAT_JFR, chunk_of(&events)),
                        "App.main 20000000 || App.main 21");
    put_setting(&events, "event", "cache-misses");
    assert_string_equal(format_rig_read(rig, FORMAT_JFR, chunk_of(&events)),
                        "App.main 10000000 || App.main 21");
    rig->options.rate_stated = true;
    rig->options.rate_hz = 3;
    assert_string_equal(format_rig_read(rig, FORMAT_JFR, chunk_of(&events)),
                        "App.main 333333333 || App.main 1000000000");
}

static void wall_clock_samples_of_running_threads_are_cpu_time_too(void **state)
{
    struct format_rig *rig = *state;
    struct buffer events = {&rig->arena};
    put_sample(&events, RUNNABLE, 1);
    put_sample(&events, SLEEPING, 1);
    EVENT(&events, WALL_SAMPLE, RUNNABLE, 1, 2);
    EVENT(&events, WALL_SAMPLE, SLEEPING, 1, 4);
    put_setting(&events, "event", "wall");
    put_setting(&events, "interval", "1");
    assert_string_equal(format_rig_read(rig, FORMAT_JFR, chunk_of(&events)),
                        "App.main 3 || App.main 8");
    assert_string_equal(format_rig_labels(rig), "jfr_event=wall jfr_event=wall");
}

static void ticks_become_nanoseconds_in_every_chunk(void **state)
{
    struct format_rig *rig = *state;
    struct buffer events = {&rig->arena}, file = {&rig->arena};
    EVENT(&events, PARK, 100, 1);
    buffer_append(&file, chunk_of(&events));
    EVENT(&events, PARK, 20, 1);
    buffer_append(&file, chunk_of(&events));
    assert_string_equal(format_rig_read(rig, FORMAT_JFR, buffer_bytes(&file)),
                        "App.main 1 25 || App.main 2 30");
    assert_int_not_equal(rig->batch.profiles.items[0]->content_hash,
                         rig->batch.profiles.items[1]->content_hash);
}

static struct bytes labels_snapshot(struct arena *arena)
{
    static const char *const strings[] = {"",     "user", "ann", "profile_id", "00000000000000ff",
                                          "GET /"};
    struct buffer out = {arena};
    wire_put_bytes(&out, 1,
                   BYTES("\x08\x01\x12\x0c"
                         "\x0a\x04\x08\x01\x10\x02"
                         "\x0a\x04\x08\x03\x10\x04"));
    for (size_t i = 1; i < COUNT_OF(strings); i++) {
        size_t entry = wire_begin(&out, 2);
        wire_put_varint(&out, 1, i);
        wire_put_bytes(&out, 2, bytes_of(strings[i]));
        wire_end(&out, entry);
    }
    return buffer_bytes(&out);
}

static void the_sdks_labels_and_spans_reach_the_samples(void **state)
{
    struct format_rig *rig = *state;
    struct buffer events = {&rig->arena};
    put_setting(&events, "interval", "1");
    EVENT(&events, SAMPLE, RUNNABLE, 1, 1, 0, 0, 0, 0);
    EVENT(&events, SAMPLE, RUNNABLE, 1, 99, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0xfe, 5,
          7, 0);
    rig->options.jfr_labels = labels_snapshot(&rig->arena);
    assert_string_equal(format_rig_read(rig, FORMAT_JFR, chunk_of(&events)),
                        "App.main{user=ann} 1 | App.main{span_name=GET /} 1");
    const struct sample *samples = rig->batch.profiles.items[0]->samples.items;
    const struct sample_extra *extras = rig->batch.extras.items;
    assert_memory_equal(extras[samples[0].extra].span_id, "\0\0\0\0\0\0\0\xff", 8);
    assert_memory_equal(extras[samples[1].extra].span_id, "\xfe\0\0\0\0\0\0\0", 8);
    assert_int_equal(extras[samples[1].extra].trace_id[15], 7);
    format_rig_starve(rig, FORMAT_JFR, chunk_of(&events));
    rig->options.jfr_labels.size--;
    format_rig_refuses(rig, FORMAT_JFR, chunk_of(&events), "`labels` part");
}

static void damage_is_refused_with_its_chunk(void **state)
{
    struct format_rig *rig = *state;
    struct buffer events = {&rig->arena};
    put_sample(&events, RUNNABLE, 1);
    struct bytes whole = chunk_of(&events);
    for (size_t size = 1; size < whole.size; size += 7)
        format_rig_refuses(rig, FORMAT_JFR, bytes_slice(whole, 0, size), "JFR chunk 1: ");
    ((uint8_t *)whole.data)[5] = 3;
    format_rig_refuses(rig, FORMAT_JFR, whole, "JFR version 3.1");

    size_t sound_bytes = events.size;
    EVENT(&events, SAMPLE, RUNNABLE);
    format_rig_refuses(rig, FORMAT_JFR, chunk_of(&events), "a value is cut short");
    events.size = sound_bytes;
    EVENT(&events, 1, 0, 0, 0, 0, 2, UNDESCRIBED, 1, 1, 1, TRACE, 1, 3, 0);
    put_sample(&events, RUNNABLE, 3);
    format_rig_refuses(rig, FORMAT_JFR, chunk_of(&events), "behind a pool");
}

static void values_beyond_64_bits_are_refused(void **state)
{
    struct format_rig *rig = *state;
    /* Counts of samples: -1, twice 2^62, and 2^56, which overflows only as nanoseconds. */
    static const struct {
        struct bytes fields;
        int events;
    } cases[] = {
        {BYTES_INIT("\1\1\xff\xff\xff\xff\xff\xff\xff\xff\xff"), 1},
        {BYTES_INIT("\1\1\x80\x80\x80\x80\x80\x80\x80\x80\x40"), 2},
        {BYTES_INIT("\1\1\x80\x80\x80\x80\x80\x80\x80\x80\x01"), 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer events = {&rig->arena};
        for (int j = 0; j < cases[i].events; j++)
            put_event(&events, WALL_SAMPLE, cases[i].fields);
        format_rig_refuses(rig, FORMAT_JFR, chunk_of(&events), "does not fit in 64 bits");
        assert_int_equal(rig->err.code, ERR_INVALID);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FORMAT_TEST(ten_samples_among_unknown_events_and_pools_are_ten),
        FORMAT_TEST(the_recorders_interval_holds_unless_a_rate_is_stated),
        FORMAT_TEST(wall_clock_samples_of_running_threads_are_cpu_time_too),
        FORMAT_TEST(ticks_become_nanoseconds_in_every_chunk),
        FORMAT_TEST(the_sdks_labels_and_spans_reach_the_samples),
        FORMAT_TEST(damage_is_refused_with_its_chunk),
        FORMAT_TEST(values_beyond_64_bits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
