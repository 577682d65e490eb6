#include "scraper/target.h"

#include <stdlib.h>

#include "common/base/compress.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "scraper/hint.h"
#include "scraper/packed.h"

/* Scrapes start on multiples of this, so that the threads wake for several at once. */
#define TICK_NS (50 * NS_PER_MS)
/* While answers pile up before the lanes, no more are asked for. */
#define MAX_CONVERTING 2
#define MAX_BACKLOG_BYTES (32 * MIB)
/* Once inflated. */
#define LARGE_ANSWER_BYTES (2 * MIB)
/* After each costly failure the pause doubles, up to this. */
#define LONGEST_PAUSE_NS (5 * NS_PER_MINUTE)
#define MAX_STRIKES 12
#define SCRATCH_BYTES (16 * MIB)

enum {
    SCRAPES,
    SKIPPED,
    BYTES_READ,
    RESTARTS,
    ENTRIES,
    CHANGED
};

static const struct metric metrics[] = {
    [SCRAPES] = {"flarestack_scraper_scrapes_total",
                 METRIC_COUNTER,
                 "Scrapes that have ended.",
                 {"job", "result"}},
    [SKIPPED] = {"flarestack_scraper_skipped_total", METRIC_COUNTER,
                 "Scrapes left out because the scraper was behind."},
    [BYTES_READ] = {"flarestack_scraper_read_bytes_total", METRIC_COUNTER, "What targets sent."},
    [RESTARTS] = {"flarestack_scraper_restarts_total",
                  METRIC_COUNTER,
                  "Scrapes whose counters had begun anew.",
                  {"job"}},
    [ENTRIES] = {"flarestack_scraper_counter_entries_total",
                 METRIC_COUNTER,
                 "Entries of cumulative profiles that were compared with a baseline.",
                 {"profile"}},
    [CHANGED] = {"flarestack_scraper_changed_entries_total",
                 METRIC_COUNTER,
                 "Those of them that had grown.",
                 {"profile"}},
};

struct scrape {
    struct target *target;
    const struct job *job; /* Held: a reload may give the target another meanwhile. */
    size_t backlog_bytes;
    int64_t started_ns; /* Monotonic. */
    struct arena arena;
    struct http_call call;
    struct lane_work work;
};

static void on_due(void *data);
static void on_fetched(struct http_call *call, const struct err *failure);
static void on_converted(void *data);

void targets_register_metrics(void)
{
    metrics_register(metrics, COUNT_OF(metrics));
}

static void free_if_unused(struct target *target)
{
    if (target->claims || target->converting)
        return;
    history_clear(&target->history, target->targets->budget);
    config_release(target->job->config);
    free(target->error);
    free(target);
}

static void scrape_free(struct scrape *scrape)
{
    http_cancel(&scrape->call);
    arena_release(&scrape->arena);
    config_release(scrape->job->config);
    free(scrape);
}

static void schedule(struct target *target, int64_t due_ns)
{
    target->due_ns = due_ns;
    timer_start(target->targets->loop, &target->timer, (due_ns - clock_monotonic_ns()) / NS_PER_MS,
                on_due, target);
}

/* Targets are spread over the interval by their hash. */
static int64_t slot_after(const struct target *target, int64_t time_ns)
{
    int64_t interval_ns = target->job->interval_ns;
    int64_t offset_ns = (int64_t)(target->entry.key % (uint64_t)(interval_ns / TICK_NS)) * TICK_NS;
    return time_ns + interval_ns - (time_ns + interval_ns - offset_ns) % interval_ns;
}

static void schedule_next(struct target *target)
{
    int64_t pause_ns =
        MIN(target->job->interval_ns * ((1 << target->strikes) - 1), LONGEST_PAUSE_NS);
    schedule(target, slot_after(target, MAX(clock_monotonic_ns() + pause_ns, target->due_ns)));
}

static void log_change(const struct target *target, const struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    const char *url = http_url_redact(&scratch, target->url);
    if (url && err)
        log_warn("scraper", "%s of job %s is down: %s", url, target->job->name, err->message);
    else if (url)
        log_info("scraper", "%s of job %s is up again", url, target->job->name);
}

static void report(struct scrape *scrape, const struct err *err)
{
    struct target *target = scrape->target;
    if ((target->health == HEALTH_DOWN) != (err != NULL))
        log_change(target, err);
    metric_add(&metrics[SCRAPES], 1, METRIC_LABELS(scrape->job->name, err ? "failed" : "ok"));
    free(target->error);
    target->error = err ? strdup(err->message) : NULL;
    target->health = err ? HEALTH_DOWN : HEALTH_UP;
    target->hint = err ? hint_for(err, scrape->call.status, target->profile->name, target->seconds)
                       : scrape->work.conversion.note;
    bool costly = err && (err->code == ERR_LIMIT || err->code == ERR_TOO_LARGE ||
                          scrape->call.response.size > LARGE_ANSWER_BYTES);
    target->strikes = costly ? MIN(target->strikes + 1, MAX_STRIKES) : 0;
    target->scraped_ns = scrape->work.conversion.asked_ns;
    target->took_ns = clock_monotonic_ns() - scrape->started_ns;
}

static void on_due(void *data)
{
    struct target *target = data;
    struct targets *targets = target->targets;
    const struct job *job = target->job;
    size_t most_bytes = MIN(MAX_BACKLOG_BYTES, targets->budget->limit_bytes / 8);
    /* A recording is spared: the next scrape cannot make up for it. */
    bool behind = target->converting >= MAX_CONVERTING ||
                  (targets->backlog_bytes > most_bytes && !target->seconds);
    struct scrape *scrape = behind ? NULL : malloc(sizeof *scrape);
    if (!scrape) {
        metric_add(&metrics[SKIPPED], 1, NULL);
        schedule_next(target);
        return;
    }
    int64_t recording_ns = target->seconds * NS_PER_SECOND;
    config_hold(job->config);
    *scrape = (struct scrape){
        .target = target,
        .job = job,
        .started_ns = clock_monotonic_ns(),
        .arena = arena_with_budget(targets->budget, targets->budget->limit_bytes / 4),
        .call = {.settings = &job->http,
                 .url = target->url,
                 .slow = recording_ns > 0,
                 .timeout_ns = job->timeout_ns > recording_ns
                                   ? job->timeout_ns
                                   : recording_ns + CONFIG_TIMEOUT_SLACK_NS,
                 .limit_bytes = targets->limit_bytes,
                 .done = on_fetched,
                 .response.arena = &scrape->arena},
        .work = {.conversion = {.config = target->profile,
                                .type_name = target->type_name,
                                .timed = recording_ns > 0,
                                .interval_ns = job->interval_ns,
                                .asked_ns = clock_now_ns(),
                                .limit_bytes = targets->limit_bytes},
                 .packed_labels = target->packed_labels,
                 .tenant = target->tenant,
                 .history = &target->history,
                 .done = on_converted},
    };
    struct err err;
    target->fetching = scrape;
    if (!http_start(targets->http, &scrape->call, &err))
        on_fetched(&scrape->call, &err);
}

/* A target changes lanes only when none has its history. */
static void convert(struct scrape *scrape)
{
    struct target *target = scrape->target;
    struct targets *targets = target->targets;
    struct bytes body = buffer_bytes(&scrape->call.response);
    size_t size_bytes = compress_is_gzip(body) ? compress_guess_size(body, SIZE_MAX) : body.size;
    if (target->converting++ == 0)
        target->lane = target->strikes || MAX(size_bytes, body.size) > LARGE_ANSWER_BYTES
                           ? targets->slow_lane
                           : targets->lanes[(target->entry.key >> 32) % targets->lane_count];
    scrape->backlog_bytes = target->lane == targets->slow_lane ? 0 : scrape->call.response.capacity;
    targets->backlog_bytes += scrape->backlog_bytes;
    scrape->work.conversion.body = body;
    scrape->work.conversion.answered_ns = clock_now_ns();
    lane_submit(target->lane, &scrape->work);
}

static void on_fetched(struct http_call *call, const struct err *failure)
{
    struct scrape *scrape = CONTAINER_OF(call, struct scrape, call);
    struct target *target = scrape->target;
    target->fetching = NULL;
    struct err err;
    if (failure || !http_expect_success(call, &err)) {
        report(scrape, failure ? failure : &err);
        scrape_free(scrape);
        schedule_next(target);
        return;
    }

    /* Recordings that fill the interval follow each other at once, unless one ended early. */
    int64_t recording_ns = target->seconds * NS_PER_SECOND;
    if (recording_ns && recording_ns + NS_PER_SECOND > target->job->interval_ns)
        schedule(target, scrape->started_ns + recording_ns);
    else
        schedule_next(target);

    metric_add(&metrics[BYTES_READ], (double)call->response.size, NULL);
    convert(scrape);
}

static void on_converted(void *data)
{
    struct scrape *scrape = CONTAINER_OF(data, struct scrape, work);
    struct target *target = scrape->target;
    const struct conversion *conversion = &scrape->work.conversion;
    report(scrape, scrape->work.failed ? &scrape->work.err : NULL);
    if (conversion->restarted)
        metric_add(&metrics[RESTARTS], 1, METRIC_LABELS(scrape->job->name));
    if (conversion->entry_count) {
        const char *name = conversion->config->name;
        metric_add(&metrics[ENTRIES], (double)conversion->entry_count, METRIC_LABELS(name));
        metric_add(&metrics[CHANGED], (double)conversion->changed_count, METRIC_LABELS(name));
    }
    target->targets->backlog_bytes -= scrape->backlog_bytes;
    if (target->strikes && target->timer.pending)
        schedule_next(target);
    scrape_free(scrape);
    target->converting--;
    free_if_unused(target);
}

/* `text` is the URL, the tenant and the type's name, each with its NUL, and the packed labels. */
static struct target *target_new(struct targets *targets, struct bytes text, uint64_t key)
{
    struct target *target = calloc(1, sizeof *target + text.size);
    if (!target || !keyed_add(&targets->all, &target->entry, key)) {
        free(target);
        return NULL;
    }
    target->targets = targets;
    target->url = memcpy(target->text, text.data, text.size);
    target->tenant = strchr(target->url, '\0') + 1;
    target->type_name = strchr(target->tenant, '\0') + 1;
    const char *labels = strchr(target->type_name, '\0') + 1;
    target->packed_labels =
        (struct bytes){(const uint8_t *)labels, text.size - (size_t)(labels - target->text)};
    return target;
}

struct target *target_claim(struct targets *targets, const struct job *job,
                            const struct profile_config *profile, const struct endpoint *endpoint)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    struct buffer text = {&scratch};
    buffer_printf(&text, "%s%c%s%c%s%c", endpoint->url, 0, endpoint->tenant, 0, endpoint->type_name,
                  0);
    packed_put(&text, endpoint->labels);
    if (text.failed)
        return NULL;
    uint64_t key = hash_bytes(buffer_bytes(&text), hash_bytes(bytes_of(job->name), 0));
    struct target *target = keyed_find(&targets->all, key);
    if (!target && !(target = target_new(targets, buffer_bytes(&text), key)))
        return NULL;

    const struct job *old = target->job;
    config_hold(job->config);
    target->job = job;
    target->profile = profile;
    target->seconds = endpoint->seconds;
    target->claims++;
    if (!old || (old->interval_ns != job->interval_ns && !target->fetching))
        schedule(target, slot_after(target, clock_monotonic_ns()));
    if (old)
        config_release(old->config);
    return target;
}

void target_unclaim(struct target *target)
{
    if (--target->claims)
        return;
    keyed_remove(&target->targets->all, &target->entry);
    timer_cancel(target->targets->loop, &target->timer);
    if (target->fetching)
        scrape_free(target->fetching);
    free_if_unused(target);
}
