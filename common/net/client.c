#include "common/net/client.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/units.h"
#include "common/base/version.h"
#include "common/net/message.h"
#include "common/net/status.h"
#include "common/net/tenant.h"
#include "common/net/tokens.h"

#define CONNECT_TIMEOUT_MS 10000L

struct client {
    struct client_options options;
    CURL *curl;
    char *base; /* The URL, without a password or a slash at its end. For messages. */
    struct arena arena;
    char detail[CURL_ERROR_SIZE];
};

static bool check_options(const struct client_options *options, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(MIB);
    const char *const *ids;
    size_t count;
    if (options->tenant && *options->tenant &&
        !tenant_parse_list(&scratch, bytes_of(options->tenant), &ids, &count, err))
        return err_wrap(err, "--tenant");
    if (options->token && strpbrk(options->token, "\r\n"))
        return err_set(err, ERR_INVALID, "--token holds a line break");
    if (options->token && *options->token && options->token_file)
        return err_set(err, ERR_INVALID,
                       "--token and --token-file are both set; is one in the environment?");
    if (!options->cert_file != !options->key_file)
        return err_set(err, ERR_INVALID, "--cert-file and --key-file go together");
    if ((strncmp(options->url, "http://", 7) != 0 && strncmp(options->url, "https://", 8) != 0) ||
        strpbrk(options->url, "?#"))
        return err_set(err, ERR_INVALID, "--url must look like http://host:4040");
    return true;
}

static char *without_credentials(const char *text)
{
    CURLU *url = curl_url();
    char *plain = NULL;
    if (url && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK) {
        curl_url_set(url, CURLUPART_USER, NULL, 0);
        curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
        curl_url_get(url, CURLUPART_URL, &plain, 0);
    }
    curl_url_cleanup(url);
    if (plain && bytes_has_suffix(bytes_of(plain), BYTES("/")))
        plain[strlen(plain) - 1] = '\0';
    return plain;
}

static bool read_token_file(struct client *client, struct err *err)
{
    struct bytes text;
    client->arena = arena_with_limit(MIB);
    if (!file_read(&client->arena, client->options.token_file, TOKEN_MAX_BYTES, &text, err))
        return false;
    const char *token = client->options.token = arena_string(&client->arena, bytes_trim(text));
    if (!token)
        return arena_error(&client->arena, err);
    return (*token && !strpbrk(token, "\r\n")) ||
           err_set(err, ERR_INVALID, "it must hold one line, the token");
}

bool client_new(const struct client_options *options, struct client **out, struct err *err)
{
    if (!check_options(options, err))
        return false;
    struct client *client = malloc(sizeof *client);
    if (!client)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *client = (struct client){*options, curl_easy_init(), without_credentials(options->url)};
    if (!client->curl || !client->base) {
        client_free(client);
        return err_set(err, ERR_INVALID, "--url must look like http://host:4040");
    }
    if (options->token_file && !read_token_file(client, err)) {
        client_free(client);
        return err_wrap(err, "--token-file");
    }
    *out = client;
    return true;
}

void client_free(struct client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    curl_free(client->base);
    arena_release(&client->arena);
    free(client);
}

const char *client_shown_url(const struct client *client)
{
    return client->base;
}

static size_t on_data(char *data, size_t one, size_t size, void *user)
{
    struct buffer *body = user;
    buffer_append(body, (struct bytes){(const uint8_t *)data, size});
    return body->failed ? 0 : size;
}

/* Links a header, unless its value is empty. curl only reads the list, so an arena can hold it. */
static bool add_header(struct arena *arena, struct curl_slist **list, const char *start,
                       const char *value)
{
    if (!value || !*value)
        return true;
    struct curl_slist *item = ARENA_NEW(arena, struct curl_slist);
    char *line = arena_printf(arena, "%s%s", start, value);
    if (!item || !line)
        return false;
    *item = (struct curl_slist){line, *list};
    *list = item;
    return true;
}

static bool is_loopback(const char *url)
{
    struct bytes host = bytes_of(strstr(url, "//") + 2);
    return bytes_has_prefix(host, BYTES("127.0.0.1:")) || bytes_has_prefix(host, BYTES("[::1]:")) ||
           bytes_has_prefix(host, BYTES("localhost:"));
}

static bool prepare(struct client *client, struct arena *arena,
                    const struct client_request *request)
{
    const struct client_options *options = &client->options;
    long timeout_ms = (long)(options->timeout_ns / NS_PER_MS + (options->timeout_ns > 0));
    char timeout_text[32] = "";
    if (timeout_ms)
        snprintf(timeout_text, sizeof timeout_text, "%ld", timeout_ms);
    size_t base_size = strlen(options->url);
    while (options->url[base_size - 1] == '/')
        base_size--;
    char *url = arena_printf(arena, "%.*s%s", (int)base_size, options->url, request->target);
    struct curl_slist *headers = NULL;
    if (!url || !add_header(arena, &headers, "User-Agent: flarestack/", version_number()) ||
        !add_header(arena, &headers, "Content-Type: ", request->content_type) ||
        !add_header(arena, &headers, "Content-Encoding: ", request->content_encoding) ||
        !add_header(arena, &headers, "X-Scope-OrgID: ", options->tenant) ||
        !add_header(arena, &headers, "Authorization: Bearer ", options->token) ||
        !add_header(arena, &headers, "Connect-Timeout-Ms: ", timeout_text))
        return false;

    CURL *curl = client->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->detail);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, options->cert_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, options->key_file);
    if (options->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (is_loopback(client->base)) /* A proxy would reach its own machine, not this one. */
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (strcmp(request->method, "GET") != 0) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
                         request->body.size ? (const char *)request->body.data : "");
    }
    return true;
}

static bool no_answer(const struct client *client, CURLcode code, struct err *err)
{
    if (code == CURLE_OPERATION_TIMEDOUT)
        return err_set(err, ERR_UNAVAILABLE, "%s did not answer in time; see --url and --timeout",
                       client->base);
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return err_set(err, ERR_PRECONDITION, "%s is not trusted: %s; see --ca-file", client->base,
                       client->detail);
    if (code == CURLE_SSL_CACERT_BADFILE)
        return err_set(err, ERR_INVALID, "--ca-file must be a PEM file of certificates");
    if (code == CURLE_SSL_CERTPROBLEM)
        return err_set(err, ERR_INVALID,
                       "--cert-file and --key-file must be PEM files of a certificate and its key");
    if (strstr(client->detail, " alert "))
        return err_set(err, ERR_PRECONDITION, "%s refused the TLS connection: %s", client->base,
                       client->detail);
    return err_set(
        err, ERR_UNAVAILABLE,
        "cannot reach %s: %s. Is Flarestack running there? Set another address with --url",
        client->base, curl_easy_strerror(code));
}

bool client_send(struct client *client, struct arena *arena, const struct client_request *request,
                 struct bytes *reply, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    if (!prepare(client, &scratch, request))
        return arena_error(&scratch, err);
    struct buffer body = {arena};
    curl_easy_setopt(client->curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(client->curl, CURLOPT_WRITEDATA, &body);
    CURLcode result = curl_easy_perform(client->curl);
    if (!buffer_finish(&body, reply, err))
        return false;
    if (result != CURLE_OK)
        return no_answer(client, result, err);

    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 2)
        return true;
    struct curl_header *header;
    bool ours =
        curl_easy_header(client->curl, STATUS_HEADER, 0, CURLH_HEADER, -1, &header) == CURLHE_OK;
    enum err_code code = status_to_code(bytes_of(ours ? header->value : NULL), (int)status);
    status_read_failure(code, (int)status, *reply, err);
    return false;
}

void *client_call(struct client *client, struct arena *arena, const char *path, const void *message,
                  const ProtobufCMessageDescriptor *output, struct err *err)
{
    struct client_request request = {"POST", path, "application/proto"};
    struct bytes reply;
    if (!message_pack(arena, message, &request.body, err) ||
        !client_send(client, arena, &request, &reply, err))
        return NULL;
    /* Any web server answers 200 to something, and an empty body is a valid empty result. */
    const char *type = NULL;
    curl_easy_getinfo(client->curl, CURLINFO_CONTENT_TYPE, &type);
    if (!type || !strstr(type, "proto")) {
        err_format(err, ERR_INVALID, "%s does not answer as Flarestack does; check --url",
                   client->base);
        return NULL;
    }
    void *result = message_unpack(arena, output, reply, err);
    if (!result)
        err_prefix(err, "reading the answer of %s", client->base);
    return result;
}
