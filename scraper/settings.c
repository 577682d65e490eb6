#include "scraper/settings.h"

#include <stdlib.h>

#include "common/net/tenant.h"
#include "common/net/text.h"

#define DEFAULT_QUEUE_BYTES (256 * MIB)
#define DEFAULT_PROFILE_BYTES (64 * MIB)
#define UNUSED "Accepted from Parca's command lines, and without effect."

#define F struct scraper_flags
const struct flag scraper_flag_table[] = {
    {"scrape", FLAG_REPEATED(F, scrape), NULL,
     "Scrape the Go program that serves /debug/pprof there. May be repeated.", "[SERVICE=]URL"},
    {"scrape-config", FLAG_STRING(F, config_path), NULL,
     "Scrape the jobs of this file, which has the form of Parca's.", "FILE"},
    {"config-path", FLAG_STRING(F, config_path), NULL,
     "The same, by Parca's name. Without --scrape the default is parca.yaml.", "FILE"},
    {"check-config", FLAG_BOOL(F, check_config), "false", "Check the file, and exit."},
    {"mode", FLAG_STRING(F, mode), NULL, "Any of these makes it listen on :7070, as Parca does.",
     .choices = "otlp-forwarder|forwarder|scraper-only"},
    {"http-address", FLAG_STRING(F, http_address), NULL, "Parca's name for --listen.", "HOST:PORT"},
    {"path-prefix", FLAG_STRING(F, path_prefix), "", "Serve the targets page and API below this.",
     "PATH"},
    {"store-address", FLAG_STRING(F, store_address), NULL,
     "Send OTLP over gRPC to this Flarestack or Collector.", "HOST:PORT"},
    {"url", FLAG_STRING(F, url), NULL, "Send OTLP over HTTP to this one instead.", "URL"},
    {"insecure", FLAG_BOOL(F, insecure), "false", "Reach --store-address without TLS."},
    {"insecure-skip-verify", FLAG_BOOL(F, tls.skip_verify), "false",
     "Accept any certificate from the receiver."},
    {"store-ca-file", FLAG_STRING(F, tls.ca.path), NULL,
     "Verify the receiver with these authorities, not the system's.", "FILE"},
    {"store-cert-file", FLAG_STRING(F, tls.cert.path), NULL,
     "A client certificate to show the receiver.", "FILE"},
    {"store-key-file", FLAG_STRING(F, tls.key.path), NULL, "Its key.", "FILE"},
    {"bearer-token", FLAG_STRING(F, token.text), NULL,
     "A token for the receiver. PARCA_BEARER_TOKEN gives it too.", "TOKEN"},
    {"bearer-token-file", FLAG_STRING(F, token.path), NULL,
     "The same from a file, which is read for each request.", "FILE"},
    {"grpc-headers", FLAG_REPEATED(F, headers), NULL,
     "Headers for the receiver, over either protocol.", "NAME=VALUE;..."},
    {"tenant", FLAG_STRING(F, tenant), "", "The tenant of targets that have no __tenant_id__.",
     "ID"},
    {"compression", FLAG_STRING(F, compression), "gzip", "Of what is sent.",
     .choices = "gzip|none"},
    {"queue-size", FLAG_SIZE(F, queue_bytes), "256MiB",
     "Memory for what waits to be sent. At most a third of --memory-limit is used."},
    {"spill-dir", FLAG_STRING(F, spill_dir), NULL,
     "Keep what cannot be sent in this folder, also across restarts.", "FOLDER"},
    {"spill-size", FLAG_SIZE(F, spill_bytes), "1GiB", "The most that the folder holds."},
    {"external-label", FLAG_REPEATED(F, external_labels), NULL,
     "Labels for every profile. They win over a target's.", "NAME=VALUE;..."},
    {"shard-count", FLAG_INT(F, shard_count), "1", "How many replicas share the targets."},
    {"shard-index", FLAG_STRING(F, shard_index), NULL,
     "Which of them this is, from 0. A StatefulSet's pod name, such as scraper-2, will do.", "N"},
    {"max-profile-size", FLAG_SIZE(F, max_profile_bytes), "64MiB",
     "The largest profile that is read, as sent and once inflated."},
    {"http-read-timeout", FLAG_STRING(F, unused_text), NULL, UNUSED, "DURATION"},
    {"http-write-timeout", FLAG_STRING(F, unused_text), NULL, UNUSED, "DURATION"},
    {"cors-allowed-origins", FLAG_STRING(F, unused_text), NULL, UNUSED, "ORIGINS"},
    {"otlp-address", FLAG_STRING(F, unused_text), NULL, UNUSED " Parca sends its traces there.",
     "HOST:PORT"},
    {"otlp-exporter", FLAG_STRING(F, unused_text), NULL, UNUSED, "NAME"},
    {"otlp-insecure", FLAG_BOOL(F, unused_bool), NULL, UNUSED},
};
#undef F

_Static_assert(COUNT_OF(scraper_flag_table) == SCRAPER_FLAG_COUNT, "update SCRAPER_FLAG_COUNT");

typedef VEC(struct label) pairs;

/* The texts end in NULs. The error does not quote what may be a secret. */
static bool read_pairs(struct arena *arena, struct flag_list list, const char *flag, pairs *out,
                       struct err *err)
{
    for (size_t i = 0; i < list.count; i++) {
        for (struct bytes rest = bytes_of(list.items[i]); rest.size;) {
            struct bytes value = bytes_split(&rest, ';');
            if (bytes_find(value, BYTES("=")) == SIZE_MAX || value.data[0] == '=')
                return err_set(err, ERR_INVALID, "%s takes NAME=VALUE pairs", flag);
            struct label pair = {0};
            if (!arena_copy(arena, bytes_trim(bytes_split(&value, '=')), &pair.name) ||
                !arena_copy(arena, value, &pair.value) || !VEC_PUSH(arena, out, pair))
                return arena_error(arena, err);
        }
    }
    return true;
}

static bool derive_access(struct arena *arena, const struct scraper_flags *flags,
                          struct scraper_settings *out, struct err *err)
{
    struct http_settings *access = &out->access;
    access->tls = flags->tls;
    access->credentials = flags->token;
    if (!secret_is_set(flags->token))
        access->credentials.text = getenv("PARCA_BEARER_TOKEN");
    if (secret_is_set(flags->tls.cert) != secret_is_set(flags->tls.key))
        return err_set(err, ERR_INVALID, "--store-cert-file and --store-key-file go together");
    const char *token;
    if (!secret_read(arena, access->credentials, &token, err))
        return err_wrap(err, "--bearer-token-file");

    pairs headers = {0};
    if (!read_pairs(arena, flags->headers, "--grpc-headers", &headers, err))
        return false;
    VEC_EACH(pair, &headers) {
        struct http_header header = {(const char *)pair->name.data,
                                     {(const char *)pair->value.data}};
        if (!http_header_check(header.name, header.value.text, err))
            return err_wrap(err, "--grpc-headers");
        if (text_is(pair->name, TENANT_HEADER))
            out->rules.tenant = *flags->tenant ? flags->tenant : header.value.text;
        else if (!VEC_PUSH(arena, &access->headers, header))
            return arena_error(arena, err);
    }
    return !*out->rules.tenant || tenant_check(bytes_of(out->rules.tenant), err) ||
           err_wrap(err, "--tenant");
}

static bool derive_url(struct arena *arena, const struct scraper_flags *flags,
                       struct scraper_settings *out, struct err *err)
{
    /* FLARESTACK_URL may be set for the command line's sake, so the other flag wins. */
    const char *address = flags->store_address;
    if (!address && !flags->url)
        return err_set(err, ERR_INVALID,
                       "say where to send profiles, with --store-address or --url");
    out->export.grpc = address;
    out->export.url = flags->url;
    if (address) {
        address += strncmp(address, "dns:///", 7) == 0 ? 7 : 0;
        if (strpbrk(address, "/@"))
            return err_set(err, ERR_INVALID,
                           "--store-address takes HOST:PORT; a URL goes to --url");
        out->export.url = arena_printf(arena, "%s://%s%s", flags->insecure ? "http" : "https",
                                       *address == ':' ? "localhost" : "", address);
        if (!out->export.url)
            return arena_error(arena, err);
    }
    out->access.proxy_from_environment = strncmp(out->export.url, "https:", 6) == 0;
    return http_url_check(out->export.url, err) ||
           err_wrap(err, "%s", address ? "--store-address" : "--url");
}

static bool derive_shard(const struct scraper_flags *flags, struct endpoint_rules *out,
                         struct err *err)
{
    if (flags->shard_count == 1 && !flags->shard_index)
        return true;
    const char *text = flags->shard_index ? flags->shard_index : "";
    const char *dash = strrchr(text, '-');
    int64_t index;
    if (!bytes_to_i64(bytes_of(dash && dash != text ? dash + 1 : text), &index) || index < 0 ||
        index >= flags->shard_count)
        return err_set(err, ERR_INVALID, "--shard-index must be a number below --shard-count");
    out->shard_count = (uint64_t)flags->shard_count;
    out->shard_index = (uint64_t)index;
    return true;
}

bool settings_derive(struct arena *arena, const struct service_context *context,
                     struct scraper_settings *out, struct err *err)
{
    const struct scraper_flags *flags = context->config;
    size_t most_queue_bytes = context->budget->limit_bytes / 3;
    *out =
        (struct scraper_settings){.export = {.settings = &out->access, .budget = context->budget}};
    if (context->in_process) {
        out->rules.tenant = TENANT_ANONYMOUS;
        out->max_profile_bytes = DEFAULT_PROFILE_BYTES;
        out->path_prefix = "/scraper";
        out->export.queue_bytes = MIN(DEFAULT_QUEUE_BYTES, most_queue_bytes);
        const char *address;
        if (!service_own_address(context, &address, &out->access.credentials.text, err))
            return false;
        out->export.url = arena_printf(arena, "http://%s", address);
        return out->export.url || arena_error(arena, err);
    }

    out->rules.tenant = flags->tenant;
    out->max_profile_bytes = flags->max_profile_bytes;
    out->export.gzip = strcmp(flags->compression, "gzip") == 0;
    out->export.queue_bytes = MIN(flags->queue_bytes, most_queue_bytes);
    out->export.spill_dir = flags->spill_dir;
    out->export.spill_bytes = flags->spill_bytes;
    struct bytes prefix = bytes_of(flags->path_prefix + strspn(flags->path_prefix, "/"));
    prefix.size -= bytes_has_suffix(prefix, BYTES("/"));
    out->path_prefix = arena_printf(arena, "%s%.*s", prefix.size ? "/" : "", BYTES_ARG(prefix));
    if (!out->path_prefix)
        return arena_error(arena, err);
    pairs external = {0};
    if (!read_pairs(arena, flags->external_labels, "--external-label", &external, err))
        return false;
    out->rules.external = labels_normalize(external.items, external.count);
    return derive_url(arena, flags, out, err) && derive_access(arena, flags, out, err) &&
           derive_shard(flags, &out->rules, err);
}
