#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/formats/pprof.h"
#include "common/formats/pprof_write.h"
#include "common/profile/pgo.h"
#include "common/profile/unnamed.h"

#include <cmocka.h>

static const struct pprof_header header = {
    {BYTES_INIT("process_cpu"), BYTES_INIT("cpu"), BYTES_INIT("nanoseconds"), BYTES_INIT("cpu"),
     BYTES_INIT("nanoseconds")},
    .time_ns = 1700000000123456789,
    .duration_ns = 7,
    .period = 9,
};

static uint32_t text(struct stack_set *set, const char *value)
{
    uint32_t id;
    assert_true(symbols_string(&set->symbols, bytes_of(value), &id));
    return id;
}

static uint32_t call(struct stack_set *set, uint32_t caller, struct frame frame)
{
    uint32_t id, stack;
    assert_true(symbols_frame(&set->symbols, frame, &id));
    assert_true(trie_child(&set->symbols.stacks, caller, id, &stack));
    return stack;
}

static uint32_t call_at(struct stack_set *set, uint32_t caller, const char *name, uint32_t line,
                        bool inlined)
{
    return call(set, caller,
                (struct frame){.name = text(set, name), .line = line, .inlined = inlined});
}

static void add(struct stack_set *set, uint32_t stack, int64_t value)
{
    assert_true(VEC_PUSH(set->symbols.arena, &set->samples, (struct stack_value){stack, value}));
}

/* main calls serve, into which route is inlined; that calls hash, which is busy at two lines. */
static void make_calls(struct arena *arena, struct stack_set *set)
{
    *set = (struct stack_set){0};
    assert_true(symbols_init(&set->symbols, arena));
    for (uint32_t line = 1; line <= 2; line++) {
        uint32_t serve =
            call_at(set, call_at(set, TRIE_ROOT, "main", line, false), "serve", 3, false);
        uint32_t route = call_at(set, serve, "route", 4, true);
        add(set, call_at(set, route, "hash", 4 + line, false), 10 * line);
        add(set, line == 1 ? route : serve, -(int64_t)line);
    }
    add(set, TRIE_ROOT, 100);
}

static const struct profile *round_trip(struct batch *batch, const struct stack_set *set)
{
    struct buffer out = {.arena = set->symbols.arena};
    struct pprof_result read;
    struct err err;
    assert_true(batch_init(batch, out.arena));
    if (!pprof_write(&out, set, &header, &err) ||
        !pprof_read(batch, buffer_bytes(&out), &decode_limits_default, NULL, &read, &err))
        fail_msg("%s", err.message);
    return read.profile;
}

/* Leaf first; "<" follows a frame that is inlined into the next. */
static const char *exported(const struct stack_set *set)
{
    struct batch batch;
    const struct profile *profile = round_trip(&batch, set);
    const struct trie_node *nodes = batch.symbols.stacks.nodes.items;
    struct buffer out = {.arena = batch.arena};
    for (size_t i = 0; i < profile->samples.count; i++) {
        for (uint32_t at = profile->samples.items[i].stack; at; at = nodes[at].parent) {
            const struct frame *frame = &batch.symbols.frames.items[nodes[at].key];
            buffer_printf(&out, "%.*s:%" PRIu32 "%s",
                          BYTES_ARG(symbols_text(&batch.symbols, frame->name)), frame->line,
                          frame->inlined ? "<" : " ");
        }
        buffer_printf(&out, "%" PRId64 "; ", *profile_values(profile, i));
    }
    return arena_string(batch.arena, buffer_bytes(&out));
}

static void lines_inlining_and_signs_survive(void **state)
{
    (void)state;
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct stack_set set;
    make_calls(&arena, &set);
    assert_string_equal(exported(&set),
                        "hash:5 route:4<serve:3 main:1 10; route:4<serve:3 main:1 -1; "
                        "hash:6 route:4<serve:3 main:2 20; serve:3 main:2 -2; 100; ");
    struct batch batch;
    const struct profile *profile = round_trip(&batch, &set);
    assert_int_equal(profile->time_ns, header.time_ns);
    assert_int_equal(profile->duration_ns, header.duration_ns);
    assert_int_equal(profile->period, header.period);
}

static void assert_text(const struct batch *batch, uint32_t string, const char *expected)
{
    assert_string_equal((const char *)symbols_text(&batch->symbols, string).data, expected);
}

static void every_detail_of_a_frame_survives(void **state)
{
    (void)state;
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct stack_set set = {0};
    assert_true(symbols_init(&set.symbols, &arena));
    struct frame unnamed = {.address = 0x9a1b0, .address_kind = ADDRESS_FILE_OFFSET};
    unnamed.binary = text(&set, "libc.so.6");
    unnamed.build_id = text(&set, "beef");
    struct frame named = {.line = 12, .column = 3, .start_line = 10, .binary = unnamed.binary};
    named.name = text(&set, "f()");
    named.system_name = text(&set, "_Z1fv");
    named.file = text(&set, "f.cc");
    add(&set, call(&set, call(&set, TRIE_ROOT, unnamed), named), 1);

    struct batch batch;
    uint32_t stack = round_trip(&batch, &set)->samples.items[0].stack;
    const struct trie_node *nodes = batch.symbols.stacks.nodes.items;
    const struct frame *leaf = &batch.symbols.frames.items[nodes[stack].key];
    const struct frame *root = &batch.symbols.frames.items[nodes[nodes[stack].parent].key];
    assert_text(&batch, leaf->name, "f()");
    assert_text(&batch, leaf->system_name, "_Z1fv");
    assert_text(&batch, leaf->file, "f.cc");
    assert_text(&batch, leaf->binary, "libc.so.6");
    assert_true(leaf->line == 12 && leaf->column == 3 && leaf->start_line == 10);
    assert_text(&batch, root->name, "libc.so.6+0x9a1b0");
    assert_text(&batch, root->build_id, "beef");
    assert_true(root->address == 0x9a1b0 && root->address_kind == ADDRESS_FILE_OFFSET);
}

static void pgo_keeps_whole_locations_and_the_lines_of_callers(void **state)
{
    (void)state;
    static const struct {
        uint32_t keep;
        bool aggregate;
        const char *expected;
    } cases[] = {
        {1, false, "100; hash:5 10; serve:3 -2; route:4<serve:3 -1; hash:6 20; "},
        {2, true, "100; hash:0 route:4<serve:3 30; route:0<serve:3 main:1 -1; serve:0 main:2 -2; "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
        struct stack_set set;
        struct err err;
        make_calls(&arena, &set);
        assert_true(pgo_reduce(&set, cases[i].keep, cases[i].aggregate, &err));
        assert_string_equal(exported(&set), cases[i].expected);
    }
}

static void every_refused_allocation_is_reported(void **state)
{
    (void)state;
    for (long allowed = 0;; allowed++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
        struct buffer out = {.arena = &arena};
        struct stack_set set;
        struct err err;
        make_calls(&arena, &set);
        arena_fail_after(allowed);
        bool written = pgo_reduce(&set, 2, true, &err) && pprof_write(&out, &set, &header, &err);
        assert_int_equal(written, arena_fail_after(-1) >= 0);
        if (written)
            break;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_inlining_and_signs_survive),
        cmocka_unit_test(every_detail_of_a_frame_survives),
        cmocka_unit_test(pgo_keeps_whole_locations_and_the_lines_of_callers),
        cmocka_unit_test(every_refused_allocation_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
