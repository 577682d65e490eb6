/* http_settings.h: how to reach an HTTP server: credentials, TLS and proxies, in the words of
 * Prometheus's configuration. Zero is plain access, with no proxy and no redirects. */
#pragma once

#include "common/base/vec.h"
#include "common/base/yaml_tree.h"

/* Given in place, or in a file that is read at each use, so that it can be rotated. */
struct secret {
    const char *text;
    const char *path;
};

struct tls_settings {
    struct secret ca;
    struct secret cert;
    struct secret key;
    const char *server_name;
    bool skip_verify;
    int min_version; /* 10 to 13 for TLS 1.0 to 1.3. 0: the default. */
    int max_version;
};

struct http_header {
    const char *name;
    struct secret value;
};

typedef VEC(struct http_header) http_headers;

struct http_settings {
    struct secret username;
    struct secret password;
    const char *scheme; /* Of `credentials`. NULL is Bearer. */
    struct secret credentials;
    const struct oauth_settings *oauth;

    struct tls_settings tls;
    const char *proxy_url;
    const char *no_proxy;
    bool proxy_from_environment;
    http_headers proxy_headers;

    http_headers headers;
    bool follow_redirects;
    bool http2;
};

/* The client-credentials grant. */
struct oauth_settings {
    const char *token_url;
    const char *form;
    struct http_settings access; /* To token_url. The client's ID and secret are its login. */
    uint64_t fingerprint;
};

#define HTTP_PROXY_KEYS "proxy_url", "no_proxy", "proxy_from_environment", "proxy_connect_header"
#define HTTP_SETTINGS_KEYS                                                                      \
    "basic_auth", "authorization", "oauth2", "bearer_token", "bearer_token_file", "tls_config", \
        "http_headers", "follow_redirects", "enable_http2", HTTP_PROXY_KEYS

/* Reads those members of `map`, over the defaults in *out. Relative paths start at `folder`. The
 * result borrows the tree's text. Errors name the line, and never quote a secret. */
bool http_settings_load(struct arena *arena, const struct yaml *map, const char *folder,
                        struct http_settings *out, struct err *err) MUST_USE;

/* Whether a header may be sent as it is. The error does not quote the value. */
bool http_header_check(const char *name, const char *value, struct err *err) MUST_USE;

/* Expects an absolute http or https URL. The error does not quote it. */
bool http_url_check(const char *url, struct err *err) MUST_USE;

/* A URL fit to be shown: without its login, and without the values of unknown parameters. */
const char *http_url_redact(struct arena *arena, const char *url) MUST_USE;

/* Whether a query parameter is known to hold no secret. */
bool http_parameter_is_public(struct bytes name);

static inline bool secret_is_set(struct secret secret)
{
    return secret.text || secret.path;
}

/* The text, without white space at the ends of a file. Empty if it is not set. */
bool secret_read(struct arena *arena, struct secret secret, const char **out, struct err *err)
    MUST_USE;

/* A member's text, unless it is absent or empty: then *out is left alone. */
bool settings_text(const struct yaml *map, const char *key, const char **out, struct err *err)
    MUST_USE;

/* The same for a path, which starts at `folder` if it is relative. */
bool settings_path(struct arena *arena, const struct yaml *node, const char *folder,
                   const char **out, struct err *err) MUST_USE;

/* Expects a list of texts, or NULL. */
bool settings_expect_texts(const struct yaml *list, struct err *err) MUST_USE;

/* Equal for nodes that say the same, wherever they stand. */
uint64_t settings_fingerprint(const struct yaml *node, uint64_t seed);

/* For yaml_expect_keys(). */
#define YAML_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Declares `item` as each element or member of a node, which may be NULL. */
#define YAML_EACH(item, node)                                       \
    for (const struct yaml *(item) = (node) ? (node)->items : NULL; \
         (item) && (item) < (node)->items + (node)->count; (item)++)
