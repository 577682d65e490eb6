#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/net/message.h"
#include "common/profile/tree_builder.h"
#include "services/query-frontend/v1/api.h"
#include "services/query-frontend/v1/unfold.h"

#include <cmocka.h>

/* "main;a.f;a.f;b.g 3\nmain;b.g 2\nmain;other 1\n", and "main;a.f 5\n". */
#define FILE_A "\"file\":\"bWFpbjthLmY7YS5mO2IuZyAzCm1haW47Yi5nIDIKbWFpbjtvdGhlciAxCg==\""
#define FILE_B "\"file\":\"bWFpbjthLmYgNQo=\""
#define VIEW "\"view\":{\"inverted\":true,\"foldRecursion\":true,\"zoom\":[\"b.g\"]}"

static const struct {
    const ProtobufCMessageDescriptor *descriptor;
    const char *json;
} requests[] = {
    {&api__list_types_request__descriptor, "{\"selection\":{" FILE_A "}}"},
    {&api__list_labels_request__descriptor, "{\"selection\":{" FILE_A "}}"},
    {&api__list_label_values_request__descriptor, "{\"selection\":{" FILE_A "},\"name\":\"a\"}"},
    {&api__get_flame_graph_request__descriptor,
     "{\"selection\":{" FILE_A "}," VIEW ",\"maxNodes\":1,\"search\":\"f\",\"withBinaries\":true}"},
    {&api__list_functions_request__descriptor, "{\"selection\":{" FILE_A "}," VIEW "}"},
    {&api__list_functions_request__descriptor, "{\"selection\":{" FILE_A ",\"focus\":\"mian\"}}"},
    {&api__list_functions_request__descriptor,
     "{\"selection\":{" FILE_A ",\"selector\":\"{__type__='x'}\"}}"},
    {&api__get_calls_request__descriptor, "{\"selection\":{" FILE_A "},\"function\":\"a.f\"}"},
    {&api__get_call_graph_request__descriptor, "{\"selection\":{" FILE_A "},\"maxFunctions\":2}"},
    {&api__list_lines_request__descriptor, "{\"selection\":{" FILE_A "},\"function\":\"a.f\"}"},
    {&api__diff_request__descriptor, "{\"baseline\":{" FILE_A "},\"head\":{" FILE_B "}," VIEW "}"},
    {&api__export_request__descriptor,
     "{\"selection\":{" FILE_A "},\"view\":{\"zoom\":[\"main\"]}}"},
    {&api__export_request__descriptor, "{\"selection\":{" FILE_A "}," VIEW "}"},
    {&api__export_request__descriptor, "{\"selection\":{" FILE_A "},\"format\":1}"},
    {&api__export_request__descriptor, "{\"selection\":{" FILE_A "},\"format\":2}"},
    {&api__export_request__descriptor,
     "{\"selection\":{" FILE_A "},\"baseline\":{" FILE_B "},\"format\":3}"},
    {&api__export_request__descriptor, "{\"selection\":{" FILE_A "},\"format\":4}"},
    {&api__export_request__descriptor, "{\"selection\":{" FILE_A "},\"format\":5}"},
};

/* The response as JSON, up to its stats, which are last and hold a time. */
static struct bytes shown(struct arena *arena, const void *response)
{
    struct bytes json;
    struct err err;
    assert_true(message_to_json(arena, response, &json, &err));
    return bytes_slice(json, 0, bytes_find(json, BYTES("\"stats\"")));
}

static void a_refused_allocation_fails_the_call_and_never_changes_its_answer(void **state)
{
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        SCOPED_ARENA struct arena kept = arena_with_limit(64 * MIB);
        struct err err;
        const void *request =
            message_from_json(&kept, requests[i].descriptor, bytes_of(requests[i].json), &err);
        const void *response = request ? api_answer_locally(&kept, request, &err) : NULL;
        if (!response)
            fail_msg("%s: %s", requests[i].json, err.message);
        struct bytes wanted = shown(&kept, response);

        for (long allowed = 0, left = -1; left < 0; allowed++) {
            SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
            err.code = ERR_NONE;
            arena_fail_after(allowed);
            response = api_answer_locally(&arena, request, &err);
            left = arena_fail_after(-1);
            if (response ? !bytes_equal(shown(&arena, response), wanted)
                         : err.code != ERR_LIMIT && err.code != ERR_OVERLOADED)
                fail_msg("%s, allocation %ld: %s", requests[i].json, allowed,
                         response ? "another answer" : err.message);
        }
    }
}

static void calls_about_stored_profiles_need_a_server(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    Api__GetStatusRequest status = API__GET_STATUS_REQUEST__INIT;
    Api__ListFunctionsRequest functions = API__LIST_FUNCTIONS_REQUEST__INIT;
    struct err err;
    assert_null(api_answer_locally(&arena, &status.base, &err));
    assert_null(api_answer_locally(&arena, &functions.base, &err));
}

/* Turned over in full, these 2,000 nodes would be a million. */
static void an_inverted_graph_takes_memory_for_what_it_draws(void **state)
{
    enum {
        DEPTH = 1000,
        LEAVES = 1000,
        DRAWN = 2000
    };
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct tree_builder builder;
    assert_true(tree_builder_init(&builder, &arena));
    uint32_t trunk = TRIE_ROOT, name, node;
    for (int i = 0; i < DEPTH + LEAVES; i++) {
        assert_true(intern_add(&builder.names, bytes_of(arena_printf(&arena, "f%d", i)), &name));
        assert_true(trie_child(&builder.paths, trunk, name, &node));
        assert_true(tree_builder_add(&builder, node, i >= DEPTH));
        trunk = i < DEPTH ? node : trunk;
    }
    struct tree tree;
    struct err err;
    assert_true(tree_builder_finish(&builder, 0, &arena, &tree, &err));

    SCOPED_ARENA struct arena small = arena_with_limit(MIB);
    struct unfold_options options = {.inverted = true, .max_nodes = DRAWN};
    struct unfolded drawn;
    assert_true(tree_unfold(&small, &tree, NULL, &options, &drawn, &err));
    assert_int_equal(drawn.head.nodes->total, LEAVES);
    assert_int_equal(drawn.head.node_count, 1 + DRAWN + LEAVES);
    options.max_nodes = 0;
    assert_false(tree_unfold(&small, &tree, NULL, &options, &drawn, &err));
    assert_int_equal(err.code, ERR_LIMIT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refused_allocation_fails_the_call_and_never_changes_its_answer),
        cmocka_unit_test(calls_about_stored_profiles_need_a_server),
        cmocka_unit_test(an_inverted_graph_takes_memory_for_what_it_draws),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
