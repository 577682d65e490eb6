/* The S3 driver for signature v4, over libcurl. libcurl signs a URL as it is written, which is
 * right here because keys need no escaping and queries are built in canonical form. */
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "common/bucket/s3.h"

#define SCRATCH_BYTES MIB

/* The URL is the bucket's, then `root`, then `target`. */
static bool send_signed(struct s3 *s3, const char *root, const char *target,
                        struct transfer *transfer, int64_t deadline_ns, struct err *err)
{
    /* The store checks the body against this hash, and the signature covers the hash. */
    uint8_t hash[SHA256_DIGEST_LENGTH];
    char hash_text[2 * sizeof hash + 1];
    struct s3_keys keys;
    if (!s3_digest(EVP_sha256(), transfer->body, hash, err) ||
        !s3_keyring_get(&s3->keyring, &keys, deadline_ns, err))
        return false;
    bytes_to_hex((struct bytes){hash, sizeof hash}, hash_text);

    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    transfer->url = arena_printf(&scratch, "%s%s%s", s3->location.base_url, root, target);
    transfer->signing = arena_printf(&scratch, "aws:amz:%s:s3", s3->location.region);
    transfer->key_id = keys.id;
    transfer->secret = keys.secret;
    transfer->headers[0] = arena_printf(&scratch, "x-amz-content-sha256: %s", hash_text);
    if (*keys.token)
        transfer->headers[1] = arena_printf(&scratch, "x-amz-security-token: %s", keys.token);
    bool answered = scratch.failure == ERR_NONE
                        ? transfer_run(&s3->curl_handles, transfer, deadline_ns, err)
                        : arena_error(&scratch, err);
    transfer->key_id = transfer->secret = NULL;
    return answered;
}

static bool send_for_key(struct bucket *bucket, const char *key, struct transfer *transfer,
                         int64_t deadline_ns, struct err *err)
{
    struct s3 *s3 = s3_of(bucket);
    return send_signed(s3, s3->location.prefix, key, transfer, deadline_ns, err);
}

/* A gateway's own page, sent with status 200, is neither an object nor a receipt for one. */
static bool check_etag(const struct transfer *transfer, struct err *err)
{
    return transfer->has_etag ||
           err_set(err, ERR_UNAVAILABLE, "the answer has no ETag, so it is not from an S3 store");
}

static bool v4_put(struct bucket *bucket, const char *key, const struct upload *upload,
                   int64_t deadline_ns, struct err *err)
{
    struct transfer transfer = {"PUT", .body = upload};
    return send_for_key(bucket, key, &transfer, deadline_ns, err) &&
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
    if (!send_for_key(bucket, key, &transfer, deadline_ns, err))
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
    if (!send_for_key(bucket, key, &transfer, deadline_ns, err))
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
    return send_for_key(bucket, key, &transfer, deadline_ns, err) &&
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
