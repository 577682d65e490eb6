/* s3.h: what the two S3 drivers share. Private to this folder. */
#pragma once

#include <openssl/evp.h>

#include "common/bucket/s3_keyring.h"
#include "common/bucket/transfer.h"

#define S3_KEY_MAX_BYTES 1024

struct s3 {
    struct bucket bucket;
    struct s3_location location;
    struct s3_keyring keyring;
    struct idle curl_handles;
    struct idle libs3_contexts;
};

static inline struct s3 *s3_of(struct bucket *bucket)
{
    return CONTAINER_OF(bucket, struct s3, bucket);
}

extern const struct bucket_driver s3_v4_driver;

/* Signs and runs `transfer`. `target` is a key, perhaps with a query in canonical form. */
bool s3_v4_send(struct s3 *s3, const char *target, struct transfer *transfer, int64_t deadline_ns,
                struct err *err) MUST_USE;
/* For a request that makes an object, and has no headers yet. */
void s3_v4_ask_for_encryption(const struct s3 *s3, struct transfer *transfer);
bool s3_multipart_put(struct s3 *s3, const char *key, const struct upload *upload,
                      int64_t deadline_ns, struct err *err) MUST_USE;

/* Fails if this build has no libs3, or if libs3 does not take the bucket's name. */
const struct bucket_driver *s3_v2_driver(const struct s3_location *location, struct err *err);

void s3_free(struct bucket *bucket);

/* Writes EVP_MD_size(kind) bytes. */
bool s3_digest(const EVP_MD *kind, const struct upload *upload, uint8_t *out, struct err *err)
    MUST_USE;

/* Fills `err` from a refusal. `status` is 0 where libs3 hides it, and `code` is like "NoSuchKey"
 * or empty. Only that very code means ERR_NOT_FOUND: a bare 404 may come from a proxy. */
bool s3_refused(struct s3 *s3, long status, const char *code, const char *message, struct err *err);

/* The same from an answer, unless its status is 2xx. */
bool s3_check_status(struct s3 *s3, const struct transfer *transfer, struct err *err) MUST_USE;

/* A refused HEAD has no body to say why, so this asks again with GET. Returns false. */
bool s3_explain_head(struct bucket *bucket, const char *key, int64_t deadline_ns, struct err *err);

/* Stores the piece that follows `done` bytes, and refuses more than was expected. */
bool s3_download_append(struct download *download, uint64_t done, struct bytes piece,
                        struct err *err) MUST_USE;

/* Signs and runs `transfer` for the bucket itself, with `query`, and checks the status. */
typedef bool s3_list_request(struct s3 *s3, const char *query, struct transfer *transfer,
                             int64_t deadline_ns, struct err *err);

bool s3_list(struct s3 *s3, s3_list_request *request, struct listing *listing, int64_t deadline_ns,
             struct err *err) MUST_USE;
