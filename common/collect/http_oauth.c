#include <jansson.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/collect/http_state.h"
#include "common/net/text.h"

#define TOKEN_TIMEOUT_NS (10 * NS_PER_SECOND)
#define ANSWER_BYTES (256 * KIB)
#define DEFAULT_LIFE_SECONDS 3600
#define LONGEST_LIFE_SECONDS 86400

/* A running request reads nothing of the settings that it was made from, which may go first. */
struct grant {
    struct keyed_entry entry;
    struct http *http;
    char *token;
    int64_t renew_ns;   /* Monotonic. */
    bool login_in_form; /* Some servers take the client's login only there. */
    bool tried_both;

    struct http_call call;
    struct http_settings access;
    struct arena arena;
    struct http_transfer *waiting;
};

static void on_token(struct http_call *call, const struct err *failure);

static bool request_token(struct grant *grant, const struct oauth_settings *settings,
                          struct err *err)
{
    arena_release(&grant->arena);
    const char *secret;
    if (!secret_read(&grant->arena, settings->access.password, &secret, err))
        return false;
    struct buffer form = {&grant->arena};
    buffer_text(&form, settings->form);
    grant->access = settings->access;
    if (grant->login_in_form) {
        buffer_text(&form, "&client_id=");
        url_put_escaped(&form, bytes_of(settings->access.username.text));
        buffer_text(&form, "&client_secret=");
        url_put_escaped(&form, bytes_of(secret));
        grant->access.username = grant->access.password = (struct secret){0};
    }
    grant->call = (struct http_call){
        .settings = &grant->access,
        .url = settings->token_url,
        .timeout_ns = TOKEN_TIMEOUT_NS,
        .limit_bytes = ANSWER_BYTES,
        .done = on_token,
        .response.arena = &grant->arena,
    };
    return buffer_finish(&form, &grant->call.body, err) &&
           http_start(grant->http, &grant->call, err);
}

/* The answer is never quoted: it may hold a token or repeat the login. */
static bool read_token(struct grant *grant, struct err *err)
{
    const struct http_call *call = &grant->call;
    if (call->status != 200)
        return err_set(err, ERR_UNAUTHENTICATED, "token_url answered with HTTP status %d",
                       call->status);
    json_t *answer = json_loadb((const char *)call->response.data, call->response.size, 0, NULL);
    const char *token = json_string_value(json_object_get(answer, "access_token"));
    double life_seconds = json_number_value(json_object_get(answer, "expires_in"));
    life_seconds =
        life_seconds > 0 ? MIN(life_seconds, LONGEST_LIFE_SECONDS) : DEFAULT_LIFE_SECONDS;
    free(grant->token);
    grant->token = token ? strdup(token) : NULL;
    grant->renew_ns = clock_monotonic_ns() + (int64_t)(life_seconds * 0.9 * NS_PER_SECOND);
    json_decref(answer);
    return grant->token || err_set(err, ERR_UNAUTHENTICATED, "token_url gave no access_token");
}

static void unlink_waiting(struct http_transfer *transfer)
{
    *transfer->waits_at = transfer->next_waiting;
    if (transfer->next_waiting)
        transfer->next_waiting->waits_at = transfer->waits_at;
    transfer->waits_at = NULL;
}

static void on_token(struct http_call *call, const struct err *failure)
{
    struct grant *grant = CONTAINER_OF(call, struct grant, call);
    struct err err;
    if (!failure && (call->status == 400 || call->status == 401) && !grant->tried_both) {
        grant->tried_both = true;
        grant->login_in_form = !grant->login_in_form;
        if (request_token(grant, grant->waiting->call->settings->oauth, &err))
            return;
        failure = &err;
    }
    struct err why = failure ? *failure : (struct err){0};
    bool granted = !failure && read_token(grant, &why);
    if (!granted)
        err_prefix(&why, "oauth2");

    /* A callback may start another call, which waits for the next token. */
    struct http_transfer *waiting = grant->waiting;
    grant->waiting = NULL;
    waiting->waits_at = &waiting;
    while (waiting) {
        struct http_transfer *transfer = waiting;
        unlink_waiting(transfer); // NOLINT(clang-analyzer-unix.Malloc): this moves `waiting` on.
        if (!granted || !http_transfer_send(transfer, grant->token, &why))
            http_transfer_end(transfer, &why);
    }
}

bool http_oauth_send(struct http_transfer *transfer, struct err *err)
{
    struct http *http = transfer->http;
    const struct oauth_settings *settings = transfer->call->settings->oauth;
    struct grant *grant = keyed_find(&http->grants, settings->fingerprint);
    if (!grant) {
        grant = calloc(1, sizeof *grant);
        if (!grant || !keyed_add(&http->grants, &grant->entry, settings->fingerprint)) {
            free(grant);
            return err_set(err, ERR_OVERLOADED, "out of memory");
        }
        grant->http = http;
        grant->arena = arena_with_limit(4 * ANSWER_BYTES);
    }
    if (grant->token && clock_monotonic_ns() < grant->renew_ns)
        return http_transfer_send(transfer, grant->token, err);
    if (!grant->call.transfer) {
        grant->tried_both = false;
        if (!request_token(grant, settings, err))
            return err_wrap(err, "oauth2");
    }
    transfer->next_waiting = grant->waiting;
    if (grant->waiting)
        grant->waiting->waits_at = &transfer->next_waiting;
    transfer->waits_at = &grant->waiting;
    grant->waiting = transfer;
    return true;
}

void http_oauth_stop_waiting(struct http_transfer *transfer)
{
    if (!transfer->waits_at)
        return;
    unlink_waiting(transfer);
    struct grant *grant =
        keyed_find(&transfer->http->grants, transfer->call->settings->oauth->fingerprint);
    if (!grant->waiting)
        http_cancel(&grant->call);
}

void http_oauth_forget(struct http *http, const struct oauth_settings *settings)
{
    struct grant *grant = keyed_find(&http->grants, settings->fingerprint);
    if (grant)
        grant->renew_ns = 0;
}

void http_oauth_free(struct http *http)
{
    KEYED_EACH(struct grant, grant, &http->grants) {
        keyed_remove(&http->grants, &grant->entry);
        arena_release(&grant->arena);
        free(grant->token);
        free(grant);
    }
}
