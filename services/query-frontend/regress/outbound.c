#include "services/query-frontend/regress/outbound.h"

#include <semaphore.h>
#include <stdlib.h>

#include "common/base/clock.h"

#define POLL_NS (100 * NS_PER_MS)

struct outbound {
    struct loop *loop;
    struct http *http;
};

struct errand {
    struct http_call call;
    struct outbound *outbound;
    struct err *err;
    bool succeeded;
    sem_t finished;
};

static void open_http(void *data)
{
    struct outbound *outbound = data;
    outbound->http = http_new(outbound->loop);
}

static void close_http(void *data)
{
    http_free(((struct outbound *)data)->http);
}

struct outbound *outbound_new(struct loop *loop)
{
    struct outbound *outbound = calloc(1, sizeof *outbound);
    if (!outbound)
        return NULL;
    outbound->loop = loop;
    loop_call(loop, open_http, outbound);
    if (outbound->http)
        return outbound;
    free(outbound);
    return NULL;
}

void outbound_free(struct outbound *outbound)
{
    if (outbound)
        loop_call(outbound->loop, close_http, outbound);
    free(outbound);
}

static void on_done(struct http_call *call, const struct err *err)
{
    struct errand *errand = (struct errand *)call;
    if (err)
        *errand->err = *err;
    errand->succeeded = !err && http_expect_success(call, errand->err);
    sem_post(&errand->finished);
}

static void begin(void *data)
{
    struct errand *errand = data;
    if (!http_start(errand->outbound->http, &errand->call, errand->err))
        sem_post(&errand->finished);
}

static void abandon(void *data)
{
    struct errand *errand = data;
    if (!errand->call.transfer)
        return;
    http_cancel(&errand->call);
    err_format(errand->err, ERR_CANCELED, "the call was canceled");
    sem_post(&errand->finished);
}

bool outbound_call(struct outbound *outbound, struct http_call *call, const atomic_bool *canceled,
                   int64_t grace_ns, struct err *err)
{
    struct errand errand = {*call, outbound, err};
    errand.call.done = on_done;
    sem_init(&errand.finished, 0, 0);
    loop_call(outbound->loop, begin, &errand);
    for (;;) {
        int64_t until_ns = clock_now_ns() + POLL_NS;
        struct timespec until = {until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND};
        if (sem_timedwait(&errand.finished, &until) == 0)
            break;
        if (canceled && *canceled && (grace_ns -= POLL_NS) < 0)
            loop_call(outbound->loop, abandon, &errand);
    }
    /* The loop may still be on its way out of the call. */
    loop_call(outbound->loop, abandon, &errand);
    sem_destroy(&errand.finished);
    *call = errand.call;
    return errand.succeeded;
}
