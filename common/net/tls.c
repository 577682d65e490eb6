#include "common/net/tls.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <pthread.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/net/watched.h"

#define MAX_SECRET_FILE_BYTES (16 * KIB)
#define MAX_CLIENT_CHAIN_BYTES (16 * KIB)
#define IDENTITY_PREFIX "flarestack-cluster-"
#define IDENTITY_BYTES 8
#define MEMBER_SUITE "TLS_AES_128_GCM_SHA256"
#define MEMBER_SUITE_CODE "\x13\x01"
#define TLS_1_2_SUITES "ECDHE+AESGCM:ECDHE+CHACHA20"

static const struct metric metrics[] = {
    {"flarestack_tls_certificate_expiry_timestamp_seconds", METRIC_GAUGE,
     "When the certificate in use expires, in Unix time."},
};

struct tls {
    struct tls_config config;
    SSL_CTX *dialling;

    struct following {
        struct watched loaded;
        struct watched seen; /* At the last look. */
    } certificate_files, secret_file;

    pthread_mutex_t mutex; /* For the rest. */
    SSL_CTX *accepting;
    struct cluster_keys keys;
};

static bool derive(struct bytes secret, const char *purpose, uint8_t out[32])
{
    return HMAC(EVP_sha256(), secret.data, (int)secret.size, (const uint8_t *)purpose,
                strlen(purpose), out, NULL) != NULL;
}

bool tls_parse_cluster_secrets(struct bytes text, struct cluster_keys *out, struct err *err)
{
    *out = (struct cluster_keys){0};
    for (size_t line = 1; text.size; line++) {
        struct bytes secret = bytes_trim(bytes_split(&text, '\n'));
        if (!secret.size)
            continue;
        if (secret.size < TLS_MIN_SECRET_BYTES)
            return err_set(err, ERR_INVALID,
                           "line %zu: each line is a secret of at least %d characters; make one "
                           "with `openssl rand -hex 32`",
                           line, TLS_MIN_SECRET_BYTES);
        if (out->count == TLS_MAX_CLUSTER_KEYS)
            return err_set(err, ERR_INVALID, "it has more than %d secrets", TLS_MAX_CLUSTER_KEYS);
        struct cluster_key *key = &out->items[out->count++];
        uint8_t name[32];
        if (!derive(secret, "flarestack cluster identity", name) ||
            !derive(secret, "flarestack cluster key", key->key))
            return err_set(err, ERR_OVERLOADED, "out of memory");
        strcpy(key->identity, IDENTITY_PREFIX);
        bytes_to_hex((struct bytes){name, IDENTITY_BYTES}, key->identity + strlen(IDENTITY_PREFIX));
    }
    return out->count ||
           err_set(err, ERR_INVALID, "it is empty; make a secret with `openssl rand -hex 32`");
}

static struct tls *tls_of(const SSL *ssl)
{
    return SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
}

/* How OpenSSL takes a pre-shared key. */
static SSL_SESSION *session_of(SSL *ssl, const struct cluster_key *key)
{
    SSL_SESSION *session = SSL_SESSION_new();
    const SSL_CIPHER *suite = SSL_CIPHER_find(ssl, (const uint8_t *)MEMBER_SUITE_CODE);
    if (session && suite && SSL_SESSION_set1_master_key(session, key->key, sizeof key->key) &&
        SSL_SESSION_set_cipher(session, suite) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int find_member_key(SSL *ssl, const uint8_t *identity, size_t size, SSL_SESSION **out)
{
    struct tls *tls = tls_of(ssl);
    *out = NULL;
    pthread_mutex_lock(&tls->mutex);
    for (size_t i = 0; i < tls->keys.count && !*out; i++)
        if (bytes_equal((struct bytes){identity, size}, bytes_of(tls->keys.items[i].identity)))
            *out = session_of(ssl, &tls->keys.items[i]);
    pthread_mutex_unlock(&tls->mutex);
    return 1;
}

static int offer_member_key(SSL *ssl, const EVP_MD *digest, const uint8_t **identity, size_t *size,
                            SSL_SESSION **out)
{
    /* OpenSSL copies it as soon as this returns. */
    static _Thread_local char offered[sizeof((struct cluster_key){0}.identity)];
    struct tls *tls = tls_of(ssl);
    pthread_mutex_lock(&tls->mutex);
    memcpy(offered, tls->keys.items[0].identity, sizeof offered);
    *out = session_of(ssl, &tls->keys.items[0]);
    pthread_mutex_unlock(&tls->mutex);
    *identity = (const uint8_t *)offered;
    *size = strlen(offered);
    return *out != NULL;
}

/* The connection then tells the two apart by HTTP/2's preface. */
static int choose_protocol(SSL *ssl, const uint8_t **out, uint8_t *out_size, const uint8_t *offer,
                           unsigned offer_size, void *data)
{
    static const uint8_t ours[] = "\x02h2\x08http/1.1";
    return offer_size && SSL_select_next_proto((uint8_t **)out, out_size, ours, sizeof ours - 1,
                                               offer, offer_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

/* Or OpenSSL would ask at the terminal. */
static int no_passphrase(char *out, int size, int writing, void *data)
{
    return -1;
}

static SSL_CTX *context_new(struct tls *tls, int least_version)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, least_version) ||
        !SSL_CTX_set_app_data(context, tls) || !SSL_CTX_set_cipher_list(context, TLS_1_2_SUITES)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    /* A system's openssl.cnf could have set it, and it would end forward secrecy. */
    SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_max_cert_list(context, MAX_CLIENT_CHAIN_BYTES);
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    return context;
}

/* The path is left out, in case the flag was given the file's content. */
static bool unusable(const char *flag, const char *wanted, struct err *err)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return err_set(err, ERR_INVALID, "%s must be a PEM file of %s: %s", flag, wanted,
                   reason ? reason : "it is not");
}

static bool add_certificates(SSL_CTX *context, const struct tls_config *config, struct err *err)
{
    ERR_clear_error();
    if (!SSL_CTX_use_certificate_chain_file(context, config->cert_file))
        return unusable("--tls-cert-file", "a certificate and its chain", err);
    if (!SSL_CTX_use_PrivateKey_file(context, config->key_file, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return unusable("--tls-key-file", "the certificate's key, with no passphrase", err);
    if (!config->client_ca_file)
        return true;
    STACK_OF(X509_NAME) *names = SSL_load_client_CA_file(config->client_ca_file);
    SSL_CTX_set_client_CA_list(context, names);
    if (!names || !SSL_CTX_load_verify_file(context, config->client_ca_file))
        return unusable("--tls-client-ca-file", "certificates", err);
    /* A client without one gets as far as its request, so that probes can ask for /ready. */
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return true;
}

static void report_expiry(const SSL_CTX *context)
{
    struct tm end = {0};
    char text[CLOCK_TEXT_BYTES];
    if (!ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(context)), &end))
        return;
    int64_t seconds = timegm(&end);
    metric_set(&metrics[0], (double)seconds, NULL);
    if (seconds < clock_now_ns() / NS_PER_SECOND)
        log_warn("tls", "the certificate in --tls-cert-file expired at %s",
                 clock_format(MAX(seconds, 0) * NS_PER_SECOND, text));
}

static bool load_certificate(struct tls *tls, struct err *err)
{
    SSL_CTX *context = context_new(tls, TLS1_2_VERSION);
    if (!context || !SSL_CTX_set_session_id_context(context, (const uint8_t *)"1", 1)) {
        SSL_CTX_free(context);
        return err_set(err, ERR_OVERLOADED, "out of memory");
    }
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    if (tls->config.cluster_secret_file)
        SSL_CTX_set_psk_find_session_callback(context, find_member_key);
    if (tls->config.cert_file) {
        if (!add_certificates(context, &tls->config, err)) {
            SSL_CTX_free(context);
            return false;
        }
        report_expiry(context);
    }
    pthread_mutex_lock(&tls->mutex);
    SSL_CTX_free(tls->accepting);
    tls->accepting = context;
    pthread_mutex_unlock(&tls->mutex);
    return true;
}

static bool load_secret(struct tls *tls, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(MIB);
    struct bytes text;
    struct cluster_keys keys;
    if (!file_read(&scratch, tls->config.cluster_secret_file, MAX_SECRET_FILE_BYTES, &text, err) ||
        !tls_parse_cluster_secrets(text, &keys, err))
        return err_wrap(err, "--cluster-secret-file");
    pthread_mutex_lock(&tls->mutex);
    tls->keys = keys;
    pthread_mutex_unlock(&tls->mutex);
    return true;
}

static struct watched look_at_certificate(const struct tls_config *config)
{
    struct watched files = {0};
    watched_add(&files, config->cert_file);
    watched_add(&files, config->key_file);
    watched_add(&files, config->client_ca_file);
    return files;
}

static struct watched look_at_secret(const struct tls_config *config)
{
    struct watched file = {0};
    watched_add(&file, config->cluster_secret_file);
    return file;
}

static bool make_dialler(struct tls *tls, struct err *err)
{
    tls->dialling = context_new(tls, TLS1_3_VERSION);
    if (!tls->dialling || !SSL_CTX_set_ciphersuites(tls->dialling, MEMBER_SUITE))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    SSL_CTX_set_psk_use_session_callback(tls->dialling, offer_member_key);
    /* It trusts no CA, so a server that answers with a certificate instead is refused. */
    SSL_CTX_set_verify(tls->dialling, SSL_VERIFY_PEER, NULL);
    return true;
}

bool tls_new(const struct tls_config *config, struct tls **out, struct err *err)
{
    if (!config->cert_file != !config->key_file)
        return err_set(err, ERR_INVALID, "--tls-cert-file and --tls-key-file go together");
    if (config->client_ca_file && !config->cert_file)
        return err_set(err, ERR_INVALID, "--tls-client-ca-file needs --tls-cert-file");
    struct tls *tls = calloc(1, sizeof *tls);
    if (!tls)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    tls->config = *config;
    tls->certificate_files.loaded = look_at_certificate(config);
    tls->secret_file.loaded = look_at_secret(config);
    pthread_mutex_init(&tls->mutex, NULL);
    if (config->cert_file)
        metrics_register(metrics, COUNT_OF(metrics));
    if (!load_certificate(tls, err) ||
        (config->cluster_secret_file && (!load_secret(tls, err) || !make_dialler(tls, err)))) {
        tls_free(tls);
        return false;
    }
    if (config->cert_file)
        watched_report(WATCHED_CERTIFICATE, true);
    if (config->cluster_secret_file)
        watched_report(WATCHED_CLUSTER_SECRET, true);
    *out = tls;
    return true;
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    SSL_CTX_free(tls->accepting);
    SSL_CTX_free(tls->dialling);
    pthread_mutex_destroy(&tls->mutex);
    free(tls);
}

/* A change counts once the files have stood still, since a certificate and its key are seldom
 * replaced in one step. */
static void follow(struct tls *tls, struct following *files, struct watched now,
                   enum watched_kind kind, bool (*load)(struct tls *, struct err *))
{
    const char *what = kind == WATCHED_CERTIFICATE ? "certificates" : "cluster secrets";
    bool still = now.hash == files->seen.hash;
    files->seen = now;
    if (!still || !watched_differs(files->loaded, now))
        return;
    bool is_news = now.hash != files->loaded.hash;
    files->loaded = now;
    struct err err;
    bool ok = load(tls, &err);
    watched_report(kind, ok);
    if (is_news && ok)
        log_info("tls", "reloaded the %s", what);
    else if (is_news)
        log_error("tls", "keeping the old %s: %s", what, err.message);
}

void tls_refresh(struct tls *tls)
{
    const struct tls_config *config = tls_config_of(tls);
    if (config->cert_file)
        follow(tls, &tls->certificate_files, look_at_certificate(config), WATCHED_CERTIFICATE,
               load_certificate);
    if (config->cluster_secret_file)
        follow(tls, &tls->secret_file, look_at_secret(config), WATCHED_CLUSTER_SECRET, load_secret);
}

const struct tls_config *tls_config_of(const struct tls *tls)
{
    static const struct tls_config none;
    return tls ? &tls->config : &none;
}

SSL *tls_accept(struct tls *tls)
{
    pthread_mutex_lock(&tls->mutex);
    SSL *ssl = SSL_new(tls->accepting);
    pthread_mutex_unlock(&tls->mutex);
    if (ssl)
        SSL_set_accept_state(ssl);
    return ssl;
}

SSL *tls_dial_member(struct tls *tls)
{
    SSL *ssl = SSL_new(tls->dialling);
    if (ssl)
        SSL_set_connect_state(ssl);
    return ssl;
}

/* With no tickets and no cache, only a pre-shared key makes a session count as reused. */
bool tls_is_member(const SSL *ssl)
{
    return ssl && SSL_version(ssl) == TLS1_3_VERSION && SSL_is_init_finished(ssl) &&
           SSL_session_reused(ssl);
}

bool tls_client_name(const SSL *ssl, char out[TLS_NAME_BYTES])
{
    const X509 *certificate = ssl ? SSL_get0_peer_certificate(ssl) : NULL;
    return certificate && SSL_get_verify_result(ssl) == X509_V_OK &&
           X509_NAME_oneline(X509_get_subject_name(certificate), out, TLS_NAME_BYTES);
}
