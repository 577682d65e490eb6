#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/flags.h"

#include <cmocka.h>

static struct config {
    const char *format;
    bool loud;
    int64_t count;
    size_t cache_bytes;
    int64_t interval_ns;
    struct flag_list peers;
} config;

static const struct flag flags[] = {
    {"format", FLAG_STRING(struct config, format), "text", "Format.", .choices = "text|json"},
    {"loud", FLAG_BOOL(struct config, loud), "false", "Loud."},
    {"count", FLAG_INT(struct config, count), "1", "Count."},
    {"cache-size", FLAG_SIZE(struct config, cache_bytes), "1KiB", "Cache."},
    {"interval", FLAG_DURATION(struct config, interval_ns), "1m", "Interval."},
    {"peers", FLAG_LIST(struct config, peers), "a,b", "Peers."},
};

static struct arena arena;
static struct flag_result result;
static int file;

static int set_up(void **state)
{
    char path[64];
    arena = arena_with_limit(4 * MIB);
    file = memfd_create("config", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return clearenv() || setenv("FLARESTACK_CONFIG", path, 1);
}

static int tear_down(void **state)
{
    arena_release(&arena);
    return close(file);
}

/* Gives "" or the error. */
static const char *parse(const char *yaml, const char *line)
{
    static struct err err;
    struct flag_set set = {NULL, flags, COUNT_OF(flags), &config};
    struct flag_program program = {"test", "FILE...", "Tests.", NULL, &set, 1};
    assert_true(ftruncate(file, 0) == 0 && pwrite(file, yaml, strlen(yaml), 0) >= 0);
    char *words[16];
    int count = 0;
    for (struct bytes rest = bytes_of(line); rest.size;)
        words[count++] = arena_string(&arena, bytes_split(&rest, ' '));
    config = (struct config){0};
    return flags_parse(&arena, &program, count, words, &result, &err) ? "" : err.message;
}

static void the_strongest_source_wins(void **state)
{
    setenv("FLARESTACK_COUNT", "20", 1);
    setenv("FLARESTACK_CACHE_SIZE", "2KiB", 1);
    setenv("FLARESTACK_INTERVAL", "", 1);
    assert_string_equal(parse("count: 30\ncache_size: 3KiB\ninterval: 3s\nformat:\n", "--count 10"),
                        "");
    assert_int_equal(config.count, 10);
    assert_int_equal(config.cache_bytes, 2 * KIB);
    assert_int_equal(config.interval_ns, 3 * NS_PER_SECOND);
    assert_string_equal(config.format, "text");
}

static void a_list_comes_from_one_source(void **state)
{
    assert_string_equal(parse("peers: [x, 'y,z']", ""), "");
    assert_int_equal(config.peers.count, 3);
    assert_string_equal(parse("peers: [x]", "--peers c,d --peers=e"), "");
    assert_int_equal(config.peers.count, 3);
    assert_string_equal(config.peers.items[0], "c");
}

static void arguments_mix_with_flags(void **state)
{
    assert_string_equal(parse("", "one --loud - -- --help"), "");
    assert_true(config.loud && !result.help);
    assert_int_equal(result.arguments.count, 3);
    assert_string_equal(result.arguments.items[2], "--help");
    assert_string_equal(parse("loud: yes", "--loud=false"), "");
    assert_false(config.loud);
    assert_string_equal(parse("", "--nonsense --help"), "");
    assert_true(result.help);
}

static void a_mistake_names_its_source(void **state)
{
    static const char *const cases[][3] = {
        {"", "--cahce-size 1", "unknown flag --cahce-size; did you mean --cache-size?"},
        {"", "-count 1", "did you mean --count?"},
        {"", "--count --loud", "--count needs a value"},
        {"", "--count -1", "--count: \"-1\" is not a whole number"},
        {"", "--format xml", "not one of text|json"},
        {"", "--config /nonexistent/x", "--config /nonexistent/x: No such file"},
        {"count: 1\nintervall: 1s", "",
         "line 2: unknown setting intervall; did you mean interval?"},
        {"cache-size: 1\ncache_size: 2", "", "twice"},
        {"count: [1]", "", "one plain value"},
        {"interval: 5", "", "interval: \"5\" is not a duration"},
        {"- count", "", "expected lines like"},
        {"count: '1", "", "line "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *message = parse(cases[i][0], cases[i][1]);
        if (!strstr(message, cases[i][2]))
            fail_msg("wanted %s, got \"%s\"", cases[i][2], message);
    }
    setenv("FLARESTACK_LOUD", "maybe", 1);
    assert_string_equal(parse("", ""), "FLARESTACK_LOUD: \"maybe\" is neither true nor false");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_strongest_source_wins, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_list_comes_from_one_source, set_up, tear_down),
        cmocka_unit_test_setup_teardown(arguments_mix_with_flags, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_mistake_names_its_source, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
