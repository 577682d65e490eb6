#include "common/bucket/s3_location.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/units.h"
#include "common/bucket/bucket.h"
#include "common/net/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define DEFAULT_REGION "us-east-1"
#define SCRATCH_BYTES MIB
#define DEFAULT_PART_BYTES (64 * MIB)
#define LEAST_PART_BYTES (5 * MIB) /* These two are S3's. */
#define MOST_PART_BYTES (5 * GIB)

struct parameters {
    struct bytes endpoint;
    struct bytes region;
    struct bytes signature;
    struct bytes addressing;
    struct bytes sse;
    struct bytes kms_key;
    struct bytes part_size;
};

const char *s3_setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static struct bytes either_setting(const char *name, const char *other_name)
{
    return bytes_of(s3_setting(name) ? s3_setting(name) : s3_setting(other_name));
}

/* False if the text is empty, does not fit, or has a character that is not `allowed`. */
static bool copy_word(struct bytes text, const char *allowed, char *out, size_t out_size)
{
    if (text.size == 0 || text.size >= out_size)
        return false;
    memcpy(out, text.data, text.size);
    out[text.size] = '\0';
    return strspn(out, allowed) == text.size;
}

static struct bytes without_final_slashes(struct bytes text)
{
    while (bytes_has_suffix(text, BYTES("/")))
        text.size--;
    return text;
}

static bool parse_parameters(struct arena *arena, struct bytes query, struct parameters *out,
                             struct err *err)
{
    *out = (struct parameters){
        .endpoint = either_setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
        .region = either_setting("AWS_REGION", "AWS_DEFAULT_REGION"),
    };
    while (query.size) {
        struct bytes value = bytes_split(&query, '&');
        struct bytes name = bytes_split(&value, '=');
        struct bytes *slot = text_is(name, "endpoint")         ? &out->endpoint
                             : text_is(name, "region")         ? &out->region
                             : text_is(name, "signature")      ? &out->signature
                             : text_is(name, "addressing")     ? &out->addressing
                             : text_is(name, "sse")            ? &out->sse
                             : text_is(name, "sse-kms-key-id") ? &out->kms_key
                             : text_is(name, "part-size")      ? &out->part_size
                                                               : NULL;
        if (!slot && name.size)
            return err_set(err, ERR_INVALID,
                           "the bucket's URL has the parameter \"%.*s\"; it takes endpoint, "
                           "region, signature, addressing, sse, sse-kms-key-id and part-size, and "
                           "keys come from AWS_* variables",
                           BYTES_ARG(name));
        if (!slot || !value.size)
            continue;
        struct buffer text = {.arena = arena};
        url_put_unescaped(&text, value, false);
        if (!buffer_finish(&text, slot, err))
            return false;
    }
    return true;
}

static bool parse_path(struct bytes path, struct s3_location *out, struct err *err)
{
    if (!copy_word(bytes_split(&path, '/'), ALPHANUMERIC "._-", out->name, sizeof out->name) ||
        !strchr(ALPHANUMERIC, out->name[0]))
        return err_set(err, ERR_INVALID,
                       "s3:// must be followed by a bucket's name, made of letters, digits and "
                       ". _ -; the server goes in ?endpoint=, and keys in AWS_* variables");
    struct bytes prefix = without_final_slashes(path);
    if (!prefix.size)
        return true;
    /* Both libraries sign other characters wrongly, or store them as something else. */
    if (!copy_word(prefix, ALPHANUMERIC "._-/", out->prefix, S3_PREFIX_MAX_BYTES + 1) ||
        !bucket_key_is_valid(out->prefix))
        return err_set(err, ERR_INVALID,
                       "the bucket's prefix takes up to %d letters, digits and . _ - /, and no "
                       "part of it may be empty or start with a dot",
                       S3_PREFIX_MAX_BYTES);
    out->prefix[prefix.size] = '/';
    return true;
}

const char *s3_location_aws_domain(const struct s3_location *location)
{
    bool china = bytes_has_prefix(bytes_of(location->region), BYTES("cn-"));
    return china ? "amazonaws.com.cn" : "amazonaws.com";
}

static bool parse_endpoint(struct bytes endpoint, struct s3_location *out, struct err *err)
{
    if (!endpoint.size) {
        snprintf(out->host, sizeof out->host, "s3.%s.%s", out->region, s3_location_aws_domain(out));
        out->tls = true;
        return true;
    }
    out->tls = !bytes_has_prefix(endpoint, BYTES("http://"));
    if (!out->tls || bytes_has_prefix(endpoint, BYTES("https://")))
        endpoint = bytes_slice(endpoint, strlen(out->tls ? "https://" : "http://"), SIZE_MAX);
    endpoint = without_final_slashes(endpoint);
    /* libcurl leaves a default port out of the Host header that it sends. */
    struct bytes default_port = bytes_of(out->tls ? ":443" : ":80");
    if (bytes_has_suffix(endpoint, default_port))
        endpoint.size -= default_port.size;
    if (!copy_word(endpoint, ALPHANUMERIC "._-:[]", out->host, sizeof out->host))
        return err_set(err, ERR_INVALID,
                       "the bucket's endpoint is http://host:port or https://host:port, with no "
                       "path and no password");
    return true;
}

static bool choose_dialect(const struct parameters *given, struct s3_location *out, struct err *err)
{
    out->signature_v2 = text_is(given->signature, "v2");
    if (given->signature.size && !out->signature_v2 && !text_is(given->signature, "v4"))
        return err_set(err, ERR_INVALID, "the bucket's signature is v4 or v2");
    if (out->signature_v2 && out->tls)
        return err_set(err, ERR_INVALID,
                       "signature=v2 needs endpoint=http://host:port, because its library cannot "
                       "verify certificates; use signature=v4 for HTTPS");

    out->virtual_host = text_is(given->addressing, "virtual");
    if (given->addressing.size && !out->virtual_host && !text_is(given->addressing, "path"))
        return err_set(err, ERR_INVALID, "the bucket's addressing is path or virtual");
    /* Amazon's certificates do not cover a name with a dot. */
    if (!given->addressing.size)
        out->virtual_host = !given->endpoint.size && !strpbrk(out->name, "._");
    return true;
}

static bool choose_encryption(const struct parameters *given, struct s3_location *out,
                              struct err *err)
{
    bool kms =
        bytes_equal(given->sse, BYTES("aws:kms")) || bytes_equal(given->sse, BYTES("aws:kms:dsse"));
    if (given->sse.size && !kms && !bytes_equal(given->sse, BYTES("AES256")))
        return err_set(err, ERR_INVALID, "the bucket's sse is AES256, aws:kms or aws:kms:dsse");
    if (given->sse.size)
        snprintf(out->encryption_header, sizeof out->encryption_header,
                 "x-amz-server-side-encryption: %.*s", BYTES_ARG(given->sse));
    if (!given->kms_key.size)
        return true;
    char *key = stpcpy(out->kms_key_header, "x-amz-server-side-encryption-aws-kms-key-id: ");
    size_t room = sizeof out->kms_key_header - strlen(out->kms_key_header);
    return (kms && copy_word(given->kms_key, ALPHANUMERIC "._-:/", key, room)) ||
           err_set(err, ERR_INVALID,
                   "sse-kms-key-id goes with sse=aws:kms, and is a key's ID, alias or ARN");
}

static bool choose_upload(const struct parameters *given, struct s3_location *out, struct err *err)
{
    if (out->signature_v2 && (given->sse.size || given->part_size.size))
        return err_set(err, ERR_INVALID, "the bucket's sse and part-size need signature=v4");
    out->part_bytes = DEFAULT_PART_BYTES;
    if (given->part_size.size &&
        (!units_parse_size(given->part_size, &out->part_bytes, err) ||
         out->part_bytes < LEAST_PART_BYTES || out->part_bytes > MOST_PART_BYTES))
        return err_set(err, ERR_INVALID, "the bucket's part-size is from 5MiB to 5GiB");
    return choose_encryption(given, out, err);
}

bool s3_location_parse(const char *url, struct s3_location *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    *out = (struct s3_location){.region = DEFAULT_REGION};
    struct bytes rest = bytes_slice(bytes_of(url), strlen("s3://"), SIZE_MAX);
    struct parameters given;
    if (!parse_path(bytes_split(&rest, '?'), out, err) ||
        !parse_parameters(&scratch, rest, &given, err))
        return false;
    if (given.region.size &&
        !copy_word(given.region, ALPHANUMERIC "._-", out->region, sizeof out->region))
        return err_set(err, ERR_INVALID, "the bucket's region is a name such as " DEFAULT_REGION);
    if (!parse_endpoint(given.endpoint, out, err) || !choose_dialect(&given, out, err) ||
        !choose_upload(&given, out, err))
        return false;

    const char *scheme = out->tls ? "https" : "http";
    if (out->virtual_host)
        snprintf(out->base_url, sizeof out->base_url, "%s://%s.%s/", scheme, out->name, out->host);
    else
        snprintf(out->base_url, sizeof out->base_url, "%s://%s/%s/", scheme, out->host, out->name);
    return true;
}
