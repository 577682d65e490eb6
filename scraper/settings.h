/* settings.h: the scraper's flags, and what they come to. */
#pragma once

#include "common/collect/export.h"
#include "common/service/service.h"
#include "scraper/endpoint.h"

struct scraper_flags {
    struct flag_list scrape;
    const char *config_path;
    bool check_config;
    const char *mode;
    const char *http_address;
    const char *path_prefix;

    const char *store_address;
    const char *url;
    bool insecure;
    struct tls_settings tls;
    struct secret token;
    struct flag_list headers;
    const char *tenant;
    const char *compression;
    size_t queue_bytes;
    const char *spill_dir;
    size_t spill_bytes;

    struct flag_list external_labels;
    int64_t shard_count;
    const char *shard_index;
    size_t max_profile_bytes;

    const char *unused_text;
    bool unused_bool;
};

/* The first two are those of `serve`. */
#define SCRAPER_FLAG_COUNT 32
#define SCRAPER_SERVE_FLAG_COUNT 2
extern const struct flag scraper_flag_table[];

struct scraper_settings {
    struct endpoint_rules rules;
    struct export_options export;
    struct http_settings access;
    size_t max_profile_bytes;
    const char *path_prefix; /* Of the pages. Empty, or with a slash before and none after. */
};

/* Under `serve` it sends to that very process. `out` must not move; it borrows the flags. */
bool settings_derive(struct arena *arena, const struct service_context *context,
                     struct scraper_settings *out, struct err *err) MUST_USE;
