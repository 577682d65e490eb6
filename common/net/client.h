/* client.h: a blocking client of the public API, for commands. One thread at a time.
 * A refusal arrives as the server's code and message; no answer is ERR_UNAVAILABLE. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/arena.h"

struct client;

/* The strings outlive the client. */
struct client_options {
    const char *url;    /* "http://host:port", perhaps with a path prefix. */
    const char *tenant; /* Optional. */
    const char *token;  /* Optional. */
    int64_t timeout_ns; /* For each call. 0: none. */

    /* All optional. `token_file` stands in for `token`; the rest are PEM files. */
    const char *token_file;
    const char *ca_file; /* Trusted instead of the system's authorities. */
    const char *cert_file;
    const char *key_file;
};

bool client_new(const struct client_options *options, struct client **out, struct err *err)
    MUST_USE;
void client_free(struct client *client);

/* The URL without its user and password, for showing. */
const char *client_shown_url(const struct client *client);

/* A Connect call in protobuf. Returns the reply, in `arena`, or NULL. */
void *client_call(struct client *client, struct arena *arena, const char *path, const void *message,
                  const ProtobufCMessageDescriptor *output, struct err *err) MUST_USE;

struct client_request {
    const char *method;
    const char *target; /* The path and the escaped query. */
    const char *content_type;
    const char *content_encoding; /* Optional: how `body` is already compressed. */
    struct bytes body;
};

/* Any other request, a Connect call in JSON included. Succeeds on a 2xx status. */
bool client_send(struct client *client, struct arena *arena, const struct client_request *request,
                 struct bytes *reply, struct err *err) MUST_USE;
