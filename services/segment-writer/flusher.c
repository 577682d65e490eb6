#include "services/segment-writer/flusher.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/wait.h"
#include "common/net/tenant.h"

/* Outlasts an election and a stalled disk, yet ends before a shutdown's grace period does. */
#define FLUSH_TIMEOUT_NS (25 * NS_PER_SECOND)

/* A flush holds its descriptions about this many times over: in pointers, the footer, the commit
 * and the commit's framing. */
#define DESCRIPTION_COPIES 8
#define MAX_DESCRIPTION_BYTES (2 * MIB) /* Of one write. It becomes one Raft entry. */

enum {
    FLUSHES,
    FLUSH_SECONDS,
    FLUSHED_BYTES,
    FLUSHED_DATASETS,
    WAITING_BYTES,
};

static const struct metric metrics[] = {
    [FLUSHES] = {"flarestack_segment_writer_flushes_total",
                 METRIC_COUNTER,
                 "Flushes, by whether they were stored or failed.",
                 {"result"}},
    [FLUSH_SECONDS] = {"flarestack_segment_writer_flush_seconds", METRIC_HISTOGRAM,
                       "Time to put and commit a segment."},
    [FLUSHED_BYTES] = {"flarestack_segment_writer_bytes_total", METRIC_COUNTER,
                       "Bytes of committed segments."},
    [FLUSHED_DATASETS] = {"flarestack_segment_writer_datasets_total", METRIC_COUNTER,
                          "Datasets in committed segments."},
    [WAITING_BYTES] = {"flarestack_segment_writer_waiting_bytes", METRIC_GAUGE,
                       "Bytes of datasets that wait for a flush to start."},
};

struct worker {
    struct flusher *flusher;
    pthread_t thread;
    _Atomic int64_t busy_since_ns; /* 0 when idle. */
};

struct writes {
    struct write *first;
    struct write *last;
    size_t data_bytes;
    size_t description_bytes;
};

struct flusher {
    struct flusher_config config;
    struct budget budget;
    size_t max_description_bytes;
    struct worker workers[FLUSHER_THREADS];
    size_t worker_count;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct writes waiting;
    bool timing; /* One worker waits for the interval to end; the others, for a signal. */
    bool hurried;
    bool stopping;
};

static void writes_push(struct writes *writes, struct write *write)
{
    write->next = NULL;
    *(writes->first ? &writes->last->next : &writes->first) = write;
    writes->last = write;
    writes->data_bytes += write->data_bytes;
    writes->description_bytes += write->description_bytes;
}

static struct write *writes_pop(struct writes *writes)
{
    struct write *write = writes->first;
    writes->first = write->next;
    writes->data_bytes -= write->data_bytes;
    writes->description_bytes -= write->description_bytes;
    return write;
}

static bool is_full(const struct flusher *flusher, size_t data_bytes, size_t description_bytes)
{
    return data_bytes >= flusher->config.full_bytes ||
           description_bytes >= flusher->max_description_bytes / FLUSHER_THREADS;
}

static bool waiting_is_full(const struct flusher *flusher)
{
    return is_full(flusher, flusher->waiting.data_bytes, flusher->waiting.description_bytes);
}

/* With the lock held. False when the flusher stops and nothing is left. */
static bool wait_until_due(struct flusher *flusher)
{
    for (;;) {
        const struct write *oldest = flusher->waiting.first;
        if (!oldest && flusher->stopping)
            return false;
        int64_t due_ns = oldest ? oldest->arrived_ns + flusher->config.interval_ns : 0;
        if (oldest &&
            (flusher->hurried || waiting_is_full(flusher) || clock_monotonic_ns() >= due_ns))
            return true;
        if (!oldest || flusher->timing) {
            pthread_cond_wait(&flusher->changed, &flusher->lock);
            continue;
        }
        flusher->timing = true;
        wait_on(&flusher->changed, &flusher->lock, due_ns);
        flusher->timing = false;
    }
}

/* Blocks until a flush is due, and takes the oldest write and those that fit with it. */
static bool take_flush(struct flusher *flusher, struct writes *out)
{
    *out = (struct writes){0};
    struct writes *waiting = &flusher->waiting;
    pthread_mutex_lock(&flusher->lock);
    if (wait_until_due(flusher)) {
        do
            writes_push(out, writes_pop(waiting));
        while (waiting->first &&
               !is_full(flusher, out->data_bytes,
                        out->description_bytes + waiting->first->description_bytes));
        metric_set(&metrics[WAITING_BYTES], (double)waiting->data_bytes, NULL);
        if (waiting->first)
            pthread_cond_signal(&flusher->changed);
    }
    pthread_mutex_unlock(&flusher->lock);
    return out->first != NULL;
}

/* Whoever gave up has sent its data elsewhere, or has told its client that the push failed. */
static struct writes without_canceled(struct writes writes)
{
    static const struct err canceled = {ERR_CANCELED, "the caller stopped waiting for the flush"};
    struct writes kept = {0};
    while (writes.first) {
        struct write *write = writes_pop(&writes);
        if (write->canceled && *write->canceled)
            write->done(write, &canceled);
        else
            writes_push(&kept, write);
    }
    return kept;
}

static bool store_writes(struct flusher *flusher, const struct writes *writes, struct err *err)
{
    size_t count = 0;
    int64_t deadline_ns = 0;
    for (const struct write *write = writes->first; write; write = write->next) {
        count += write->message->n_entries;
        deadline_ns = MAX(deadline_ns, write->deadline_ns);
    }
    int64_t latest_ns = clock_monotonic_ns() + FLUSH_TIMEOUT_NS;

    SCOPED_ARENA struct arena arena = arena_with_budget(&flusher->budget, SIZE_MAX);
    struct segment segment = {ARENA_ARRAY(&arena, Stored__Dataset *, count),
                              ARENA_ARRAY(&arena, struct bytes, count + 1)};
    if (!segment.descriptions || !segment.pieces)
        return arena_error(&arena, err);
    for (const struct write *write = writes->first; write; write = write->next) {
        for (size_t i = 0; i < write->message->n_entries; i++) {
            const Writer__Entry *entry = write->message->entries[i];
            segment.descriptions[segment.count] = entry->description;
            segment.pieces[segment.count++] = (struct bytes){entry->data.data, entry->data.len};
        }
    }
    if (!store_segment(flusher->config.store, &arena, &segment, MIN(deadline_ns, latest_ns), err))
        return false;
    metric_add(&metrics[FLUSHED_BYTES], (double)segment.size_bytes, NULL);
    metric_add(&metrics[FLUSHED_DATASETS], (double)segment.count, NULL);
    return true;
}

static void flush(struct worker *worker, struct writes writes)
{
    struct err err;
    int64_t start_ns = clock_monotonic_ns();
    worker->busy_since_ns = start_ns;
    bool stored = store_writes(worker->flusher, &writes, &err);
    worker->busy_since_ns = 0;
    metric_add(&metrics[FLUSHES], 1, METRIC_LABELS(stored ? "stored" : "failed"));
    metric_observe(&metrics[FLUSH_SECONDS],
                   (double)(clock_monotonic_ns() - start_ns) / NS_PER_SECOND, NULL);
    if (!stored) {
        log_warn("segment-writer", "a flush failed: %s", err.message);
        /* The writes are not at fault, so their senders must not drop them as bad. */
        if (!err_retryable(err.code))
            err.code = ERR_UNAVAILABLE;
    }
    while (writes.first) {
        struct write *write = writes_pop(&writes);
        write->done(write, stored ? NULL : &err);
    }
}

static void *work(void *data)
{
    struct worker *worker = data;
    pthread_setname_np(pthread_self(), "flush");
    struct writes writes;
    while (take_flush(worker->flusher, &writes)) {
        writes = without_canceled(writes);
        if (writes.first)
            flush(worker, writes);
    }
    return NULL;
}

bool flusher_new(const struct flusher_config *config, struct flusher **out, struct err *err)
{
    struct flusher *flusher = malloc(sizeof *flusher);
    if (!flusher)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *flusher = (struct flusher){
        .config = *config,
        .budget = {.limit_bytes = config->memory_bytes},
        .max_description_bytes =
            MIN(config->memory_bytes / DESCRIPTION_COPIES, MAX_DESCRIPTION_BYTES),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    metrics_register(metrics, COUNT_OF(metrics));
    for (; flusher->worker_count < FLUSHER_THREADS; flusher->worker_count++) {
        struct worker *worker = &flusher->workers[flusher->worker_count];
        worker->flusher = flusher;
        int failure = pthread_create(&worker->thread, NULL, work, worker);
        if (failure) {
            flusher_free(flusher);
            return err_set(err, ERR_OVERLOADED, "starting a thread: %s", strerror(failure));
        }
    }
    *out = flusher;
    return true;
}

static void hurry(struct flusher *flusher, bool stop)
{
    pthread_mutex_lock(&flusher->lock);
    flusher->hurried = true;
    flusher->stopping = stop;
    pthread_cond_broadcast(&flusher->changed);
    pthread_mutex_unlock(&flusher->lock);
}

void flusher_hurry(struct flusher *flusher)
{
    hurry(flusher, false);
}

void flusher_free(struct flusher *flusher)
{
    if (!flusher)
        return;
    hurry(flusher, true);
    for (size_t i = 0; i < flusher->worker_count; i++)
        pthread_join(flusher->workers[i].thread, NULL);
    free(flusher);
}

static bool check_entry(const Writer__Entry *entry, struct err *err)
{
    const Stored__Dataset *description = entry->description;
    if (!description || entry->data.len == 0)
        return err_set(err, ERR_INVALID, "it has no description or no data");
    if (!tenant_check(bytes_of(description->tenant), err))
        return false;
    if (!*description->service || description->n_types == 0)
        return err_set(err, ERR_INVALID, "it names no service or no profile type");
    if (description->min_time > description->max_time)
        return err_set(err, ERR_INVALID, "it ends before it begins");
    if (description->head_size > entry->data.len)
        return err_set(err, ERR_INVALID, "its head is larger than its data");
    return true;
}

static bool measure(const struct flusher *flusher, struct write *write, struct err *err)
{
    const Writer__WriteRequest *message = write->message;
    if (message->n_entries == 0)
        return err_set(err, ERR_INVALID, "the write holds no dataset");
    write->data_bytes = write->description_bytes = 0;
    for (size_t i = 0; i < message->n_entries; i++) {
        const Writer__Entry *entry = message->entries[i];
        if (!check_entry(entry, err))
            return err_wrap(err, "dataset %zu", i + 1);
        entry->description->size = entry->data.len;
        write->data_bytes += entry->data.len;
        write->description_bytes += stored__dataset__get_packed_size(entry->description);
    }
    if (write->description_bytes > flusher->max_description_bytes)
        return err_set(err, ERR_LIMIT,
                       "the names of the request's %zu services and their profile types take %zu "
                       "bytes, and the limit is %zu; send fewer services in one request",
                       message->n_entries, write->description_bytes,
                       flusher->max_description_bytes);
    return true;
}

bool flusher_add(struct flusher *flusher, struct write *write, struct err *err)
{
    if (!measure(flusher, write, err))
        return false;
    pthread_mutex_lock(&flusher->lock);
    write->arrived_ns = clock_monotonic_ns();
    writes_push(&flusher->waiting, write);
    metric_set(&metrics[WAITING_BYTES], (double)flusher->waiting.data_bytes, NULL);
    if (!flusher->timing || waiting_is_full(flusher))
        pthread_cond_signal(&flusher->changed);
    pthread_mutex_unlock(&flusher->lock);
    return true;
}

int64_t flusher_busy_ns(struct flusher *flusher)
{
    int64_t now_ns = clock_monotonic_ns();
    int64_t longest_ns = 0;
    for (size_t i = 0; i < flusher->worker_count; i++) {
        int64_t since_ns = flusher->workers[i].busy_since_ns;
        if (since_ns)
            longest_ns = MAX(longest_ns, now_ns - since_ns);
    }
    return longest_ns;
}
