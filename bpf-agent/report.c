#include "bpf-agent/report.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "bpf-agent/label_rules.h"
#include "bpf-agent/labels.h"
#include "bpf-agent/pods.h"
#include "bpf-agent/upload.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/random.h"
#include "common/collect/export.h"
#include "common/formats/otlp.h"
#include "common/net/tenant.h"

#define LAST_SEND_NS (5 * NS_PER_SECOND)
#define COMPLAIN_EVERY_NS NS_PER_MINUTE

struct config {
    const char *url;
    const char *protocol;
    const char *tenant;
    struct http_settings access;
    const char *spill_dir;
    size_t spill_bytes;
    bool upload_symbols;
    const char *symbols_url;
    const char *node;
    struct flag_list labels;
    const char *rules_path;
    bool kubernetes;
    const char *kubeconfig;
};

#define F struct config
const struct flag report_flags[] = {
    {"url", FLAG_STRING(F, url), "http://127.0.0.1:4040",
     "Send OTLP to this Flarestack or Collector.", "URL"},
    {"protocol", FLAG_STRING(F, protocol), "http", "OTLP's transport.", .choices = "http|grpc"},
    {"tenant", FLAG_STRING(F, tenant), "", "The tenant of processes that have no __tenant_id__.",
     "ID"},
    {"token", FLAG_STRING(F, access.credentials.text), NULL, "A bearer token for the receiver.",
     "TOKEN"},
    {"token-file", FLAG_STRING(F, access.credentials.path), NULL,
     "The same from a file, which is read for each request.", "FILE"},
    {"ca-file", FLAG_STRING(F, access.tls.ca.path), NULL,
     "Verify the receiver with these authorities, not the system's.", "FILE"},
    {"cert-file", FLAG_STRING(F, access.tls.cert.path), NULL,
     "A client certificate to show the receiver.", "FILE"},
    {"key-file", FLAG_STRING(F, access.tls.key.path), NULL, "Its key.", "FILE"},
    {"spill-dir", FLAG_STRING(F, spill_dir), NULL,
     "Keep what cannot be sent in this folder, also across restarts.", "FOLDER"},
    {"spill-size", FLAG_SIZE(F, spill_bytes), "256MiB", "The most that the folder holds."},
    {"upload-symbols", FLAG_BOOL(F, upload_symbols), "false",
     "Send the server the binaries and debug files that have DWARF, for lines and inlining."},
    {"symbols-url", FLAG_STRING(F, symbols_url), NULL,
     "Where they go, if not to --url: a query-frontend, when that is a distributor or a Collector.",
     "URL"},
    {"node", FLAG_STRING(F, node), NULL,
     "This host's name, as Kubernetes knows it. The default is the kernel's host name.", "NAME"},
    {"label", FLAG_REPEATED(F, labels), NULL, "A label for every process. May be repeated.",
     "NAME=VALUE"},
    {"relabel-config", FLAG_STRING(F, rules_path), NULL,
     "Apply the relabel_configs of this YAML file, which is read again when it changes.", "FILE"},
    {"kubernetes", FLAG_BOOL(F, kubernetes), "false",
     "Label processes by their pods, from the API server of the cluster that this runs in."},
    {"kubeconfig", FLAG_STRING(F, kubeconfig), NULL, "The same, from the one in this file.",
     "FILE"},
};
#undef F

const size_t report_flag_count = COUNT_OF(report_flags);
const size_t report_config_size = sizeof(struct config);

enum {
    UNREPORTED,
    RULES_VALID
};
static const struct metric metrics[] = {
    [UNREPORTED] = {"flarestack_agent_unreported_profiles_total",
                    METRIC_COUNTER,
                    "Profiles that were not queued: relabeled, bad_tenant, unknown_pod or failed.",
                    {"reason"}},
    [RULES_VALID] = {"flarestack_agent_relabel_config_ok", METRIC_GAUGE,
                     "0 while --relabel-config is broken, and earlier rules apply."},
};

/* Once started, only the reporting thread uses it. */
struct report {
    struct config config;
    struct arena arena;
    char host_name[HOST_NAME_MAX + 1];
    struct http_settings symbols_access;
    struct labels fixed;
    struct label_rules rules;
    struct pods *pods; /* These two are optional. */
    struct uploader *uploader;
    struct exporter *exporter;
    uint64_t run_id;
    uint64_t profile_count;
    int64_t quiet_until_ns;
};

/* An interval's profiles, by tenant. */
struct sorting {
    struct interval *interval;
    struct intern tenants;
    VEC(struct batch) batches; /* Views of the interval's, each with some of its profiles. */
};

static bool read_labels(struct report *report, struct err *err)
{
    struct flag_list list = report->config.labels;
    struct label *items = ARENA_ARRAY(&report->arena, struct label, list.count);
    if (!items)
        return arena_error(&report->arena, err);
    for (size_t i = 0; i < list.count; i++) {
        struct bytes value = bytes_of(list.items[i]);
        items[i].name = bytes_split(&value, '=');
        items[i].value = value;
        if (!items[i].name.size || !value.size || !bytes_is_utf8(bytes_of(list.items[i])))
            return err_set(err, ERR_INVALID, "--label takes NAME=VALUE, not \"%s\"", list.items[i]);
    }
    report->fixed = labels_normalize(items, list.count);
    return true;
}

static bool is_https(const char *url)
{
    return bytes_has_prefix(bytes_of(url), BYTES("https:"));
}

static bool check_receiver(struct report *report, struct err *err)
{
    struct config *config = &report->config;
    struct http_settings *access = &config->access;
    const char *token;
    if (!http_url_check(config->url, err))
        return err_wrap(err, "--url");
    if (config->symbols_url && !http_url_check(config->symbols_url, err))
        return err_wrap(err, "--symbols-url");
    if (config->tenant[0] && !tenant_check(bytes_of(config->tenant), err))
        return err_wrap(err, "--tenant");
    if (secret_is_set(access->tls.cert) != secret_is_set(access->tls.key))
        return err_set(err, ERR_INVALID, "--cert-file and --key-file go together");
    if (access->credentials.text && access->credentials.path)
        return err_set(err, ERR_INVALID, "give --token or --token-file, not both");
    if (!secret_read(&report->arena, access->credentials, &token, err))
        return err_wrap(err, "--token-file");
    access->proxy_from_environment = is_https(config->url);
    report->symbols_access = *access;
    report->symbols_access.proxy_from_environment = is_https(config->symbols_url ?: config->url);
    /* The exporter takes a URL with or without OTLP's path. The uploader needs it without. */
    struct bytes url = bytes_of(config->url);
    url.size -= bytes_has_suffix(url, BYTES(OTLP_HTTP_PATH)) ? strlen(OTLP_HTTP_PATH) : 0;
    return (config->url = arena_string(&report->arena, url)) || arena_error(&report->arena, err);
}

static bool start(struct report *report, const struct service_context *context,
                  struct budget *budget, struct err *err)
{
    struct config *config = &report->config;
    if (!config->node || !config->node[0]) {
        gethostname(report->host_name, sizeof report->host_name - 1);
        config->node = report->host_name;
    }
    bool changed;
    if (!check_receiver(report, err) || !read_labels(report, err))
        return false;
    report->rules.path = config->rules_path;
    if (!label_rules_refresh(&report->rules, &changed, err))
        return err_wrap(err, "--relabel-config");
    if ((config->kubernetes || config->kubeconfig) &&
        !pods_new(context->loop, budget, config->kubeconfig, config->node, &report->pods, err))
        return err_wrap(err, config->kubeconfig ? "--kubeconfig" : "--kubernetes");
    struct export_options options = {
        .url = config->url,
        .grpc = strcmp(config->protocol, "grpc") == 0,
        .gzip = true,
        .settings = &config->access,
        .budget = budget,
        .queue_bytes = budget->limit_bytes / 3,
        .spill_dir = config->spill_dir,
        .spill_bytes = config->spill_bytes,
    };
    return exporter_new(&options, &report->exporter, err) &&
           (!config->upload_symbols ||
            uploader_new(config->symbols_url ?: config->url, &report->symbols_access,
                         &report->uploader, err));
}

bool report_new(const struct service_context *context, const void *config, struct budget *budget,
                struct report **out, struct err *err)
{
    struct report *report = malloc(sizeof *report);
    if (!report)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *report = (struct report){*(const struct config *)config, arena_with_limit(4 * MIB),
                              .run_id = random_u64()};
    if (!start(report, context, budget, err)) {
        report_free(report);
        return false;
    }
    metrics_register(metrics, COUNT_OF(metrics));
    metric_set(&metrics[RULES_VALID], 1, NULL);
    *out = report;
    return true;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    uploader_free(report->uploader);
    if (report->exporter)
        exporter_free(report->exporter, LAST_SEND_NS);
    pods_free(report->pods);
    label_rules_release(&report->rules);
    arena_release(&report->arena);
    free(report);
}

static void refresh_rules(struct report *report)
{
    bool changed;
    struct err err;
    bool valid = label_rules_refresh(&report->rules, &changed, &err);
    if (!changed)
        return;
    metric_set(&metrics[RULES_VALID], valid, NULL);
    if (valid)
        log_info("agent", "relabeling by %zu rules of %s", report->rules.list.count,
                 report->rules.path);
    else
        log_error("agent", "keeping the earlier relabeling rules: %s", err.message);
}

/* Returns NULL, or why the process is not reported. The labels live in `scratch`. */
static const char *label_process(struct report *report, struct arena *scratch,
                                 const struct interval_process *process, struct process_labels *out,
                                 struct err *err)
{
    const struct process_facts *from = &process->facts;
    struct label_facts facts = {
        .pid = from->pid,
        .parent_pid = from->parent_pid,
        .kernel_thread = from->kernel_thread,
        .name = from->name,
        .executable = from->executable,
        .command_line = from->command_line,
        .environment = from->environment,
        .build_id = process->executable ? binary_build_id(process->executable) : NULL,
        .runtime = process->runtime,
        .node = report->config.node,
        .placement = placement_of(bytes_of(from->cgroups)),
    };
    bool in_pod = report->pods && facts.placement.pod_uid[0];
    json_t *pod = in_pod ? pods_find(report->pods, facts.placement.pod_uid) : NULL;
    /* Without its pod it would go to the default tenant, which may be someone else's. */
    if (in_pod && !pod && report->rules.may_set_tenant) {
        err_format(err, ERR_UNAVAILABLE, "its pod %s is not known on node %s, so nor is its tenant",
                   facts.placement.pod_uid, facts.node);
        return "unknown_pod";
    }
    facts.pod = pod;
    bool labelled = labels_of_process(scratch, &facts, report->fixed, report->rules.list, out, err);
    json_decref(pod);
    if (!labelled)
        return "failed";
    if (!out->kept)
        return "relabeled";
    if (!out->tenant.size)
        out->tenant = bytes_of(report->config.tenant);
    return !out->tenant.size || tenant_check(out->tenant, err) ? NULL : "bad_tenant";
}

static bool file_profiles(struct report *report, struct sorting *sorting,
                          struct interval_process *process, const struct process_labels *labelled)
{
    struct arena *arena = &sorting->interval->arena;
    struct batch *whole = &sorting->interval->batch;
    uint32_t tenant, set;
    if (!VEC_RESERVE(arena, &sorting->batches, 1) ||
        !label_sets_add(&whole->label_sets, labelled->labels, &set) ||
        !intern_add(&sorting->tenants, labelled->tenant, &tenant))
        return false;
    if (tenant == sorting->batches.count)
        sorting->batches.items[sorting->batches.count++] = (struct batch){0};
    struct batch *batch = &sorting->batches.items[tenant];
    if (!VEC_RESERVE(arena, &batch->profiles, SAMPLE_KIND_COUNT))
        return false;
    process->tenant = tenant + 1;
    for (size_t kind = 0; kind < SAMPLE_KIND_COUNT; kind++) {
        struct profile *profile = process->profiles[kind];
        if (!profile)
            continue;
        profile->labels = whole->label_sets.sets.items[set];
        /* From this comes its ID, by which a server counts a retried profile once. */
        profile->content_hash = hash_u64(++report->profile_count, report->run_id) | 1;
        batch->profiles.items[batch->profiles.count++] = profile;
    }
    return true;
}

static void complain(struct report *report, const char *what, const struct err *err)
{
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns < report->quiet_until_ns)
        return;
    report->quiet_until_ns = now_ns + COMPLAIN_EVERY_NS;
    log_warn("agent", "%s is not reported: %s", what, err->message);
}

static void sort_process(struct report *report, struct sorting *sorting,
                         struct interval_process *process)
{
    size_t profiles = 0;
    for (size_t kind = 0; kind < SAMPLE_KIND_COUNT; kind++)
        profiles += process->profiles[kind] != NULL;
    if (!profiles)
        return;
    SCOPED_ARENA struct arena scratch = arena_child(&sorting->interval->arena);
    struct process_labels labelled;
    struct err err = {0};
    const char *reason = label_process(report, &scratch, process, &labelled, &err);
    if (!reason && !file_profiles(report, sorting, process, &labelled)) {
        arena_describe_failure(&sorting->interval->arena, &err);
        reason = "failed";
    }
    if (reason)
        metric_add(&metrics[UNREPORTED], (double)profiles, METRIC_LABELS(reason));
    if (reason && err.code)
        complain(report, process->facts.name, &err);
}

static int open_beside(void *binary, const char *path)
{
    int root_fd = ((const struct binary *)binary)->root_fd;
    return root_fd < 0 ? -1 : mapped_file_open_in(root_fd, path);
}

/* A tenant gets the symbols of the very files in its own stacks. Going by build ID or path would
 * let a process ask for another tenant's, since it can choose both. */
static void offer_symbols(struct report *report, const struct sorting *sorting, uint32_t number)
{
    struct interval *interval = sorting->interval;
    const char *tenant = (const char *)intern_key(&sorting->tenants, number).data;
    SCOPED_ARENA struct arena scratch = arena_child(&interval->arena);
    const struct trie_node *nodes = interval->stacks.nodes.items;
    bool *visited = ARENA_ARRAY(&scratch, bool, interval->stacks.nodes.count);
    bool *used = ARENA_ARRAY(&scratch, bool, interval->binaries.count);
    if (!visited || !used)
        return;
    for (uint32_t i = 0; i < interval->keys.keys.count; i++) {
        struct interval_key key;
        memcpy(&key, intern_key(&interval->keys, i).data, sizeof key);
        if (interval->processes.items[key.process].tenant != number + 1)
            continue;
        for (uint32_t node = key.stack; node && !visited[node]; node = nodes[node].parent) {
            visited[node] = true;
            struct place place;
            memcpy(&place, intern_key(&interval->places, nodes[node].key).data, sizeof place);
            if (place.kind == PLACE_BINARY)
                used[place.binary] = true;
        }
    }
    for (size_t i = 0; i < interval->binaries.count; i++) {
        struct binary *binary = interval->binaries.items[i];
        if (used[i])
            uploader_offer(report->uploader,
                           &(struct upload_offer){tenant, binary->path, &binary->elf, &binary->ids,
                                                  open_beside, binary});
    }
}

void report_interval(struct report *report, struct interval *interval)
{
    refresh_rules(report);
    struct sorting sorting = {interval, {.arena = &interval->arena}};
    VEC_EACH(process, &interval->processes)
        sort_process(report, &sorting, process);
    for (uint32_t i = 0; i < sorting.batches.count; i++) {
        const char *tenant = (const char *)intern_key(&sorting.tenants, i).data;
        struct batch batch = interval->batch;
        batch.profiles = sorting.batches.items[i].profiles;
        struct err err;
        if (!exporter_send(report->exporter, tenant, &batch, &err))
            complain(report, "an interval", &err);
        if (report->uploader)
            offer_symbols(report, &sorting, i);
    }
}
