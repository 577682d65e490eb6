#include "common/collect/http.h"

#include <stdlib.h>
#include <uv.h>

#include "common/base/units.h"
#include "common/collect/http_state.h"
#include "common/net/status.h"

#define MAX_IDLE_CONNECTIONS 16384L
#define MAX_RETRY_AFTER_SECONDS 300
/* Beyond this a body is large, and may not take the last quarter of the budget from the others. */
#define LARGE_BODY_BYTES MIB

struct watched {
    uv_poll_t poll;
    struct http *http;
    curl_socket_t fd;
};

/* The transfer whose `done` is running on this thread. */
static _Thread_local const struct http_transfer *ending;

static void transfer_free(struct http_transfer *transfer)
{
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
    curl_slist_free_all(transfer->proxy_headers);
    curl_slist_free_all(transfer->connect_to);
    curl_slist_free_all(transfer->secrets);
    free(transfer->failure);
    free(transfer);
}

static void unlist(struct http_transfer *transfer)
{
    if (transfer->entry.key)
        keyed_remove(&transfer->http->large, &transfer->entry);
    transfer->entry.key = 0;
}

static void detach(struct http_transfer *transfer)
{
    unlist(transfer);
    http_oauth_stop_waiting(transfer);
    if (transfer->curl)
        curl_multi_remove_handle(transfer->http->multi, transfer->curl);
    transfer->call->transfer = NULL;
}

void http_cancel(struct http_call *call)
{
    struct http_transfer *transfer = call->transfer;
    if (transfer) {
        detach(transfer);
        transfer_free(transfer);
    }
}

void http_transfer_end(struct http_transfer *transfer, const struct err *err)
{
    const struct http_transfer *outer = ending;
    detach(transfer);
    ending = transfer;
    transfer->call->done(transfer->call, err);
    ending = outer;
    transfer_free(transfer);
}

const char *http_header(const struct http_call *call, const char *name)
{
    struct curl_header *header;
    return ending->curl && curl_easy_header(ending->curl, name, 0, CURLH_HEADER | CURLH_TRAILER, -1,
                                            &header) == CURLHE_OK
               ? header->value
               : NULL;
}

char *http_quote(const struct http_call *call, struct bytes text, char out[HTTP_QUOTE_BYTES])
{
    out[0] = '\0';
    for (const struct curl_slist *secret = ending->secrets; secret; secret = secret->next)
        if (bytes_find(text, bytes_of(secret->data)) != SIZE_MAX)
            return out;
    text = bytes_slice(bytes_trim(text), 0, HTTP_QUOTE_BYTES - 1);
    text.size = bytes_utf8_prefix(text);
    if (bytes_has_prefix(text, BYTES("<")))
        return out;
    for (size_t i = 0; i < text.size; i++)
        out[i] = (char)(text.data[i] < ' ' ? ' ' : text.data[i]);
    out[text.size] = '\0';
    return out;
}

bool http_expect_success(const struct http_call *call, struct err *err)
{
    if (call->status / 100 == 2)
        return true;
    char said[HTTP_QUOTE_BYTES];
    http_quote(call, buffer_bytes(&call->response), said);
    return err_set(err, status_to_code((struct bytes){0}, call->status), "HTTP status %d%s%s",
                   call->status, *said ? ": " : "", said);
}

static void describe_failure(const struct http_transfer *transfer, CURLcode code, struct err *err)
{
    const struct http_call *call = transfer->call;
    long cause = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_OS_ERRNO, &cause);
    if (transfer->failure)
        *err = *transfer->failure;
    else if (code == CURLE_TOO_MANY_REDIRECTS)
        err_format(err, ERR_INVALID, "more than %d redirects", HTTP_MAX_REDIRECTS);
    else if (code == CURLE_OPERATION_TIMEDOUT && call->status)
        err_format(err, ERR_TIMEOUT, "timed out after %s, with %s of the answer received",
                   DURATION_TEXT(call->timeout_ns), SIZE_TEXT(call->response.size));
    else if (code == CURLE_OPERATION_TIMEDOUT)
        err_format(err, ERR_TIMEOUT, "timed out with no answer; the timeout is %s",
                   DURATION_TEXT(call->timeout_ns));
    else if (code == CURLE_COULDNT_CONNECT && cause)
        err_format(err, ERR_UNAVAILABLE, "cannot connect: %s", strerror((int)cause));
    else if (code == CURLE_COULDNT_RESOLVE_PROXY) /* The details can quote its password. */
        err_format(err, ERR_UNAVAILABLE, "%s", curl_easy_strerror(code));
    else
        err_format(err, ERR_UNAVAILABLE, "%s",
                   *transfer->curl_error ? transfer->curl_error : curl_easy_strerror(code));
}

static void note_status(const struct http_transfer *transfer)
{
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    transfer->call->status = (int)status;
}

static void finish(struct http_transfer *transfer, CURLcode code)
{
    struct http_call *call = transfer->call;
    long connections = 0;
    curl_off_t retry_seconds = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_NUM_CONNECTS, &connections);
    curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &retry_seconds);
    note_status(transfer);
    call->new_connection = connections > 0;
    call->retry_after_ns = MIN(MAX(retry_seconds, 0), MAX_RETRY_AFTER_SECONDS) * NS_PER_SECOND;
    if (call->status == 401 && call->settings->oauth)
        http_oauth_forget(transfer->http, call->settings->oauth);
    struct err err;
    bool failed = code != CURLE_OK || transfer->doomed;
    if (failed)
        describe_failure(transfer, code, &err);
    http_transfer_end(transfer, failed ? &err : NULL);
}

static void act(struct http *http, curl_socket_t fd, int events)
{
    int count;
    curl_multi_socket_action(http->multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(http->multi, &count));) {
        char *transfer = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        finish((struct http_transfer *)transfer, message->data.result);
    }
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    const struct watched *watched = poll->data;
    act(watched->http, watched->fd,
        status < 0 ? CURL_CSELECT_IN | CURL_CSELECT_OUT
                   : (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
                         (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_poll_closed(uv_handle_t *poll)
{
    free(poll->data);
}

static int on_socket(CURL *curl, curl_socket_t fd, int what, void *data, void *socket_data)
{
    struct http *http = data;
    struct watched *watched = socket_data;
    if (what == CURL_POLL_REMOVE) {
        if (watched)
            uv_close((uv_handle_t *)&watched->poll, on_poll_closed);
        return 0;
    }
    if (!watched) {
        watched = malloc(sizeof *watched);
        if (!watched || uv_poll_init(loop_uv(http->loop), &watched->poll, fd) != 0) {
            free(watched);
            return 0; /* This call times out; an error would end all of them. */
        }
        watched->poll.data = watched;
        watched->http = http;
        watched->fd = fd;
        curl_multi_assign(http->multi, fd, watched);
    }
    uv_poll_start(&watched->poll,
                  (what & CURL_POLL_IN ? UV_READABLE : 0) |
                      (what & CURL_POLL_OUT ? UV_WRITABLE : 0),
                  on_poll);
    return 0;
}

static void on_timer(void *data)
{
    act(data, CURL_SOCKET_TIMEOUT, 0);
}

static int on_timer_wanted(CURLM *multi, long delay_ms, void *data)
{
    struct http *http = data;
    if (delay_ms < 0)
        timer_cancel(http->loop, &http->timer);
    else
        timer_start(http->loop, &http->timer, delay_ms, on_timer, http);
    return 0;
}

/* It ends with its next bytes or its timeout: libcurl cannot be told from within a callback. */
static void doom(struct http_transfer *transfer, const struct err *err)
{
    struct buffer *response = &transfer->call->response;
    unlist(transfer);
    arena_discard(response->arena, response->data, response->capacity);
    *response = (struct buffer){response->arena};
    transfer->doomed = true;
    if ((transfer->failure = malloc(sizeof *err)))
        *transfer->failure = *err;
}

/* When memory is short, the largest bodies give way, whoever came first. */
static void make_room(struct http_transfer *transfer)
{
    struct keyed *large = &transfer->http->large;
    const struct budget *budget = transfer->call->response.arena->budget;
    if (!budget ||
        (!transfer->entry.key && !keyed_add(large, &transfer->entry, (uintptr_t)transfer)))
        return;
    while (!transfer->doomed && budget_used(budget) > budget->limit_bytes / 4 * 3) {
        struct http_transfer *largest = transfer;
        KEYED_EACH(struct http_transfer, other, large)
            if (other->call->response.size > largest->call->response.size)
                largest = other;
        struct err err;
        err_format(&err, ERR_TOO_LARGE,
                   "no memory is free for an answer of over %s; raise --memory-limit",
                   SIZE_TEXT(largest->call->response.size));
        doom(largest, &err);
    }
}

static bool take_body(struct http_transfer *transfer, struct bytes part, struct err *err)
{
    struct http_call *call = transfer->call;
    struct buffer *response = &call->response;
    if (part.size > call->limit_bytes - response->size)
        return err_set(err, ERR_TOO_LARGE, "the answer is larger than %s",
                       SIZE_TEXT(call->limit_bytes));
    buffer_append(response, part);
    if (response->failed)
        return arena_error(response->arena, err);
    if (response->size > LARGE_BODY_BYTES)
        make_room(transfer);
    if (!call->on_data || transfer->doomed)
        return true;
    note_status(transfer);
    return call->status != 200 || call->on_data(call, err);
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct http_transfer *transfer = context;
    struct err err;
    if (!transfer->doomed &&
        !take_body(transfer, (struct bytes){(const uint8_t *)data, size}, &err))
        doom(transfer, &err);
    return transfer->doomed ? CURL_WRITEFUNC_ERROR : size;
}

bool http_transfer_send(struct http_transfer *transfer, const char *token, struct err *err)
{
    CURL *curl = transfer->curl = curl_easy_init();
    if (!curl)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->curl_error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    return http_request_prepare(transfer, token, err) &&
           (curl_multi_add_handle(transfer->http->multi, curl) == CURLM_OK ||
            err_set(err, ERR_INTERNAL, "libcurl would not take the request"));
}

bool http_start(struct http *http, struct http_call *call, struct err *err)
{
    struct http_transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    transfer->http = http;
    transfer->call = call;
    call->status = 0;
    call->retry_after_ns = 0;
    if (call->settings->oauth ? !http_oauth_send(transfer, err)
                              : !http_transfer_send(transfer, NULL, err)) {
        transfer_free(transfer);
        return false;
    }
    call->transfer = transfer;
    return true;
}

struct http *http_new(struct loop *loop)
{
    struct http *http = calloc(1, sizeof *http);
    if (!http || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        !(http->multi = curl_multi_init())) {
        free(http);
        return NULL;
    }
    http->loop = loop;
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, on_timer_wanted);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, MAX_IDLE_CONNECTIONS);
    /* A connection to each call, so that one which has died silently holds up no other. */
    curl_multi_setopt(http->multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    http_oauth_free(http);
    curl_multi_cleanup(http->multi);
    timer_cancel(http->loop, &http->timer);
    free(http);
}
