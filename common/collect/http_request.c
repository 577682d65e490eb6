#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/version.h"
#include "common/collect/http_state.h"
#include "common/net/text.h"

#define SCRATCH_BYTES MIB
#define SLOW_BUFFER_BYTES 4096L
#define SMALLEST_UPLOAD_BUFFER_BYTES 16384L
#define CONNECT_TIMEOUT_MS 10000L
/* Shorter values turn up in any text. */
#define SHORTEST_SECRET_BYTES 4
/* Before 8.0, libcurl breaks a connection of plaintext HTTP/2 by using it again. */
#define FIRST_CURL_TO_REUSE_H2C 0x080000

struct preparation {
    struct http_transfer *transfer;
    struct arena *scratch;
    struct err *err;
    bool refused; /* libcurl would not take an option, or memory ran out. */
};

#define SET(p, option, value) \
    ((p)->refused |= curl_easy_setopt((p)->transfer->curl, CURLOPT_##option, value) != CURLE_OK)

static void append(struct preparation *p, struct curl_slist **list, const char *text)
{
    struct curl_slist *longer = text ? curl_slist_append(*list, text) : NULL;
    if (longer)
        *list = longer;
    p->refused |= !longer;
}

static void note_secret(struct preparation *p, struct bytes secret)
{
    if (secret.size >= SHORTEST_SECRET_BYTES)
        append(p, &p->transfer->secrets, arena_string(p->scratch, secret));
}

static bool add_header(struct preparation *p, struct curl_slist **list, const char *name,
                       const char *value)
{
    if (!http_header_check(name, value, p->err))
        return false;
    append(p, list, arena_printf(p->scratch, *value ? "%s: %s" : "%s;%s", name, value));
    return true;
}

static bool add_headers(struct preparation *p, struct curl_slist **list,
                        const http_headers *headers)
{
    VEC_EACH(header, headers) {
        const char *value;
        if (!secret_read(p->scratch, header->value, &value, p->err) ||
            !add_header(p, list, header->name, value))
            return false;
        note_secret(p, bytes_of(value));
    }
    return true;
}

static bool read_basic_login(struct preparation *p, const char **out)
{
    const struct http_settings *settings = p->transfer->call->settings;
    const char *username;
    const char *password;
    if (!secret_read(p->scratch, settings->username, &username, p->err) ||
        !secret_read(p->scratch, settings->password, &password, p->err))
        return false;
    note_secret(p, bytes_of(password));
    const char *pair = arena_printf(p->scratch, "%s:%s", username, password);
    struct buffer encoded = {p->scratch};
    base64_put(&encoded, bytes_of(pair));
    buffer_byte(&encoded, '\0');
    *out = (const char *)encoded.data;
    return (pair && !encoded.failed) || arena_error(p->scratch, p->err);
}

static bool authorize(struct preparation *p, const char *credentials)
{
    const struct http_settings *settings = p->transfer->call->settings;
    const char *scheme = settings->scheme ? settings->scheme : "Bearer";
    if (secret_is_set(settings->username) || secret_is_set(settings->password)) {
        scheme = "Basic";
        if (!read_basic_login(p, &credentials))
            return false;
    } else if (!credentials &&
               !secret_read(p->scratch, settings->credentials, &credentials, p->err)) {
        return false;
    }
    if (!*credentials)
        return true;
    note_secret(p, bytes_of(credentials));
    const char *value = arena_printf(p->scratch, "%s %s", scheme, credentials);
    return value ? add_header(p, &p->transfer->headers, "Authorization", value)
                 : arena_error(p->scratch, p->err);
}

/* libcurl turns a URL's login into a header. */
static void note_login(struct preparation *p, const char *url)
{
    struct bytes rest = bytes_of(url);
    size_t scheme_size = bytes_find(rest, BYTES("://"));
    rest = bytes_slice(rest, scheme_size == SIZE_MAX ? 0 : scheme_size + 3, rest.size);
    rest = bytes_split(&rest, '/');
    if (bytes_find(rest, BYTES("@")) == SIZE_MAX)
        return;
    struct buffer login = {p->scratch};
    struct buffer encoded = {p->scratch};
    url_put_unescaped(&login, bytes_split(&rest, '@'), false);
    struct bytes password = buffer_bytes(&login);
    base64_put(&encoded, password);
    bytes_split(&password, ':');
    note_secret(p, password);
    note_secret(p, buffer_bytes(&encoded));
}

static void note_url_secrets(struct preparation *p, const char *url)
{
    const struct http_settings *settings = p->transfer->call->settings;
    static const char *const variables[] = {"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy",
                                            "ALL_PROXY"};
    for (size_t i = 0; settings->proxy_from_environment && i < COUNT_OF(variables); i++)
        note_login(p, getenv(variables[i]));
    note_login(p, settings->proxy_url);
    note_login(p, url);
    struct bytes query = bytes_of(url);
    bytes_split(&query, '?');
    while (query.size) {
        struct bytes value = bytes_split(&query, '&');
        if (http_parameter_is_public(bytes_split(&value, '=')))
            continue;
        struct buffer plain = {p->scratch};
        url_put_unescaped(&plain, value, true);
        note_secret(p, value);
        note_secret(p, buffer_bytes(&plain));
    }
}

static void set_pem(struct preparation *p, struct secret pem, CURLoption file, CURLoption in_place)
{
    CURL *curl = p->transfer->curl;
    struct curl_blob blob = {(void *)pem.text, bytes_of(pem.text).size, CURL_BLOB_COPY};
    if (secret_is_set(pem))
        p->refused |= (pem.path ? curl_easy_setopt(curl, file, pem.path)
                                : curl_easy_setopt(curl, in_place, &blob)) != CURLE_OK;
}

/* libcurl verifies the URL's host, so the name goes there and the connection is diverted. */
static void set_server_name(struct preparation *p, const char *url, const char *name)
{
    CURLU *parsed = curl_url();
    char *host = NULL;
    char *port = NULL;
    char *renamed = NULL;
    if (!parsed || curl_url_set(parsed, CURLUPART_URL, url, 0) ||
        curl_url_get(parsed, CURLUPART_HOST, &host, 0) ||
        curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
        curl_url_set(parsed, CURLUPART_HOST, name, 0) ||
        curl_url_get(parsed, CURLUPART_URL, &renamed, 0)) {
        p->refused = true;
    } else {
        append(p, &p->transfer->connect_to,
               arena_printf(p->scratch, "%s:%s:%s:%s", name, port, host, port));
        append(p, &p->transfer->headers, arena_printf(p->scratch, "Host: %s:%s", host, port));
        SET(p, CONNECT_TO, p->transfer->connect_to);
        SET(p, URL, renamed);
    }
    curl_free(host);
    curl_free(port);
    curl_free(renamed);
    curl_url_cleanup(parsed);
}

static void set_tls(struct preparation *p, const struct tls_settings *tls, const char *url)
{
    struct secret ca = tls->ca;
    if (!secret_is_set(ca))
        ca.path = getenv("SSL_CERT_FILE");
    /* With a file and no folder, libcurl parses the authorities once for all connections. */
    SET(p, CAPATH, (char *)NULL);
    if (ca.text)
        SET(p, CAINFO, (char *)NULL);
    set_pem(p, ca, CURLOPT_CAINFO, CURLOPT_CAINFO_BLOB);
    set_pem(p, tls->cert, CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB);
    set_pem(p, tls->key, CURLOPT_SSLKEY, CURLOPT_SSLKEY_BLOB);
    if (tls->ca.path)
        SET(p, CA_CACHE_TIMEOUT, 0L); /* It may be rotated. */
    SET(p, SSL_VERIFYPEER, tls->skip_verify ? 0L : 1L);
    SET(p, SSL_VERIFYHOST, tls->skip_verify ? 0L : 2L);
    long lowest = tls->min_version ? tls->min_version : MIN(12, tls->max_version ?: 12);
    long highest = tls->max_version ? CURL_SSLVERSION_TLSv1_0 + tls->max_version - 10 : 0;
    SET(p, SSLVERSION, (CURL_SSLVERSION_TLSv1_0 + lowest - 10) | highest << 16);
    if (tls->server_name && strncmp(url, "https:", 6) == 0)
        set_server_name(p, url, tls->server_name);
}

static void set_transport(struct preparation *p, const struct http_call *call)
{
    const struct http_settings *settings = call->settings;
    bool plaintext = strncmp(call->url, "https:", 6) != 0;
    SET(p, NOSIGNAL, 1L);
    SET(p, QUICK_EXIT, 1L); /* Or giving up on a call would wait for its DNS look-up. */
    SET(p, TCP_KEEPALIVE, 1L);
    SET(p, TIMEOUT_MS, (long)(call->timeout_ns / NS_PER_MS));
    SET(p, CONNECTTIMEOUT_MS, MIN(CONNECT_TIMEOUT_MS, (long)(call->timeout_ns / NS_PER_MS)));
    SET(p, PROTOCOLS_STR, "http,https");
    SET(p, FOLLOWLOCATION, settings->follow_redirects ? 1L : 0L);
    SET(p, MAXREDIRS, (long)HTTP_MAX_REDIRECTS);
    if (call->slow)
        SET(p, BUFFERSIZE, SLOW_BUFFER_BYTES);
    if (!call->body.data && !call->read_body)
        SET(p, UPLOAD_BUFFERSIZE, SMALLEST_UPLOAD_BUFFER_BYTES);
    if (!settings->proxy_from_environment) {
        SET(p, PROXY, settings->proxy_url ? settings->proxy_url : "");
        SET(p, NOPROXY, settings->no_proxy ? settings->no_proxy : "");
    }
    if (call->grpc && plaintext) {
        SET(p, HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
        if (curl_version_info(CURLVERSION_NOW)->version_num < FIRST_CURL_TO_REUSE_H2C)
            SET(p, FORBID_REUSE, 1L);
    } else {
        SET(p, HTTP_VERSION,
            (long)(call->grpc || settings->http2 ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
    }
}

static size_t on_read(char *out, size_t size, size_t count, void *data)
{
    struct http_transfer *transfer = data;
    struct http_call *call = transfer->call;
    size = MIN(size * count, call->body.size - transfer->body_offset);
    if (!call->read_body(call, transfer->body_offset, out, size))
        return CURL_READFUNC_ABORT;
    transfer->body_offset += size;
    return size;
}

/* libcurl starts again when a connection that it reused turns out to be closed. */
static int on_seek(void *data, curl_off_t offset, int origin)
{
    struct http_transfer *transfer = data;
    if (offset || origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    transfer->body_offset = 0;
    return CURL_SEEKFUNC_OK;
}

bool http_request_prepare(struct http_transfer *transfer, const char *token, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    struct preparation p = {transfer, &scratch, err};
    const struct http_call *call = transfer->call;
    const struct http_settings *settings = call->settings;
    char agent[64];
    snprintf(agent, sizeof agent, "flarestack/%s", version_number());
    SET(&p, USERAGENT, agent);
    SET(&p, URL, call->url);
    note_url_secrets(&p, call->url);
    set_transport(&p, call);
    if (strncmp(call->url, "https:", 6) == 0 || settings->follow_redirects)
        set_tls(&p, &settings->tls, call->url);
    if (!authorize(&p, token) || !add_headers(&p, &transfer->headers, &settings->headers) ||
        !add_headers(&p, &transfer->proxy_headers, &settings->proxy_headers))
        return false;
    for (size_t i = 0; i < COUNT_OF(call->headers); i++)
        if (call->headers[i])
            append(&p, &transfer->headers, call->headers[i]);
    if (call->read_body) {
        transfer->body_offset = 0;
        SET(&p, POST, 1L);
        SET(&p, READFUNCTION, on_read);
        SET(&p, READDATA, transfer);
        SET(&p, SEEKFUNCTION, on_seek);
        SET(&p, SEEKDATA, transfer);
    }
    if (call->body.data || call->read_body) {
        append(&p, &transfer->headers, "Expect:");
        SET(&p, POSTFIELDSIZE_LARGE, (curl_off_t)call->body.size);
        SET(&p, POSTFIELDS, (const char *)call->body.data);
    }
    SET(&p, HTTPHEADER, transfer->headers);
    SET(&p, PROXYHEADER, transfer->proxy_headers);
    return !p.refused ||
           err_set(err, ERR_INVALID, "libcurl refuses the URL or the TLS settings of this request");
}
