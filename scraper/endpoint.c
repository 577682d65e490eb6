#include "scraper/endpoint.h"

#include <ctype.h>
#include <inttypes.h>

#include "common/base/hash.h"
#include "common/net/tenant.h"
#include "common/net/text.h"

#define LABEL_NAME BYTES("__name__")
#define LABEL_PATH BYTES("__profile_path__")
#define LABEL_SCHEME BYTES("__scheme__")
#define LABEL_JOB BYTES("job")
#define POD "__meta_kubernetes_pod_"

bool endpoint_initial_labels(struct arena *arena, const struct job *job,
                             const struct profile_config *profile, struct labels discovered,
                             struct labels *out)
{
    size_t count = 0;
    size_t most = discovered.count + (job->params ? job->params->count : 0) + 4;
    struct label *items = ARENA_ARRAY(arena, struct label, most);
    if (!items)
        return false;
    /* The last of equal names wins. */
    items[count++] = (struct label){LABEL_JOB, bytes_of(job->name)};
    items[count++] = (struct label){LABEL_SCHEME, bytes_of(job->scheme)};
    for (size_t i = 0; i < discovered.count; i++)
        items[count++] = discovered.items[i];
    items[count++] = (struct label){LABEL_NAME, bytes_of(profile->name)};
    items[count++] = (struct label){LABEL_PATH, bytes_of(profile->path)};
    YAML_EACH(param, job->params) {
        const char *name = arena_printf(arena, "__param_%s", param->key);
        if (!name)
            return false;
        if (param->count)
            items[count++] = (struct label){bytes_of(name), param->items[0].text};
    }
    *out = labels_normalize(items, count);
    return true;
}

/* Writes host:port. The error does not quote an address that may hold a password. */
static bool put_address(struct buffer *out, struct bytes address, bool secure, struct err *err)
{
    if (!address.size)
        return err_set(err, ERR_INVALID, "__address__ is empty");
    size_t colons = 0;
    for (size_t i = 0; i < address.size; i++) {
        uint8_t c = address.data[i];
        colons += c == ':';
        if (!isalnum(c) && (!c || !strchr(".-_:[]", c)))
            return err_set(err, ERR_INVALID,
                           "the address is not host:port; a scheme, a path and a login have "
                           "settings of their own");
    }
    bool bare_ipv6 = colons > 1 && address.data[0] != '[';
    buffer_text(out, bare_ipv6 ? "[" : (address.data[0] == ':' ? "localhost" : ""));
    buffer_append(out, address);
    buffer_text(out, bare_ipv6 ? "]" : "");
    if (!colons || bare_ipv6 || bytes_has_suffix(address, BYTES("]")))
        buffer_text(out, secure ? ":443" : ":80");
    return true;
}

static void put_param(struct buffer *url, uint8_t *joint, struct bytes name, struct bytes value)
{
    buffer_byte(url, *joint);
    url_put_escaped(url, name);
    buffer_byte(url, '=');
    url_put_escaped(url, value);
    *joint = '&';
}

static void put_query(struct buffer *url, const struct job *job, struct labels labels,
                      const struct profile_config *profile, int64_t *seconds)
{
    uint8_t joint = '?';
    for (const struct label *label = labels.items; label < labels.items + labels.count; label++)
        if (bytes_has_prefix(label->name, LABEL_PARAM_PREFIX))
            put_param(url, &joint, bytes_slice(label->name, LABEL_PARAM_PREFIX.size, SIZE_MAX),
                      label->value);
    YAML_EACH(param, job->params)
        for (size_t i = 1; i < param->count; i++)
            put_param(url, &joint, bytes_of(param->key), param->items[i].text);

    struct bytes stated = labels_get(labels, BYTES("__param_seconds"));
    *seconds = profile->seconds;
    if (stated.size && bytes_to_i64(stated, seconds))
        *seconds = MIN(MAX(*seconds, 0), NS_PER_DAY / NS_PER_SECOND);
    else if (!stated.size && *seconds)
        buffer_printf(url, "%cseconds=%" PRId64, joint, *seconds);
}

static bool make_url(struct arena *arena, const struct job *job,
                     const struct profile_config *profile, struct labels labels,
                     struct bytes *address, struct endpoint *out, struct err *err)
{
    struct bytes scheme = labels_get(labels, LABEL_SCHEME);
    bool secure = bytes_equal(scheme, BYTES("https"));
    if (!secure && !bytes_equal(scheme, BYTES("http")))
        return err_set(err, ERR_INVALID, "__scheme__ is neither http nor https");
    struct buffer host = {arena};
    if (!put_address(&host, labels_get(labels, LABEL_ADDRESS), secure, err) ||
        !buffer_finish(&host, address, err))
        return false;

    struct buffer url = {arena};
    buffer_text(&url, secure ? "https://" : "http://");
    buffer_append(&url, *address);
    struct bytes path = labels_get(labels, LABEL_PATH);
    if (!bytes_has_prefix(path, BYTES("/")))
        buffer_byte(&url, '/');
    for (size_t i = 0; i < path.size; i++) {
        if (path.data[i] == '/')
            buffer_byte(&url, '/');
        else
            url_put_escaped(&url, bytes_slice(path, i, i + 1));
    }
    put_query(&url, job, labels, profile, &out->seconds);
    buffer_byte(&url, '\0');
    out->url = (const char *)url.data;
    return !url.failed || arena_error(arena, err);
}

static struct bytes image_tag(struct bytes image)
{
    image = bytes_split(&image, '@');
    struct bytes name = image;
    while (image.size)
        name = bytes_split(&image, '/');
    bytes_split(&name, ':');
    return name;
}

static struct bytes pod_version(struct labels discovered)
{
    struct bytes version = labels_get(discovered, BYTES(POD "label_app_kubernetes_io_version"));
    if (!version.size)
        version = labels_get(discovered, BYTES(POD "label_version"));
    return version.size ? version : image_tag(labels_get(discovered, BYTES(POD "container_image")));
}

static bool make_labels(struct arena *arena, const struct endpoint_rules *rules,
                        struct labels discovered, struct labels relabeled, struct bytes address,
                        struct labels *out)
{
    size_t count = 0;
    struct label *items = ARENA_ARRAY(arena, struct label, relabeled.count + 1);
    if (!items)
        return false;
    items[count++] = (struct label){BYTES("instance"), address};
    for (size_t i = 0; i < relabeled.count; i++)
        if (!bytes_has_prefix(relabeled.items[i].name, BYTES("__")))
            items[count++] = relabeled.items[i];
    if (!labels_union(arena, rules->external, labels_normalize(items, count), out))
        return false;

    struct label defaults[2] = {{BYTES("service.name")}, {BYTES("service.version")}};
    if (!labels_get(*out, LABEL_SERVICE).size)
        defaults[0].value = labels_get(*out, LABEL_JOB);
    if (!labels_get(*out, BYTES("service_version")).size)
        defaults[1].value = pod_version(discovered);
    return labels_union(arena, *out, labels_normalize(defaults, COUNT_OF(defaults)), out);
}

enum endpoint_fate endpoint_make(struct arena *arena, const struct endpoint_rules *rules,
                                 const struct job *job, const struct profile_config *profile,
                                 struct labels discovered, struct endpoint *out, struct err *err)
{
    struct labels labels;
    struct bytes address;
    bool kept;
    if (!endpoint_initial_labels(arena, job, profile, discovered, &labels)) {
        arena_error(arena, err);
        return ENDPOINT_INVALID;
    }
    if (!relabel_apply(job->relabel, arena, &labels, &kept, err))
        return ENDPOINT_INVALID;
    if (!kept)
        return ENDPOINT_DROPPED;
    if (!make_url(arena, job, profile, labels, &address, out, err))
        return ENDPOINT_INVALID;
    /* Replicas of different releases must agree, so this hash may never change. */
    if (rules->shard_count > 1 && hash_bytes(address, 0) % rules->shard_count != rules->shard_index)
        return ENDPOINT_ELSEWHERE;

    struct bytes tenant = labels_get(labels, BYTES("__tenant_id__"));
    if (tenant.size && !tenant_check(tenant, err)) {
        err_prefix(err, "__tenant_id__");
        return ENDPOINT_INVALID;
    }
    struct bytes name = labels_get(labels, LABEL_NAME);
    out->tenant = tenant.size ? arena_string(arena, tenant) : rules->tenant;
    out->type_name = name.size ? arena_string(arena, name) : profile->name;
    if (out->tenant && out->type_name &&
        make_labels(arena, rules, discovered, labels, address, &out->labels))
        return ENDPOINT_ACTIVE;
    arena_error(arena, err);
    return ENDPOINT_INVALID;
}
