#include "common/collect/http_settings.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/net/text.h"

#define SECRET_MAX_BYTES (64 * KIB)

struct loader {
    struct arena *arena;
    const char *folder;
    struct err *err;
};

bool settings_text(const struct yaml *map, const char *key, const char **out, struct err *err)
{
    struct bytes text = {0};
    if (!yaml_text(yaml_find(map, key), &text, err))
        return false;
    if (text.size)
        *out = (const char *)text.data;
    return true;
}

bool settings_path(struct arena *arena, const struct yaml *node, const char *folder,
                   const char **out, struct err *err)
{
    struct bytes text = {0};
    if (!yaml_text(node, &text, err))
        return false;
    if (!text.size)
        return true;
    const char *path = (const char *)text.data;
    *out = path[0] == '/' ? path : arena_printf(arena, "%s/%s", folder, path);
    return *out || arena_error(arena, err);
}

bool settings_expect_texts(const struct yaml *list, struct err *err)
{
    if (list && !yaml_expect(list, YAML_LIST, err))
        return false;
    YAML_EACH(item, list)
        if (item->kind != YAML_TEXT)
            return yaml_fail(list, err, "expected a list of plain values");
    return true;
}

/* The tree's depth is bounded by YAML_MAX_DEPTH. */
uint64_t settings_fingerprint(const struct yaml *node, uint64_t seed) // NOLINT(misc-no-recursion)
{
    seed = hash_bytes(node->text, hash_bytes(bytes_of(node->key), hash_u64(node->count, seed)));
    YAML_EACH(item, node)
        seed = settings_fingerprint(item, seed);
    return seed;
}

bool secret_read(struct arena *arena, struct secret secret, const char **out, struct err *err)
{
    *out = secret.text ? secret.text : "";
    if (!secret.path)
        return true;
    struct bytes content;
    if (!file_read(arena, secret.path, SECRET_MAX_BYTES, &content, err))
        return err_wrap(err, "%s", secret.path);
    *out = arena_string(arena, bytes_trim(content));
    return *out || arena_error(arena, err);
}

bool http_header_check(const char *name, const char *value, struct err *err)
{
    bool is_token = *name;
    for (const char *c = name; *c; c++)
        is_token &= isalnum((unsigned char)*c) || strchr("!#$%&'*+-.^_`|~", *c);
    if (!is_token)
        return err_set(err, ERR_INVALID, "a header's name is empty or has a forbidden character");
    return !value || !strpbrk(value, "\r\n") ||
           err_set(err, ERR_INVALID, "the value of the header %s holds a line break", name);
}

bool http_url_check(const char *url, struct err *err)
{
    CURLU *parsed = curl_url();
    bool valid = (strncmp(url, "http://", 7) == 0 || strncmp(url, "https://", 8) == 0) && parsed &&
                 curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return valid || err_set(err, ERR_INVALID, "expected a URL such as http://host:port/path");
}

bool http_parameter_is_public(struct bytes name)
{
    return text_is(name, "seconds") || text_is(name, "debug") || text_is(name, "gc") ||
           text_is(name, "format");
}

const char *http_url_redact(struct arena *arena, const char *url)
{
    const char *separator = strstr(url, "://");
    const char *host = separator ? separator + 3 : url;
    struct buffer out = {arena};
    buffer_printf(&out, "%.*s", (int)(host - url), url);
    const char *login_end = memrchr(host, '@', strcspn(host, "/?"));
    struct bytes query = bytes_of(login_end ? login_end + 1 : host);
    buffer_append(&out, bytes_split(&query, '?'));
    for (uint8_t joint = '?'; query.size; joint = '&') {
        struct bytes value = bytes_split(&query, '&');
        struct bytes name = bytes_split(&value, '=');
        buffer_byte(&out, joint);
        if (value.size) {
            buffer_append(&out, name);
            buffer_byte(&out, '=');
        }
        buffer_append(&out, http_parameter_is_public(name) ? value : BYTES("REDACTED"));
    }
    buffer_byte(&out, '\0');
    return out.failed ? NULL : (const char *)out.data;
}

/* Reads `key` or `key`_file. */
static bool load_secret(struct loader *l, const struct yaml *map, const char *key,
                        struct secret *out)
{
    char file_key[32];
    snprintf(file_key, sizeof file_key, "%s_file", key);
    const struct yaml *file = yaml_find(map, file_key);
    if (!settings_text(map, key, &out->text, l->err) ||
        !settings_path(l->arena, file, l->folder, &out->path, l->err))
        return false;
    return !out->text || !out->path || yaml_fail(file, l->err, "give this or %s, not both", key);
}

static bool load_tls_version(struct loader *l, const struct yaml *node, int *out)
{
    static const char *const names[] = {"TLS10", "TLS11", "TLS12", "TLS13"};
    for (size_t i = 0; node && i < COUNT_OF(names); i++)
        if (bytes_equal(node->text, bytes_of(names[i])))
            *out = 10 + (int)i;
    return !node || *out || yaml_fail(node, l->err, "expected TLS10, TLS11, TLS12 or TLS13");
}

static bool load_tls(struct loader *l, const struct yaml *map, struct tls_settings *out)
{
    if (!map)
        return true;
    if (!yaml_expect_keys(map,
                          YAML_KEYS("ca", "ca_file", "cert", "cert_file", "key", "key_file",
                                    "server_name", "insecure_skip_verify", "min_version",
                                    "max_version"),
                          l->err) ||
        !load_secret(l, map, "ca", &out->ca) || !load_secret(l, map, "cert", &out->cert) ||
        !load_secret(l, map, "key", &out->key) ||
        !settings_text(map, "server_name", &out->server_name, l->err) ||
        !yaml_bool(yaml_find(map, "insecure_skip_verify"), &out->skip_verify, l->err) ||
        !load_tls_version(l, yaml_find(map, "min_version"), &out->min_version) ||
        !load_tls_version(l, yaml_find(map, "max_version"), &out->max_version))
        return false;
    if (out->max_version && out->max_version < out->min_version)
        return yaml_fail(map, l->err, "max_version is below min_version");
    return secret_is_set(out->cert) == secret_is_set(out->key) ||
           yaml_fail(map, l->err, "a client certificate and its key go together");
}

static bool add_headers(struct loader *l, const char *name, const struct yaml *values,
                        bool are_files, http_headers *out)
{
    if (!settings_expect_texts(values, l->err))
        return false;
    YAML_EACH(item, values) {
        struct http_header header = {name, {are_files ? NULL : (const char *)item->text.data}};
        if (are_files && !settings_path(l->arena, item, l->folder, &header.value.path, l->err))
            return false;
        if (!http_header_check(name, header.value.text, l->err))
            return yaml_fail(values, l->err, "%s", l->err->message);
        if (!VEC_PUSH(l->arena, out, header))
            return arena_error(l->arena, l->err);
    }
    return true;
}

static bool load_headers(struct loader *l, const struct yaml *map, http_headers *out)
{
    static const char *const reserved[] = {"authorization",    "host",       "content-length",
                                           "content-encoding", "connection", "transfer-encoding"};
    if (map && !yaml_expect(map, YAML_MAP, l->err))
        return false;
    YAML_EACH(header, map) {
        for (size_t i = 0; i < COUNT_OF(reserved); i++)
            if (text_is(bytes_of(header->key), reserved[i]))
                return yaml_fail(header, l->err, "this header cannot be set in http_headers");
        if (!yaml_expect_keys(header, YAML_KEYS("values", "secrets", "files"), l->err))
            return false;
        YAML_EACH(list, header)
            if (!add_headers(l, header->key, list, strcmp(list->key, "files") == 0, out))
                return false;
    }
    return true;
}

static bool load_proxy(struct loader *l, const struct yaml *map, struct http_settings *out)
{
    const struct yaml *headers = yaml_find(map, "proxy_connect_header");
    const struct yaml *from_environment = yaml_find(map, "proxy_from_environment");
    if (!settings_text(map, "proxy_url", &out->proxy_url, l->err) ||
        !settings_text(map, "no_proxy", &out->no_proxy, l->err) ||
        !yaml_bool(from_environment, &out->proxy_from_environment, l->err) ||
        (headers && !yaml_expect(headers, YAML_MAP, l->err)))
        return false;
    if (out->proxy_from_environment && (out->proxy_url || out->no_proxy))
        return yaml_fail(from_environment, l->err, "this excludes proxy_url and no_proxy");
    if (out->no_proxy && !out->proxy_url)
        return yaml_fail(yaml_find(map, "no_proxy"), l->err, "this needs proxy_url");
    if (out->proxy_url && strncmp(out->proxy_url, "socks5", 6) != 0 &&
        !http_url_check(out->proxy_url, l->err))
        return yaml_fail(yaml_find(map, "proxy_url"), l->err, "%s", l->err->message);
    YAML_EACH(header, headers)
        if (!add_headers(l, header->key, header, false, &out->proxy_headers))
            return false;
    return true;
}

static bool load_oauth_form(struct loader *l, const struct yaml *map, const char **out)
{
    const struct yaml *scopes = yaml_find(map, "scopes");
    const struct yaml *parameters = yaml_find(map, "endpoint_params");
    if (!settings_expect_texts(scopes, l->err) ||
        (parameters && !yaml_expect(parameters, YAML_MAP, l->err)))
        return false;
    struct buffer form = {l->arena};
    buffer_text(&form, "grant_type=client_credentials");
    YAML_EACH(scope, scopes) {
        buffer_text(&form, scope == scopes->items ? "&scope=" : "+");
        url_put_escaped(&form, scope->text);
    }
    YAML_EACH(parameter, parameters) {
        if (!yaml_expect(parameter, YAML_TEXT, l->err))
            return false;
        buffer_byte(&form, '&');
        url_put_escaped(&form, bytes_of(parameter->key));
        buffer_byte(&form, '=');
        url_put_escaped(&form, parameter->text);
    }
    buffer_byte(&form, '\0');
    *out = (const char *)form.data;
    return !form.failed || arena_error(l->arena, l->err);
}

static bool load_oauth(struct loader *l, const struct yaml *map, const struct oauth_settings **out)
{
    struct oauth_settings *oauth = ARENA_NEW(l->arena, struct oauth_settings);
    if (!oauth)
        return arena_error(l->arena, l->err);
    *out = oauth;
    oauth->fingerprint = settings_fingerprint(map, 0);
    if (!yaml_expect_keys(map,
                          YAML_KEYS("client_id", "client_secret", "client_secret_file", "token_url",
                                    "scopes", "endpoint_params", "tls_config", HTTP_PROXY_KEYS),
                          l->err) ||
        !settings_text(map, "client_id", &oauth->access.username.text, l->err) ||
        !load_secret(l, map, "client_secret", &oauth->access.password) ||
        !settings_text(map, "token_url", &oauth->token_url, l->err) ||
        !load_oauth_form(l, map, &oauth->form) ||
        !load_tls(l, yaml_find(map, "tls_config"), &oauth->access.tls) ||
        !load_proxy(l, map, &oauth->access))
        return false;
    if (!oauth->access.username.text || !oauth->token_url)
        return yaml_fail(map, l->err, "client_id and token_url are required");
    return http_url_check(oauth->token_url, l->err) ||
           yaml_fail(yaml_find(map, "token_url"), l->err, "%s", l->err->message);
}

static const struct yaml *find_given(const struct yaml *map, const char *key)
{
    const struct yaml *node = yaml_find(map, key);
    return node && node->kind != YAML_NULL ? node : NULL;
}

static bool load_login(struct loader *l, const struct yaml *map, struct http_settings *out)
{
    const struct yaml *basic = find_given(map, "basic_auth");
    const struct yaml *authorization = find_given(map, "authorization");
    const struct yaml *oauth = find_given(map, "oauth2");
    if (!load_secret(l, map, "bearer_token", &out->credentials))
        return false;
    if (!!basic + !!authorization + !!oauth + secret_is_set(out->credentials) > 1)
        return yaml_fail(oauth ? oauth : (authorization ? authorization : basic), l->err,
                         "give only one of basic_auth, authorization, oauth2 and bearer_token");
    if (oauth)
        return load_oauth(l, oauth, &out->oauth);
    if (basic)
        return yaml_expect_keys(basic,
                                YAML_KEYS("username", "username_file", "password", "password_file"),
                                l->err) &&
               load_secret(l, basic, "username", &out->username) &&
               load_secret(l, basic, "password", &out->password);
    return !authorization ||
           (yaml_expect_keys(authorization, YAML_KEYS("type", "credentials", "credentials_file"),
                             l->err) &&
            settings_text(authorization, "type", &out->scheme, l->err) &&
            load_secret(l, authorization, "credentials", &out->credentials));
}

bool http_settings_load(struct arena *arena, const struct yaml *map, const char *folder,
                        struct http_settings *out, struct err *err)
{
    struct loader l = {arena, folder, err};
    return load_login(&l, map, out) && load_tls(&l, yaml_find(map, "tls_config"), &out->tls) &&
           load_proxy(&l, map, out) &&
           load_headers(&l, yaml_find(map, "http_headers"), &out->headers) &&
           yaml_bool(yaml_find(map, "follow_redirects"), &out->follow_redirects, err) &&
           yaml_bool(yaml_find(map, "enable_http2"), &out->http2, err);
}
