/* process_flags.h: the flags that belong to a server process rather than to one of its services. */
#pragma once

#include "common/service/service.h"

struct process_config {
    const char *listen;
    const char *memory_limit;
    const char *log_level;
    const char *log_format;
    int64_t client_timeout_ns;
    int64_t shutdown_delay_ns;
    int64_t shutdown_timeout_ns;
    int64_t regex_steps;

    const char *bucket;
    const char *data_dir;
    struct flag_list metastore;
    struct flag_list segment_writers;
    struct flag_list query_backends;
    bool multitenancy;
    const char *path_prefix;
    int64_t retention_ns;
    const char *overrides_file;
};

#define PROCESS_MAX_FLAGS 24

/* Writes the rows for services with these needs, and returns how many. `together` is `serve`,
 * which has no peers to be told of and defaults for where data goes. */
size_t process_flags(unsigned needs, bool together, const char *default_listen,
                     struct flag out[PROCESS_MAX_FLAGS]);

/* Applies a value of --log-level. */
void process_set_log_level(const char *name);
