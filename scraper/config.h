/* config.h: Parca's configuration file, checked and with its defaults filled in. */
#pragma once

#include "common/base/clock.h"
#include "common/base/flags.h"
#include "common/collect/http_settings.h"
#include "common/profile/relabel.h"

struct source_kind;

struct sample_type {
    struct bytes type;
    struct bytes unit;
};

/* One enabled entry of pprof_config. */
struct profile_config {
    const char *name;
    const char *path; /* With its prefix. */
    int64_t seconds;  /* Of each recording. 0 unless `delta` is set. */
    bool cumulative;  /* Whether alloc_*, contentions and delay count from the process's start. */
    VEC(struct sample_type) keep;
};

struct source_config {
    const struct source_kind *kind;
    const void *settings;
    uint64_t fingerprint; /* Of the settings and the job's name. */
};

struct job {
    struct config *config;
    const char *name;
    const char *scheme;
    int64_t interval_ns;
    int64_t timeout_ns;
    const struct yaml *params; /* NULL, or a map of lists of texts. */
    VEC(struct profile_config) profiles;
    struct relabel_rules relabel;
    struct http_settings http;
    VEC(struct source_config) sources;
};

/* It never changes, so any thread may read it. References are counted on one. */
struct config {
    struct arena arena;
    size_t references;
    VEC(struct job) jobs;
};

#define CONFIG_MAX_BYTES (16 * MIB)
/* What a target gets by default, beyond the time that it is asked to record for. */
#define CONFIG_TIMEOUT_SLACK_NS (3 * NS_PER_SECOND)

/* `text` is the content of the file at `path`, or empty. Each of `urls` is "[SERVICE=]URL" and adds
 * a job with the defaults. Mistakes are ERR_INVALID and name their line. */
bool config_load(struct bytes text, const char *path, struct flag_list urls, struct config **out,
                 struct err *err) MUST_USE;

static inline struct config *config_hold(struct config *config)
{
    config->references++;
    return config;
}

void config_release(struct config *config);
