/* The S3 driver for signature v4, over libcurl. A URL is signed as it is written, which is right
 * because keys need no escaping and queries are built in canonical form. */
#include <inttypes.h>
#include <stdio.h>

#include "common/bucket/s3.h"
#include "common/bucket/s3_sign.h"

#define SCRATCH_BYTES MIB

/* The URL is the bucket's, then `root`, then `target`. */
static bool send_signed(struct s3 *s3, const char *root, const char *target,
                        struct transfer *transfer, int64_t deadline_ns, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    struct s3_keys keys;
    transfer->url = arena_printf(&scratch, "%s%s%s", s3->location.base_url, root, target);
    if (!transfer->url)
        return arena_error(&scratch, err);
    return s3_keyring_get(&s3->keyring, &keys, deadline_ns, err) &&
           s3_sign(&scratch, transfer, &keys, s3->location.region, clock_now_ns(), err) &&
           transfer_run(&s3->curl_handles, transfer, deadline_ns, err);
}

bool s3_v4_send(struct s3 *s3, const char *target, struct transfer *transfer, int64_t deadline_ns,
                struct err *err)
{
    return send_signed(s3, s3->location.prefix, target, transfer, deadline_ns, err);
}

void s3_v4_ask_for_encryption(const struct s3 *s3, struct transfer *transfer)
{
    const struct s3_location *location = &s3->location;
    transfer->headers[0] = *location->encryption_header ? location->encryption_header : NULL;
    transfer->headers[1] = *location->kms_key_header ? location->kms_key_header : NULL;
}

/* A gateway's own page, sent with status 200, is neither an object nor a receipt for one. */
static bool check_etag(const struct transfer *transfer, struct err *err)
{
    return transfer->etag[0] ||
           err_set(err, ERR_UNAVAILABLE, "the answer has no ETag, so it is not from an S3 store");
}

static bool v4_put(struct bucket *bucket, const char *key, const struct upload *upload,
                   int64_t deadline_ns, struct err *err)
{
    if (upload->size > s3_of(bucket)->location.part_bytes)
        return s3_multipart_put(s3_of(bucket), key, upload, deadline_ns, err);
    struct transfer transfer = {"PUT", .body = upload};
    s3_v4_ask_for_encryption(s3_of(bucket), &transfer);
    return s3_v4_send(s3_of(bucket), key, &transfer, deadline_ns, err) &&
           s3_check_status(s3_of(bucket), &transfer, err) && check_etag(&transfer, err);
}

static bool check_length(const struct transfer *transfer, struct err *err)
{
    return transfer->length >= 0 || err_set(err, ERR_UNAVAILABLE, "the answer states no length");
}

static bool get_receive(struct transfer *transfer, struct bytes piece, struct err *err)
{
    struct download *download = transfer->data;
    if (piece.size)
        return s3_download_append(download, transfer->received_bytes, piece, err);
    if (!check_etag(transfer, err))
        return false;
    if (download->whole)
        return check_length(transfer, err) &&
               download_reserve(download, (uint64_t)transfer->length, err);
    if ((transfer->status == 206 ? transfer->range_start : 0) != (int64_t)download->offset)
        return err_set(err, ERR_IO, "the store sent other bytes than the range that was asked for");
    return transfer->length < 0 || (uint64_t)transfer->length >= download->size ||
           download_ends_early(download, err);
}

static bool v4_get(struct bucket *bucket, const char *key, struct download *download,
                   int64_t deadline_ns, struct err *err)
{
    char range[48];
    snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, download->offset,
             download->offset + download->size - 1);
    struct transfer transfer = {"GET", .range = download->whole ? NULL : range,
                                .receive = get_receive, .data = download};
    if (!s3_v4_send(s3_of(bucket), key, &transfer, deadline_ns, err))
        return false;
    if (transfer.status == 416)
        return download_ends_early(download, err);
    return s3_check_status(s3_of(bucket), &transfer, err) &&
           (transfer.received_bytes == download->size ||
            err_set(err, ERR_UNAVAILABLE, "the answer was cut off"));
}

static bool v4_head(struct bucket *bucket, const char *key, struct bucket_entry *out,
                    int64_t deadline_ns, struct err *err)
{
    struct transfer transfer = {"HEAD"};
    if (!s3_v4_send(s3_of(bucket), key, &transfer, deadline_ns, err))
        return false;
    if (transfer.status != 200)
        return s3_explain_head(bucket, key, deadline_ns, err);
    *out = (struct bucket_entry){key, (uint64_t)transfer.length, transfer.modified_ns};
    return check_etag(&transfer, err) && check_length(&transfer, err);
}

static bool list_request(struct s3 *s3, const char *query, struct transfer *transfer,
                         int64_t deadline_ns, struct err *err)
{
    return send_signed(s3, "?", query, transfer, deadline_ns, err) &&
           s3_check_status(s3, transfer, err);
}

static bool v4_list(struct bucket *bucket, struct listing *listing, int64_t deadline_ns,
                    struct err *err)
{
    return s3_list(s3_of(bucket), list_request, listing, deadline_ns, err);
}

static bool v4_remove(struct bucket *bucket, const char *key, int64_t deadline_ns, struct err *err)
{
    struct transfer transfer = {"DELETE"};
    return s3_v4_send(s3_of(bucket), key, &transfer, deadline_ns, err) &&
           s3_check_status(s3_of(bucket), &transfer, err);
}

const struct bucket_driver s3_v4_driver = {
    .put = v4_put,
    .get = v4_get,
    .head = v4_head,
    .list = v4_list,
    .remove = v4_remove,
    .free = s3_free,
};
