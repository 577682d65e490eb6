#include "services/query-backend/debuginfod.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/units.h"
#include "common/base/version.h"

#define WAITING_IDS 256
#define REMEMBERED_IDS 8192
#define URL_BYTES 2048
#define NAME_BYTES 256
#define CONNECT_TIMEOUT_S 10L
/* A server may have to unpack a package first. */
#define SILENCE_TIMEOUT_S 90L
#define TRANSFER_TIMEOUT_S 1800L

#define PAUSE_AFTER_ANSWER_NS (10 * NS_PER_MINUTE)
#define PAUSE_AFTER_FAILURE_NS NS_PER_MINUTE
#define PAUSE_AFTER_BAD_FILE_NS NS_PER_DAY

static const struct metric lookups = {"flarestack_backend_debuginfod_lookups_total",
                                      METRIC_COUNTER,
                                      "Build IDs that were sought on debuginfod servers.",
                                      {"result"}};

struct attempt {
    uint64_t key;
    int64_t until_ns; /* Monotonic. It is not tried again before. */
};

struct debuginfod {
    struct flag_list urls;
    size_t max_file_bytes;
    struct indexer *indexer;
    struct budget *budget;
    struct pool *pool;
    pthread_mutex_t lock;
    struct attempt attempts[REMEMBERED_IDS]; /* By key. A collision costs one more request. */
};

struct want {
    struct debuginfod *self;
    uint64_t key;
    char tenant[KEY_TENANT_MAX_BYTES + 1];
    struct symbol_id id;
};

struct download {
    const struct want *want;
    CURL *curl;
    struct blob_name blob;
    uint8_t *part;
    uint64_t size_bytes;
    char name[NAME_BYTES];
    struct err err; /* Why a callback gave up. */
};

static bool put_part(struct download *d, size_t size)
{
    return symbol_blob_put(d->want->self->indexer->bucket, d->want->tenant, d->blob.text,
                           (d->size_bytes - 1) / SYMBOL_PART_BYTES, (struct bytes){d->part, size},
                           &d->err);
}

static size_t on_data(char *data, size_t one, size_t size, void *context)
{
    struct download *d = context;
    size_t most_bytes = d->want->self->max_file_bytes;
    long status = 0;
    curl_easy_getinfo(d->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200)
        return 0;
    if (size > most_bytes - d->size_bytes)
        return err_set(&d->err, ERR_LIMIT, "it is larger than %s; see --max-debuginfod-size",
                       SIZE_TEXT(most_bytes));
    for (size_t done = 0, step; done < size; done += step) {
        size_t held = d->size_bytes % SYMBOL_PART_BYTES;
        step = MIN(size - done, SYMBOL_PART_BYTES - held);
        memcpy(d->part + held, data + done, step);
        d->size_bytes += step;
        if (held + step == SYMBOL_PART_BYTES && !put_part(d, SYMBOL_PART_BYTES))
            return 0;
    }
    return size;
}

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    return ((const struct debuginfod *)context)->indexer->stopping;
}

static void read_name(struct download *d)
{
    struct curl_header *header;
    if (curl_easy_header(d->curl, "x-debuginfod-file", 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
        return;
    const char *slash = strrchr(header->value, '/');
    struct bytes name = bytes_slice(bytes_of(slash ? slash + 1 : header->value), 0, NAME_BYTES - 1);
    snprintf(d->name, sizeof d->name, "%.*s", (int)bytes_utf8_prefix(name), name.data);
}

static bool fetch(struct download *d, const char *server, const char *artifact, struct err *err)
{
    char url[URL_BYTES + 256], agent[64];
    size_t size = strlen(server);
    snprintf(url, sizeof url, "%.*s/buildid/%s/%s", (int)(size - (server[size - 1] == '/')), server,
             d->want->id.text, artifact);
    snprintf(agent, sizeof agent, "flarestack/%s", version_number());
    CURL *curl = d->curl;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, agent);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TRANSFER_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, SILENCE_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, d);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, d->want->self);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    /* A proxy would reach its own machine, not this one. */
    bool is_local = strstr(server, "//127.0.0.1:") || strstr(server, "//localhost:") ||
                    strstr(server, "//[::1]:");
    curl_easy_setopt(curl, CURLOPT_PROXY, is_local ? "" : NULL);
    CURLcode result = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    size_t rest = d->size_bytes % SYMBOL_PART_BYTES;
    if (status && status != 200)
        return err_set(err, status == 404 ? ERR_NOT_FOUND : ERR_UNAVAILABLE,
                       "the server answered %ld", status);
    if (result == CURLE_OK && (!rest || put_part(d, rest))) {
        read_name(d);
        return true;
    }
    *err = d->err;
    return !err->code && err_set(err, ERR_UNAVAILABLE, "%s", curl_easy_strerror(result));
}

static bool try_one(const struct want *want, CURL *curl, const char *server, const char *artifact,
                    struct err *err)
{
    struct indexer *indexer = want->self->indexer;
    SCOPED_ARENA struct arena arena = arena_with_budget(want->self->budget, SIZE_MAX);
    struct download d = {want, curl, symbol_blob_new(), arena_alloc(&arena, SYMBOL_PART_BYTES)};
    Meta__SymbolFile upload = META__SYMBOL_FILE__INIT, *stored;
    upload.started = clock_now_ns();
    if (!d.part)
        return arena_error(&arena, err);
    if (!fetch(&d, server, artifact, err)) {
        struct err also;
        if (d.size_bytes >= SYMBOL_PART_BYTES &&
            !symbol_blob_delete(indexer->bucket, &arena, want->tenant, d.blob.text, &also))
            log_warn("query-backend", "deleting part of a download: %s", also.message);
        return false;
    }
    arena_release(&arena);
    upload.id = (char *)want->id.text;
    upload.name = d.name;
    upload.blob = d.blob.text;
    upload.file_bytes = d.size_bytes;
    upload.from_debuginfod = true;
    return indexer_run(indexer, &arena, want->tenant, &upload, &stored, &(bool){0}, err);
}

/* ERR_NONE once the symbols are stored. A binary's own file still has names, if not lines. */
static enum err_code seek(const struct want *want, CURL *curl)
{
    static const char *const artifacts[] = {"debuginfo", "executable"};
    const struct debuginfod *self = want->self;
    enum err_code outcome = ERR_NOT_FOUND;
    for (size_t a = 0; a < COUNT_OF(artifacts) && !err_retryable(outcome); a++) {
        for (size_t i = 0; i < self->urls.count && !self->indexer->stopping; i++) {
            struct err err;
            if (try_one(want, curl, self->urls.items[i], artifacts[a], &err))
                return ERR_NONE;
            if (err.code == ERR_NOT_FOUND || self->indexer->stopping)
                continue;
            /* By number, since a URL may hold a password. */
            log_warn("query-backend", "fetching %s from server %zu of --debuginfod: %s",
                     want->id.text, i + 1, err.message);
            outcome = err.code;
        }
    }
    return outcome;
}

static void remember(struct debuginfod *self, uint64_t key, int64_t until_ns)
{
    pthread_mutex_lock(&self->lock);
    self->attempts[key % REMEMBERED_IDS] = (struct attempt){key, until_ns};
    pthread_mutex_unlock(&self->lock);
}

static void run(void *data)
{
    struct want *want = data;
    CURL *curl = curl_easy_init();
    enum err_code outcome = curl ? seek(want, curl) : ERR_OVERLOADED;
    curl_easy_cleanup(curl);
    remember(want->self, want->key,
             clock_monotonic_ns() + (!outcome || outcome == ERR_NOT_FOUND ? PAUSE_AFTER_ANSWER_NS
                                     : err_retryable(outcome)             ? PAUSE_AFTER_FAILURE_NS
                                                              : PAUSE_AFTER_BAD_FILE_NS));
    metric_add(&lookups, 1, METRIC_LABELS(outcome ? err_code_name(outcome) : "ok"));
    free(want);
}

static bool claim(struct debuginfod *self, uint64_t key)
{
    pthread_mutex_lock(&self->lock);
    struct attempt *attempt = &self->attempts[key % REMEMBERED_IDS];
    bool is_due = attempt->key != key || attempt->until_ns <= clock_monotonic_ns();
    if (is_due)
        *attempt = (struct attempt){key, INT64_MAX};
    pthread_mutex_unlock(&self->lock);
    return is_due;
}

void debuginfod_want(struct debuginfod *self, const char *tenant, struct bytes id)
{
    struct want wanted = {self};
    if (!symbol_id_of(id, &wanted.id) || id.size % 2 ||
        strspn(wanted.id.text, "0123456789abcdef") != id.size)
        return;
    uint64_t tenant_key = hash_bytes(bytes_of(tenant), hash_table_seed);
    wanted.key = hash_bytes(bytes_of(wanted.id.text), tenant_key);
    if (!claim(self, wanted.key))
        return;
    snprintf(wanted.tenant, sizeof wanted.tenant, "%s", tenant);
    struct want *want = malloc(sizeof *want);
    if (want)
        *want = wanted;
    if (!want || !pool_submit(self->pool, tenant_key, run, want, &(struct err){0})) {
        remember(self, wanted.key, 0);
        free(want);
    }
}

bool debuginfod_new(struct flag_list urls, size_t max_file_bytes, struct indexer *indexer,
                    struct budget *budget, struct debuginfod **out, struct err *err)
{
    for (size_t i = 0; i < urls.count; i++) {
        struct bytes url = bytes_of(urls.items[i]);
        if ((!bytes_has_prefix(url, BYTES("http://")) &&
             !bytes_has_prefix(url, BYTES("https://"))) ||
            url.size > URL_BYTES || strpbrk(urls.items[i], "?# "))
            return err_set(err, ERR_INVALID,
                           "--debuginfod takes URLs like https://host:8002, with commas between");
    }
    struct debuginfod *self = *out = calloc(1, sizeof *self);
    if (!self || !(self->pool = pool_new("debuginfod", 1, WAITING_IDS)))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->urls = urls;
    self->max_file_bytes = max_file_bytes;
    self->indexer = indexer;
    self->budget = budget;
    pthread_mutex_init(&self->lock, NULL);
    metrics_register(&lookups, 1);
    return true;
}

void debuginfod_free(struct debuginfod *self)
{
    if (self)
        pool_free(self->pool);
    free(self);
}
