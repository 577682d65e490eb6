#include "bpf-agent/upload.h"

#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/collect/http.h"
#include "common/collect/keyed.h"
#include "common/symbols/demangle.h"

#define SERVICE_PATH "/debuginfo.v1alpha1.DebuginfoService/"
#define FILE_MAX_BYTES GIB
#define QUEUE_MAX 16
#define KNOWN_MAX 8192
#define ASK_TIMEOUT_NS NS_PER_MINUTE
#define SEND_TIMEOUT_NS (15 * NS_PER_MINUTE)
/* The server may have let the symbols expire, or a debug package may have been installed. */
#define OFFER_AGAIN_NS NS_PER_HOUR
#define FIRST_RETRY_NS (5 * NS_PER_SECOND)
/* For this long after it has asked for a file, a server waits for it and declines every offer. So a
 * retry within that time sends the file without offering it again. */
#define WANTED_FOR_NS (7 * NS_PER_MINUTE)

static const struct metric uploads = {"flarestack_agent_symbol_uploads_total",
                                      METRIC_COUNTER,
                                      "Files offered to the server: stored, not_wanted or failed.",
                                      {"result"}};

/* A binary of one tenant. */
struct known {
    struct keyed_entry entry;
    int64_t again_ns; /* INT64_MAX while it is queued. */
    int64_t retry_ns;
    int64_t wanted_until_ns; /* Only the loop uses it. */
};

enum step {
    STEP_ASK,
    STEP_SEND,
    STEP_FINISH
};

struct job {
    struct job *next;
    struct known *known;
    struct arena arena;
    struct elf_file file; /* Only to read from. */
    struct build_ids ids;
    struct bytes name;
    const char *tenant_header;
    enum step step;
};

struct uploader {
    struct bytes url;
    const struct http_settings *settings;
    struct loop *loop;
    struct timer timer;
    struct http *http;
    struct http_call call;
    struct job *running; /* The loop's. */

    pthread_mutex_t lock;
    struct keyed known;
    struct job *waiting;
    size_t waiting_count;
};

static void run_step(void *data);
static void on_answer(struct http_call *call, const struct err *err);

static void job_free(struct job *job)
{
    if (!job)
        return;
    if (job->file.fd >= 0)
        close(job->file.fd);
    arena_release(&job->arena);
    free(job);
}

static const char *id_of(const struct build_ids *ids)
{
    return ids->gnu[0] ? ids->gnu : ids->htlhash;
}

/* `err` is NULL unless it failed. */
static void end_job(struct uploader *uploader, const char *outcome, const struct err *err)
{
    struct job *job = uploader->running;
    metric_add(&uploads, 1, METRIC_LABELS(outcome));
    if (err)
        log_warn("agent", "uploading the symbols of %.*s: %s", BYTES_ARG(job->name), err->message);
    pthread_mutex_lock(&uploader->lock);
    struct known *known = job->known;
    if (!err || !err_retryable(err->code))
        known->wanted_until_ns = 0;
    known->retry_ns = err && err->code != ERR_INVALID
                          ? MIN(MAX(4 * known->retry_ns, FIRST_RETRY_NS), OFFER_AGAIN_NS)
                          : 0;
    known->again_ns = clock_monotonic_ns() + (known->retry_ns ? known->retry_ns : OFFER_AGAIN_NS);
    pthread_mutex_unlock(&uploader->lock);
    uploader->running = NULL;
    job_free(job);
}

static bool read_body(struct http_call *call, uint64_t offset, void *out, size_t size)
{
    struct err ignored;
    return elf_read(&CONTAINER_OF(call, struct uploader, call)->running->file, offset, out, size,
                    &ignored);
}

static struct bytes message_of(struct job *job)
{
    const struct build_ids *ids = &job->ids;
    json_t *message = job->step == STEP_FINISH
                          ? json_pack("{ss}", "gnuBuildId", id_of(ids))
                          : json_pack("{s{ssssssss}}", "file", "gnuBuildId", id_of(ids),
                                      "otelFileId", ids->htlhash, "name", job->name.data, "type",
                                      elf_lacks_code(&job->file) ? "TYPE_EXECUTABLE_NO_TEXT"
                                                                 : "TYPE_EXECUTABLE_FULL");
    char *text = json_dumps(message, JSON_COMPACT);
    struct bytes copy = bytes_of(text ? arena_string(&job->arena, bytes_of(text)) : NULL);
    free(text);
    json_decref(message);
    return copy;
}

static bool start_call(struct uploader *uploader, struct job *job, struct err *err)
{
    static const char *const methods[] = {"ShouldInitiateUpload", "Upload/", "UploadFinished"};
    bool sends = job->step == STEP_SEND;
    uploader->call = (struct http_call){
        .settings = uploader->settings,
        .url = arena_printf(&job->arena, "%.*s" SERVICE_PATH "%s%s", (int)uploader->url.size,
                            (const char *)uploader->url.data, methods[job->step],
                            sends ? id_of(&job->ids) : ""),
        .headers = {sends ? "Content-Type: application/octet-stream"
                          : "Content-Type: application/json",
                    job->tenant_header},
        .body = sends ? (struct bytes){NULL, job->file.size_bytes} : message_of(job),
        .read_body = sends ? read_body : NULL,
        .timeout_ns = job->step == STEP_ASK ? ASK_TIMEOUT_NS : SEND_TIMEOUT_NS,
        .limit_bytes = 64 * KIB,
        .done = on_answer,
        .response.arena = &job->arena,
    };
    if (!uploader->call.url || !uploader->call.body.size)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    return http_start(uploader->http, &uploader->call, err);
}

static void run_step(void *data)
{
    struct uploader *uploader = data;
    while (!uploader->call.transfer) {
        pthread_mutex_lock(&uploader->lock);
        if (!uploader->running && (uploader->running = uploader->waiting)) {
            uploader->waiting = uploader->running->next;
            uploader->waiting_count--;
            if (clock_monotonic_ns() < uploader->running->known->wanted_until_ns)
                uploader->running->step = STEP_SEND;
        }
        pthread_mutex_unlock(&uploader->lock);
        struct err err;
        if (!uploader->running || start_call(uploader, uploader->running, &err))
            return;
        end_job(uploader, "failed", &err);
    }
}

static bool is_wanted(struct bytes answer)
{
    json_t *message = json_loadb((const char *)answer.data, answer.size, 0, NULL);
    bool wanted = json_is_true(json_object_get(message, "shouldInitiateUpload"));
    json_decref(message);
    return wanted;
}

static void on_answer(struct http_call *call, const struct err *err)
{
    struct uploader *uploader = CONTAINER_OF(call, struct uploader, call);
    struct job *job = uploader->running;
    struct err refusal;
    if (err || !http_expect_success(call, &refusal))
        end_job(uploader, "failed", err ? err : &refusal);
    else if (job->step == STEP_ASK && !is_wanted(buffer_bytes(&call->response)))
        end_job(uploader, "not_wanted", NULL);
    else if (job->step++ == STEP_FINISH)
        end_job(uploader, "stored", NULL);
    else
        job->known->wanted_until_ns = clock_monotonic_ns() + WANTED_FOR_NS;
    timer_start(uploader->loop, &uploader->timer, 0, run_step, uploader);
}

/* The agent has named all that a symbol table or Go's table can, so only DWARF is worth sending. */
static struct job *job_of(const struct upload_offer *offer)
{
    if (offer->file->fd < 0 || offer->ids->go[0])
        return NULL;
    struct job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (struct job){.arena = arena_with_limit(2 * MIB), .file.fd = -1, .ids = *offer->ids};
    struct err ignored;
    bool found;
    if (elf_find_section(offer->file, ".debug_info")) {
        job->file = (struct elf_file){.fd = fcntl(offer->file->fd, F_DUPFD_CLOEXEC, 0),
                                      .size_bytes = offer->file->size_bytes};
        found = job->file.fd >= 0;
    } else {
        struct elf_file debug;
        found = debug_file_find(&job->arena, offer->file, offer->path, offer->opener,
                                offer->opener_data, &debug, &ignored);
        job->file = found ? debug : job->file;
        found = found && elf_find_section(&debug, ".debug_info");
    }
    const char *slash = strrchr(offer->path, '/');
    if (found && job->file.size_bytes <= FILE_MAX_BYTES &&
        demangle_copy_text(&job->arena, bytes_of(slash ? slash + 1 : offer->path), &job->name) &&
        (!offer->tenant[0] ||
         (job->tenant_header = arena_printf(&job->arena, "X-Scope-OrgID: %s", offer->tenant))))
        return job;
    job_free(job);
    return NULL;
}

/* The binary's entry, marked as queued, if its time has come and there is room. */
static struct known *claim(struct uploader *uploader, uint64_t key)
{
    int64_t now_ns = clock_monotonic_ns();
    struct known *known = keyed_find(&uploader->known, key);
    if (uploader->waiting_count >= QUEUE_MAX || (known && known->again_ns > now_ns))
        return NULL;
    if (!known) {
        KEYED_EACH(struct known, old, &uploader->known) {
            if (uploader->known.count < KNOWN_MAX)
                break;
            if (old->again_ns == INT64_MAX)
                continue;
            keyed_remove(&uploader->known, &old->entry);
            free(old);
        }
        known = calloc(1, sizeof *known);
        if (!known || !keyed_add(&uploader->known, &known->entry, key)) {
            free(known);
            return NULL;
        }
    }
    known->again_ns = INT64_MAX;
    return known;
}

void uploader_offer(struct uploader *uploader, const struct upload_offer *offer)
{
    /* By file, since a stripped copy and a whole one share their build ID. */
    uint64_t key = hash_bytes(bytes_of(offer->ids->htlhash),
                              hash_bytes(bytes_of(offer->tenant), hash_table_seed));
    pthread_mutex_lock(&uploader->lock);
    struct known *known = claim(uploader, key);
    pthread_mutex_unlock(&uploader->lock);
    if (!known)
        return;
    struct job *job = job_of(offer);
    pthread_mutex_lock(&uploader->lock);
    if (job) {
        struct job **end = &uploader->waiting;
        while (*end)
            end = &(*end)->next;
        job->known = known;
        *end = job;
        uploader->waiting_count++;
    } else {
        known->again_ns = clock_monotonic_ns() + OFFER_AGAIN_NS;
    }
    pthread_mutex_unlock(&uploader->lock);
    if (job)
        timer_start(uploader->loop, &uploader->timer, 0, run_step, uploader);
}

bool uploader_new(const char *url, const struct http_settings *settings, struct uploader **out,
                  struct err *err)
{
    struct uploader *uploader = malloc(sizeof *uploader);
    if (!uploader)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *uploader = (struct uploader){bytes_of(url), settings, .lock = PTHREAD_MUTEX_INITIALIZER};
    uploader->url.size -= bytes_has_suffix(uploader->url, BYTES("/"));
    if (!loop_new(&uploader->loop, err) || (!(uploader->http = http_new(uploader->loop)) &&
                                            !err_set(err, ERR_OVERLOADED, "out of memory"))) {
        uploader_free(uploader);
        return false;
    }
    metrics_register(&uploads, 1);
    *out = uploader;
    return true;
}

static void stop(void *data)
{
    struct uploader *uploader = data;
    timer_cancel(uploader->loop, &uploader->timer);
    http_cancel(&uploader->call);
    http_free(uploader->http);
}

void uploader_free(struct uploader *uploader)
{
    if (!uploader)
        return;
    if (uploader->http)
        loop_call(uploader->loop, stop, uploader);
    if (uploader->loop)
        loop_free(uploader->loop);
    job_free(uploader->running);
    for (struct job *job = uploader->waiting, *next; job; job = next) {
        next = job->next;
        job_free(job);
    }
    KEYED_EACH(struct known, known, &uploader->known) {
        keyed_remove(&uploader->known, &known->entry);
        free(known);
    }
    free(uploader);
}
