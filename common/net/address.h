/* address.h: "host:port" as people write it, and as sockets want it. */
#pragma once

#include <netinet/in.h>

#include "common/base/err.h"

#define ADDRESS_HOST_BYTES 256
#define ADDRESS_TEXT_BYTES 80

struct host_port {
    char host[ADDRESS_HOST_BYTES]; /* Without brackets. Empty for ":4040". */
    uint16_t port;
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* "name:80", "10.0.0.1:80", "[::1]:80" or ":80". Fails with ERR_INVALID. */
bool address_split(const char *text, struct host_port *out, struct err *err) MUST_USE;

/* False if the host is a name. Never blocks. */
bool address_from_numeric(const struct host_port *from, union address *out);

/* Looks a name up, and blocks meanwhile. Gives its IPv4 addresses or, if it has none, its IPv6
 * ones, so that a host with both counts once. Fails with ERR_UNAVAILABLE. */
bool address_resolve(const struct host_port *from, union address *out, size_t capacity,
                     size_t *count, struct err *err) MUST_USE;

/* "10.0.0.1" or "::1"; and "10.0.0.1:80" or "[::1]:80". Both return `out`. */
char *address_format_host(const union address *address, char out[ADDRESS_TEXT_BYTES]);
char *address_format(const union address *address, char out[ADDRESS_TEXT_BYTES]);

size_t address_size(const union address *address);
