#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/formats/wire.h"
#include "scraper/convert.h"
#include "tests/unit/support/batch_text.h"

struct rig {
    struct budget budget;
    struct arena arena;
    struct profile_config config;
    struct history history;
    struct conversion conversion;
    struct batch batch;
    struct err err;
    uint64_t vdso;
    uint64_t duration_ns;
};

/* A letter of `stack` is a function, leaf first. A capital is inlined into the letter after it. */
struct entry {
    const char *stack;
    int64_t allocated;
    int64_t live;
    int64_t size_label;
};

#define SCRAPE(rig, ...) scrape(rig, heap(rig, (const struct entry[]){__VA_ARGS__, {NULL}}))

enum {
    ALLOC = 27,
    INUSE,
    UNIT,
    VDSO
}; /* Strings, after the empty one and the letters. */

static void put_numbers(struct buffer *out, uint32_t field, uint64_t first, uint64_t second)
{
    size_t mark = wire_begin(out, field);
    wire_put_varint(out, 1, first);
    wire_put_varint(out, 2, second);
    wire_end(out, mark);
}

/* Each sample gets locations of its own, so that their IDs differ from file to file. */
static void put_entry(struct buffer *out, const struct entry *entry, uint64_t *location_count)
{
    uint64_t first = *location_count + 1;
    for (const char *c = entry->stack; *c; c++) {
        size_t mark = wire_begin(out, 4);
        wire_put_varint(out, 1, ++*location_count);
        for (; *c < 'a'; c++)
            put_numbers(out, 4, (uint64_t)*c - 'A' + 1, 1);
        put_numbers(out, 4, (uint64_t)*c - 'a' + 1, 1);
        wire_end(out, mark);
    }
    size_t mark = wire_begin(out, 2);
    for (uint64_t id = first; id <= *location_count; id++)
        wire_put_varint(out, 1, id);
    size_t values = wire_begin(out, 2);
    buffer_varint(out, (uint64_t)entry->allocated);
    buffer_varint(out, (uint64_t)entry->live);
    wire_end(out, values);
    if (entry->size_label) {
        size_t label = wire_begin(out, 3);
        wire_put_varint(out, 1, UNIT);
        wire_put_varint(out, 3, (uint64_t)entry->size_label);
        wire_end(out, label);
    }
    wire_end(out, mark);
}

static struct bytes heap(struct rig *rig, const struct entry *entries)
{
    static const char *const words[] = {"alloc_space", "inuse_space", "bytes", "[vdso]"};
    struct buffer out = {&rig->arena};
    put_numbers(&out, 1, ALLOC, UNIT);
    put_numbers(&out, 1, INUSE, UNIT);
    wire_put_bytes(&out, 6, BYTES(""));
    for (unsigned letter = 'a'; letter <= 'z'; letter++) {
        wire_put_bytes(&out, 6, (struct bytes){&(uint8_t){(uint8_t)letter}, 1});
        put_numbers(&out, 5, letter - 'a' + 1, letter - 'a' + 1);
    }
    for (size_t i = 0; i < COUNT_OF(words); i++)
        wire_put_bytes(&out, 6, bytes_of(words[i]));
    size_t mapping = wire_begin(&out, 3);
    wire_put_varint(&out, 1, 1);
    wire_put_varint(&out, 2, rig->vdso);
    wire_put_varint(&out, 5, VDSO);
    wire_end(&out, mapping);
    wire_put_varint(&out, 10, rig->duration_ns);
    for (uint64_t location_count = 0; entries->stack; entries++)
        put_entry(&out, entries, &location_count);
    return buffer_bytes(&out);
}

static bool convert(struct rig *rig, struct bytes file)
{
    rig->conversion = (struct conversion){
        .body = file,
        .config = &rig->config,
        .type_name = "memory",
        .timed = rig->duration_ns > 0,
        .interval_ns = NS_PER_SECOND,
        .answered_ns = rig->conversion.answered_ns + 10 * NS_PER_SECOND,
        .limit_bytes = MIB,
    };
    return convert_scrape(&rig->conversion, &rig->history, &rig->batch, &rig->err);
}

/* The samples of the profile that adds up, or the error. */
static const char *scrape(struct rig *rig, struct bytes file)
{
    assert_true(batch_init(&rig->batch, &rig->arena));
    if (!convert(rig, file))
        return rig->err.message;
    VEC_EACH(profile, &rig->batch.profiles)
        if ((*profile)->types[0].kind == TYPE_DELTA)
            return profile_to_text(&rig->batch, *profile);
    return "";
}

static int setup(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    rig->budget.limit_bytes = 256 * MIB;
    rig->arena = arena_with_budget(&rig->budget, SIZE_MAX);
    rig->config.cumulative = true;
    return 0;
}

static int teardown(void **state)
{
    struct rig *rig = *state;
    history_clear(&rig->history, &rig->budget);
    arena_release(&rig->arena);
    assert_int_equal(budget_used(&rig->budget), 0);
    free(rig);
    return 0;
}

static void only_gains_are_sent_and_only_their_symbols_are_read(void **state)
{
    struct rig *rig = *state;
    assert_string_equal(SCRAPE(rig, {"ba", 10}, {"ca", 20}), "");
    assert_string_equal(SCRAPE(rig, {"da", 1}, {"ca", 20}, {"ba", 15}), "a;d 1 | a;b 5");
    assert_int_equal(rig->conversion.entry_count, 3);
    assert_int_equal(rig->conversion.changed_count, 2);
    uint32_t id;
    assert_false(intern_find(&rig->batch.symbols.strings, BYTES("c"), &id));
    assert_int_equal(rig->batch.profiles.items[0]->time_ns, 10 * NS_PER_SECOND);
    assert_int_equal(rig->batch.profiles.items[0]->duration_ns, 10 * NS_PER_SECOND);
}

static void the_live_heap_is_sent_whole_from_the_first_scrape_on(void **state)
{
    struct rig *rig = *state;
    for (int i = 0; i < 2; i++) {
        SCRAPE(rig, {"a", 10, 4});
        const struct profile *live = rig->batch.profiles.items[rig->batch.profiles.count - 1];
        assert_int_equal(live->types[0].kind, TYPE_SNAPSHOT);
        assert_string_equal(profile_to_text(&rig->batch, live), "a 4");
    }
}

static void an_entry_is_its_frames_and_labels_however_the_file_puts_them(void **state)
{
    struct rig *rig = *state;
    SCRAPE(rig, {"cba", 10}, {"cba", 5}, {"abc", 1}, {"d", 7, 0, 16}, {"d", 9, 0, 32});
    assert_string_equal(SCRAPE(rig, {"CBa", 17}, {"abc", 1}, {"d", 9, 0, 32}, {"d", 8, 0, 16}),
                        "a;b;c 2 | d 1");
    assert_false(rig->conversion.restarted);
}

static void a_restart_counts_in_full(void **state)
{
    struct rig *rig = *state;
    SCRAPE(rig, {"a", 10}, {"b", 10});
    assert_string_equal(SCRAPE(rig, {"a", 9}, {"b", 500}), "a 9 | b 500");
    assert_string_equal(SCRAPE(rig, {"b", 600}), "b 600");
    rig->vdso = 0x7000;
    assert_string_equal(SCRAPE(rig, {"b", 601}), "b 1");
    rig->vdso = 0x9000;
    assert_string_equal(SCRAPE(rig, {"b", 602}), "b 602");
    assert_true(rig->conversion.restarted);
}

static void one_odd_entry_among_many_is_no_restart(void **state)
{
    struct rig *rig = *state;
    struct entry entries[201] = {0};
    for (int i = 0; i < 200; i++)
        entries[i] = (struct entry){"a", 100, 0, i + 1};
    scrape(rig, heap(rig, entries));
    entries[0].allocated = 99;
    entries[1].allocated = 103;
    assert_string_equal(scrape(rig, heap(rig, entries)), "a 3");
}

static void a_failed_scrape_loses_nothing(void **state)
{
    struct rig *rig = *state;
    SCRAPE(rig, {"a", 10});
    assert_non_null(strstr(SCRAPE(rig, {"a", -1}), "cumulative: false"));
    assert_non_null(strstr(SCRAPE(rig, {"a", INT64_MAX}, {"a", 1}), "overflows"));
    struct bytes file = heap(rig, (const struct entry[]){{"a", 25, 1}, {NULL}});
    for (long allowed = 0;; allowed++) {
        assert_true(batch_init(&rig->batch, &rig->arena));
        arena_fail_after(allowed);
        bool converted = convert(rig, file);
        arena_fail_after(-1);
        if (converted)
            break;
        assert_int_equal(rig->batch.profiles.count, 0);
    }
    assert_string_equal(profile_to_text(&rig->batch, rig->batch.profiles.items[0]), "a 15");
}

static void a_difference_that_go_took_is_not_taken_again(void **state)
{
    struct rig *rig = *state;
    rig->duration_ns = 1; /* As good as none. */
    assert_string_equal(SCRAPE(rig, {"a", 10}), "");
    rig->duration_ns = NS_PER_SECOND;
    for (int i = 0; i < 2; i++)
        assert_string_equal(SCRAPE(rig, {"a", 10, -4}), "a 10");
    assert_int_equal(rig->batch.profiles.count, 1);
    assert_non_null(rig->conversion.note);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_gains_are_sent_and_only_their_symbols_are_read),
        TEST(the_live_heap_is_sent_whole_from_the_first_scrape_on),
        TEST(an_entry_is_its_frames_and_labels_however_the_file_puts_them),
        TEST(a_restart_counts_in_full),
        TEST(one_odd_entry_among_many_is_no_restart),
        TEST(a_failed_scrape_loses_nothing),
        TEST(a_difference_that_go_took_is_not_taken_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
