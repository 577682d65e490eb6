/* source.h: one entry of static_configs or of a *_sd_configs list, at work. On the loop's thread.
 *
 * A source reports groups, each under a key of its choosing: a file, a DNS name, a pod. A group is
 * a list of label sets, each with its __address__. */
#pragma once

#include "common/collect/http.h"
#include "common/collect/keyed.h"
#include "scraper/config.h"

struct roster;

struct source {
    struct keyed_entry entry; /* By its fingerprint. */
    const struct source_kind *kind;
    const void *settings;
    struct config *origin; /* Holds `settings`. */
    void *state;           /* The kind's. */

    struct loop *loop;
    struct http *http;
    struct pool *pool; /* For work that blocks. */
    struct budget *budget;

    struct roster *roster;
    const struct job *job;
    struct keyed groups;
    uint64_t round;
    bool wanted;
    char *error; /* NULL unless its last refresh failed. */
};

struct source_kind {
    const char *key; /* In a job. */
    bool (*load)(struct arena *arena, const struct yaml *item, const char *folder,
                 const void **settings, struct err *err);
    bool (*start)(struct source *source, struct err *err);
    void (*stop)(struct source *source); /* If `start` set the state. */
};

extern const struct source_kind source_static, source_file, source_dns, source_http,
    source_kubernetes;

typedef VEC(struct labels) members;

/* Replaces a group, and copies it. Without members it removes it. */
void source_put(struct source *source, uint64_t key, const members *found);

/* Leaves a group as it was, through the next sweep. */
void source_keep(struct source *source, uint64_t key);

/* Removes the groups that were neither put nor kept since the last sweep. */
void source_sweep(struct source *source);

/* Says how a refresh went. NULL: well. */
void source_report(struct source *source, const struct err *err);

/* Appends the members of a document in JSON or YAML, a list of {targets, labels}, each with the
 * labels of `extra` too. */
bool source_read_groups(struct arena *arena, struct bytes document, struct labels extra,
                        members *out, struct err *err) MUST_USE;

/* Reads refresh_interval over the default in *out_ns. */
bool source_load_interval(const struct yaml *item, int64_t *out_ns, struct err *err) MUST_USE;

#define SOURCE_DOCUMENT_BYTES (32 * MIB)
