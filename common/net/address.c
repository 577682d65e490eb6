#include "common/net/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdio.h>

#include "common/base/bytes.h"

static bool is_host(struct bytes host, bool bracketed)
{
    for (size_t i = 0; i < host.size; i++)
        if (!isalnum(host.data[i]) && !strchr(bracketed ? ":." : "-._", host.data[i]))
            return false;
    return host.size < ADDRESS_HOST_BYTES;
}

bool address_split(const char *text, struct host_port *out, struct err *err)
{
    if (strstr(text, "://"))
        return err_set(err, ERR_INVALID, "\"%s\" is a URL; write host:port alone", text);
    const char *colon = strrchr(text, ':');
    struct bytes host = {(const uint8_t *)text, colon ? (size_t)(colon - text) : 0};
    bool bracketed = bytes_has_prefix(host, BYTES("[")) && bytes_has_suffix(host, BYTES("]"));
    if (bracketed)
        host = bytes_slice(host, 1, host.size - 1);
    int64_t port;
    if (!colon || !isdigit((uint8_t)colon[1]) || !bytes_to_i64(bytes_of(colon + 1), &port) ||
        port > UINT16_MAX || !is_host(host, bracketed))
        return err_set(err, ERR_INVALID,
                       "\"%s\" is not an address; write one like 127.0.0.1:4040 or [::1]:4040",
                       text);
    *out = (struct host_port){.port = (uint16_t)port};
    memcpy(out->host, host.data, host.size);
    return true;
}

bool address_from_numeric(const struct host_port *from, union address *out)
{
    memset(out, 0, sizeof *out);
    out->v4.sin_port = htons(from->port); /* Both families keep it in one place. */
    if (inet_pton(AF_INET, from->host, &out->v4.sin_addr) == 1)
        out->any.sa_family = AF_INET;
    else if (inet_pton(AF_INET6, from->host, &out->v6.sin6_addr) == 1)
        out->any.sa_family = AF_INET6;
    return out->any.sa_family != AF_UNSPEC;
}

static size_t collect(const struct addrinfo *found, int family, uint16_t port, union address *out,
                      size_t capacity)
{
    size_t count = 0;
    for (; found && count < capacity; found = found->ai_next) {
        if (found->ai_family != family)
            continue;
        memcpy(&out[count], found->ai_addr, found->ai_addrlen);
        out[count++].v4.sin_port = htons(port);
    }
    return count;
}

bool address_resolve(const struct host_port *from, union address *out, size_t capacity,
                     size_t *count, struct err *err)
{
    struct addrinfo *found;
    int status =
        getaddrinfo(from->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0)
        return err_set(err, ERR_UNAVAILABLE, "cannot look up %s: %s", from->host,
                       gai_strerror(status));
    *count = collect(found, AF_INET, from->port, out, capacity);
    if (!*count)
        *count = collect(found, AF_INET6, from->port, out, capacity);
    freeaddrinfo(found);
    return *count || err_set(err, ERR_UNAVAILABLE, "%s has no address", from->host);
}

char *address_format_host(const union address *address, char out[ADDRESS_TEXT_BYTES])
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->v4.sin_addr, out, ADDRESS_TEXT_BYTES);
    else if (IN6_IS_ADDR_V4MAPPED(v6))
        inet_ntop(AF_INET, &v6->s6_addr[12], out, ADDRESS_TEXT_BYTES);
    else
        inet_ntop(AF_INET6, v6, out, ADDRESS_TEXT_BYTES);
    return out;
}

char *address_format(const union address *address, char out[ADDRESS_TEXT_BYTES])
{
    char host[ADDRESS_TEXT_BYTES];
    bool bracketed = strchr(address_format_host(address, host), ':');
    snprintf(out, ADDRESS_TEXT_BYTES, bracketed ? "[%.*s]:%u" : "%.*s:%u", INET6_ADDRSTRLEN, host,
             ntohs(address->v4.sin_port));
    return out;
}

size_t address_size(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}
