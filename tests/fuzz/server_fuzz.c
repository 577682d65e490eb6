/* Each input is all that one client sends to a real server on loopback. Afterwards the server
 * must have closed the connection and given back every byte of its budgets. */
#include <assert.h>
#include <signal.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/net/request.h"
#include "common/net/server.h"
#include "proto/types/v1/types.pb-c.h"

static struct budget connections = {MIB};
static struct budget requests = {128 * KIB}; /* Small, so that bodies wait and are refused. */
static struct server *server;
static union address address;

static void message_handle(struct request *request)
{
    request_reply(request, request->message);
}

static void body_handle(struct request *request)
{
    struct bytes param = request_param(request, "a");
    request_reply_http(request, 200, "text/plain", param.data ? param : request->body);
}

static const struct route routes[] = {
    {ROUTE_RPC("/r", types__v1__label_pair__descriptor), message_handle, ACCESS_READ,
     TENANT_SEVERAL},
    {ROUTE_RPC("/s", types__v1__label_pair__descriptor), message_handle, ACCESS_READ, TENANT_NONE,
     .answers_first_message = true},
    {ROUTE_HTTP("GET, POST", "/b*"), body_handle, ACCESS_OPEN, TENANT_NONE},
};

static void start_server(void)
{
    struct loop *loop;
    struct err err;
    struct host_port bound;
    char text[ADDRESS_TEXT_BYTES];
    signal(SIGPIPE, SIG_IGN);
    assert(loop_new(&loop, &err));
    server = server_new(loop, &(struct server_config){&connections, 100, NS_PER_MINUTE, true});
    struct mount mount = {routes, COUNT_OF(routes), .budget = &requests};
    assert(router_mount(server_router(server), &mount, &err));
    assert(server_listen(server, "127.0.0.1:0", REACH_ALL, text, &err));
    assert(address_split(text, &bound, &err) && address_from_numeric(&bound, &address));
    server_open(server);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!server)
        start_server();
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert(connect(fd, &address.any, address_size(&address)) == 0);
    char answer[4096];
    for (size_t at = 0, step; at < size; at += step) {
        step = MIN(size - at, 1 + size / 3);
        if (write(fd, data + at, step) < 0)
            break;
        /* Each question is a turn of the loop, in which the server gets on with that part. */
        for (int turn = 0; turn < 3; turn++)
            server_connection_count(server);
    }
    shutdown(fd, SHUT_WR);
    while (read(fd, answer, sizeof answer) > 0)
        continue;
    close(fd);
    while (server_connection_count(server) || budget_used(&connections) || budget_used(&requests))
        continue; /* libFuzzer's timeout reports a leak. */
    return 0;
}
