/* Each input is sent to a real server that asks for a token or a proxy's word, and also takes TLS
 * from members. It knows neither secret, so it must never reach the administrative or the internal
 * route. Afterwards the server must have given back every byte of its budget. */
#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/net/guard.h"
#include "common/net/server.h"
#include "common/net/tls.h"

/* The first is the token "reader", which the seeds use. */
static const char tokens[] =
    "tokens:\n"
    "- {name: r, role: read, tenants: [a],\n"
    "   sha256: 3d0941964aa3ebdcb00ccef58b1bb399f9f898465e9886d5aec7f31090a0fb30}\n"
    "- {name: x, role: admin, tenants: ['*'],\n"
    "   sha256: '0000000000000000000000000000000000000000000000000000000000000000'}\n";

static struct budget budget = {4 * MIB};
static struct server *server;
static union address address;

static void forbidden_handle(struct request *request)
{
    assert(!"a route was reached without its secret");
}

static void read_handle(struct request *request)
{
    const struct caller *caller = guard_caller(request);
    assert(caller->name && caller->grant.role == ACCESS_READ);
    if (caller->kind == CALLER_TOKEN)
        assert(request->tenant_count == 1 && strcmp(request->tenant, "a") == 0);
    request_reply_http(request, 200, "text/plain", request->body);
}

static const struct route routes[] = {
    {ROUTE_HTTP("GET, POST", "/r"), read_handle, ACCESS_READ, TENANT_SEVERAL},
    {ROUTE_HTTP("GET, POST", "/w"), forbidden_handle, ACCESS_WRITE, TENANT_ONE},
    {ROUTE_HTTP("GET, POST", "/a"), forbidden_handle, ACCESS_ADMIN, TENANT_NONE},
    {ROUTE_HTTP("GET, POST", "/i"), forbidden_handle, ACCESS_INTERNAL, TENANT_NONE},
};

static const char *file_of(const char *text, char path[32])
{
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    assert(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
    snprintf(path, 32, "/proc/self/fd/%d", fd);
    return path;
}

static void start_server(void)
{
    static const char *const names[] = {"a"};
    static char paths[2][32];
    static struct subnet proxy;
    struct access_guard guard = {.hosts = names,
                                 .host_count = 1,
                                 .proxies = &proxy,
                                 .proxy_count = 1,
                                 .user_header = "u",
                                 .tenants_header = "t",
                                 .proxy_grant = {ACCESS_READ, names, 1}};
    struct tls_config tls = {.cluster_secret_file =
                                 file_of("a secret that no input will ever hold", paths[0])};
    struct loop *loop;
    struct err err;
    struct host_port bound;
    char text[ADDRESS_TEXT_BYTES];
    signal(SIGPIPE, SIG_IGN);
    assert(subnet_parse("127.0.0.1", &proxy, &err) && tls_new(&tls, &guard.tls, &err));
    assert(token_store_new(file_of(tokens, paths[1]), &guard.tokens, &err));
    assert(loop_new(&loop, &err));
    server = server_new(loop, &(struct server_config){&budget, 100, NS_PER_MINUTE, true});
    server_guard(server, &guard);
    struct mount mount = {routes, COUNT_OF(routes), .budget = &budget};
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
    if (write(fd, data, size) >= 0)
        for (int turn = 0; turn < 4; turn++) /* Each question is a turn of the server's loop. */
            server_connection_count(server);
    shutdown(fd, SHUT_WR);
    while (read(fd, answer, sizeof answer) > 0)
        continue;
    close(fd);
    while (server_connection_count(server) || budget_used(&budget))
        continue; /* libFuzzer's timeout reports a leak. */
    return 0;
}
