#include "common/bucket/transfer.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/bucket/s3_location.h"

#define CONNECT_TIMEOUT_MS 5000L
#define NEARBY_CONNECT_TIMEOUT_MS 1000L
/* A silent connection is given up early enough for another attempt to fit in a flush. */
#define STALL_SECONDS 10L

struct run {
    struct transfer *transfer;
    CURL *curl;
    struct upload_cursor cursor;
    bool head_read;
    bool without_bundle;
    struct err failure; /* Of `receive`. */
    char detail[CURL_ERROR_SIZE];
};

size_t upload_cursor_read(struct upload_cursor *cursor, void *out, size_t size)
{
    size_t done = 0;
    while (done < size && cursor->piece < cursor->upload->piece_count) {
        struct bytes piece = cursor->upload->pieces[cursor->piece];
        struct bytes part = bytes_slice(piece, cursor->offset, cursor->offset + size - done);
        if (part.size)
            memcpy((uint8_t *)out + done, part.data, part.size);
        done += part.size;
        cursor->offset += part.size;
        if (cursor->offset == piece.size)
            *cursor = (struct upload_cursor){cursor->upload, cursor->piece + 1};
    }
    return done;
}

static size_t on_read(char *out, size_t one, size_t size, void *data)
{
    struct run *run = data;
    return upload_cursor_read(&run->cursor, out, size);
}

/* libcurl starts again when a kept connection turns out to be closed. */
static int on_seek(void *data, curl_off_t offset, int origin)
{
    struct run *run = data;
    run->cursor = (struct upload_cursor){run->cursor.upload};
    return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static const char *header(CURL *curl, const char *name)
{
    struct curl_header *found;
    return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                  : "";
}

static bool wants_body(const struct transfer *transfer)
{
    return transfer->receive && transfer->status / 100 == 2;
}

static bool read_head(struct run *run)
{
    if (run->head_read)
        return true;
    run->head_read = true;
    struct transfer *transfer = run->transfer;
    curl_off_t length = -1;
    curl_off_t modified = -1;
    curl_easy_getinfo(run->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
    curl_easy_getinfo(run->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    curl_easy_getinfo(run->curl, CURLINFO_FILETIME_T, &modified);
    transfer->length = length;
    transfer->modified_ns = MIN(MAX(modified, 0), INT64_MAX / NS_PER_SECOND) * NS_PER_SECOND;
    snprintf(transfer->etag, sizeof transfer->etag, "%s", header(run->curl, "ETag"));
    snprintf(transfer->bucket_region, sizeof transfer->bucket_region, "%s",
             header(run->curl, "x-amz-bucket-region"));
    struct bytes range = bytes_of(header(run->curl, "Content-Range"));
    if (!bytes_equal(bytes_split(&range, ' '), BYTES("bytes")) ||
        !bytes_to_i64(bytes_split(&range, '-'), &transfer->range_start))
        transfer->range_start = -1;
    return !wants_body(transfer) || transfer->receive(transfer, (struct bytes){0}, &run->failure);
}

static size_t on_write(char *bytes, size_t one, size_t size, void *data)
{
    struct run *run = data;
    struct transfer *transfer = run->transfer;
    if (!read_head(run))
        return CURL_WRITEFUNC_ERROR;
    if (!wants_body(transfer)) {
        size_t kept = MIN(size, sizeof transfer->kept - transfer->kept_size);
        memcpy(transfer->kept + transfer->kept_size, bytes, kept);
        transfer->kept_size += kept;
        return size;
    }
    if (size && !transfer->receive(transfer, (struct bytes){(uint8_t *)bytes, size}, &run->failure))
        return CURL_WRITEFUNC_ERROR;
    transfer->received_bytes += size;
    return size;
}

#define SET(option, value) (curl_easy_setopt(run->curl, CURLOPT_##option, value) == CURLE_OK)

/* OpenSSL parses and keeps the system's whole bundle of authorities for each connection, but takes
 * from the system's folder only the one that it needs. So the bundle waits until that has failed.
 */
static atomic_bool needs_bundle;

static bool set_authorities(struct run *run)
{
    const char *named = s3_setting("AWS_CA_BUNDLE");
    if (named)
        return SET(CAINFO, named);
    const char *folder = NULL;
    curl_easy_getinfo(run->curl, CURLINFO_CAPATH, &folder);
    run->without_bundle = folder && !needs_bundle;
    return !run->without_bundle || SET(CAINFO, NULL);
}

static bool set_connection(struct run *run, int64_t timeout_ms)
{
    bool nearby = run->transfer->nearby;
    return SET(NOSIGNAL, 1L) && SET(ERRORBUFFER, run->detail) && SET(PROTOCOLS_STR, "http,https") &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(TCP_KEEPALIVE, 1L) &&
           SET(TIMEOUT_MS, (long)timeout_ms) &&
           SET(CONNECTTIMEOUT_MS, nearby ? NEARBY_CONNECT_TIMEOUT_MS : CONNECT_TIMEOUT_MS) &&
           SET(LOW_SPEED_LIMIT, 1L) && SET(LOW_SPEED_TIME, STALL_SECONDS) &&
           (!nearby || SET(NOPROXY, "*")) && set_authorities(run);
}

static bool set_request(struct run *run, struct curl_slist *headers)
{
    const struct transfer *transfer = run->transfer;
    return SET(URL, transfer->url) && SET(CUSTOMREQUEST, transfer->method) &&
           SET(NOBODY, (long)(strcmp(transfer->method, "HEAD") == 0)) && SET(HTTPHEADER, headers) &&
           SET(RANGE, transfer->range) && SET(USERAGENT, "flarestack") && SET(FILETIME, 1L) &&
           SET(WRITEFUNCTION, on_write) && SET(WRITEDATA, run);
}

/* "Expect: 100-continue" is sent but not awaited. */
static bool set_body(struct run *run)
{
    const struct upload *body = run->transfer->body;
    return !body ||
           (SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, (curl_off_t)body->size) &&
            SET(READFUNCTION, on_read) && SET(READDATA, run) && SET(SEEKFUNCTION, on_seek) &&
            SET(SEEKDATA, run) && SET(EXPECT_100_TIMEOUT_MS, 0L));
}

static CURLcode perform(struct run *run, int64_t timeout_ms)
{
    struct curl_slist *headers = NULL;
    bool ready = true;
    for (size_t i = 0; ready && i < COUNT_OF(run->transfer->headers); i++) {
        const char *line = run->transfer->headers[i];
        struct curl_slist *longer = line ? curl_slist_append(headers, line) : headers;
        ready = longer || !line;
        headers = ready ? longer : headers;
    }
    ready = ready && set_connection(run, timeout_ms) && set_request(run, headers) && set_body(run);
    CURLcode code = ready ? curl_easy_perform(run->curl) : CURLE_FAILED_INIT;
    if (code == CURLE_OK && !read_head(run))
        code = CURLE_WRITE_ERROR;
    curl_easy_reset(run->curl);
    curl_slist_free_all(headers);
    return code;
}

static bool explain(const struct run *run, CURLcode code, int64_t deadline_ns, struct err *err)
{
    const char *detail = *run->detail ? run->detail : curl_easy_strerror(code);
    if (run->failure.code != ERR_NONE)
        *err = run->failure;
    else if (code == CURLE_OPERATION_TIMEDOUT && clock_monotonic_ns() + NS_PER_MS >= deadline_ns)
        err_format(err, ERR_TIMEOUT, "no answer in time");
    else if (code == CURLE_PEER_FAILED_VERIFICATION && run->without_bundle)
        err_format(err, ERR_UNAVAILABLE, "%s", detail);
    else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        err_format(err, ERR_IO, "%s; AWS_CA_BUNDLE can name a file of authorities to trust",
                   detail);
    else
        err_format(err, code == CURLE_URL_MALFORMAT ? ERR_IO : ERR_UNAVAILABLE, "%s", detail);
    return false;
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

bool transfer_run(struct idle *handles, struct transfer *transfer, int64_t deadline_ns,
                  struct err *err)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start_curl);
    int64_t left_ns = deadline_ns - clock_monotonic_ns();
    if (left_ns <= 0)
        return err_set(err, ERR_TIMEOUT, "no time was left to ask");

    struct run run = {transfer, idle_take(handles), {transfer->body}};
    if (!run.curl && !(run.curl = curl_easy_init()))
        return err_set(err, ERR_OVERLOADED, "out of memory");
    CURLcode code = perform(&run, MIN(left_ns, NS_PER_DAY) / NS_PER_MS + 1);
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        needs_bundle = true;
    bool ok = code == CURLE_OK || explain(&run, code, deadline_ns, err);
    idle_keep(handles, run.curl, clock_monotonic_ns(), curl_easy_cleanup);
    return ok;
}

void transfer_close_idle(struct idle *handles)
{
    for (CURL *curl = idle_take(handles); curl; curl = idle_take(handles))
        curl_easy_cleanup(curl);
}
