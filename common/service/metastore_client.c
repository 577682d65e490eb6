#include "common/service/metastore_client.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "common/net/message.h"
#include "common/net/rpc.h"

/* How long a silent replica, such as a frozen leader, is waited for before the next is tried. */
#define WRITE_ATTEMPT_MS 2500
#define OTHER_ATTEMPT_MS 15000

struct waiting_call {
    struct rpc_call rpc;
    struct metastore_client *client;
    pthread_cond_t finished;
    bool done;
    bool succeeded;
    struct err *err;
    LIST_ENTRY(waiting_call) link;
};

struct metastore_client {
    struct peers *replicas;
    pthread_mutex_t lock;
    struct peer leader; /* Who answered last. */
    LIST_HEAD(, waiting_call) calls;
    bool canceled;
};

struct metastore_client *metastore_client_new(struct peers *replicas)
{
    struct metastore_client *client = calloc(1, sizeof *client);
    if (client) {
        client->replicas = replicas;
        pthread_mutex_init(&client->lock, NULL);
    }
    return client;
}

void metastore_client_cancel(struct metastore_client *client)
{
    pthread_mutex_lock(&client->lock);
    client->canceled = true;
    for (struct waiting_call *call = LIST_FIRST(&client->calls); call; call = LIST_NEXT(call, link))
        rpc_cancel(client->replicas, &call->rpc);
    pthread_mutex_unlock(&client->lock);
}

void metastore_client_free(struct metastore_client *client)
{
    if (client)
        pthread_mutex_destroy(&client->lock);
    free(client);
}

static int64_t attempt_timeout_ms(const char *path)
{
    /* Reading a large object takes as long as it takes. */
    if (bytes_has_prefix(bytes_of(path), BYTES(METASTORE_ADMIN_SERVICE)))
        return 0;
    bool pushes_wait = strcmp(path, METASTORE_SERVICE "Commit") == 0 ||
                       strcmp(path, METASTORE_SERVICE "GetCluster") == 0 ||
                       strcmp(path, METASTORE_SERVICE "GetRetention") == 0;
    return pushes_wait ? WRITE_ATTEMPT_MS : OTHER_ATTEMPT_MS;
}

static void call_on_done(struct rpc_call *rpc, const struct err *err)
{
    struct waiting_call *call = rpc->data;
    struct metastore_client *client = call->client;
    pthread_mutex_lock(&client->lock);
    if (err)
        *call->err = *err;
    client->leader = err && err_retryable(err->code) ? (struct peer){0} : rpc->peer;
    call->succeeded = !err;
    call->done = true;
    LIST_REMOVE(call, link);
    pthread_cond_signal(&call->finished);
    pthread_mutex_unlock(&client->lock);
}

static bool call_run(struct waiting_call *call)
{
    struct metastore_client *client = call->client;
    pthread_mutex_lock(&client->lock);
    if (client->canceled) {
        err_format(call->err, ERR_CANCELED, "this process is shutting down");
    } else {
        call->rpc.peer = client->leader;
        LIST_INSERT_HEAD(&client->calls, call, link);
        rpc_start(client->replicas, &call->rpc);
        while (!call->done)
            pthread_cond_wait(&call->finished, &client->lock);
    }
    pthread_mutex_unlock(&client->lock);
    return call->succeeded;
}

bool metastore_call(struct metastore_client *client, struct arena *arena, const char *path,
                    const ProtobufCMessage *request,
                    const ProtobufCMessageDescriptor *response_type, int64_t deadline_ns,
                    void *response, struct err *err)
{
    SCOPED_ARENA struct arena wire = arena_child(arena);
    struct waiting_call call = {
        .rpc = {.path = path,
                .arena = &wire,
                .deadline_ns = deadline_ns,
                .attempts = RPC_UNTIL_DEADLINE,
                .attempt_timeout_ms = attempt_timeout_ms(path),
                /* A poll is silent by design. */
                .checks_pulse = strcmp(path, METASTORE_SERVICE "PollJob") != 0,
                .done = call_on_done,
                .data = &call},
        .client = client,
        .finished = PTHREAD_COND_INITIALIZER,
        .err = err,
    };
    if (!message_pack(&wire, request, &call.rpc.encoded, err) || !call_run(&call))
        return false;
    /* Decoded here, because the loop's thread must stay quick. */
    void *reply = message_unpack(arena, response_type, call.rpc.reply_bytes, err);
    if (!reply)
        return err_wrap(err, "reading the metastore's answer");
    memcpy(response, &reply, sizeof reply);
    return true;
}
