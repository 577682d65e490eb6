#include "common/bucket/s3.h"

#include <stdlib.h>

#include "common/bucket/s3_page.h"
#include "common/net/text.h"

bool s3_open(const char *url, struct bucket **out, struct err *err)
{
    struct s3 *s3 = malloc(sizeof *s3);
    if (!s3)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *s3 = (struct s3){.curl_handles.lock = PTHREAD_MUTEX_INITIALIZER,
                      .libs3_contexts.lock = PTHREAD_MUTEX_INITIALIZER};
    if (!s3_location_parse(url, &s3->location, err))
        goto fail;
    s3->bucket.driver =
        s3->location.signature_v2 ? s3_v2_driver(&s3->location, err) : &s3_v4_driver;
    if (!s3->bucket.driver || !s3_keyring_init(&s3->keyring, &s3->location, err))
        goto fail;
    *out = &s3->bucket;
    return true;

fail:
    free(s3);
    return false;
}

void s3_free(struct bucket *bucket)
{
    transfer_close_idle(&s3_of(bucket)->curl_handles);
    free(s3_of(bucket));
}

bool s3_digest(const EVP_MD *kind, const struct upload *upload, uint8_t *out, struct err *err)
{
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    bool ok = state && EVP_DigestInit_ex(state, kind, NULL);
    for (size_t i = 0; ok && upload && i < upload->piece_count; i++)
        ok = EVP_DigestUpdate(state, upload->pieces[i].data, upload->pieces[i].size);
    ok = ok && EVP_DigestFinal_ex(state, out, NULL);
    EVP_MD_CTX_free(state);
    return ok || err_set(err, ERR_IO, "OpenSSL cannot compute %s", EVP_MD_name(kind));
}

static const struct refusal {
    const char *code;
    bool passing;
    bool doubts_keys;
    const char *advice;
} refusals[] = {
    {"SlowDown", true},
    {"KMS.ThrottlingException", true},
    {"ThrottlingException", true},
    {"InternalError", true},
    {"ServiceUnavailable", true},
    {"NoSuchUpload", true},
    {"RequestTimeout", true},
    {"OperationAborted", true},
    {"IncompleteBody", true},
    {"BadDigest", true},
    {"XAmzContentSHA256Mismatch", true},
    {"ExpiredToken", true, true},
    {"TokenRefreshRequired", true, true},
    {"InvalidToken", false, true},
    {"InvalidAccessKeyId", false, true, "check the keys"},
    {"SignatureDoesNotMatch", false, true, "check the secret key"},
    {"AccessDenied", false, false, "the keys need to put, get, delete and list objects"},
    {"NoSuchBucket", false, false, "create the bucket, or correct --bucket"},
    {"RequestTimeTooSkewed", false, false, "set this machine's clock"},
    {"PermanentRedirect", false, false, "correct region= in --bucket"},
    {"AuthorizationHeaderMalformed", false, false, "correct region= in --bucket"},
};

bool s3_refused(struct s3 *s3, long status, const char *code, const char *message, struct err *err)
{
    if (strcmp(code, "NoSuchKey") == 0)
        return err_set(err, ERR_NOT_FOUND, "there is no such object");
    struct refusal kind = {.passing = status == 408 || status == 429 ||
                                      (status >= 500 && status != 501 && status != 507)};
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (strcmp(code, refusals[i].code) == 0)
            kind = refusals[i];
    if (kind.doubts_keys)
        s3_keyring_doubt(&s3->keyring);

    char number[32] = "";
    if (status)
        snprintf(number, sizeof number, " %ld", status);
    return err_set(err, kind.passing ? ERR_UNAVAILABLE : ERR_IO, "%s answered%s%s%s%s%.160s%s%s%s",
                   s3->location.host, number, *code ? " " : "", code, *message ? " (" : "", message,
                   *message ? ")" : "", kind.advice ? "; " : "", kind.advice ? kind.advice : "");
}

bool s3_check_status(struct s3 *s3, const struct transfer *transfer, struct err *err)
{
    if (transfer->status / 100 == 2)
        return true;
    char code[64];
    char message[200];
    xml_find(transfer_kept(transfer), "/Error/Code", code, sizeof code);
    xml_find(transfer_kept(transfer), "/Error/Message", message, sizeof message);
    if (*transfer->bucket_region && strcmp(transfer->bucket_region, s3->location.region) != 0 &&
        (transfer->status == 301 || transfer->status == 400))
        snprintf(message, sizeof message, "the bucket is in %s", transfer->bucket_region);
    return s3_refused(s3, transfer->status, code, message, err);
}

bool s3_explain_head(struct bucket *bucket, const char *key, int64_t deadline_ns, struct err *err)
{
    uint8_t byte;
    struct download download = {.size = 1, .data = &byte};
    if (bucket->driver->get(bucket, key, &download, deadline_ns, err) || err->code == ERR_CORRUPT)
        return err_set(err, ERR_UNAVAILABLE, "the store refused HEAD for an object that it has");
    return false;
}

bool s3_download_append(struct download *download, uint64_t done, struct bytes piece,
                        struct err *err)
{
    if (piece.size > download->size - done)
        return err_set(err, ERR_UNAVAILABLE, "more bytes came than were asked for or announced");
    memcpy(download->data + done, piece.data, piece.size);
    return true;
}

static bool list_receive(struct transfer *transfer, struct bytes piece, struct err *err)
{
    return xml_feed(transfer->data, piece, false, err);
}

static void put_parameter(struct buffer *query, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    buffer_printf(query, "%s%s=", query->size ? "&" : "", name);
    url_put_escaped(query, bytes_of(value));
}

/* Signature v4 needs the parameters in this order, which is the alphabet's. */
static const char *list_query(struct arena *arena, bool first_version, const struct s3_page *page,
                              const char *resume)
{
    struct buffer query = {.arena = arena};
    if (first_version) {
        put_parameter(&query, "encoding-type", "url");
        put_parameter(&query, "marker", resume ? resume : page->after);
    } else {
        put_parameter(&query, "continuation-token", resume);
        put_parameter(&query, "encoding-type", "url");
        put_parameter(&query, "list-type", "2");
    }
    buffer_printf(&query, "&max-keys=%d", BUCKET_PAGE_ENTRIES);
    put_parameter(&query, "prefix", page->prefix);
    put_parameter(&query, "start-after", first_version ? NULL : page->after);
    buffer_byte(&query, '\0');
    return query.failed ? NULL : (const char *)query.data;
}

static bool list_once(struct s3 *s3, s3_list_request *request, struct s3_page *page,
                      const char *resume, int64_t deadline_ns, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(page->arena);
    const char *query = list_query(&scratch, s3->location.signature_v2, page, resume);
    if (!query)
        return arena_error(&scratch, err);
    struct xml *xml = xml_new(s3_page_visit, page);
    if (!xml)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    struct transfer transfer = {"GET", .receive = list_receive, .data = xml};
    bool ok = request(s3, query, &transfer, deadline_ns, err) &&
              xml_feed(xml, (struct bytes){0}, true, err);
    xml_free(xml);
    return ok;
}

bool s3_list(struct s3 *s3, s3_list_request *request, struct listing *listing, int64_t deadline_ns,
             struct err *err)
{
    const char *root = s3->location.prefix;
    const char *prefix = arena_printf(listing->arena, "%s%s", root, listing->prefix);
    const char *after = arena_printf(listing->arena, "%s%s", root, listing->after);
    if (!prefix || !after)
        return arena_error(listing->arena, err);
    if (!*listing->after) /* Some tools store the prefix itself, as an empty object. */
        after = "";

    /* A store that has only passed over deleted objects stops with no key to go on from. */
    for (const char *resume = NULL;;) {
        struct s3_page page = {listing->arena, prefix, after};
        if (!list_once(s3, request, &page, resume, deadline_ns, err)) {
            if (err->code == ERR_NOT_FOUND)
                err->code = ERR_IO;
            return false;
        }
        if (page.entries.count || !page.truncated)
            return s3_page_finish(&page, strlen(root), &listing->page, err);
        if (!page.resume || (resume && strcmp(resume, page.resume) == 0))
            return err_set(err, ERR_UNAVAILABLE, "the store's listing does not advance");
        resume = page.resume;
    }
}
