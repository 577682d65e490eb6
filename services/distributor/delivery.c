#include "services/distributor/delivery.h"

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/net/message.h"
#include "proto/flarestack/writer/v1/writer.pb-c.h"

#define WRITE_PATH "/flarestack.writer.v1.WriterService/Write"
#define MAX_COUNTED_WRITERS 4
/* The bucket's driver has retried already, and a full disk stays full. The sender should hear of it
 * well before its own timeout. */
#define STORAGE_PATIENCE_NS (3 * NS_PER_SECOND)

struct parcel {
    struct delivery *delivery;
    struct peer writer;
    uint64_t key;
    VEC(Writer__Entry *) entries; /* Only until it is packed. */
    struct bytes packed;

    struct rpc_call call;
    struct arena arena;
    int64_t started_ns;
    int64_t timeout_ns;
    struct err last_failure;
};

static struct parcel *parcel_for(struct delivery *self, const Stored__Dataset *dataset)
{
    uint64_t key = hash_bytes(bytes_of(dataset->service), hash_bytes(bytes_of(dataset->tenant), 0));
    struct peer ranked[MAX_COUNTED_WRITERS];
    ranked[0].address[0] = '\0';
    self->writer_count = peers_rank(self->writers, key, ranked, COUNT_OF(ranked));
    VEC_EACH(parcel, &self->parcels)
        if (strcmp(parcel->writer.address, ranked[0].address) == 0)
            return parcel;
    struct parcel parcel = {.delivery = self, .writer = ranked[0], .key = key};
    if (!VEC_PUSH(self->request->arena, &self->parcels, parcel))
        return NULL;
    return &self->parcels.items[self->parcels.count - 1];
}

bool delivery_prepare(struct delivery *self, const struct encoded_datasets *datasets,
                      struct err *err)
{
    struct arena *arena = self->request->arena;
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    self->parcels.count = 0;
    VEC_EACH(dataset, datasets) {
        struct parcel *parcel = parcel_for(self, &dataset->description);
        Writer__Entry *entry = ARENA_NEW(&scratch, Writer__Entry);
        if (!parcel || !entry || !VEC_PUSH(&scratch, &parcel->entries, entry))
            return arena_error(arena, err);
        writer__entry__init(entry);
        entry->description = &dataset->description;
        entry->data = (ProtobufCBinaryData){dataset->bytes.size, (uint8_t *)dataset->bytes.data};
    }
    VEC_EACH(parcel, &self->parcels) {
        Writer__WriteRequest message = WRITER__WRITE_REQUEST__INIT;
        message.entries = parcel->entries.items;
        message.n_entries = parcel->entries.count;
        if (!message_pack(arena, &message, &parcel->packed, err))
            return false;
    }
    return true;
}

static void parcel_on_answer(struct rpc_call *call, const struct err *err);

/* Offers it to each writer about twice, with the client's pauses between rounds. */
static void parcel_send(struct parcel *parcel)
{
    const struct delivery *self = parcel->delivery;
    parcel->arena = arena_with_budget(self->request->arena->budget, SIZE_MAX);
    parcel->call = (struct rpc_call){
        .path = WRITE_PATH,
        .encoded = parcel->packed,
        .tenant = self->request->tenant,
        .arena = &parcel->arena,
        .parent = self->request,
        .deadline_ns = self->deadline_ns,
        .key = parcel->key,
        .attempts = 2 * (uint32_t)self->writer_count + 2,
        .attempt_timeout_ms = self->writer_count > 1 ? parcel->timeout_ns / NS_PER_MS : 0,
        .done = parcel_on_answer,
        .data = parcel,
    };
    rpc_start(self->writers, &parcel->call);
}

static bool is_worth_retrying(const struct parcel *parcel, const struct err *err)
{
    int64_t now_ns = clock_monotonic_ns();
    return err_retryable(err->code) && now_ns < parcel->delivery->deadline_ns &&
           !parcel->delivery->request->canceled &&
           (err->code != ERR_IO || now_ns - parcel->started_ns < STORAGE_PATIENCE_NS);
}

static void describe_failure(const struct parcel *parcel, const struct err *err, struct err *out)
{
    /* The deadline says less than what was wrong before it. */
    *out = err->code == ERR_TIMEOUT && parcel->last_failure.code ? parcel->last_failure : *err;
    if (out->code == ERR_TIMEOUT)
        out->code = ERR_UNAVAILABLE;
    err_prefix(out, err_retryable(out->code) ? "the profiles could not be stored"
                                             : "the segment-writer refused the profiles");
}

static void parcel_on_answer(struct rpc_call *call, const struct err *err)
{
    struct parcel *parcel = call->data;
    struct delivery *self = parcel->delivery;
    if (err && is_worth_retrying(parcel, err)) {
        parcel->last_failure = *err;
        /* If every writer is slow rather than gone, moving on would never succeed. */
        if (err->code == ERR_TIMEOUT)
            parcel->timeout_ns = MIN(2 * parcel->timeout_ns, NS_PER_HOUR);
        arena_release(&parcel->arena);
        parcel_send(parcel);
        return;
    }
    if (err && !self->failure.code)
        describe_failure(parcel, err, &self->failure);
    arena_release(&parcel->arena);
    if (--self->pending == 0)
        self->done(self, self->failure.code ? &self->failure : NULL);
}

void delivery_start(struct delivery *self)
{
    /* Once the last is sent, the request may be answered and gone. */
    struct parcel *parcels = self->parcels.items;
    size_t count = self->pending = self->parcels.count;
    int64_t now_ns = clock_monotonic_ns();
    for (size_t i = 0; i < count; i++) {
        parcels[i].started_ns = now_ns;
        parcels[i].timeout_ns = self->writer_timeout_ns;
        parcel_send(&parcels[i]);
    }
}
