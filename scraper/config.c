#include "scraper/config.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/units.h"
#include "common/net/text.h"
#include "scraper/source.h"

#define ARENA_BYTES (256 * MIB)
#define DEFAULT_INTERVAL_NS (10 * NS_PER_SECOND)
#define SHORTEST_INTERVAL_NS (100 * NS_PER_MS)
#define GO_PPROF "/debug/pprof"
#define NODE_PLACEHOLDER BYTES("__NODE_NAME__")

struct loader {
    struct config *config;
    struct arena *arena;
    const char *folder;
    struct err *err;
};

static const struct source_kind *const kinds[] = {&source_static, &source_file, &source_dns,
                                                  &source_http, &source_kubernetes};

static const struct builtin {
    const char *name;
    const char *path;
    bool delta;
} builtins[] = {
    {"memory", GO_PPROF "/allocs"},
    {"block", GO_PPROF "/block"},
    {"goroutine", GO_PPROF "/goroutine"},
    {"mutex", GO_PPROF "/mutex"},
    {"process_cpu", GO_PPROF "/profile", true},
};

static bool load_keep(struct loader *l, const struct yaml *list, struct profile_config *out)
{
    if (list && !yaml_expect(list, YAML_LIST, l->err))
        return false;
    YAML_EACH(item, list) {
        struct sample_type keep = {0};
        if (!yaml_expect_keys(item, YAML_KEYS("type", "unit"), l->err) ||
            !yaml_text(yaml_find(item, "type"), &keep.type, l->err) ||
            !yaml_text(yaml_find(item, "unit"), &keep.unit, l->err))
            return false;
        if (!VEC_PUSH(l->arena, &out->keep, keep))
            return arena_error(l->arena, l->err);
    }
    return true;
}

/* As in Parca, a built-in entry that is listed inherits `enabled` and `path`, but not `delta`. */
static bool load_profile(struct loader *l, const struct yaml *map, const struct builtin *builtin,
                         const char *prefix, struct job *job)
{
    struct profile_config profile = {.name = builtin->name, .path = builtin->path};
    bool enabled = builtin->path;
    bool delta = builtin->delta;
    if (map && map->kind != YAML_NULL) {
        delta = false;
        if (!yaml_expect_keys(
                map,
                YAML_KEYS("enabled", "path", "delta", "seconds", "keep_sample_type", "cumulative"),
                l->err) ||
            !yaml_bool(yaml_find(map, "enabled"), &enabled, l->err) ||
            !settings_text(map, "path", &profile.path, l->err) ||
            !yaml_bool(yaml_find(map, "delta"), &delta, l->err) ||
            !yaml_int(yaml_find(map, "seconds"), &profile.seconds, l->err) ||
            !load_keep(l, yaml_find(map, "keep_sample_type"), &profile))
            return false;
        if (enabled && !profile.path)
            return yaml_fail(map, l->err, "an entry that is not built in needs a path");
        if (profile.seconds > NS_PER_DAY / NS_PER_SECOND)
            return yaml_fail(yaml_find(map, "seconds"), l->err, "this is more than a day");
    }
    if (!enabled)
        return true;

    /* godeltaprof serves /debug/pprof/delta_heap and its like, which look just like Go's own. */
    profile.cumulative = !strstr(profile.path, "/delta_");
    if (map && !yaml_bool(yaml_find(map, "cumulative"), &profile.cumulative, l->err))
        return false;
    if (!delta || !profile.seconds)
        profile.seconds = delta ? MAX(job->interval_ns / NS_PER_SECOND, 1) : 0;
    struct bytes start = bytes_of(prefix);
    start.size -= bytes_has_suffix(start, BYTES("/"));
    profile.path = arena_printf(l->arena, "%.*s%s%s", (int)start.size, prefix,
                                profile.path[0] == '/' ? "" : "/", profile.path);
    return (profile.path && VEC_PUSH(l->arena, &job->profiles, profile)) ||
           arena_error(l->arena, l->err);
}

static bool load_profiles(struct loader *l, const struct yaml *map, struct job *job)
{
    const char *prefix = "";
    const struct yaml *entries = map ? yaml_find(map, "pprof_config") : NULL;
    if (map && (!yaml_expect_keys(map, YAML_KEYS("pprof_config", "path_prefix"), l->err) ||
                !settings_text(map, "path_prefix", &prefix, l->err) ||
                (entries && !yaml_expect(entries, YAML_MAP, l->err))))
        return false;
    for (size_t i = 0; i < COUNT_OF(builtins); i++)
        if (!load_profile(l, entries ? yaml_find(entries, builtins[i].name) : NULL, &builtins[i],
                          prefix, job))
            return false;
    YAML_EACH(entry, entries) {
        bool is_builtin = false;
        for (size_t i = 0; i < COUNT_OF(builtins); i++)
            is_builtin |= strcmp(entry->key, builtins[i].name) == 0;
        if (!is_builtin && !load_profile(l, entry, &(struct builtin){entry->key}, prefix, job))
            return false;
    }
    return true;
}

static bool load_timing(struct loader *l, const struct yaml *map, struct job *job)
{
    const struct yaml *interval = yaml_find(map, "scrape_interval");
    const struct yaml *timeout = yaml_find(map, "scrape_timeout");
    if (!yaml_duration(interval, &job->interval_ns, l->err) ||
        !yaml_duration(timeout, &job->timeout_ns, l->err))
        return false;
    if (!job->interval_ns)
        job->interval_ns = DEFAULT_INTERVAL_NS;
    if (job->interval_ns < SHORTEST_INTERVAL_NS || job->interval_ns > NS_PER_DAY)
        return yaml_fail(interval, l->err, "this must be between 100ms and 1d");
    if (!job->timeout_ns)
        job->timeout_ns = job->interval_ns + CONFIG_TIMEOUT_SLACK_NS;
    job->timeout_ns = MIN(job->timeout_ns, 2 * NS_PER_DAY);
    return job->timeout_ns > job->interval_ns ||
           yaml_fail(timeout, l->err,
                     "this must be greater than the scrape_interval of %s, which a recording lasts",
                     DURATION_TEXT(job->interval_ns));
}

static bool load_sources(struct loader *l, const struct yaml *list, struct job *job)
{
    const struct source_kind *kind = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(list->key, kinds[i]->key) == 0)
            kind = kinds[i];
    if (!kind && bytes_has_suffix(bytes_of(list->key), BYTES("_sd_configs")))
        return yaml_fail(list, l->err,
                         "this kind of discovery is not supported; there are static_configs and "
                         "the file, dns, http and kubernetes kinds");
    if (!kind)
        return true;
    if (!yaml_expect(list, YAML_LIST, l->err))
        return false;
    uint64_t seed = hash_bytes(bytes_of(kind->key), hash_bytes(bytes_of(job->name), 0));
    YAML_EACH(item, list) {
        struct source_config source = {kind, .fingerprint = settings_fingerprint(item, seed)};
        if (!kind->load(l->arena, item, l->folder, &source.settings, l->err))
            return false;
        if (!VEC_PUSH(l->arena, &job->sources, source))
            return arena_error(l->arena, l->err);
    }
    return true;
}

static bool load_request(struct loader *l, const struct yaml *map, struct job *job)
{
    job->scheme = "http";
    job->params = yaml_find(map, "params");
    if (!settings_text(map, "scheme", &job->scheme, l->err) ||
        (job->params && !yaml_expect(job->params, YAML_MAP, l->err)))
        return false;
    if (strcmp(job->scheme, "http") != 0 && strcmp(job->scheme, "https") != 0)
        return yaml_fail(yaml_find(map, "scheme"), l->err, "expected http or https");
    YAML_EACH(param, job->params)
        if (!settings_expect_texts(param, l->err))
            return false;
    return http_settings_load(l->arena, map, l->folder, &job->http, l->err);
}

static bool load_job(struct loader *l, const struct yaml *map)
{
    struct job job = {l->config};
    if (!yaml_expect(map, YAML_MAP, l->err) || !settings_text(map, "job_name", &job.name, l->err))
        return false;
    YAML_EACH(member, map)
        if (!load_sources(l, member, &job))
            return false;
    bool ignored;
    const struct yaml *relabel = yaml_find(map, "relabel_configs");
    if (!yaml_expect_keys(map,
                          YAML_KEYS("job_name", "scrape_interval", "scrape_timeout", "scheme",
                                    "params", "normalized_addresses", "profiling_config",
                                    "relabel_configs", "static_configs", "file_sd_configs",
                                    "dns_sd_configs", "http_sd_configs", "kubernetes_sd_configs",
                                    HTTP_SETTINGS_KEYS),
                          l->err) ||
        !yaml_bool(yaml_find(map, "normalized_addresses"), &ignored, l->err) ||
        !load_timing(l, map, &job) || !load_request(l, map, &job) ||
        !load_profiles(l, yaml_find(map, "profiling_config"), &job) ||
        (relabel && !relabel_load(l->arena, relabel, &job.relabel, l->err)))
        return false;
    if (!job.name)
        return yaml_fail(map, l->err, "job_name is required");
    VEC_EACH(other, &l->config->jobs)
        if (strcmp(other->name, job.name) == 0)
            return yaml_fail(yaml_find(map, "job_name"), l->err, "two jobs are named \"%s\"",
                             job.name);
    return VEC_PUSH(l->arena, &l->config->jobs, job) || arena_error(l->arena, l->err);
}

/* Set-ups for Parca do this with sed, which an image without a shell lacks. */
static bool fill_in_node(struct loader *l, struct bytes *text)
{
    const char *node = getenv("K8S_NODE_NAME");
    if (!node || bytes_find(*text, NODE_PLACEHOLDER) == SIZE_MAX)
        return true;
    struct buffer out = {l->arena};
    for (size_t at; (at = bytes_find(*text, NODE_PLACEHOLDER)) != SIZE_MAX;) {
        buffer_append(&out, bytes_slice(*text, 0, at));
        buffer_text(&out, node);
        *text = bytes_slice(*text, at + NODE_PLACEHOLDER.size, text->size);
    }
    buffer_append(&out, *text);
    return buffer_finish(&out, text, l->err);
}

static bool load_file(struct loader *l, struct bytes text)
{
    struct yaml root;
    if (!fill_in_node(l, &text) || !yaml_tree_parse(l->arena, text, &root, l->err) ||
        !yaml_expect_keys(&root, YAML_KEYS("scrape_configs", "object_storage"), l->err))
        return false;
    const struct yaml *jobs = yaml_find(&root, "scrape_configs");
    if (jobs && !yaml_expect(jobs, YAML_LIST, l->err))
        return false;
    YAML_EACH(job, jobs)
        if (!load_job(l, job))
            return false;
    return true;
}

static void put_member(struct buffer *out, const char *before, struct bytes value)
{
    buffer_text(out, before);
    json_put_string(out, value);
}

/* Writes the job that the URL stands for, and loads that. */
static bool load_url(struct loader *l, const char *argument, size_t number)
{
    struct bytes rest = bytes_of(argument);
    struct bytes service = {0};
    if (argument[strcspn(argument, "=/")] == '=')
        service = bytes_split(&rest, '=');
    bool secure = bytes_has_prefix(rest, BYTES("https://"));
    if (secure || bytes_has_prefix(rest, BYTES("http://")))
        rest = bytes_slice(rest, bytes_find(rest, BYTES("//")) + 2, rest.size);
    if (!rest.size || strpbrk((const char *)rest.data, "@?# ") ||
        strstr((const char *)rest.data, "//"))
        return err_set(l->err, ERR_INVALID,
                       "expected [SERVICE=]http://HOST:PORT; a login or parameters need a "
                       "configuration file");
    struct bytes path = bytes_slice(rest, bytes_find(rest, BYTES("/")), rest.size);
    struct bytes address = bytes_split(&rest, '/');

    struct buffer job = {l->arena};
    buffer_printf(&job, "{job_name: scrape-%zu, scheme: %s", number, secure ? "https" : "http");
    put_member(&job, ", profiling_config: {path_prefix: ",
               bytes_slice(path, 0, bytes_find(path, BYTES(GO_PPROF))));
    put_member(&job, "}, static_configs: [{labels: {job: ", service.size ? service : address);
    put_member(&job, "}, targets: [", address);
    buffer_text(&job, "]}]}");
    struct bytes text;
    struct yaml root;
    return buffer_finish(&job, &text, l->err) && yaml_tree_parse(l->arena, text, &root, l->err) &&
           load_job(l, &root);
}

static bool load_all(struct loader *l, struct bytes text, const char *path, struct flag_list urls)
{
    const char *slash = path ? strrchr(path, '/') : NULL;
    l->folder = slash ? arena_printf(l->arena, "%.*s", (int)(slash - path), path) : ".";
    if (!l->folder)
        return arena_error(l->arena, l->err);
    if (path && !load_file(l, text))
        return err_wrap(l->err, "%s", path);
    for (size_t i = 0; i < urls.count; i++)
        if (!load_url(l, urls.items[i], i + 1))
            return err_wrap(l->err, "--scrape");
    return true;
}

bool config_load(struct bytes text, const char *path, struct flag_list urls, struct config **out,
                 struct err *err)
{
    struct config *config = malloc(sizeof *config);
    if (!config)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *config = (struct config){arena_with_limit(ARENA_BYTES), 1};
    if (!load_all(&(struct loader){config, &config->arena, .err = err}, text, path, urls)) {
        config_release(config);
        return false;
    }
    *out = config;
    return true;
}

void config_release(struct config *config)
{
    if (config && --config->references == 0) {
        arena_release(&config->arena);
        free(config);
    }
}
