/* Building, merging, cutting and comparing trees. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/profile/tree_builder.h"

#include <cmocka.h>

#define ARENA SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB)

static void add(struct tree_builder *builder, const char *stack, __int128 value)
{
    uint32_t name, node = TRIE_ROOT;
    for (struct bytes rest = bytes_of(stack); rest.size;)
        assert_true(intern_add(&builder->names, bytes_split(&rest, ';'), &name) &&
                    trie_child(&builder->paths, node, name, &node));
    assert_true(tree_builder_add(builder, node, value));
}

/* From "a;b=2 c=3". */
static void fill(struct arena *arena, struct tree_builder *builder, const char *text)
{
    assert_true(tree_builder_init(builder, arena));
    for (struct bytes rest = bytes_of(text); rest.size;) {
        struct bytes item = bytes_split(&rest, ' ');
        const char *stack = arena_string(arena, bytes_split(&item, '='));
        int64_t value;
        assert_true(bytes_to_i64(item, &value));
        add(builder, stack, value);
    }
}

static struct tree finish(struct arena *arena, struct tree_builder *builder, int64_t divisor)
{
    struct tree tree;
    struct err err;
    assert_true(tree_builder_finish(builder, divisor, arena, &tree, &err));
    return tree;
}

static struct tree tree_of(struct arena *arena, const char *text)
{
    struct tree_builder builder;
    fill(arena, &builder, text);
    return finish(arena, &builder, 0);
}

static void add_run(struct tree_builder *builder, struct tree tree)
{
    struct tree_run run;
    assert_true(tree_run_init(&run, &builder->runs, tree.node_count, tree.name_count, 100));
    for (uint32_t i = 1; i < tree.name_count; i++)
        tree_run_add_name(&run, tree.names[i]);
    for (const struct tree_node *node = tree.nodes; run.node_count < tree.node_count; node++) {
        run.nodes[run.node_count++] = (struct run_node){node->name, node->depth, node->self};
        run.weight |= (uint64_t)llabs(node->self);
    }
    assert_true(tree_builder_add_run(builder, run));
}

/* Each node in order, as its depth in dots, its name, self and total. */
static const char *show(struct arena *arena, const struct tree *tree)
{
    struct buffer out = {.arena = arena};
    for (const struct tree_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
        buffer_printf(&out, "%s%.*s%s=%ld/%ld", node == tree->nodes ? "" : " ", (int)node->depth,
                      "........", tree->names[node->name].data, node->self, node->total);
    return arena_string(arena, buffer_bytes(&out));
}

static void siblings_are_in_name_order_and_empty_subtrees_go(void **state)
{
    ARENA;
    struct tree tree = tree_of(&arena, "c=3 a;b=2 a=1 z;y=5 z;y=-5 =4 n;p=7 n;q=-7");
    assert_string_equal(show(&arena, &tree),
                        "=4/10 .a=1/3 ..b=2/2 .c=3/3 .n=0/0 ..p=7/7 ..q=-7/-7");
    assert_int_equal(tree.nodes[1].end, 3);
}

static void merging_encoded_trees_adds_them_up(void **state)
{
    ARENA;
    struct tree_builder sum, part;
    fill(&arena, &sum, "b;x=1 a=2");
    fill(&arena, &part, "a;x=10 b;x=20 =5");
    struct buffer encoded = {.arena = &arena};
    struct err err;
    add_run(&part, tree_of(&arena, "a;w=100 c=200"));
    assert_true(tree_builder_encode(&part, &encoded));
    assert_true(tree_builder_merge(&sum, buffer_bytes(&encoded), &err));
    struct tree tree = finish(&arena, &sum, 0);
    assert_string_equal(show(&arena, &tree),
                        "=5/338 .a=2/112 ..w=100/100 ..x=10/10 .b=0/21 ..x=21/21 .c=200/200");

    for (size_t size = 0; size < encoded.size; size++) {
        assert_false(tree_builder_merge(&sum, (struct bytes){encoded.data, size}, &err));
        assert_int_equal(err.code, ERR_INVALID);
    }
}

static void overflow_depends_on_the_result_and_not_on_the_order(void **state)
{
    ARENA;
    struct tree_builder builder;
    fill(&arena, &builder, "a=9223372036854775807 a=9223372036854775807 a=-9223372036854775807");
    assert_true(finish(&arena, &builder, 0).nodes[0].total == INT64_MAX);

    for (int i = 0; i < 2; i++) {
        struct tree tree;
        struct err err;
        fill(&arena, &builder, i ? "a=9223372036854775807 a=1" : "a=9223372036854775807 b=1");
        assert_false(tree_builder_finish(&builder, 0, &arena, &tree, &err));
        assert_int_equal(err.code, ERR_LIMIT);
    }
}

static void a_mean_is_rounded_so_that_its_parts_add_up(void **state)
{
    ARENA;
    struct tree_builder builder;
    fill(&arena, &builder, "a=1 b=1 c=1 d=1 e=1 f=1");
    assert_int_equal(finish(&arena, &builder, 3).nodes[0].total, 2);

    fill(&arena, &builder, "");
    add(&builder, "wide", (__int128)INT64_MAX * 3600000);
    assert_true(finish(&arena, &builder, 3600000).nodes[1].self == INT64_MAX);
}

static void what_is_cut_becomes_other(void **state)
{
    ARENA;
    struct tree tree = tree_of(&arena, "a;x=5 a;y=1 a;z=1 other=6 b=1"), cut;
    struct err err;
    assert_true(tree_truncate(&arena, &tree, 3, TREE_TIES_CUT, &cut, &err));
    assert_string_equal(show(&arena, &cut),
                        "=0/14 .a=0/7 ..x=5/5 ..other=2/2 .other=6/6 .other=1/1");
    assert_int_not_equal(cut.nodes[4].name, cut.other);
    assert_int_equal(cut.nodes[5].name, cut.other);

    assert_true(tree_truncate(&arena, &tree, 4, TREE_TIES_STAY, &cut, &err));
    assert_string_equal(show(&arena, &cut), show(&arena, &tree));
}

/* With an odd seed, some values are negative. */
static void add_random(struct tree_builder *builder, uint64_t seed, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        uint64_t r = hash_u64(i, seed);
        char stack[] = {(char)('a' + r % 3),      ';', (char)('a' + r / 3 % 4), ';',
                        (char)('a' + r / 12 % 5), '\0'};
        stack[1 + 2 * (r / 60 % 3)] = '\0';
        add(builder, stack, (int64_t)(r / 180 % 5) - (int64_t)(seed % 2));
    }
}

static void runs_add_up_as_paths_do(void **state)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        ARENA;
        struct tree_builder runs, paths, part;
        fill(&arena, &runs, "");
        fill(&arena, &paths, "");
        for (uint64_t i = 0; i <= seed % 40; i++) {
            fill(&arena, &part, "");
            add_random(&part, seed * 100 + i, hash_u64(i, seed) % 30);
            add_random(&paths, seed * 100 + i, hash_u64(i, seed) % 30);
            add_run(&runs, finish(&arena, &part, 0));
        }
        int64_t divisor = (int64_t)(seed % 4);
        struct tree got = finish(&arena, &runs, divisor),
                    expected = finish(&arena, &paths, divisor);
        assert_string_equal(show(&arena, &got), show(&arena, &expected));
    }
}

static void a_folded_run_truncates_as_the_whole_one_does(void **state)
{
    size_t folded_count = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        ARENA;
        struct tree_builder paths, run;
        struct tree cuts[2];
        struct err err;
        fill(&arena, &paths, "");
        fill(&arena, &run, "");
        add_random(&paths, seed, 20 + seed);
        struct tree whole = finish(&arena, &paths, 0);
        add_run(&run, whole);
        run.max_nodes = 1 + seed / 2 % 20;
        struct tree folded = finish(&arena, &run, 0);
        folded_count += folded.node_count < whole.node_count;
        enum tree_ties ties = seed % 3 ? TREE_TIES_STAY : TREE_TIES_CUT;
        assert_true(tree_truncate(&arena, &whole, run.max_nodes, ties, &cuts[0], &err));
        assert_true(tree_truncate(&arena, &folded, run.max_nodes, ties, &cuts[1], &err));
        assert_string_equal(show(&arena, &cuts[1]), show(&arena, &cuts[0]));
    }
    assert_true(folded_count > 50);
}

static void runs_that_might_overflow_are_added_wide(void **state)
{
    ARENA;
    struct tree_builder builder;
    fill(&arena, &builder, "");
    for (int i = 0; i < 4; i++)
        add_run(&builder, tree_of(&arena, "a=9223372036854775807"));
    assert_true(finish(&arena, &builder, 4).nodes[1].self == INT64_MAX);
}

static void any_cut_keeps_every_total(void **state)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        ARENA;
        struct tree_builder builder;
        fill(&arena, &builder, "");
        add_random(&builder, seed, 60);
        struct tree tree = finish(&arena, &builder, 0), cut;
        size_t limit = 1 + seed % 40, kept = 0;
        struct err err;
        assert_true(tree_truncate(&arena, &tree, limit, TREE_TIES_CUT, &cut, &err));
        for (uint32_t i = 0, source = 0; i < cut.node_count; i++) {
            if (cut.other && cut.nodes[i].name == cut.other)
                continue;
            while (tree.nodes[source].depth != cut.nodes[i].depth ||
                   tree.nodes[source].name != cut.nodes[i].name)
                source = tree.nodes[source].end;
            assert_true(cut.nodes[i].total == tree.nodes[source].total);
            assert_true(cut.nodes[i].self == tree.nodes[source++].self);
            kept++;
        }
        assert_in_range(kept, 1, limit + 1);
        if (seed % 2 == 0)
            assert_int_equal(kept, MIN(limit + 1, tree.node_count));
    }
}

static void a_diff_has_the_paths_of_both_sides(void **state)
{
    ARENA;
    struct tree left = tree_of(&arena, "a;b=2 c=3"), right = tree_of(&arena, "a;a=9 b=1");
    struct tree_diff diff;
    struct err err;
    assert_true(tree_diff(&arena, &left, &right, 0, TREE_TIES_CUT, &diff, &err));
    assert_string_equal(show(&arena, &diff.left), "=0/5 .a=0/2 ..a=0/0 ..b=2/2 .b=0/0 .c=3/3");
    assert_string_equal(show(&arena, &diff.right), "=0/10 .a=0/9 ..a=9/9 ..b=0/0 .b=1/1 .c=0/0");

    assert_true(tree_diff(&arena, &left, &right, 2, TREE_TIES_CUT, &diff, &err));
    assert_string_equal(show(&arena, &diff.left), "=0/5 .a=0/2 ..a=0/0 ..other=2/2 .other=3/3");
    assert_string_equal(show(&arena, &diff.right), "=0/10 .a=0/9 ..a=9/9 ..other=0/0 .other=1/1");
}

static void depth_costs_no_stack(void **state)
{
    ARENA;
    struct tree_builder builder;
    fill(&arena, &builder, "f=1");
    uint32_t node = TRIE_ROOT;
    for (int i = 0; i < 200000; i++)
        assert_true(trie_child(&builder.paths, node, 1, &node));
    assert_true(tree_builder_add(&builder, node, 2));
    struct tree tree = finish(&arena, &builder, 0);
    struct tree_diff diff;
    struct err err;
    assert_true(tree_diff(&arena, &tree, &tree, 100000, TREE_TIES_CUT, &diff, &err));
    assert_int_equal(diff.left.node_count, 100002);
    assert_int_equal(diff.right.nodes[0].total, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(siblings_are_in_name_order_and_empty_subtrees_go),
        cmocka_unit_test(merging_encoded_trees_adds_them_up),
        cmocka_unit_test(overflow_depends_on_the_result_and_not_on_the_order),
        cmocka_unit_test(a_mean_is_rounded_so_that_its_parts_add_up),
        cmocka_unit_test(what_is_cut_becomes_other),
        cmocka_unit_test(runs_add_up_as_paths_do),
        cmocka_unit_test(a_folded_run_truncates_as_the_whole_one_does),
        cmocka_unit_test(runs_that_might_overflow_are_added_wide),
        cmocka_unit_test(any_cut_keeps_every_total),
        cmocka_unit_test(a_diff_has_the_paths_of_both_sides),
        cmocka_unit_test(depth_costs_no_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
