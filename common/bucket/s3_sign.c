#include "common/bucket/s3_sign.h"

#include <assert.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <time.h>

#include "common/base/buffer.h"
#include "common/bucket/s3.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define HASH_TEXT_BYTES (2 * SHA256_DIGEST_LENGTH + 1)

static bool hash_as_text(const struct upload *content, char out[HASH_TEXT_BYTES], struct err *err)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    if (!s3_digest(EVP_sha256(), content, hash, err))
        return false;
    bytes_to_hex((struct bytes){hash, sizeof hash}, out);
    return true;
}

static struct bytes name_of(const char *line)
{
    return (struct bytes){(const uint8_t *)line, strcspn(line, ":")};
}

static int by_name(const void *left, const void *right)
{
    return bytes_compare(name_of(*(const char *const *)left), name_of(*(const char *const *)right));
}

static void put_canonical_request(struct buffer *out, struct buffer *names,
                                  const struct transfer *transfer, struct bytes target,
                                  size_t header_count, const char *body_hash)
{
    buffer_printf(out, "%s\n/", transfer->method);
    buffer_append(out, bytes_split(&target, '?'));
    buffer_byte(out, '\n');
    buffer_append(out, target);
    buffer_byte(out, '\n');
    for (size_t i = 0; i < header_count; i++) {
        struct bytes name = name_of(transfer->headers[i]);
        buffer_text(names, i ? ";" : "");
        buffer_append(names, name);
        buffer_append(out, name);
        buffer_printf(out, ":%s\n", transfer->headers[i] + name.size + strlen(": "));
    }
    buffer_byte(out, '\n');
    buffer_append(out, buffer_bytes(names));
    buffer_printf(out, "\n%s", body_hash);
}

/* Each part of the scope, and then the text, is hashed under the hash before it. */
static bool sign_text(const char *secret, const char *scope, const char *text,
                      char out[HASH_TEXT_BYTES])
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    struct bytes key = bytes_of(secret);
    for (struct bytes rest = bytes_of(scope), part = {0}; part.data != (const uint8_t *)text;) {
        uint8_t next[sizeof hash];
        part = rest.size ? bytes_split(&rest, '/') : bytes_of(text);
        if (!HMAC(EVP_sha256(), key.data, (int)key.size, part.data, part.size, next, NULL))
            return false;
        key = (struct bytes){memcpy(hash, next, sizeof hash), sizeof hash};
    }
    bytes_to_hex(key, out);
    return true;
}

bool s3_sign(struct arena *arena, struct transfer *transfer, const struct s3_keys *keys,
             const char *region, int64_t now_ns, struct err *err)
{
    /* The store checks the body against its hash, and the signature covers the hash. */
    char hash[HASH_TEXT_BYTES];
    if (!hash_as_text(transfer->body, hash, err))
        return false;
    char time[32];
    struct tm date = {0};
    gmtime_r(&(time_t){now_ns / NS_PER_SECOND}, &date);
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", &date);
    struct bytes target = bytes_of(strstr(transfer->url, "://") + strlen("://"));
    struct bytes host = bytes_split(&target, '/');

    const char **headers = transfer->headers;
    size_t count = 0;
    while (headers[count])
        count++;
    assert(count + 5 <= COUNT_OF(transfer->headers));
    headers[count++] = arena_printf(arena, "host: %.*s", (int)host.size, host.data);
    headers[count++] = arena_printf(arena, "x-amz-content-sha256: %s", hash);
    headers[count++] = arena_printf(arena, "x-amz-date: %s", time);
    if (*keys->token)
        headers[count++] = arena_printf(arena, "x-amz-security-token: %s", keys->token);
    const char *scope = arena_printf(arena, "%.8s/%s/s3/aws4_request", time, region);
    const char *secret = arena_printf(arena, "AWS4%s", keys->secret);
    if (arena->failure != ERR_NONE)
        return arena_error(arena, err);
    qsort((void *)headers, count, sizeof *headers, by_name);

    struct buffer request = {.arena = arena};
    struct buffer names = {.arena = arena};
    struct bytes canonical;
    put_canonical_request(&request, &names, transfer, target, count, hash);
    if (!buffer_finish(&request, &canonical, err) ||
        !hash_as_text(&(struct upload){&canonical, 1}, hash, err))
        return false;
    const char *text = arena_printf(arena, ALGORITHM "\n%s\n%s\n%s", time, scope, hash);
    if (text && !sign_text(secret, scope, text, hash))
        return err_set(err, ERR_IO, "OpenSSL cannot compute a signature");
    headers[count] = arena_printf(
        arena, "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%.*s, Signature=%s",
        keys->id, scope, (int)names.size, names.data, hash);
    return arena->failure == ERR_NONE || arena_error(arena, err);
}
