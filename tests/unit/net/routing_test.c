#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/net/address.h"
#include "common/net/crowd.h"
#include "common/net/router.h"
#include "common/net/status.h"
#include "common/net/tenant.h"

#include <cmocka.h>

static const char *found(struct router *router, const char *method, const char *path,
                         enum reach reach)
{
    struct match match;
    if (!router_find(router, method, bytes_of(path), reach, &match))
        return "none";
    return match.method_allowed ? match.route->help : "wrong method";
}

static void the_most_exact_route_wins(void **state)
{
    static const struct route routes[] = {
        {ROUTE_HTTP("GET", "/*"), NULL, ACCESS_OPEN, .help = "page"},
        {ROUTE_HTTP("GET", "/a/*"), NULL, ACCESS_OPEN, .help = "below a"},
        {ROUTE_HTTP("GET, PUT", "/a/b"), NULL, ACCESS_OPEN, .help = "b"},
        {ROUTE_HTTP("POST", "/a/b"), NULL, ACCESS_OPEN, .help = "post b"},
        {ROUTE_RPC_RAW("/secret"), NULL, ACCESS_INTERNAL, .help = "secret"},
    };
    static struct router router;
    struct err err;
    assert_true(router_mount(&router, &(struct mount){routes, COUNT_OF(routes)}, &err));
    assert_string_equal(found(&router, "GET", "/x", REACH_PUBLIC), "page");
    assert_string_equal(found(&router, "HEAD", "/a/bc", REACH_PUBLIC), "below a");
    assert_string_equal(found(&router, "PUT", "/a/b", REACH_PUBLIC), "b");
    assert_string_equal(found(&router, "POST", "/a/b", REACH_PUBLIC), "post b");
    assert_string_equal(found(&router, "DELETE", "/a/b", REACH_PUBLIC), "wrong method");
    assert_string_equal(found(&router, "POST", "/secret", REACH_PUBLIC), "none");
    assert_string_equal(found(&router, "POST", "/secret", REACH_ALL), "secret");

    static const struct route again = {ROUTE_HTTP("DELETE, PUT", "/a/b")};
    assert_false(router_mount(&router, &(struct mount){&again, 1}, &err));
    assert_int_equal(err.code, ERR_EXISTS);
}

static void the_gate_favours_the_tenant_that_holds_least(void **state)
{
    struct gate gate;
    struct ticket first = {1, 60}, second = {1, 10}, other = {2, 30};
    gate_init(&gate, 100);
    gate_join(&gate, &first);
    gate_join(&gate, &second);
    gate_join(&gate, &other);
    assert_ptr_equal(gate_next(&gate), &first);
    gate_pass(&gate, &first);
    assert_ptr_equal(gate_next(&gate), &other);
    gate_pass(&gate, &other);
    assert_ptr_equal(gate_next(&gate), &second);
    gate_enlarge(&gate, &other, 31);
    assert_null(gate_next(&gate));
    gate_leave(&gate, &first);
    gate_leave(&gate, &other);
    assert_int_equal(gate.held_bytes, 0);
}

static void a_huge_body_is_not_overtaken_and_goes_alone(void **state)
{
    struct gate gate;
    struct ticket holder = {1, 1}, huge = {1, 500}, small = {1, 10};
    gate_init(&gate, 100);
    gate_join(&gate, &holder);
    gate_pass(&gate, &holder);
    gate_join(&gate, &huge);
    gate_join(&gate, &small);
    assert_null(gate_next(&gate));
    gate_leave(&gate, &holder);
    assert_ptr_equal(gate_next(&gate), &huge);
    gate_pass(&gate, &huge);
    assert_null(gate_next(&gate));
}

static void a_holder_that_needs_more_goes_before_newcomers(void **state)
{
    struct gate gate;
    struct ticket holder = {1, 50}, growing = {1, 10}, newcomer = {2, 10};
    gate_init(&gate, 100);
    gate_pass(&gate, &holder);
    gate_pass(&gate, &growing);
    gate_join(&gate, &newcomer);
    gate_rejoin(&gate, &growing, 80);
    assert_null(gate_next(&gate));
    gate_leave(&gate, &holder);
    assert_ptr_equal(gate_next(&gate), &growing);
}

static void small_bodies_pass_aside_and_delay_nobody(void **state)
{
    struct gate gate;
    struct ticket stalled = {1, 3200}, large = {1, 3000}, small[12];
    gate_init(&gate, 3200);
    gate_pass(&gate, &stalled);
    gate_join(&gate, &large);
    /* Each tenant has room for two, and the first four use the quota up. */
    for (size_t i = 0; i < COUNT_OF(small); i++) {
        small[i] = (struct ticket){i < 3 ? 1 : 2 + (i - 3) / 2, 100};
        gate_join(&gate, &small[i]);
        bool admitted = i != 2 && i < 9;
        assert_ptr_equal(gate_next(&gate), admitted ? &small[i] : NULL);
        admitted ? gate_pass(&gate, &small[i]) : gate_leave(&gate, &small[i]);
    }
    gate_leave(&gate, &stalled);
    assert_ptr_equal(gate_next(&gate), &large);
    for (size_t i = 0; i < COUNT_OF(small); i++)
        gate_leave(&gate, &small[i]);
    assert_int_equal(gate.held_bytes + gate.aside_bytes + gate.lanes[1].small_bytes, 0);
}

static void only_a_tenant_with_its_share_is_refused_and_only_when_memory_is_low(void **state)
{
    struct budget budget = {.limit_bytes = MIB};
    struct crowd crowd = {0};
    for (int i = 0; i < 20; i++)
        crowd_join(&crowd, 1);
    assert_true(crowd_has_room(&crowd, &budget, 1));
    assert_true(budget_take(&budget, MIB * 3 / 4));
    assert_false(crowd_has_room(&crowd, &budget, 1));
    for (int i = 0; i < 4; i++) {
        assert_true(crowd_has_room(&crowd, &budget, 2));
        crowd_join(&crowd, 2);
    }
    assert_false(crowd_has_room(&crowd, &budget, 2));
    for (int i = 0; i < 20; i++)
        crowd_leave(&crowd, 1);
    assert_true(crowd_has_room(&crowd, &budget, 2));
}

static void addresses_are_read_strictly(void **state)
{
    static const char *const good[] = {"127.0.0.1:4040", "[::1]:65535", "[2001:db8::7]:0"};
    static const char *const bad[] = {
        "",        "4040",   "host",    "host:",  "host:-1",        "host:+1",
        "h:65536", "::1:80", "[::1:80", "a b:80", "http://host:80", "h:80/"};
    struct host_port split;
    union address address;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(address_split(good[i], &split, &err) && address_from_numeric(&split, &address));
        assert_string_equal(address_format(&address, (char[ADDRESS_TEXT_BYTES]){0}), good[i]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(address_split(bad[i], &split, &err));
    assert_true(address_split("metastore-0.my_ns.svc:1", &split, &err));
    assert_false(address_from_numeric(&split, &address));
}

static void no_tenant_id_can_leave_its_prefix(void **state)
{
    static const char *const bad[] = {"",  ".",  "..", "a/b",  "a\\b", "a b",
                                      "é", "a|", "|a", "a||b", "a%2f"};
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const char *const *ids;
    size_t count;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(tenant_parse_list(&arena, bytes_of(bad[i]), &ids, &count, &err));
    assert_false(tenant_check(BYTES("a\0b"), &err));
    uint8_t longest[TENANT_MAX_BYTES + 1];
    memset(longest, 'a', sizeof longest);
    assert_true(tenant_check((struct bytes){longest, TENANT_MAX_BYTES}, &err));
    assert_false(tenant_check((struct bytes){longest, sizeof longest}, &err));

    assert_true(tenant_parse_list(&arena, BYTES("z|A-1_.*'(!)|z"), &ids, &count, &err));
    assert_int_equal(count, 2);
    assert_string_equal(ids[0], "A-1_.*'(!)");
}

static void a_proxys_failure_is_read_too(void **state)
{
    struct err err;
    assert_int_equal(status_to_code(BYTES("io"), 503), ERR_IO);
    assert_int_equal(status_to_code(BYTES(""), 502), ERR_UNAVAILABLE);
    status_read_failure(ERR_IO, 503, BYTES("{\"details\":[{}],\"message\":\"a\\nb\"}"), &err);
    assert_string_equal(err.message, "a\nb");
    status_read_failure(ERR_IO, 503, BYTES("no healthy upstream\n"), &err);
    assert_string_equal(err.message,
                        "the server answered 503 Service Unavailable: no healthy upstream");
    status_read_failure(ERR_IO, 502, BYTES("<html>..."), &err);
    assert_string_equal(err.message, "the server answered 502 Bad Gateway");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_exact_route_wins),
        cmocka_unit_test(the_gate_favours_the_tenant_that_holds_least),
        cmocka_unit_test(a_huge_body_is_not_overtaken_and_goes_alone),
        cmocka_unit_test(a_holder_that_needs_more_goes_before_newcomers),
        cmocka_unit_test(small_bodies_pass_aside_and_delay_nobody),
        cmocka_unit_test(only_a_tenant_with_its_share_is_refused_and_only_when_memory_is_low),
        cmocka_unit_test(addresses_are_read_strictly),
        cmocka_unit_test(no_tenant_id_can_leave_its_prefix),
        cmocka_unit_test(a_proxys_failure_is_read_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
