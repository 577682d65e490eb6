/* http_state.h: what the files behind http.h share. */
#pragma once

#include <curl/curl.h>

#include "common/collect/http.h"
#include "common/collect/keyed.h"

#define HTTP_MAX_REDIRECTS 10

struct http {
    struct loop *loop;
    CURLM *multi;
    struct timer timer;
    struct keyed large;  /* Transfers that hold a large body. */
    struct keyed grants; /* OAuth tokens, by their settings' fingerprint. */
};

struct http_transfer {
    struct keyed_entry entry; /* In http.large, if its key is not 0. */
    struct http *http;
    struct http_call *call;
    CURL *curl; /* NULL while it waits for a token. */
    struct curl_slist *headers;
    struct curl_slist *proxy_headers;
    struct curl_slist *connect_to;
    struct curl_slist *secrets;
    bool doomed;
    struct err *failure;  /* Why we ended it. */
    uint64_t body_offset; /* For read_body. */
    char curl_error[CURL_ERROR_SIZE];

    struct http_transfer **waits_at; /* The link to it in a list of those that wait for a token. */
    struct http_transfer *next_waiting;
};

/* Sets the options of transfer->curl. `token` is NULL without OAuth. */
bool http_request_prepare(struct http_transfer *transfer, const char *token, struct err *err)
    MUST_USE;

bool http_transfer_send(struct http_transfer *transfer, const char *token, struct err *err)
    MUST_USE;

/* Fires `done` and frees the transfer. */
void http_transfer_end(struct http_transfer *transfer, const struct err *err);

/* Sends the transfer now, or once there is a token. */
bool http_oauth_send(struct http_transfer *transfer, struct err *err) MUST_USE;
void http_oauth_stop_waiting(struct http_transfer *transfer);

/* The server has refused the token. */
void http_oauth_forget(struct http *http, const struct oauth_settings *settings);
void http_oauth_free(struct http *http);
