#include "common/bucket/bucket.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include "common/base/metrics.h"
#include "common/base/random.h"
#include "common/base/wait.h"
#include "common/bucket/driver.h"

/* The pauses between attempts add up to at most 1.5 s. */
#define MAX_ATTEMPTS 5
#define FIRST_PAUSE_NS (100 * NS_PER_MS)

enum {
    REQUESTS,
    FAILURES,
    BYTES_MOVED,
    SECONDS,
};

static const struct metric metrics[] = {
    [REQUESTS] = {"flarestack_bucket_requests_total",
                  METRIC_COUNTER,
                  "Requests to the bucket, repeated ones included.",
                  {"operation"}},
    [FAILURES] = {"flarestack_bucket_failures_total",
                  METRIC_COUNTER,
                  "Requests to the bucket that failed. A missing object is not a failure.",
                  {"operation"}},
    [BYTES_MOVED] = {"flarestack_bucket_bytes_total",
                     METRIC_COUNTER,
                     "Bytes of objects that were written or read.",
                     {"operation"}},
    [SECONDS] = {"flarestack_bucket_request_seconds",
                 METRIC_HISTOGRAM,
                 "Time that a request to the bucket took.",
                 {"operation"}},
};

/* One call and its attempts. */
struct call {
    const char *operation;
    const char *key;
    int64_t deadline_ns;
    int64_t attempt_start_ns;
    int attempts;
};

static bool open_files_url(const char *url, struct bytes rest, struct bucket **out, struct err *err)
{
    char path[PATH_MAX];
    if (!rest.size || rest.data[0] != '/' || rest.size >= sizeof path)
        return err_set(err, ERR_INVALID, "\"%s\" needs an absolute path, as in file:///var/data",
                       url);
    size_t length = 0;
    for (size_t i = 0; i < rest.size; i++) {
        uint8_t byte = rest.data[i];
        uint8_t escaped;
        if (byte == '%' && bytes_from_hex(bytes_slice(rest, i + 1, i + 3), &escaped, 1) &&
            escaped) {
            byte = escaped;
            i += 2;
        }
        path[length++] = (char)byte;
    }
    path[length] = '\0';
    return files_open(path, out, err);
}

bool bucket_open(const char *url, struct bucket **out, struct err *err)
{
    metrics_register(metrics, COUNT_OF(metrics));
    struct bytes text = bytes_of(url);
    if (bytes_has_prefix(text, BYTES("file://")))
        return open_files_url(url, bytes_slice(text, strlen("file://"), SIZE_MAX), out, err);
    if (bytes_has_prefix(text, BYTES("s3://")))
        return s3_open(url, out, err);
    return err_set(err, ERR_INVALID,
                   "a bucket is file:///path or s3://name/prefix?endpoint=http://host:port");
}

void bucket_free(struct bucket *bucket)
{
    if (bucket)
        bucket->driver->free(bucket);
}

bool bucket_is_local(const struct bucket *bucket)
{
    return bucket->driver->local;
}

static bool is_key_character(char c)
{
    return isascii(c) && (isalnum(c) || c == '.' || c == '_' || c == '-');
}

/* A prefix is what a valid key can start with. */
static bool is_valid_prefix(const char *text, size_t *last_part_size)
{
    size_t part_size = 0;
    for (size_t i = 0; text[i]; i++) {
        bool fits = text[i] == '/' ? part_size > 0
                                   : is_key_character(text[i]) && (part_size || text[i] != '.');
        part_size = text[i] == '/' ? 0 : part_size + 1;
        if (!fits || part_size > NAME_MAX || i == BUCKET_KEY_MAX_BYTES)
            return false;
    }
    *last_part_size = part_size;
    return true;
}

bool bucket_key_is_valid(const char *key)
{
    size_t last_part_size;
    return is_valid_prefix(key, &last_part_size) && last_part_size > 0;
}

static bool check_key(const char *key, struct err *err)
{
    return bucket_key_is_valid(key) ||
           err_set(err, ERR_INVALID, "\"%.*s\" is not a valid key", BYTES_ARG(bytes_of(key)));
}

bool download_reserve(struct download *download, uint64_t size, struct err *err)
{
    if (download->data && size > download->size) {
        arena_discard(download->arena, download->data, download->size);
        download->data = NULL;
    }
    if (!download->data)
        download->data = arena_alloc(download->arena, size);
    download->size = size;
    return download->data || arena_error(download->arena, err);
}

bool download_ends_early(const struct download *download, struct err *err)
{
    return err_set(err, ERR_CORRUPT, "the object ends before byte %" PRIu64,
                   download->offset + download->size);
}

static struct call call_start(const char *operation, const char *key, int64_t deadline_ns)
{
    int64_t now_ns = clock_monotonic_ns();
    return (struct call){operation, key,
                         deadline_ns ? deadline_ns : now_ns + BUCKET_DEFAULT_TIMEOUT_NS, now_ns};
}

static void count_attempt(const struct call *call, bool failed)
{
    int64_t took_ns = clock_monotonic_ns() - call->attempt_start_ns;
    metric_add(&metrics[REQUESTS], 1, METRIC_LABELS(call->operation));
    metric_add(&metrics[FAILURES], failed, METRIC_LABELS(call->operation));
    metric_observe(&metrics[SECONDS], (double)took_ns / NS_PER_SECOND,
                   METRIC_LABELS(call->operation));
}

/* After a failed attempt: pauses and returns true, or finishes the error and returns false. */
static bool call_again(struct call *call, struct err *err)
{
    count_attempt(call, err->code != ERR_NOT_FOUND);
    int64_t longest_ns = FIRST_PAUSE_NS << call->attempts++;
    int64_t pause_ns = longest_ns / 2 + (int64_t)(random_u64() % (uint64_t)(longest_ns / 2));
    if (err->code == ERR_UNAVAILABLE && call->attempts < MAX_ATTEMPTS &&
        clock_monotonic_ns() + pause_ns < call->deadline_ns) {
        wait_sleep(pause_ns);
        call->attempt_start_ns = clock_monotonic_ns();
        return true;
    }
    if (err->code == ERR_UNAVAILABLE)
        err->code = ERR_IO;
    return err_wrap(err, "bucket %s \"%s\"", call->operation, call->key);
}

static bool call_succeed(const struct call *call, uint64_t moved_bytes)
{
    count_attempt(call, false);
    if (moved_bytes)
        metric_add(&metrics[BYTES_MOVED], (double)moved_bytes, METRIC_LABELS(call->operation));
    return true;
}

bool bucket_put(struct bucket *bucket, const char *key, struct bytes body, int64_t deadline_ns,
                struct err *err)
{
    return bucket_put_pieces(bucket, key, &body, 1, deadline_ns, err);
}

bool bucket_put_pieces(struct bucket *bucket, const char *key, const struct bytes *pieces,
                       size_t piece_count, int64_t deadline_ns, struct err *err)
{
    if (!check_key(key, err))
        return false;
    struct upload upload = {pieces, piece_count};
    for (size_t i = 0; i < piece_count; i++)
        upload.size += pieces[i].size;
    struct call call = call_start("put", key, deadline_ns);
    while (!bucket->driver->put(bucket, key, &upload, call.deadline_ns, err))
        if (!call_again(&call, err))
            return false;
    return call_succeed(&call, upload.size);
}

static bool get(struct bucket *bucket, const char *key, struct download *download,
                int64_t deadline_ns, struct err *err)
{
    if (!check_key(key, err))
        return false;
    struct call call = call_start("get", key, deadline_ns);
    while (!bucket->driver->get(bucket, key, download, call.deadline_ns, err))
        if (!call_again(&call, err))
            return false;
    return call_succeed(&call, download->size);
}

bool bucket_get(struct bucket *bucket, const char *key, struct arena *arena, struct bytes *out,
                int64_t deadline_ns, struct err *err)
{
    struct download download = {.whole = true, .arena = arena};
    if (!get(bucket, key, &download, deadline_ns, err))
        return false;
    *out = (struct bytes){download.data, download.size};
    return true;
}

bool bucket_get_range(struct bucket *bucket, const char *key, uint64_t offset, size_t size,
                      struct arena *arena, struct bytes *out, int64_t deadline_ns, struct err *err)
{
    uint8_t *data = arena_alloc(arena, size);
    if (!data) {
        arena_describe_failure(arena, err);
        return err_wrap(err, "bucket get \"%s\"", key);
    }
    if (!bucket_read(bucket, key, offset, size, data, deadline_ns, err)) {
        arena_discard(arena, data, size);
        return false;
    }
    *out = (struct bytes){data, size};
    return true;
}

bool bucket_read(struct bucket *bucket, const char *key, uint64_t offset, size_t size, void *out,
                 int64_t deadline_ns, struct err *err)
{
    if (size == 0) /* HTTP has no empty range. */
        return check_key(key, err);
    if (offset > INT64_MAX || size > INT64_MAX - offset)
        return err_set(err, ERR_CORRUPT, "bucket get \"%s\": no object reaches byte %" PRIu64, key,
                       MAX(offset, size));
    struct download download = {.offset = offset, .size = size, .data = out};
    return get(bucket, key, &download, deadline_ns, err);
}

bool bucket_head(struct bucket *bucket, const char *key, struct bucket_entry *out,
                 int64_t deadline_ns, struct err *err)
{
    if (!check_key(key, err))
        return false;
    struct call call = call_start("head", key, deadline_ns);
    while (!bucket->driver->head(bucket, key, out, call.deadline_ns, err))
        if (!call_again(&call, err))
            return false;
    out->key = key;
    return call_succeed(&call, 0);
}

bool bucket_list(struct bucket *bucket, const char *prefix, const char *after, struct arena *arena,
                 struct bucket_page *out, int64_t deadline_ns, struct err *err)
{
    size_t last_part_size;
    if (!is_valid_prefix(prefix, &last_part_size))
        return err_set(err, ERR_INVALID, "no valid key starts with \"%.*s\"",
                       BYTES_ARG(bytes_of(prefix)));
    struct listing listing = {prefix, after ? after : "", arena};
    struct call call = call_start("list", prefix, deadline_ns);
    while (!bucket->driver->list(bucket, &listing, call.deadline_ns, err))
        if (!call_again(&call, err))
            return false;
    *out = listing.page;
    return call_succeed(&call, 0);
}

bool bucket_delete(struct bucket *bucket, const char *key, int64_t deadline_ns, struct err *err)
{
    if (!check_key(key, err))
        return false;
    struct call call = call_start("delete", key, deadline_ns);
    while (!bucket->driver->remove(bucket, key, call.deadline_ns, err) &&
           err->code != ERR_NOT_FOUND)
        if (!call_again(&call, err))
            return false;
    return call_succeed(&call, 0);
}
