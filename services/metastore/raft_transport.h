/* raft_transport.h: libraft's connections, under the cluster secret. Only for Raft's thread.
 *
 * libraft reads and writes a libuv stream itself, so each connection is a tunnel:
 *
 *     libraft <-> socket pair <-> TLS <-> the other replica
 *
 * The dialler first sends the greeting of libraft's own transport, little-endian:
 *
 *     u64 1, u64 its ID, u64 size, then its name, padded with NULs to that size
 *
 * Under TLS a u64 follows: the ID that it meant to reach. All replicas share one key, so that is
 * what keeps a vote for one from being delivered to another. With --cluster-auth=optional, plain
 * connections are taken and fallen back on, and look to the other side like libraft's own. */
#pragma once

#include <raft/uv.h>

#include "common/base/bytes.h"
#include "common/net/loop.h"

#define RAFT_GREETING_MAX_NAME_BYTES 256

struct tls;

/* Fills `transport` as raft_uv_tcp_init() would. `tls` has a cluster secret; it and `listen`, a
 * "host:port", outlive the transport. False when out of memory. */
bool raft_transport_init(struct raft_uv_transport *transport, struct loop *loop, struct tls *tls,
                         const char *listen) MUST_USE;

/* After libraft has closed it. */
void raft_transport_free(struct raft_uv_transport *transport);

/* For a replica that listens at "host:port" with no secret. */
void raft_transport_warn_if_exposed(const char *listen);

struct raft_greeting {
    uint64_t from;
    uint64_t to; /* Only under TLS. */
    char name[RAFT_GREETING_MAX_NAME_BYTES];
    size_t size_bytes; /* 0 while more must come. */
};

/* False if `in` does not begin as a greeting does. */
bool raft_greeting_parse(struct bytes in, bool under_tls, struct raft_greeting *out) MUST_USE;
