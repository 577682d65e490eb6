/* peers.h: making the `struct peers` that rpc.h calls through. */
#pragma once

#include "common/net/rpc.h"

struct server;
struct tls;

/* `name` is for messages: "metastore". It and the addresses, each "host:port", outlive the
 * result. Names are looked up in the background. Fails with ERR_INVALID. */
bool peers_new(struct loop *loop, const char *name, const char *const *addresses, size_t count,
               struct peers **out, struct err *err) MUST_USE;

/* Before the first call: makes connections prove the cluster secret, if `tls` has one. */
void peers_secure(struct peers *peers, struct tls *tls);

/* One peer: this process's own routes. NULL when out of memory. */
struct peers *peers_new_local(struct loop *loop, struct server *server, const char *name);

/* When no call is under way. Not on the loop's thread. */
void peers_free(struct peers *peers);
