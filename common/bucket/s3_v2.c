/* The S3 driver for signature v2, and the only user of libs3.
 *
 * libs3 2.0 reports success for a PUT that a gateway refused, and for a GET or a listing that was
 * cut off. So a PUT counts only with the body's MD5 as its ETag, the bytes of a GET are counted,
 * and listings are signed by libs3 but fetched by libcurl. libs3 has no timeout either, so its
 * requests run in a context, which is destroyed when the deadline passes. */
#include "common/bucket/s3.h"

#if !FLARESTACK_LIBS3

const struct bucket_driver *s3_v2_driver(const struct s3_location *location, struct err *err)
{
    err_format(err, ERR_INVALID, "signature=v2 needs libs3, and this build was made with LIBS3=0");
    return NULL;
}

#else

#include <libs3.h>
#include <openssl/md5.h>
#include <stdio.h>
#include <sys/select.h>

#include "common/net/text.h"

#define SCRATCH_BYTES MIB
#define SIGNED_URL_SECONDS 900 /* As much as S3 lets clocks differ. */
#define LONGEST_WAIT_MS 100
#define EMPTY_MD5 "d41d8cd98f00b204e9800998ecf8427e"

struct exchange {
    struct s3 *s3;
    struct s3_keys keys;
    S3BucketContext bucket;
    S3RequestContext *context;
    char key[S3_KEY_MAX_BYTES + 1];
    struct upload_cursor cursor;
    struct download *download;

    bool done;
    S3Status status;
    char message[200];
    struct err failure; /* Of a callback of ours. */
    char etag[80];      /* Without quotes. Empty unless libs3 saw a 2xx answer. */
    uint64_t length;
    int64_t modified_ns;
    uint64_t received_bytes;
};

static bool prepare(struct exchange *x, struct s3 *s3, int64_t deadline_ns, struct err *err)
{
    const struct s3_location *location = &s3->location;
    *x = (struct exchange){s3};
    if (!s3_keyring_get(&s3->keyring, &x->keys, deadline_ns, err))
        return false;
    x->bucket = (S3BucketContext){
        location->host, location->name,
        S3ProtocolHTTP, location->virtual_host ? S3UriStyleVirtualHost : S3UriStylePath,
        x->keys.id,     x->keys.secret,
    };
    /* libs3 has room for 128 bytes of header, and cuts off the rest. */
    if (strlen(x->keys.id) > 64)
        return err_set(err, ERR_IO, "signature=v2 takes a key's ID of up to 64 characters");
    return !*x->keys.token ||
           err_set(err, ERR_IO, "signature=v2 cannot send a session token; use signature=v4");
}

/* After it, start one request in x->context and call finish(). */
static bool begin(struct exchange *x, struct bucket *bucket, const char *key, int64_t deadline_ns,
                  struct err *err)
{
    struct s3 *s3 = s3_of(bucket);
    if (!prepare(x, s3, deadline_ns, err))
        return false;
    snprintf(x->key, sizeof x->key, "%s%s", s3->location.prefix, key);
    x->context = idle_take(&s3->libs3_contexts);
    return x->context || S3_create_request_context(&x->context) == S3StatusOK ||
           err_set(err, ERR_OVERLOADED, "out of memory");
}

static void close_context(void *context)
{
    S3_destroy_request_context(context);
}

static S3Status on_head(const S3ResponseProperties *head, void *data)
{
    struct exchange *x = data;
    const char *etag = head->eTag ? head->eTag + (*head->eTag == '"') : "";
    snprintf(x->etag, sizeof x->etag, "%.*s", (int)strcspn(etag, "\""), etag);
    x->length = head->contentLength;
    x->modified_ns = MIN(MAX(head->lastModified, 0), INT64_MAX / NS_PER_SECOND) * NS_PER_SECOND;
    bool reserved = !x->download || !x->download->whole ||
                    download_reserve(x->download, x->length, &x->failure);
    return reserved ? S3StatusOK : S3StatusAbortedByCallback;
}

static void on_done(S3Status status, const S3ErrorDetails *details, void *data)
{
    struct exchange *x = data;
    x->done = true;
    x->status = status;
    if (details && details->message)
        snprintf(x->message, sizeof x->message, "%s", details->message);
}

static const S3ResponseHandler handler = {on_head, on_done};

/* A socket whose number is beyond select()'s reach is left out by libcurl, and is polled. */
static void wait_for_socket(S3RequestContext *context, int64_t left_ns)
{
    fd_set sets[3] = {0};
    int highest = -1;
    S3_get_request_context_fdsets(context, &sets[0], &sets[1], &sets[2], &highest);
    int64_t due_ms = S3_get_request_context_timeout(context);
    int64_t wait_ms = highest < 0 ? 1 : MIN(left_ns / NS_PER_MS + 1, LONGEST_WAIT_MS);
    wait_ms = due_ms < 0 ? wait_ms : MIN(wait_ms, due_ms);
    select(highest + 1, &sets[0], &sets[1], &sets[2], &(struct timeval){0, wait_ms * 1000});
}

static bool explain(struct exchange *x, struct err *err)
{
    const char *name = S3_get_status_name(x->status);
    if (x->failure.code != ERR_NONE) {
        *err = x->failure;
        return false;
    }
    switch (x->status) {
    case S3StatusErrorInvalidRange:
        if (x->download)
            return download_ends_early(x->download, err);
        break;
    case S3StatusInternalError: /* Any of libcurl's errors that libs3 has no name for. */
    case S3StatusNameLookupError:
    case S3StatusFailedToConnect:
    case S3StatusConnectionFailed:
    case S3StatusXmlParseFailure:
    case S3StatusErrorUnknown: /* These two hold 429, 502 and 504. */
    case S3StatusHttpErrorUnknown:
        return err_set(err, ERR_UNAVAILABLE, "asking %s: %s%s%s", x->s3->location.host, name,
                       *x->message ? ": " : "", x->message);
    default:
        break;
    }
    bool is_code = bytes_has_prefix(bytes_of(name), BYTES("Error"));
    return s3_refused(x->s3, 0, name + (is_code ? strlen("Error") : 0), x->message, err);
}

static bool finish(struct exchange *x, int64_t deadline_ns, struct err *err)
{
    int running;
    int64_t left_ns = 1;
    while (!x->done && (left_ns = deadline_ns - clock_monotonic_ns()) > 0 &&
           S3_runonce_request_context(x->context, &running) == S3StatusOK && !x->done)
        wait_for_socket(x->context, left_ns);
    bool done = x->done;
    if (!done) {
        close_context(x->context);
        return err_set(err, left_ns > 0 ? ERR_UNAVAILABLE : ERR_TIMEOUT, "no answer in time");
    }
    idle_keep(&x->s3->libs3_contexts, x->context, clock_monotonic_ns(), close_context);
    return x->status == S3StatusOK || explain(x, err);
}

static bool check_etag(const struct exchange *x, struct err *err)
{
    return *x->etag ||
           err_set(err, ERR_UNAVAILABLE, "the answer has no ETag, so it is not from an S3 store");
}

static bool ask_head(struct exchange *x, struct bucket *bucket, const char *key,
                     int64_t deadline_ns, struct err *err)
{
    if (!begin(x, bucket, key, deadline_ns, err))
        return false;
    S3_head_object(&x->bucket, x->key, x->context, &handler, x);
    return finish(x, deadline_ns, err) && check_etag(x, err);
}

static int on_send(int size, char *out, void *data)
{
    struct exchange *x = data;
    return (int)upload_cursor_read(&x->cursor, out, (size_t)size);
}

static bool v2_put(struct bucket *bucket, const char *key, const struct upload *upload,
                   int64_t deadline_ns, struct err *err)
{
    uint8_t md5[MD5_DIGEST_LENGTH];
    char md5_hex[2 * sizeof md5 + 1];
    char md5_base64[2 * sizeof md5];
    struct exchange x;
    if (!s3_digest(EVP_md5(), upload, md5, err) || !begin(&x, bucket, key, deadline_ns, err))
        return false;
    bytes_to_hex((struct bytes){md5, sizeof md5}, md5_hex);
    EVP_EncodeBlock((uint8_t *)md5_base64, md5, sizeof md5);

    x.cursor.upload = upload;
    S3_put_object(&x.bucket, x.key, upload->size,
                  &(S3PutProperties){.md5 = md5_base64, .expires = -1}, x.context,
                  &(S3PutObjectHandler){handler, on_send}, &x);
    bool reported = finish(&x, deadline_ns, err);
    if (reported && text_is(bytes_of(x.etag), md5_hex))
        return true;
    /* libs3 loses the answer of a server that does not send "100 Continue". */
    if (!reported && x.status != S3StatusConnectionFailed)
        return false;
    if (ask_head(&x, bucket, key, deadline_ns, err) && text_is(bytes_of(x.etag), md5_hex))
        return true;
    return err_set(err, clock_monotonic_ns() < deadline_ns ? ERR_UNAVAILABLE : ERR_TIMEOUT,
                   "%s did not confirm the object with its MD5 as the ETag",
                   s3_of(bucket)->location.host);
}

static S3Status on_receive(int size, const char *bytes, void *data)
{
    struct exchange *x = data;
    struct bytes piece = {(const uint8_t *)bytes, (size_t)size};
    if (!check_etag(x, &x->failure) ||
        (size && !s3_download_append(x->download, x->received_bytes, piece, &x->failure)))
        return S3StatusAbortedByCallback;
    x->received_bytes += piece.size;
    return S3StatusOK;
}

static bool v2_get(struct bucket *bucket, const char *key, struct download *download,
                   int64_t deadline_ns, struct err *err)
{
    struct exchange x;
    if (!begin(&x, bucket, key, deadline_ns, err))
        return false;
    x.download = download;
    S3_get_object(&x.bucket, x.key, NULL, download->offset, download->whole ? 0 : download->size,
                  x.context, &(S3GetObjectHandler){handler, on_receive}, &x);
    if (!finish(&x, deadline_ns, err) || !check_etag(&x, err))
        return false;
    /* libs3 gives 0 for a length that was not stated, too. */
    bool empty = text_is(bytes_of(x.etag), EMPTY_MD5);
    if (x.received_bytes == download->size && (download->size || empty))
        return true;
    if (!download->whole && (x.length || empty) && x.length < download->size)
        return download_ends_early(download, err);
    return err_set(err, ERR_UNAVAILABLE, "the answer was cut off");
}

static bool v2_head(struct bucket *bucket, const char *key, struct bucket_entry *out,
                    int64_t deadline_ns, struct err *err)
{
    struct exchange x;
    if (!ask_head(&x, bucket, key, deadline_ns, err))
        return err->code == ERR_IO && s3_explain_head(bucket, key, deadline_ns, err);
    *out = (struct bucket_entry){key, x.length, x.modified_ns};
    return true;
}

/* Signature v2 does not cover a listing's parameters, so they can follow the signed URL. */
static bool list_request(struct s3 *s3, const char *query, struct transfer *transfer,
                         int64_t deadline_ns, struct err *err)
{
    struct exchange x;
    if (!prepare(&x, s3, deadline_ns, err))
        return false;
    char signed_url[S3_MAX_AUTHENTICATED_QUERY_STRING_SIZE];
    x.status = S3_generate_authenticated_query_string(
        signed_url, &x.bucket, NULL, clock_now_ns() / NS_PER_SECOND + SIGNED_URL_SECONDS, NULL);
    if (x.status != S3StatusOK)
        return explain(&x, err);
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    transfer->url = arena_printf(&scratch, "%s&%s", signed_url, query);
    if (!transfer->url)
        return arena_error(&scratch, err);
    return transfer_run(&s3->curl_handles, transfer, deadline_ns, err) &&
           s3_check_status(s3, transfer, err);
}

static bool v2_list(struct bucket *bucket, struct listing *listing, int64_t deadline_ns,
                    struct err *err)
{
    return s3_list(s3_of(bucket), list_request, listing, deadline_ns, err);
}

static bool v2_remove(struct bucket *bucket, const char *key, int64_t deadline_ns, struct err *err)
{
    struct exchange x;
    if (!begin(&x, bucket, key, deadline_ns, err))
        return false;
    S3_delete_object(&x.bucket, x.key, x.context, &handler, &x);
    return finish(&x, deadline_ns, err);
}

static void v2_free(struct bucket *bucket)
{
    struct idle *contexts = &s3_of(bucket)->libs3_contexts;
    for (S3RequestContext *idle = idle_take(contexts); idle; idle = idle_take(contexts))
        S3_destroy_request_context(idle);
    s3_free(bucket);
}

static S3Status start_status;

/* Every request names its host. Should one ever not, it must not go to libs3's default, Amazon. */
static void start_libs3(void)
{
    start_status = S3_initialize("flarestack", 0, "host.invalid");
}

const struct bucket_driver *s3_v2_driver(const struct s3_location *location, struct err *err)
{
    static const struct bucket_driver driver = {
        .put = v2_put,
        .get = v2_get,
        .head = v2_head,
        .list = v2_list,
        .remove = v2_remove,
        .free = v2_free,
    };
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_libs3);
    S3UriStyle style = location->virtual_host ? S3UriStyleVirtualHost : S3UriStylePath;
    S3Status status =
        start_status != S3StatusOK ? start_status : S3_validate_bucket_name(location->name, style);
    if (status == S3StatusOK)
        return &driver;
    err_format(err, ERR_INVALID, "libs3 cannot use the bucket: %s", S3_get_status_name(status));
    return NULL;
}

#endif
