#include "common/net/peers.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/net/rpc_state.h"
#include "common/net/tls.h"

#define LOCAL_ADDRESS "local"
#define SHUN_NS (3 * NS_PER_SECOND)
#define REFRESH_MS 5000
#define RETRY_MS 500

static struct peers *allocate(struct loop *loop, const char *name, size_t name_count)
{
    struct peers *peers = calloc(1, sizeof *peers + name_count * sizeof(struct peer_name));
    if (!peers)
        return NULL;
    peers->loop = loop;
    peers->name = name;
    peers->name_count = name_count;
    TAILQ_INIT(&peers->idle_channels);
    pthread_mutex_init(&peers->mutex, NULL);
    return peers;
}

struct peers *peers_new_local(struct loop *loop, struct server *server, const char *name)
{
    struct peers *peers = allocate(loop, name, 0);
    if (peers) {
        peers->server = server;
        peers->carrier = &rpc_local_carrier;
    }
    return peers;
}

static bool set_endpoints(struct peers *peers, struct peer_name *name,
                          const union address *addresses, size_t count)
{
    struct endpoint *fresh = calloc(count, sizeof *fresh);
    if (!fresh)
        return false;
    pthread_mutex_lock(&peers->mutex);
    for (size_t i = 0; i < count; i++) {
        address_format(&addresses[i], fresh[i].address);
        for (size_t k = 0; k < name->endpoint_count; k++)
            if (strcmp(name->endpoints[k].address, fresh[i].address) == 0)
                fresh[i] = name->endpoints[k];
    }
    free(name->endpoints);
    name->endpoints = fresh;
    name->endpoint_count = count;
    pthread_mutex_unlock(&peers->mutex);
    return true;
}

/* A name that stops resolving keeps its addresses: DNS fails more often than all peers move. */
static bool resolve_name(struct peers *peers, struct peer_name *name)
{
    union address addresses[PEERS_MAX_PER_NAME];
    size_t count;
    struct err err;
    bool found = address_resolve(&name->host_port, addresses, COUNT_OF(addresses), &count, &err);
    if (!found && !name->failing)
        log_warn("rpc", "finding the %s: %s", peers->name, err.message);
    name->failing = !found;
    return found && set_endpoints(peers, name, addresses, count);
}

static void refresh_soon(void *data)
{
    struct peers *peers = data;
    pthread_mutex_lock(&peers->mutex);
    if (!peers->stopping)
        pool_post(peers->resolver, &peers->resolve_task);
    pthread_mutex_unlock(&peers->mutex);
}

static void resolve_all(void *data)
{
    struct peers *peers = data;
    bool complete = true;
    for (size_t i = 0; i < peers->name_count; i++)
        if (!peers->names[i].is_numeric)
            complete &= resolve_name(peers, &peers->names[i]);
    timer_start(peers->loop, &peers->refresh, complete ? REFRESH_MS : RETRY_MS, refresh_soon,
                peers);
}

static bool add_names(struct peers *peers, const char *const *addresses, struct err *err)
{
    bool all_numeric = true;
    for (size_t i = 0; i < peers->name_count; i++) {
        struct peer_name *name = &peers->names[i];
        union address address;
        if (!address_split(addresses[i], &name->host_port, err))
            return false;
        if (!name->host_port.host[0] || !name->host_port.port)
            return err_set(err, ERR_INVALID, "\"%s\" needs both a host and a port", addresses[i]);
        name->is_numeric = address_from_numeric(&name->host_port, &address);
        if (name->is_numeric && !set_endpoints(peers, name, &address, 1))
            return err_set(err, ERR_OVERLOADED, "out of memory");
        all_numeric &= name->is_numeric;
    }
    if (all_numeric)
        return true;
    peers->resolver = pool_new("resolver", 1, 1);
    if (!peers->resolver)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    peers->resolve_task = (struct pool_task){resolve_all, peers};
    refresh_soon(peers);
    return true;
}

bool peers_new(struct loop *loop, const char *name, const char *const *addresses, size_t count,
               struct peers **out, struct err *err)
{
    struct peers *peers = allocate(loop, name, count);
    if (!peers)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    peers->carrier = &rpc_http_carrier;
    if (!add_names(peers, addresses, err)) {
        peers_free(peers);
        return false;
    }
    *out = peers;
    return true;
}

void peers_secure(struct peers *peers, struct tls *tls)
{
    peers->tls = tls_config_of(tls)->cluster_secret_file ? tls : NULL;
}

struct farewell {
    struct peers *peers;
    bool finished;
};

static void close_channels(void *data)
{
    struct farewell *farewell = data;
    rpc_http_close_idle(farewell->peers);
    if (farewell->peers->pulse)
        rpc_cancel(farewell->peers, farewell->peers->pulse);
    farewell->finished = farewell->peers->channel_count == 0 && !farewell->peers->pulse;
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    pthread_mutex_lock(&peers->mutex);
    peers->stopping = true;
    pthread_mutex_unlock(&peers->mutex);
    pool_free(peers->resolver);
    for (struct farewell farewell = {peers}; !farewell.finished;)
        loop_call(peers->loop, close_channels, &farewell);
    timer_cancel(peers->loop, &peers->refresh);
    timer_cancel(peers->loop, &peers->tick);
    timer_cancel(peers->loop, &peers->expiry);
    for (size_t i = 0; i < peers->name_count; i++)
        free(peers->names[i].endpoints);
    pthread_mutex_destroy(&peers->mutex);
    free(peers);
}

void peers_report(struct peers *peers, const struct peer *peer, bool healthy)
{
    int64_t until_ns = healthy ? 0 : clock_monotonic_ns() + SHUN_NS;
    pthread_mutex_lock(&peers->mutex);
    for (struct peer_name *name = peers->names; name < peers->names + peers->name_count; name++)
        for (size_t i = 0; i < name->endpoint_count; i++)
            if (strcmp(name->endpoints[i].address, peer->address) == 0)
                name->endpoints[i].shunned_until_ns = until_ns;
    pthread_mutex_unlock(&peers->mutex);
}

/* Higher is better, and never 0. The same in every process, so that they agree. */
static uint64_t score_of(const struct endpoint *endpoint, uint64_t key, int64_t now_ns)
{
    uint64_t healthy = endpoint->shunned_until_ns <= now_ns;
    return healthy << 63 | hash_bytes(bytes_of(endpoint->address), key) >> 1 | 1;
}

/* The best endpoint that scores at most *ceiling, which is then lowered past it. That also skips
 * an address which two names share. */
static const struct endpoint *next_best(const struct peers *peers, uint64_t key, int64_t now_ns,
                                        uint64_t *ceiling)
{
    const struct endpoint *best = NULL;
    uint64_t best_score = 0;
    for (size_t n = 0; n < peers->name_count; n++) {
        const struct peer_name *name = &peers->names[n];
        for (size_t i = 0; i < name->endpoint_count; i++) {
            uint64_t score = score_of(&name->endpoints[i], key, now_ns);
            if (score <= *ceiling && score > best_score) {
                best = &name->endpoints[i];
                best_score = score;
            }
        }
    }
    *ceiling = best_score - 1;
    return best;
}

size_t peers_rank(struct peers *peers, uint64_t key, struct peer *out, size_t capacity)
{
    if (peers->server && capacity) {
        strcpy(out->address, LOCAL_ADDRESS);
        return 1;
    }
    int64_t now_ns = clock_monotonic_ns();
    uint64_t ceiling = UINT64_MAX;
    size_t count = 0;
    pthread_mutex_lock(&peers->mutex);
    for (const struct endpoint *best;
         count < capacity && (best = next_best(peers, key, now_ns, &ceiling));)
        memcpy(out[count++].address, best->address, sizeof best->address);
    pthread_mutex_unlock(&peers->mutex);
    return count;
}
