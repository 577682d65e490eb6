#include "common/bucket/s3_keys.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <strings.h>

#include "common/base/file.h"
#include "common/base/units.h"
#include "common/bucket/transfer.h"
#include "common/bucket/xml.h"
#include "common/net/text.h"

#define SCRATCH_BYTES (4 * MIB)
#define FILE_MAX_BYTES MIB
#define INSTANCE_METADATA_URL "http://169.254.169.254"
#define CONTAINER_METADATA_URL "http://169.254.170.2"

/* Keys as a source gives them, not yet checked. */
struct found {
    struct bytes id;
    struct bytes secret;
    struct bytes token;
    struct bytes expiry;
};

static bool is_visible(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return false;
    return true;
}

static bool copy_key(struct bytes text, char *out, size_t out_size)
{
    text = bytes_trim(text);
    if (text.size >= out_size || !is_visible(text))
        return false;
    snprintf(out, out_size, "%.*s", (int)text.size, text.size ? (const char *)text.data : "");
    return true;
}

static bool accept_keys(const struct found *found, struct s3_keys *out, struct err *err)
{
    if (!copy_key(found->id, out->id, sizeof out->id) ||
        !copy_key(found->secret, out->secret, sizeof out->secret) ||
        !copy_key(found->token, out->token, sizeof out->token))
        return err_set(err, ERR_IO, "a key is too long, or has a blank or a control character");
    if (!*out->id || !*out->secret)
        return err_set(err, ERR_IO, "the access key's ID or its secret is missing");
    out->expires_ns = 0;
    if (found->expiry.size && !units_parse_time(found->expiry, 0, &out->expires_ns, err))
        return err_set(err, ERR_IO, "the keys' expiry is not a time");
    return true;
}

static bool read_file(struct arena *arena, const char *path, struct bytes *out, struct err *err)
{
    if (!file_read(arena, path, FILE_MAX_BYTES, out, err))
        return err_set(err, ERR_IO, "%s: %s", path, err->message);
    *out = bytes_trim(*out);
    return true;
}

/* The answer is transfer_kept(). */
static bool ask(struct transfer *transfer, int64_t deadline_ns, struct err *err)
{
    struct idle handles = {.lock = PTHREAD_MUTEX_INITIALIZER};
    bool answered = transfer_run(&handles, transfer, deadline_ns, err);
    transfer_close_idle(&handles);
    if (!answered || transfer->status == 200)
        return answered;
    char message[200];
    xml_find(transfer_kept(transfer), "/Error/Message", message, sizeof message);
    /* The token service says these two with status 400. */
    char code[64];
    xml_find(transfer_kept(transfer), "/Error/Code", code, sizeof code);
    bool passing = transfer->status >= 500 || transfer->status == 429 ||
                   strcmp(code, "Throttling") == 0 || strcmp(code, "IDPCommunicationError") == 0;
    return err_set(err, passing ? ERR_UNAVAILABLE : ERR_IO, "status %ld%s%s", transfer->status,
                   *message ? ": " : "", message);
}

static struct bytes member(const json_t *object, const char *name)
{
    return bytes_of(json_string_value(json_object_get(object, name)));
}

static bool ask_for_json(struct transfer *transfer, struct s3_keys *out, int64_t deadline_ns,
                         struct err *err)
{
    if (!ask(transfer, deadline_ns, err))
        return false;
    json_t *answer = json_loadb((const char *)transfer->kept, transfer->kept_size, 0, NULL);
    struct found found = {member(answer, "AccessKeyId"), member(answer, "SecretAccessKey"),
                          member(answer, "Token"), member(answer, "Expiration")};
    bool ok = accept_keys(&found, out, err);
    json_decref(answer);
    return ok;
}

static bool variables_offered(const struct s3_location *location)
{
    return s3_setting("AWS_ACCESS_KEY_ID") || s3_setting("AWS_SECRET_ACCESS_KEY");
}

static bool variables_fetch(const struct s3_location *location, struct s3_keys *out,
                            int64_t deadline_ns, struct err *err)
{
    struct found found = {bytes_of(s3_setting("AWS_ACCESS_KEY_ID")),
                          bytes_of(s3_setting("AWS_SECRET_ACCESS_KEY")),
                          bytes_of(s3_setting("AWS_SESSION_TOKEN"))};
    return accept_keys(&found, out, err);
}

static bool web_identity_offered(const struct s3_location *location)
{
    return s3_setting("AWS_WEB_IDENTITY_TOKEN_FILE") && s3_setting("AWS_ROLE_ARN");
}

static const char *token_service_url(struct arena *arena, const struct s3_location *location)
{
    const char *url = s3_setting("AWS_ENDPOINT_URL_STS");
    url = url ? url : s3_setting("AWS_ENDPOINT_URL");
    return url ? url
               : arena_printf(arena, "https://sts.%s.%s/", location->region,
                              s3_location_aws_domain(location));
}

static bool web_identity_fetch(const struct s3_location *location, struct s3_keys *out,
                               int64_t deadline_ns, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    struct bytes token;
    if (!read_file(&scratch, s3_setting("AWS_WEB_IDENTITY_TOKEN_FILE"), &token, err))
        return false;
    const char *session = s3_setting("AWS_ROLE_SESSION_NAME");
    struct buffer form = {.arena = &scratch};
    buffer_text(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    url_put_escaped(&form, bytes_of(s3_setting("AWS_ROLE_ARN")));
    buffer_text(&form, "&RoleSessionName=");
    url_put_escaped(&form, bytes_of(session ? session : "flarestack"));
    buffer_text(&form, "&WebIdentityToken=");
    url_put_escaped(&form, token);

    struct bytes body = buffer_bytes(&form);
    struct transfer transfer = {"POST",
                                token_service_url(&scratch, location),
                                {"Content-Type: application/x-www-form-urlencoded"},
                                &(struct upload){&body, 1, body.size}};
    if (form.failed || !transfer.url)
        return arena_error(&scratch, err);
    if (!ask(&transfer, deadline_ns, err))
        return false;

    static const char *const names[] = {"/AccessKeyId", "/SecretAccessKey", "/SessionToken",
                                        "/Expiration"};
    struct bytes texts[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *text = arena_alloc(&scratch, TRANSFER_KEPT_BYTES);
        if (!text)
            return arena_error(&scratch, err);
        if (!xml_find(transfer_kept(&transfer), names[i], text, TRANSFER_KEPT_BYTES))
            return err_set(err, ERR_IO, "the answer has no %s", names[i] + 1);
        texts[i] = bytes_of(text);
    }
    return accept_keys(&(struct found){texts[0], texts[1], texts[2], texts[3]}, out, err);
}

static const char *profile_name(void)
{
    return s3_setting("AWS_PROFILE") ? s3_setting("AWS_PROFILE") : "default";
}

static bool read_profile(struct arena *arena, struct found *out, struct err *err)
{
    const char *path = s3_setting("AWS_SHARED_CREDENTIALS_FILE");
    if (!path && s3_setting("HOME"))
        path = arena_printf(arena, "%s/.aws/credentials", s3_setting("HOME"));
    struct bytes rest;
    if (!path)
        return err_set(err, ERR_IO, "neither AWS_SHARED_CREDENTIALS_FILE nor HOME is set");
    if (!read_file(arena, path, &rest, err))
        return false;
    if (bytes_has_prefix(rest, BYTES("\xEF\xBB\xBF")))
        rest = bytes_slice(rest, 3, SIZE_MAX);

    *out = (struct found){0};
    for (bool inside = false; rest.size;) {
        struct bytes line = bytes_trim(bytes_split(&rest, '\n'));
        if (bytes_has_prefix(line, BYTES("["))) {
            line = bytes_slice(line, 1, SIZE_MAX);
            inside = bytes_equal(bytes_trim(bytes_split(&line, ']')), bytes_of(profile_name()));
            continue;
        }
        struct bytes name = bytes_trim(bytes_split(&line, '='));
        if (inside && text_is(name, "aws_access_key_id"))
            out->id = line;
        else if (inside && text_is(name, "aws_secret_access_key"))
            out->secret = line;
        else if (inside && text_is(name, "aws_session_token"))
            out->token = line;
    }
    return out->id.size ||
           err_set(err, ERR_IO, "%s has no aws_access_key_id under [%s]", path, profile_name());
}

/* A profile that was asked for by name never gives way to the machine's own identity. */
static bool file_offered(const struct s3_location *location)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    struct found found;
    struct err err;
    return s3_setting("AWS_PROFILE") || read_profile(&scratch, &found, &err);
}

static bool file_fetch(const struct s3_location *location, struct s3_keys *out, int64_t deadline_ns,
                       struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    struct found found;
    return read_profile(&scratch, &found, err) && accept_keys(&found, out, err);
}

static bool container_offered(const struct s3_location *location)
{
    return s3_setting("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
           s3_setting("AWS_CONTAINER_CREDENTIALS_FULL_URI");
}

/* A header whose value came from outside. */
static const char *header_line(struct arena *arena, const char *name, struct bytes value,
                               struct err *err)
{
    for (size_t i = 0; i < value.size; i++) {
        if (iscntrl(value.data[i])) {
            err_format(err, ERR_IO, "the value for %s has a control character", name);
            return NULL;
        }
    }
    const char *line = arena_printf(arena, "%s: %.*s", name, (int)value.size, value.data);
    if (!line)
        arena_describe_failure(arena, err);
    return line;
}

static bool container_fetch(const struct s3_location *location, struct s3_keys *out,
                            int64_t deadline_ns, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    const char *relative = s3_setting("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    struct transfer transfer = {"GET", s3_setting("AWS_CONTAINER_CREDENTIALS_FULL_URI"),
                                .nearby = true};
    if (relative && !(transfer.url = arena_printf(&scratch, CONTAINER_METADATA_URL "/%s",
                                                  relative + (*relative == '/'))))
        return arena_error(&scratch, err);

    const char *token_path = s3_setting("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    struct bytes token = bytes_of(s3_setting("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    if (token_path && !read_file(&scratch, token_path, &token, err))
        return false;
    if (token.size && !(transfer.headers[0] = header_line(&scratch, "Authorization", token, err)))
        return false;
    return ask_for_json(&transfer, out, deadline_ns, err);
}

/* Unasked, it would lend the machine's own role to whatever runs there. */
static bool instance_offered(const struct s3_location *location)
{
    const char *disabled = s3_setting("AWS_EC2_METADATA_DISABLED");
    if (disabled && strcasecmp(disabled, "true") == 0)
        return false;
    return (disabled && strcasecmp(disabled, "false") == 0) ||
           s3_setting("AWS_EC2_METADATA_SERVICE_ENDPOINT");
}

static const char *instance_url(struct arena *arena, const char *path, struct bytes name)
{
    const char *named = s3_setting("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    const char *base = named ? named : INSTANCE_METADATA_URL;
    bool slash = bytes_has_suffix(bytes_of(base), BYTES("/"));
    return arena_printf(arena, "%s%slatest/%s%.*s", base, slash ? "" : "/", path, BYTES_ARG(name));
}

/* Version 2 of the protocol: a session's token, the role's name, and then its keys. */
static bool instance_fetch(const struct s3_location *location, struct s3_keys *out,
                           int64_t deadline_ns, struct err *err)
{
    static const char roles[] = "meta-data/iam/security-credentials/";
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    const char *token_url = instance_url(&scratch, "api/token", BYTES(""));
    const char *roles_url = instance_url(&scratch, roles, BYTES(""));
    if (!token_url || !roles_url)
        return arena_error(&scratch, err);

    struct transfer transfer = {"PUT",
                                token_url,
                                {"X-aws-ec2-metadata-token-ttl-seconds: 60"},
                                &(struct upload){0},
                                .nearby = true};
    if (!ask(&transfer, deadline_ns, err))
        return false;
    const char *token = header_line(&scratch, "X-aws-ec2-metadata-token",
                                    bytes_trim(transfer_kept(&transfer)), err);
    if (!token)
        return false;

    transfer = (struct transfer){"GET", roles_url, {token}, .nearby = true};
    if (!ask(&transfer, deadline_ns, err))
        return err_wrap(err, "asking for the instance's role");
    struct bytes names = transfer_kept(&transfer);
    const char *keys_url = instance_url(&scratch, roles, bytes_trim(bytes_split(&names, '\n')));
    if (!keys_url)
        return arena_error(&scratch, err);

    transfer = (struct transfer){"GET", keys_url, {token}, .nearby = true};
    return ask_for_json(&transfer, out, deadline_ns, err);
}

static const struct s3_key_source sources[] = {
    {"AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", variables_offered, variables_fetch},
    {"AWS_WEB_IDENTITY_TOKEN_FILE", web_identity_offered, web_identity_fetch},
    {"the shared credentials file", file_offered, file_fetch},
    {"the container's credentials service", container_offered, container_fetch},
    {"the instance's metadata service", instance_offered, instance_fetch},
};

const struct s3_key_source *s3_key_source_choose(const struct s3_location *location)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (sources[i].offered(location))
            return &sources[i];
    return NULL;
}
