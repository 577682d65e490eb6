/* tls.h: a process's certificate and cluster secret, which follow their files. Any thread.
 *
 * Clients get TLS 1.2 or 1.3 with the certificate. Members of a cluster speak TLS 1.3 to each
 * other, on the same ports, with a key derived from the secret as the pre-shared key and a fresh
 * Diffie-Hellman exchange. So each proves to the other that it has the secret without sending it,
 * and neither needs a certificate. Sessions are never resumed. */
#pragma once

#include <openssl/types.h>

#include "common/base/bytes.h"
#include "common/base/err.h"

#define TLS_MAX_CLUSTER_KEYS 8
#define TLS_MIN_SECRET_BYTES 32
#define TLS_NAME_BYTES 128

struct tls;

/* Every file may be NULL. The strings outlive the `tls`. */
struct tls_config {
    const char *cert_file;
    const char *key_file;
    const char *client_ca_file;
    const char *cluster_secret_file;
    bool cluster_optional; /* Peers without the secret are still spoken to, in plain text. */
};

/* Errors name the flag, and never hold any of a file. */
bool tls_new(const struct tls_config *config, struct tls **out, struct err *err) MUST_USE;

/* After every connection that uses it. */
void tls_free(struct tls *tls);

/* Takes up files that have changed, for new connections. A mistake in them is logged, and what was
 * there before stays in use. One thread at a time. */
void tls_refresh(struct tls *tls);

/* All unset if `tls` is NULL. */
const struct tls_config *tls_config_of(const struct tls *tls);

/* The state of a connection that was accepted, or of one to a member. NULL without memory. */
SSL *tls_accept(struct tls *tls);
SSL *tls_dial_member(struct tls *tls);

/* Whether the other side has proved that it has the cluster secret. `ssl` may be NULL. */
bool tls_is_member(const SSL *ssl);

/* Whether the client has shown a certificate of the client CA, and if so its subject. */
bool tls_client_name(const SSL *ssl, char out[TLS_NAME_BYTES]);

struct cluster_keys {
    struct cluster_key {
        char identity[48]; /* Tells the keys apart. Not secret. */
        uint8_t key[32];
    } items[TLS_MAX_CLUSTER_KEYS];
    size_t count;
};

/* Reads a file of secrets, one on each line that is not blank. */
bool tls_parse_cluster_secrets(struct bytes text, struct cluster_keys *out, struct err *err)
    MUST_USE;
