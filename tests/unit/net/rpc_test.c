#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/net/peers.h"
#include "common/net/server.h"
#include "proto/types/v1/types.pb-c.h"

#include <cmocka.h>

#define PAIR types__v1__label_pair__descriptor
#define NODES 3
#define PATIENCE_NS (60 * NS_PER_SECOND)

#define WAIT_UNTIL(condition)                                                             \
    for (int64_t end_ns = clock_monotonic_ns() + PATIENCE_NS; !(condition); usleep(1000)) \
    assert_true(clock_monotonic_ns() < end_ns)

/* A server whose one route echoes, fails or hangs. */
struct node {
    struct server *server;
    struct pool *pool;
    struct budget connections;
    struct budget requests;
    char address[ADDRESS_TEXT_BYTES];
    atomic_int calls;
    atomic_int failures_left;
    _Atomic enum err_code failure;
    atomic_bool hanging;
    atomic_int canceled;
};

struct rig {
    struct loop *loop;
    struct node nodes[NODES];
    const char *addresses[NODES];
    struct peers *remote;
    struct peers *local; /* Of the first node. */
    struct arena arena;
};

/* These replace the C library's, so that no test asks a real name server. */
static atomic_int resolves_to; /* The last byte of a loopback address, or 0 for a failure. */

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    struct {
        struct addrinfo info;
        struct sockaddr_in address;
    } *found = resolves_to ? calloc(1, sizeof *found) : NULL;
    if (!found)
        return EAI_NONAME;
    found->address = (struct sockaddr_in){AF_INET, 0, {htonl(0x7f000000 | resolves_to)}};
    found->info = (struct addrinfo){.ai_family = AF_INET,
                                    .ai_addrlen = sizeof found->address,
                                    .ai_addr = (struct sockaddr *)&found->address};
    *pai = &found->info;
    return 0;
}

void freeaddrinfo(struct addrinfo *ai)
{
    free(ai);
}

static void echo_handle(struct request *request)
{
    struct node *node = request->state;
    struct err err;
    node->calls++;
    while (node->hanging && !request->canceled)
        usleep(1000);
    if (!request_alive(request, &err)) {
        node->canceled++;
        request_fail(request, &err);
    } else if (node->failures_left-- > 0) {
        request_fail(request, &(struct err){node->failure, "it \"broke\"\n"});
    } else {
        Types__V1__LabelPair pair = *(Types__V1__LabelPair *)request->message;
        pair.name = (char *)request->tenant;
        request_reply(request, &pair);
    }
}

static void node_start(struct rig *rig, struct node *node, const char *address)
{
    static const struct route routes[] = {
        {ROUTE_RPC("/Echo", PAIR), echo_handle, ACCESS_INTERNAL, TENANT_ONE, "Echo."}};
    node->connections.limit_bytes = node->requests.limit_bytes = 16 * MIB;
    node->pool = pool_new("node", 4, 1000);
    node->server =
        server_new(rig->loop, &(struct server_config){&node->connections, 1000, PATIENCE_NS});
    struct mount mount = {routes, COUNT_OF(routes), node, node->pool, &node->requests};
    struct err err;
    assert_true(router_mount(server_router(node->server), &mount, &err));
    assert_true(server_listen(node->server, address, REACH_ALL, node->address, &err));
    server_open(node->server);
}

static void node_stop(struct node *node)
{
    if (!node->server)
        return;
    server_disconnect(node->server);
    WAIT_UNTIL(server_close_mounts(node->server, 0) == 0);
    pool_free(node->pool);
    server_free(node->server);
    node->server = NULL;
    assert_int_equal(budget_used(&node->requests) + budget_used(&node->connections), 0);
}

static int set_up(void **state)
{
    struct rig *rig = *state = calloc(1, sizeof *rig);
    struct err err;
    signal(SIGPIPE, SIG_IGN);
    rig->arena = arena_with_limit(256 * MIB);
    assert_true(loop_new(&rig->loop, &err));
    /* Nobody else uses this address, so a stopped node's port stays unanswered. */
    char address[32];
    snprintf(address, sizeof address, "127.77.%d.%d:0", getpid() >> 7 & 255, (getpid() & 127) + 1);
    for (size_t i = 0; i < NODES; i++) {
        node_start(rig, &rig->nodes[i], address);
        rig->addresses[i] = rig->nodes[i].address;
    }
    assert_true(peers_new(rig->loop, "echoer", rig->addresses, NODES, &rig->remote, &err));
    rig->local = peers_new_local(rig->loop, rig->nodes[0].server, "echoer");
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    peers_free(rig->remote);
    peers_free(rig->local);
    for (size_t i = 0; i < NODES; i++)
        node_stop(&rig->nodes[i]);
    loop_free(rig->loop);
    arena_release(&rig->arena);
    free(rig);
    return 0;
}

/* A call whose first attempt goes to the first node. */
static struct rpc_call call_of(struct rig *rig, size_t value_bytes)
{
    Types__V1__LabelPair *pair = ARENA_NEW(&rig->arena, Types__V1__LabelPair);
    types__v1__label_pair__init(pair);
    pair->value = memset(ARENA_ARRAY(&rig->arena, char, value_bytes + 1), 'v', value_bytes);
    struct rpc_call call = {"/Echo", pair, .output = &PAIR, .arena = &rig->arena};
    strcpy(call.peer.address, rig->nodes[0].address);
    return call;
}

static enum err_code outcome(struct peers *peers, struct rpc_call *call)
{
    struct err err;
    return rpc_wait(peers, call, &err) ? ERR_NONE : err.code;
}

static struct node *node_at(struct rig *rig, const struct peer *peer)
{
    struct node *node = rig->nodes;
    while (strcmp(node->address, peer->address) != 0)
        node++;
    return node;
}

static void fail_next(struct node *node, int count, enum err_code code)
{
    node->failure = code;
    node->failures_left = count;
}

#define EACH_WAY(peers, rig)                         \
    for (struct peers *peers = (rig)->remote; peers; \
         peers = peers == (rig)->remote ? (rig)->local : NULL)

static void messages_and_tenants_arrive_both_ways(void **state)
{
    struct rig *rig = *state;
    EACH_WAY(peers, rig)
    {
        for (size_t size = 0; size < 4 * MIB; size = size * 40 + 1) {
            struct rpc_call call = call_of(rig, size);
            call.tenant = "team";
            assert_int_equal(outcome(peers, &call), ERR_NONE);
            const Types__V1__LabelPair *reply = call.reply;
            assert_string_equal(reply->name, "team");
            assert_int_equal(strspn(reply->value, "v"), size);
        }
    }
    assert_int_equal(server_connection_count(rig->nodes[0].server), 1);
}

static void every_error_keeps_its_code_and_message(void **state)
{
    struct rig *rig = *state;
    EACH_WAY(peers, rig)
    {
        for (enum err_code code = ERR_INVALID; code <= ERR_INTERNAL; code++) {
            struct rpc_call call = call_of(rig, 1);
            struct err err;
            fail_next(&rig->nodes[0], 1, code);
            assert_false(rpc_wait(peers, &call, &err));
            /* A peer that refuses this process says nothing about the client's credentials. */
            if (code == ERR_UNAUTHENTICATED && err.code == ERR_UNAVAILABLE) {
                assert_non_null(strstr(err.message, "refuses this process: it \"broke\"\n"));
                continue;
            }
            assert_int_equal(err.code, code);
            assert_string_equal(err.message, "it \"broke\"\n");
        }
    }
}

static void too_much_for_either_side_is_refused(void **state)
{
    struct rig *rig = *state;
    EACH_WAY(peers, rig)
    {
        struct rpc_call call = call_of(rig, 20 * MIB);
        assert_int_equal(outcome(peers, &call), ERR_TOO_LARGE);

        SCOPED_ARENA struct arena small = arena_with_limit(MIB);
        call = call_of(rig, 600 * KIB);
        call.arena = &small;
        assert_int_equal(outcome(peers, &call), ERR_LIMIT);
        call = call_of(rig, 2 * MIB);
        call.arena = &small;
        assert_int_equal(outcome(peers, &call), ERR_LIMIT);
    }
}

static void ranking_spreads_keys_and_moves_few(void **state)
{
    struct rig *rig = *state;
    const char *fewer[] = {rig->addresses[1], rig->addresses[0], rig->addresses[1]};
    struct peers *two;
    struct err err;
    assert_true(peers_new(rig->loop, "echoer", fewer, COUNT_OF(fewer), &two, &err));
    size_t first_counts[NODES] = {0};
    for (uint64_t key = 0; key < 3000; key++) {
        struct peer all[8], some[8];
        assert_int_equal(peers_rank(rig->remote, key, all, 8), 3);
        assert_int_equal(peers_rank(two, key, some, 8), 2);
        size_t first = (size_t)(node_at(rig, &all[0]) - rig->nodes);
        first_counts[first]++;
        assert_string_equal(some[0].address, all[first == 2].address);
    }
    for (size_t i = 0; i < NODES; i++)
        assert_in_range(first_counts[i], 800, 1200);
    peers_free(two);
}

static void a_failed_peer_is_passed_over_and_then_ranked_last(void **state)
{
    struct rig *rig = *state;
    struct peer before[NODES], after[NODES];
    peers_rank(rig->remote, 7, before, NODES);
    node_stop(node_at(rig, &before[0]));
    fail_next(node_at(rig, &before[1]), 1, ERR_OVERLOADED);

    struct rpc_call call = call_of(rig, 1);
    call.peer = (struct peer){0};
    call.key = 7;
    call.attempts = 3;
    assert_int_equal(outcome(rig->remote, &call), ERR_NONE);
    assert_string_equal(call.peer.address, before[2].address);
    peers_rank(rig->remote, 7, after, NODES);
    assert_string_equal(after[0].address, before[2].address);
}

static void only_passing_failures_are_retried_and_only_so_often(void **state)
{
    struct rig *rig = *state;
    struct node *node = &rig->nodes[0];
    static const struct {
        enum err_code failure;
        uint32_t attempts;
        int calls;
        enum err_code result;
    } cases[] = {
        {ERR_UNAVAILABLE, 0, 1, ERR_UNAVAILABLE},  {ERR_IO, 3, 3, ERR_IO},
        {ERR_IO, RPC_UNTIL_DEADLINE, 5, ERR_NONE}, {ERR_RATE, 9, 1, ERR_RATE},
        {ERR_INVALID, 9, 1, ERR_INVALID},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rpc_call call = call_of(rig, 1);
        call.attempts = cases[i].attempts;
        node->calls = 0;
        fail_next(node, 4, cases[i].failure);
        assert_int_equal(outcome(rig->local, &call), cases[i].result);
        assert_int_equal(node->calls, cases[i].calls);
    }
}

static void the_deadline_ends_retries_with_the_last_cause(void **state)
{
    struct rig *rig = *state;
    for (size_t i = 0; i < NODES; i++)
        node_stop(&rig->nodes[i]);
    struct rpc_call call = call_of(rig, 1);
    struct err err;
    call.attempts = RPC_UNTIL_DEADLINE;
    call.deadline_ns = clock_monotonic_ns() + NS_PER_SECOND;
    assert_false(rpc_wait(rig->remote, &call, &err));
    assert_true(clock_monotonic_ns() >= call.deadline_ns);
    assert_int_equal(err.code, ERR_UNAVAILABLE);
    assert_non_null(strstr(err.message, "cannot reach the echoer at 127.77."));
}

static void a_silent_peer_is_given_up_on(void **state)
{
    struct rig *rig = *state;
    rig->nodes[0].hanging = true;
    EACH_WAY(peers, rig)
    {
        struct rpc_call call = call_of(rig, 1);
        call.deadline_ns = clock_monotonic_ns() + 100 * NS_PER_MS;
        assert_int_equal(outcome(peers, &call), ERR_TIMEOUT);
    }
    struct rpc_call call = call_of(rig, 1);
    call.attempts = RPC_UNTIL_DEADLINE;
    call.attempt_timeout_ms = 200;
    assert_int_equal(outcome(rig->remote, &call), ERR_NONE);
    assert_string_not_equal(call.peer.address, rig->nodes[0].address);
}

static void a_restarted_peer_costs_no_attempt(void **state)
{
    struct rig *rig = *state;
    for (int i = 0; i < 20; i++) {
        struct rpc_call call = call_of(rig, 1);
        assert_int_equal(outcome(rig->remote, &call), ERR_NONE);
        node_stop(&rig->nodes[0]);
        node_start(rig, &rig->nodes[0], call.peer.address);
    }
}

struct pending {
    struct rpc_call call;
    struct arena arena;
    atomic_int finished;
    enum err_code code;
};

static void on_done(struct rpc_call *call, const struct err *err)
{
    struct pending *pending = call->data;
    pending->code = err ? err->code : ERR_NONE;
    pending->finished++;
}

static void pending_prepare(struct rig *rig, struct pending *pending, size_t value_bytes)
{
    *pending = (struct pending){call_of(rig, value_bytes), arena_with_limit(16 * MIB)};
    pending->call.arena = &pending->arena;
    pending->call.done = on_done;
    pending->call.data = pending;
}

static enum err_code pending_finish(struct pending *pending)
{
    WAIT_UNTIL(pending->finished);
    arena_release(&pending->arena);
    assert_int_equal(pending->finished, 1);
    return pending->code;
}

static void cancelling_a_call_or_its_parent_reaches_the_handler(void **state)
{
    struct rig *rig = *state;
    struct node *node = &rig->nodes[0];
    node->hanging = true;
    EACH_WAY(peers, rig)
    {
        for (int by_parent = 0; by_parent < 2; by_parent++) {
            struct request parent = {.deadline_ns = INT64_MAX};
            struct pending pending;
            pending_prepare(rig, &pending, 1);
            pending.call.parent = &parent;
            node->calls = node->canceled = 0;
            rpc_start(peers, &pending.call);
            WAIT_UNTIL(node->calls == 1);
            if (by_parent)
                parent.canceled = true;
            else
                rpc_cancel(peers, &pending.call);
            assert_int_equal(pending_finish(&pending), ERR_CANCELED);
            WAIT_UNTIL(node->canceled == 1);
        }
    }
}

static void call_all_at_once(struct rig *rig, struct peers *peers, bool with_large_answers)
{
    static struct pending pendings[100];
    for (size_t i = 0; i < COUNT_OF(pendings); i++) {
        pending_prepare(rig, &pendings[i], 300 * KIB);
        struct rpc_call *call = &pendings[i].call;
        Types__V1__LabelPair *pair = (void *)call->message;
        if (with_large_answers) {
            call->attempts = RPC_UNTIL_DEADLINE;
        } else {
            pair->name = pair->value; /* Which is not echoed. */
            pair->value = "";
        }
        call->pool = i % 2 ? rig->nodes[1].pool : NULL;
        rpc_start(peers, call);
    }
    for (size_t i = 0; i < COUNT_OF(pendings); i++)
        assert_int_equal(pending_finish(&pendings[i]), ERR_NONE);
}

/* Requests wait for memory. Answers that have not been read yet hold some without a turn, so
 * with large ones a handler may find none, and its call needs another attempt. */
static void more_calls_than_fit_in_memory_all_succeed(void **state)
{
    struct rig *rig = *state;
    EACH_WAY(peers, rig)
    {
        call_all_at_once(rig, peers, false);
        call_all_at_once(rig, peers, true);
    }
}

/* The outcome of a call to a peer that answers with these bytes, and closes. */
static enum err_code outcome_of_answer(struct rig *rig, struct bytes answer)
{
    union address at = {.v4 = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}};
    socklen_t size = sizeof at.v4;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_true(!bind(listener, &at.any, size) && !listen(listener, 1) &&
                !getsockname(listener, &at.any, &size));
    struct pending pending;
    pending_prepare(rig, &pending, 1);
    address_format(&at, pending.call.peer.address);
    rpc_start(rig->remote, &pending.call);

    int peer = accept(listener, NULL, NULL);
    char request[1024];
    assert_true(read(peer, request, sizeof request) > 0);
    assert_int_equal(write(peer, answer.data, answer.size), answer.size);
    shutdown(peer, SHUT_WR);
    enum err_code code = pending_finish(&pending);
    close(peer);
    close(listener);
    return code;
}

static void an_answer_that_is_cut_off_or_strange_is_never_a_success(void **state)
{
    static const struct bytes whole[] = {
        BYTES_INIT("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n\n\1a\22\1b"),
        BYTES_INIT("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n\n\1a\r\n0\r\n\r\n"),
    };
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        for (size_t size = 0; size <= whole[i].size; size++)
            assert_int_equal(outcome_of_answer(*state, bytes_slice(whole[i], 0, size)),
                             size == whole[i].size ? ERR_NONE : ERR_UNAVAILABLE);
    assert_int_equal(outcome_of_answer(*state, BYTES("SSH-2.0\r\n\r\n")), ERR_UNAVAILABLE);
    struct bytes huge = BYTES("HTTP/1.1 200 OK\r\nContent-Length: 9223372036854775807\r\n\r\n");
    assert_int_equal(outcome_of_answer(*state, huge), ERR_LIMIT);
}

static void a_stopping_service_is_unavailable(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(server_close_mounts(rig->nodes[0].server, 0), 0);
    struct rpc_call call = call_of(rig, 1);
    assert_int_equal(outcome(rig->local, &call), ERR_UNAVAILABLE);
}

static bool ranks_first(struct peers *peers, const char *address)
{
    struct peer best;
    return peers_rank(peers, 0, &best, 1) && strcmp(best.address, address) == 0;
}

static void names_are_looked_up_again(void **state)
{
    struct rig *rig = *state;
    static const char *const name = "echoers.test:80";
    struct peers *peers;
    struct err err;
    assert_true(peers_new(rig->loop, "echoer", &name, 1, &peers, &err));
    struct rpc_call call = call_of(rig, 1);
    call.peer = (struct peer){0};
    assert_false(rpc_wait(peers, &call, &err));
    assert_string_equal(err.message, "no address is known for the echoer");

    resolves_to = 2;
    WAIT_UNTIL(ranks_first(peers, "127.0.0.2:80"));
    resolves_to = 3;
    WAIT_UNTIL(ranks_first(peers, "127.0.0.3:80"));
    peers_free(peers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(messages_and_tenants_arrive_both_ways, set_up, tear_down),
        cmocka_unit_test_setup_teardown(every_error_keeps_its_code_and_message, set_up, tear_down),
        cmocka_unit_test_setup_teardown(too_much_for_either_side_is_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(ranking_spreads_keys_and_moves_few, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_failed_peer_is_passed_over_and_then_ranked_last, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(only_passing_failures_are_retried_and_only_so_often, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_deadline_ends_retries_with_the_last_cause, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_silent_peer_is_given_up_on, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_restarted_peer_costs_no_attempt, set_up, tear_down),
        cmocka_unit_test_setup_teardown(cancelling_a_call_or_its_parent_reaches_the_handler, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(more_calls_than_fit_in_memory_all_succeed, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_answer_that_is_cut_off_or_strange_is_never_a_success,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stopping_service_is_unavailable, set_up, tear_down),
        cmocka_unit_test_setup_teardown(names_are_looked_up_again, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
