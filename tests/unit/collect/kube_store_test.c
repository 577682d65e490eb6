#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "common/collect/kube_store.h"

#define POD(name, version, rest) \
    "{\"metadata\":{\"name\":\"" name "\",\"resourceVersion\":\"" version "\"}" rest "}"
#define PAGE(next, items)                                                                         \
    BYTES("{\"metadata\":{\"resourceVersion\":\"9\",\"continue\":\"" next "\"},\"items\":[" items \
          "]}")
#define EVENT(type, object) BYTES("{\"type\":\"" type "\",\"object\":" object "}")

static void count_change(void *data, uint64_t key)
{
    ++*(int *)data;
}

static bool holds(const struct kube_store *store, const char *name)
{
    return keyed_find(&store->objects, kube_key(NULL, name));
}

static void a_listing_removes_what_it_lacks_only_once_it_is_whole(void **state)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    int changes = 0;
    struct kube_store store = {NULL, count_change, &changes};
    struct bytes next;
    struct err err;
    assert_true(kube_store_take_page(
        &store, &arena, PAGE("", POD("a", "1", "") ", " POD("b", "2", "")), &next, &err));
    kube_store_begin(&store);
    assert_true(kube_store_take_page(&store, &arena, PAGE("more", POD("b", "3", "")), &next, &err));
    assert_true(bytes_equal(next, BYTES("more")) && holds(&store, "a"));
    assert_string_equal(store.version, "");
    assert_false(kube_store_take_page(&store, &arena, BYTES("{}"), &next, &err));
    assert_true(holds(&store, "a"));
    assert_true(kube_store_take_page(&store, &arena, PAGE("", POD("c", "4", "")), &next, &err));
    assert_true(!holds(&store, "a") && holds(&store, "b") && holds(&store, "c"));
    assert_string_equal(store.version, "9");
    assert_int_equal(changes, 4);
    kube_store_clear(&store);
}

static void events_move_the_version_and_keep_no_environment(void **state)
{
    int changes = 0;
    struct budget budget = {MIB};
    struct kube_store store = {&budget, count_change, &changes};
    struct err err;
    assert_true(kube_store_take_event(
        &store,
        EVENT("ADDED", POD("a", "5", ",\"spec\":{\"containers\":[{\"name\":\"x\",\"env\":1}]}")),
        &err));
    json_t *pod = kube_store_get(&store, kube_key("", "a"));
    const json_t *container = json_array_get(kube_at(pod, "spec.containers"), 0);
    assert_string_equal(kube_text(container, "name"), "x");
    assert_null(kube_at(container, "env"));
    json_decref(pod);

    assert_true(kube_store_take_event(&store, EVENT("BOOKMARK", POD("", "6", "")), &err));
    assert_string_equal(store.version, "6");
    assert_false(kube_store_take_event(&store, EVENT("ERROR", "{\"code\":410}"), &err));
    assert_int_equal(err.code, ERR_PRECONDITION);
    assert_true(kube_store_take_event(&store, EVENT("DELETED", POD("a", "7", "")), &err));
    assert_int_equal(changes, 2);
    assert_int_equal(budget_used(&budget), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listing_removes_what_it_lacks_only_once_it_is_whole),
        cmocka_unit_test(events_move_the_version_and_keep_no_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
