#include "cli/upload_send.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/terminal.h"
#include "common/base/compress.h"
#include "common/base/flags.h"
#include "common/formats/otlp.h"
#include "common/formats/otlp_write.h"
#include "common/formats/wire.h"

/* With pauses of 1, 2 and 4 seconds. */
#define ATTEMPTS 4
#define SMALL_REQUEST_BYTES (256 * KIB)

/* Both google.rpc.Status and a partial success are a number and a text. */
static bool read_verdict(struct bytes message, uint64_t *number, struct bytes *text)
{
    *number = 0;
    *text = (struct bytes){0};
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == WIRE_TAG(1, WIRE_VARINT))
            *number = field.value;
        else if (field.tag == WIRE_TAG(2, WIRE_BYTES))
            *text = bytes_slice(field.bytes, 0, sizeof((struct err *)0)->message);
    }
    return !wire.failed;
}

static bool check_reply(struct bytes reply, struct err *err)
{
    uint64_t rejected = 0;
    struct bytes cause = BYTES("");
    struct wire wire = wire_of(reply);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.tag == WIRE_TAG(1, WIRE_BYTES) && !read_verdict(field.bytes, &rejected, &cause))
            wire.failed = true;
    if (wire.failed)
        return err_set(err, ERR_INVALID,
                       "the server does not answer as Flarestack does; check --url");
    if (rejected)
        return err_set(err, ERR_INVALID, "the server refused %" PRIu64 " of the profiles: %.*s",
                       rejected, (int)cause.size, cause.size ? (const char *)cause.data : "");
    if (cause.size) {
        err_format(err, ERR_NONE, "%.*s", (int)cause.size, cause.data);
        flags_print_error("flarestack upload", err->message);
    }
    return true;
}

static bool send_request(struct client *client, struct arena *arena, struct bytes body,
                         struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct client_request request = {"POST", OTLP_HTTP_PATH, "application/x-protobuf", "gzip"};
    if (!compress_gzip(&scratch, body, GZIP_FAST, &request.body, err))
        return false;
    for (unsigned attempt = 0;; attempt++) {
        struct bytes reply = {0}, cause;
        struct progress progress;
        progress_begin(&progress, "uploading");
        bool sent = client_send(client, &scratch, &request, &reply, err);
        progress_end(&progress);
        if (sent)
            return check_reply(reply, err);
        uint64_t code;
        if (read_verdict(reply, &code, &cause) && code && cause.size)
            err_format(err, err->code, "%.*s", (int)cause.size, cause.data);
        /* With no answer at all the URL is more likely wrong than the server busy. */
        if (!reply.size || !err_retryable(err->code) || attempt + 1 == ATTEMPTS)
            return false;
        sleep(1u << attempt);
    }
}

static bool is_too_large_for_memory(const struct err *err)
{
    return !err_retryable(err->code) && strstr(err->message, "--memory-limit");
}

/* Sets *request_bytes to a smaller size if that is worth a try, and otherwise to 0. */
static bool send_requests(struct client *client, const struct batch *batch, size_t *request_bytes,
                          struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(batch->arena);
    struct otlp_write_options options = {*request_bytes, .native_service_label = true};
    struct otlp_requests requests;
    *request_bytes = 0;
    if (!otlp_write(&scratch, batch, &options, &requests, err))
        return false;
    for (size_t i = 0; i < requests.bodies.count; i++) {
        struct bytes body = requests.bodies.items[i];
        if (send_request(client, &scratch, body, err))
            continue;
        if (i) /* Split another way, what is stored would count again. */
            return err_wrap(err, "after %zu of %zu requests were stored", i, requests.bodies.count);
        /* A quarter, so that a later request that needs a little more than the first fits too. */
        if (is_too_large_for_memory(err) && body.size > SMALL_REQUEST_BYTES)
            *request_bytes = MIN(body.size, options.max_request_bytes ?: SIZE_MAX) / 4;
        return false;
    }
    return true;
}

bool upload_send(struct client *client, const struct batch *batch, size_t request_bytes,
                 struct err *err)
{
    while (!send_requests(client, batch, &request_bytes, err))
        if (!request_bytes)
            return false;
    return true;
}
