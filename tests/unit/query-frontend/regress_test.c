#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/profile/tree_builder.h"
#include "services/query-frontend/regress/compare.h"
#include "services/query-frontend/regress/onsets.h"
#include "services/query-frontend/regress/prometheus.h"
#include "services/query-frontend/regress/student.h"

#include <cmocka.h>

#define WINDOWS 12
#define WEB "serve;net/http.HandlerFunc.ServeHTTP;"
#define SEARCH WEB "search;"
#define CART WEB "cart;"

/* A stack's mean samples in a cell of each side. */
struct row {
    const char *stack;
    double base;
    double head;
};

static const struct row shop[] = {
    {SEARCH "query", 1000, 1000},
    {SEARCH "query;parse", 2000, 2000},
    {SEARCH "query;plan", 1500, 1500},
    {SEARCH "rank", 5000, 5000},
    {SEARCH "render;escape", 2500, 2500},
    {CART "price", 3000, 3000},
    {CART "render;escape", 1500, 1500},
    {CART "sign;crypto/sha256.Sum256", 300, 300},
    {CART "sign;crypto/sha256.Sum256;crypto/sha256.block", 1700, 1700},
    {"serve;read", 700, 700},
    {"tick", 800, 800},
};

struct scene {
    struct arena arena;
    struct row rows[32];
    size_t row_count;
    uint32_t pods[SIDES];
    double (*factor)(const char *stack, int side, uint32_t pod, uint32_t window);
    struct compare_options options;
    unsigned short random[3];

    struct outline outline;
    struct panel panels[SIDES];
    struct comparison result;
};

static int set_up(void **state)
{
    struct scene *s = *state = malloc(sizeof *s);
    *s = (struct scene){arena_with_limit(GIB),
                        .row_count = COUNT_OF(shop),
                        {6, 6},
                        .options = {"count", 0.0025, COMPARE_FALSE_RATE, true},
                        {1, 2, 3}};
    memcpy(s->rows, shop, sizeof shop);
    return 0;
}

static int tear_down(void **state)
{
    arena_release(&((struct scene *)*state)->arena);
    free(*state);
    return 0;
}

static void scale(struct scene *s, const char *part, double factor)
{
    for (size_t i = 0; i < s->row_count; i++)
        s->rows[i].head *= strstr(s->rows[i].stack, part) ? factor : 1;
}

static void add(struct scene *s, const char *stack, double base, double head)
{
    s->rows[s->row_count++] = (struct row){stack, base, head};
}

static struct tree tree_of(struct scene *s, const double *values)
{
    struct tree_builder builder;
    struct tree tree;
    struct err err;
    assert_true(tree_builder_init(&builder, &s->arena));
    for (size_t i = 0; i < s->row_count; i++) {
        uint32_t node = TRIE_ROOT, name;
        for (struct bytes rest = bytes_of(s->rows[i].stack); rest.size;)
            assert_true(intern_add(&builder.names, bytes_split(&rest, ';'), &name) &&
                        trie_child(&builder.paths, node, name, &node));
        assert_true(tree_builder_add(&builder, node, (int64_t)values[i]));
    }
    assert_true(tree_builder_finish(&builder, 0, &s->arena, &tree, &err));
    return tree;
}

static double draw(struct scene *s, double mean)
{
    double normal = sqrt(-2 * log(1 - erand48(s->random))) * cos(2 * M_PI * erand48(s->random));
    return fmax(round(mean + normal * sqrt(mean + pow(0.02 * mean, 2))), 0);
}

static void fill(struct scene *s, uint32_t windows)
{
    double values[SIDES][COUNT_OF(s->rows)];
    struct err err;
    for (size_t i = 0; i < s->row_count; i++) {
        values[BASE][i] = 100 * s->rows[i].base;
        values[HEAD][i] = 100 * s->rows[i].head;
    }
    struct tree base = tree_of(s, values[BASE]), head = tree_of(s, values[HEAD]);
    assert_true(outline_make(&s->arena, &base, &head, 100, &s->outline, &err));
    for (int side = 0; side < SIDES; side++) {
        s->panels[side] = (struct panel){&s->arena, s->outline.node_count, windows, PANEL_MAX_PODS};
        for (uint32_t i = 0; i < s->pods[side] * windows; i++) {
            for (size_t k = 0; k < s->row_count; k++) {
                const struct row *row = &s->rows[k];
                double factor =
                    s->factor ? s->factor(row->stack, side, i / windows, i % windows) : 1;
                values[0][k] = draw(s, factor * (side ? row->head : row->base));
            }
            struct tree tree = tree_of(s, values[0]);
            double *cell = panel_cell_for(&s->panels[side], i / windows, i % windows);
            cell[s->outline.node_count] = 1000;
            assert_true(outline_count(&s->arena, &s->outline, &tree, cell, &err));
        }
    }
}

/* The functions that are named, with a space after each. */
static const char *compare(struct scene *s)
{
    struct err err;
    struct buffer names = {.arena = &s->arena};
    fill(s, WINDOWS);
    assert_true(compare_panels(&s->arena, &s->outline, s->panels, &s->options, &s->result, &err));
    VEC_EACH(growth, &s->result.growths)
        buffer_printf(&names, "%s ",
                      growth->node
                          ? (const char *)s->outline.names[s->outline.nodes[growth->node].name].data
                          : "*");
    buffer_byte(&names, '\0');
    return (const char *)names.data;
}

static void assert_increase(const struct scene *s, double wanted)
{
    const struct growth *growth = s->result.growths.items;
    double low = comparison_increase(&s->result, growth, growth->excess.low);
    double high = comparison_increase(&s->result, growth, growth->excess.high);
    assert_true(low < wanted && wanted < high && high - low < wanted);
}

static void student_agrees_with_the_tables(void **state)
{
    assert_float_equal(student_tail(1, 1), 0.25, 1e-6);
    assert_float_equal(student_tail(-2.228, 10), 0.975, 1e-4);
    assert_float_equal(student_tail(0, 7), 0.5, 1e-6);
    assert_float_equal(student_quantile(0.0005, 30), 3.646, 1e-3);
    assert_float_equal(student_quantile(0.025, 1e9), 1.960, 1e-3);
    assert_true(student_tail(1e200, 5) < 1e-100);
}

static void a_slower_leaf_is_named_and_not_its_callers(void **state)
{
    scale(*state, "parse", 1.1);
    assert_string_equal(compare(*state), "parse ");
    assert_increase(*state, 0.01);
}

static void a_slower_self_is_named_and_not_its_callees(void **state)
{
    ((struct scene *)*state)->rows[0].head *= 1.2;
    assert_string_equal(compare(*state), "query ");
}

static void a_function_that_calls_everything_more_is_named(void **state)
{
    scale(*state, "query", 1.2);
    assert_string_equal(compare(*state), "query ");
    assert_increase(*state, 0.045);
}

static void two_slower_siblings_are_both_named(void **state)
{
    scale(*state, "parse", 1.4);
    scale(*state, "plan", 1.4);
    assert_string_equal(compare(*state), "parse plan ");
}

static void a_shared_function_is_named_once(void **state)
{
    scale(*state, "escape", 1.1);
    assert_string_equal(compare(*state), "escape ");
    assert_increase(*state, 0.02);
}

static void the_caller_of_a_standard_library_is_named(void **state)
{
    scale(*state, "sha256", 1.5);
    assert_string_equal(compare(*state), "sign ");
}

static void a_new_function_is_named_and_not_what_it_calls(void **state)
{
    add(*state, CART "audit;escape", 0, 200);
    add(*state, CART "audit;write", 0, 300);
    assert_string_equal(compare(*state), "audit ");
}

static void a_dominant_function_can_get_slower_or_quicker(void **state)
{
    struct scene *s = *state;
    s->rows[3] = (struct row){SEARCH "rank", 60000, 90000};
    assert_string_equal(compare(s), "rank ");
    s->rows[3].head = 30000;
    assert_string_equal(compare(s), "");
}

static void a_shift_in_traffic_is_none_and_hides_none(void **state)
{
    scale(*state, "search", 0.6);
    scale(*state, "cart", 1.9);
    assert_string_equal(compare(*state), "");
    scale(*state, "parse", 1.15);
    assert_string_equal(compare(*state), "parse ");
}

static void a_fixed_cost_under_less_load_is_none(void **state)
{
    scale(*state, "serve", 0.5);
    assert_string_equal(compare(*state), "");
    scale(*state, "tick", 2);
    assert_string_equal(compare(*state), "tick ");
}

static void what_a_busier_machine_does_to_the_runtime_is_none(void **state)
{
    scale(*state, "rank", 0.5);
    add(*state, SEARCH "rank;runtime.asyncPreempt", 10, 2510);
    add(*state, "runtime.mcall;runtime.futex", 300, 600);
    assert_string_equal(compare(*state), "");
    add(*state, "serve;runtime.mallocgc", 300, 900);
    scale(*state, "", 2);
    assert_string_equal(compare(*state), "");
}

static double sick_pod(const char *stack, int side, uint32_t pod, uint32_t window)
{
    return side && pod == 1 && strstr(stack, "rank") ? 5 : 1;
}

static double spike(const char *stack, int side, uint32_t pod, uint32_t window)
{
    return side && window >= 3 && window < 6 && strstr(stack, "rank") ? 3 : 1;
}

static void a_sick_pod_or_a_spike_is_none_and_hides_none(void **state)
{
    struct scene *s = *state;
    for (int i = 0; i < 2; i++) {
        s->factor = i ? spike : sick_pod;
        s->rows[3].head = 5000;
        assert_string_equal(compare(s), "");
        s->rows[3].head = 5500;
        assert_string_equal(compare(s), "rank ");
    }
}

static double long_spike(const char *stack, int side, uint32_t pod, uint32_t window)
{
    return side && window < 10 && strstr(stack, "rank") ? 2 : 1;
}

static double drift(const char *stack, int side, uint32_t pod, uint32_t window)
{
    return strstr(stack, "rank") ? 1 + 0.02 * (side * WINDOWS + window) : 1;
}

static double uneven_pods(const char *stack, int side, uint32_t pod, uint32_t window)
{
    return strstr(stack, "rank") ? 1 + 0.1 * (pod + (uint32_t)side) : 1;
}

static void what_faded_drifted_or_differs_by_pod_is_none(void **state)
{
    struct scene *s = *state;
    double (*const factors[])(const char *, int, uint32_t, uint32_t) = {long_spike, drift,
                                                                        uneven_pods};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        s->factor = factors[i];
        assert_string_equal(compare(s), "");
    }
}

static void cost_that_only_moved_is_none(void **state)
{
    static const struct {
        const char *gone;
        struct row rows[3];
    } moves[] = {
        {"rank", {{SEARCH "order", 0, 5000}}},
        {"rank", {{SEARCH "score", 0, 3000}, {SEARCH "order", 0, 2000}}},
        {"rank", {{SEARCH "rank", 0, 2000}, {SEARCH "rank;extracted", 0, 3000}}},
        {"rank", {{SEARCH "wrapper;rank", 0, 5000}}},
        {"parse", {{SEARCH "query", 0, 2000}}},
        {"parse", {{SEARCH "render;lex", 0, 2000}}},
        {"query",
         {{SEARCH "ask", 0, 1000}, {SEARCH "ask;parse", 0, 2000}, {SEARCH "ask;plot", 0, 1500}}},
    };
    struct scene *s = *state;
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        memcpy(s->rows, shop, sizeof shop);
        s->row_count = COUNT_OF(shop);
        scale(s, moves[i].gone, 0);
        for (const struct row *row = moves[i].rows; row < moves[i].rows + 3 && row->stack; row++)
            add(s, row->stack, row->base, row->head);
        assert_string_equal(compare(s), "");
    }
}

static void a_renamed_function_is_held_to_its_old_cost(void **state)
{
    scale(*state, "rank", 0);
    add(*state, SEARCH "order", 0, 7000);
    assert_string_equal(compare(*state), "order ");
    assert_increase(*state, 0.1);
}

static void requests_tell_slower_from_busier(void **state)
{
    struct scene *s = *state;
    s->options.requests[BASE].total = s->options.requests[HEAD].total = 1000;
    scale(s, "cart", 1.5);
    assert_string_equal(compare(s), "cart ");
    scale(s, "search", 0.9);
    assert_string_equal(compare(s), "");

    memcpy(s->rows, shop, sizeof shop);
    scale(s, "", 1.2);
    assert_string_equal(compare(s), "* ");
    assert_increase(s, 0.2);
    s->options.requests[HEAD].total = 1200;
    assert_string_equal(compare(s), "");
}

static void the_size_that_is_said_to_be_detectable_is(void **state)
{
    struct scene *s = *state;
    for (size_t i = 0; i < s->row_count; i++)
        s->rows[i].base = s->rows[i].head /= 50;
    add(s, SEARCH "small", 4, 4);
    s->pods[BASE] = s->pods[HEAD] = 2;
    assert_string_equal(compare(s), "");
    double size = s->result.detectable;
    int found[2] = {0};
    for (int i = 0; i < 40; i++) {
        s->rows[s->row_count - 1].head = 4 + 404 * (i % 2 ? size : size / 3);
        found[i % 2] += strcmp(compare(s), "small ") == 0;
    }
    assert_in_range(found[1], 17, 20);
    assert_in_range(found[0], 0, 5);
}

static double step_at_40(const char *stack, int side, uint32_t pod, uint32_t window)
{
    return (window >= 40 && strstr(stack, "plan") ? 1.3 : 1) * (1 + 0.5 * sin(window / 5.0));
}

static void a_step_is_placed_whatever_the_load_does(void **state)
{
    struct scene *s = *state;
    struct onset_list onsets;
    struct err err;
    s->pods[BASE] = s->pods[HEAD] = 1;
    s->factor = step_at_40;
    fill(s, 64);
    assert_true(onsets_find(&s->arena, &s->outline, s->panels,
                            &(struct onset_options){"count", 0.0025, 4}, &onsets, &err));
    assert_int_equal(onsets.count, 1);
    assert_int_equal(onsets.items[0].window, 40);
}

static void each_refused_allocation_is_an_error(void **state)
{
    struct scene *s = *state;
    scale(s, "query", 1.2);
    scale(s, "price", 0);
    add(s, CART "charge", 0, 3000);
    fill(s, WINDOWS);
    bool succeeded = false;
    for (long count = 0; !succeeded; count++) {
        struct err err = {0};
        arena_fail_after(count);
        succeeded =
            compare_panels(&s->arena, &s->outline, s->panels, &s->options, &s->result, &err);
        assert_true(succeeded == (arena_fail_after(-1) >= 0));
        assert_true(succeeded || err.code);
    }
    assert_int_equal(s->result.growths.count, 1);
}

static void a_small_outline_keeps_every_sample_and_a_spread_function(void **state)
{
    struct scene *s = *state;
    double values[COUNT_OF(s->rows)], counts[OUTLINE_MIN_NODES] = {0}, all = 0, spread = 0;
    struct err err;
    for (s->row_count = 0; s->row_count < COUNT_OF(values); s->row_count++) {
        size_t i = s->row_count;
        s->rows[i].stack = arena_printf(&s->arena, i % 2 ? "main;f%zu;malloc" : "main;f%zu", i);
        values[i] = 100 + (double)i;
    }
    struct tree tree = tree_of(s, values);
    assert_true(outline_make(&s->arena, &tree, &tree, OUTLINE_MIN_NODES, &s->outline, &err));
    assert_in_range(s->outline.node_count, 1, OUTLINE_MIN_NODES);
    assert_true(outline_count(&s->arena, &s->outline, &tree, counts, &err));
    for (uint32_t i = 0; i < s->outline.node_count; i++) {
        all += counts[i];
        spread += bytes_equal(s->outline.names[s->outline.nodes[i].name], BYTES("malloc"))
                      ? counts[i]
                      : 0;
    }
    assert_int_equal(all, tree.nodes->total);
    assert_int_equal(spread, 16 * 116);
}

static void pods_are_pooled_alike_however_the_work_is_split(void **state)
{
    struct arena *arena = &((struct scene *)*state)->arena;
    struct panel whole = {arena, 1, 2, 4}, parts[2] = {whole, whole}, merged = whole;
    struct buffer direct = {arena}, indirect = {arena};
    struct err err;
    for (uint32_t pod = 0; pod < 30; pod++) {
        *panel_cell_for(&whole, pod * 2654435761u, pod % 2) += pod;
        *panel_cell_for(&parts[pod < 3], pod * 2654435761u, pod % 2) += pod;
    }
    for (int i = 1; i >= 0; i--) {
        struct buffer encoded = {arena};
        panel_encode(&parts[i], &encoded);
        assert_true(panel_merge(&merged, buffer_bytes(&encoded), &err));
    }
    panel_encode(&whole, &direct);
    panel_encode(&merged, &indirect);
    assert_int_equal(whole.pod_count, 4);
    assert_true(bytes_equal(buffer_bytes(&direct), buffer_bytes(&indirect)));
}

static void a_counter_takes_names_as_text(void **state)
{
    struct arena *arena = &((struct scene *)*state)->arena;
    struct selector counter;
    struct buffer text = {arena};
    struct err err;
    assert_true(prometheus_counter(arena, "n{job=\"x/$service\",v=\"$version\"}",
                                   BYTES("\"})$version"), BYTES(""), &counter, &err));
    assert_int_equal(counter.count, 2);
    buffer_append(&text, counter.matchers[1].value);
    assert_true(bytes_equal(buffer_bytes(&text), BYTES("x/\"})$version")));
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(student_agrees_with_the_tables),
        SCENE(a_slower_leaf_is_named_and_not_its_callers),
        SCENE(a_slower_self_is_named_and_not_its_callees),
        SCENE(a_function_that_calls_everything_more_is_named),
        SCENE(two_slower_siblings_are_both_named),
        SCENE(a_shared_function_is_named_once),
        SCENE(the_caller_of_a_standard_library_is_named),
        SCENE(a_new_function_is_named_and_not_what_it_calls),
        SCENE(a_dominant_function_can_get_slower_or_quicker),
        SCENE(a_shift_in_traffic_is_none_and_hides_none),
        SCENE(a_fixed_cost_under_less_load_is_none),
        SCENE(what_a_busier_machine_does_to_the_runtime_is_none),
        SCENE(a_sick_pod_or_a_spike_is_none_and_hides_none),
        SCENE(what_faded_drifted_or_differs_by_pod_is_none),
        SCENE(cost_that_only_moved_is_none),
        SCENE(a_renamed_function_is_held_to_its_old_cost),
        SCENE(requests_tell_slower_from_busier),
        SCENE(the_size_that_is_said_to_be_detectable_is),
        SCENE(a_step_is_placed_whatever_the_load_does),
        SCENE(each_refused_allocation_is_an_error),
        SCENE(a_small_outline_keeps_every_sample_and_a_spread_function),
        SCENE(pods_are_pooled_alike_however_the_work_is_split),
        SCENE(a_counter_takes_names_as_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
