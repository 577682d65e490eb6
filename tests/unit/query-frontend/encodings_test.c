/* Flame graphs, DOT and heatmaps as Pyroscope's clients get them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/formats/dot_write.h"
#include "common/net/message.h"
#include "common/profile/tree_builder.h"
#include "proto/querier/v1/querier.pb-c.h"
#include "services/query-frontend/pyroscope/flame.h"
#include "services/query-frontend/pyroscope/heatmap.h"
#include "services/query-frontend/pyroscope/viewed_file.h"

#include <cmocka.h>

static const struct profile_type counts = {.sample_type = BYTES_INIT("contentions"),
                                           .sample_unit = BYTES_INIT("count")};

/* "a;b 2,c 3" */
static struct tree tree_of(struct arena *arena, const char *text)
{
    struct tree_builder builder;
    struct tree tree;
    struct err err;
    assert_true(tree_builder_init(&builder, arena));
    for (struct bytes lines = bytes_of(text); lines.size;) {
        struct bytes number = bytes_split(&lines, ',');
        uint32_t name, node = TRIE_ROOT;
        int64_t value;
        for (struct bytes stack = bytes_split(&number, ' '); stack.size;)
            assert_true(intern_add(&builder.names, bytes_split(&stack, ';'), &name) &&
                        trie_child(&builder.paths, node, name, &node));
        assert_true(bytes_to_i64(number, &value) && tree_builder_add(&builder, node, value));
    }
    assert_true(tree_builder_finish(&builder, 0, arena, &tree, &err));
    return tree;
}

static const char *json_of_flame(struct arena *arena, const struct flame *flame)
{
    struct buffer out = {.arena = arena};
    flame_put_json(&out, flame, &counts);
    return arena_string(arena, buffer_bytes(&out));
}

static const char *json_of_tree(struct arena *arena, struct tree tree)
{
    struct flame flame;
    struct err err;
    assert_true(flame_of_tree(arena, &tree, 0, &flame, &err));
    return json_of_flame(arena, &flame);
}

static void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("%s\nlacks %s", text, part);
}

static void gaps_count_from_the_previous_node_of_the_level(void **state)
{
    (void)state;
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    assert_holds(
        json_of_tree(&arena, tree_of(&arena, "a 1,a;x 2,b 4,c 8,c;x 16, 32")),
        "{\"names\":[\"total\",\"c\",\"x\",\"b\",\"a\"],\"levels\":[[0,63,32,0],"
        "[32,3,1,4,0,4,4,3,0,24,8,1],[33,2,2,2,12,16,16,2]],\"numTicks\":63,\"maxSelf\":32}");
}

static void each_side_of_a_diff_has_its_own_gaps(void **state)
{
    (void)state;
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct tree left = tree_of(&arena, "a 1,b;x 2"), right = tree_of(&arena, "b 4,b;x 8");
    struct flame flame;
    struct err err;
    assert_true(flame_of_diff(&arena, &left, &right, 0, &flame, &err));
    assert_holds(
        json_of_flame(&arena, &flame),
        "[[0,3,0,0,12,0,0],[0,1,1,0,0,0,3,0,2,0,0,12,4,1],[1,2,2,4,8,8,2]],\"numTicks\":15");

    left = tree_of(&arena, "a 9223372036854775807");
    assert_false(flame_of_diff(&arena, &left, &right, 0, &flame, &err));
    assert_int_equal(err.code, ERR_LIMIT);
}

static struct tree tree_of_file(struct arena *arena, const char *content)
{
    struct viewed_file file;
    struct tree tree = {0};
    struct err err;
    if (!viewed_file_read(&file, arena, bytes_of(content), &decode_limits_default, &err) ||
        !viewed_file_tree(&file, file.types.items, &tree, &err))
        fail_msg("%s", err.message);
    return tree;
}

static void any_flame_graph_reads_back(void **state)
{
    (void)state;
    uint64_t dice = 1;
    for (int round = 0; round < 200; round++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
        struct buffer stacks = {.arena = &arena};
        for (int i = 0; i < round; i++) {
            dice = dice * 6364136223846793005 + 1442695040888963407;
            for (unsigned depth = 0; depth < dice >> 61; depth++)
                buffer_printf(&stacks, "%c;", "ab\"\\"[dice >> (32 + 2 * depth) & 3]);
            buffer_printf(&stacks, " %d,", i + 1);
        }
        const char *json =
            json_of_tree(&arena, tree_of(&arena, arena_string(&arena, buffer_bytes(&stacks))));
        assert_string_equal(json_of_tree(&arena, tree_of_file(&arena, json)), json);
    }
}

static void samples_in_a_flame_graph_become_time(void **state)
{
    (void)state;
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct tree tree = tree_of_file(
        &arena, "{\"metadata\":{\"units\":\"samples\",\"sampleRate\":100},\"flamebearer\":"
                "{\"levels\":[[0,3,0,0],[0,3,3,1]],\"names\":[\"total\",\"a\"]}}");
    assert_int_equal(tree.nodes[0].total, 30 * NS_PER_MS);
}

static const char *dot_of(struct arena *arena, const char *stacks, size_t max_nodes)
{
    struct tree tree = tree_of(arena, stacks);
    struct buffer out = {.arena = arena};
    struct err err;
    assert_true(dot_write(&out, &tree, &counts, max_nodes, &err));
    return arena_string(arena, buffer_bytes(&out));
}

static void dot_counts_recursion_once_and_bridges_what_it_leaves_out(void **state)
{
    (void)state;
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    const char *dot = dot_of(&arena, "f;g;f;g 10,f 10", 0);
    assert_holds(dot, "N1 [label=\"f\\n10 (50.00%)\\nof 20 (100.00%)\"");
    assert_holds(dot, "N2 [label=\"g\\n10 (50.00%)\"");
    assert_holds(dot, "N1 -> N2 [label=\" 10\"");

    assert_holds(dot_of(&arena, "a&b\"\\\n 1", 0), "[label=\"a&amp;b\\\"\\\\ \\n1 ");

    dot = dot_of(&arena, "main;a;z 5,main;b;z 5,main 10", 2);
    assert_holds(dot, "Showing 2 of 4 functions");
    assert_holds(dot, "N1 -> N2 [label=\" 10\" weight=50 penwidth=3.5 style=dotted]");
}

static void a_heatmap_spans_all_64_bits(void **state)
{
    (void)state;
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct event events[] = {
        {{9 * NS_PER_MS}, INT64_MIN}, {{10 * NS_PER_MS + 1}, INT64_MAX}, {{11 * NS_PER_MS}, 1}};
    struct event_result result = {events, COUNT_OF(events), &(struct labels){0}, 1};
    struct buffer out = {.arena = &arena};
    struct err err;
    assert_true(heatmap_put(&out, &result, &(struct heatmap_options){10, 5}, &err));
    Querier__V1__SelectHeatmapResponse *response = message_unpack(
        &arena, &querier__v1__select_heatmap_response__descriptor, buffer_bytes(&out), &err);
    assert_int_equal(response->series[0]->n_slots, 2);
    Types__V1__HeatmapSlot **slots = response->series[0]->slots;
    assert_true(slots[0]->timestamp == 10 && slots[1]->timestamp == 15);
    assert_true(slots[0]->counts[0] == 1 && slots[0]->counts[HEATMAP_CELLS - 1] == 1);
    assert_int_equal(slots[1]->counts[HEATMAP_CELLS / 2], 1);
}

static void every_refused_allocation_is_reported(void **state)
{
    (void)state;
    for (long allowed = 0;; allowed++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
        struct tree tree = tree_of(&arena, "a;b 1,a;c 2,d 3");
        struct bytes json = bytes_of(json_of_tree(&arena, tree));
        struct buffer out = {.arena = &arena};
        struct viewed_file file;
        struct flame flame;
        struct err err;
        arena_fail_after(allowed);
        bool done = viewed_file_read(&file, &arena, json, &decode_limits_default, &err) &&
                    viewed_file_tree(&file, file.types.items, &tree, &err) &&
                    flame_of_diff(&arena, &tree, &tree, 2, &flame, &err) &&
                    flame_put_tree(&out, &tree, 2, &err) &&
                    dot_write(&out, &tree, &counts, 2, &err);
        assert_int_equal(done, arena_fail_after(-1) >= 0);
        if (done)
            break;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gaps_count_from_the_previous_node_of_the_level),
        cmocka_unit_test(each_side_of_a_diff_has_its_own_gaps),
        cmocka_unit_test(any_flame_graph_reads_back),
        cmocka_unit_test(samples_in_a_flame_graph_become_time),
        cmocka_unit_test(dot_counts_recursion_once_and_bridges_what_it_leaves_out),
        cmocka_unit_test(a_heatmap_spans_all_64_bits),
        cmocka_unit_test(every_refused_allocation_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
