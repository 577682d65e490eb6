#include "common/service/process_flags.h"

enum offered {
    ALWAYS,
    ALONE,
    TOGETHER,
};

static const struct {
    unsigned needs; /* 0: every process. */
    enum offered offered;
    struct flag flag;
} rows[] = {
    {0,
     ALWAYS,
     {"listen", FLAG_STRING(struct process_config, listen), NULL,
      "Where to serve HTTP and gRPC. \":4040\" is every interface.", "HOST:PORT"}},
    {NEEDS_DATA_DIR,
     TOGETHER,
     {"data-dir", FLAG_STRING(struct process_config, data_dir), "flarestack-data",
      "The folder for the index and, without --bucket, for the profiles.", "FOLDER"}},
    {NEEDS_DATA_DIR,
     ALONE,
     {"data-dir", FLAG_STRING(struct process_config, data_dir), NULL,
      "The folder for this process's own files.", "FOLDER", .required = true}},
    {NEEDS_BUCKET,
     TOGETHER,
     {"bucket", FLAG_STRING(struct process_config, bucket), NULL,
      "Where profiles are stored: file:///path or s3://name/prefix?endpoint=...&region=... The "
      "default is the folder \"bucket\" in --data-dir.",
      "URL"}},
    {NEEDS_BUCKET,
     ALONE,
     {"bucket", FLAG_STRING(struct process_config, bucket), NULL,
      "Where profiles are stored: file:///path or s3://name/prefix?endpoint=...&region=...", "URL",
      .required = true}},
    {NEEDS_METASTORE,
     ALONE,
     {"metastore", FLAG_LIST(struct process_config, metastore), NULL,
      "The --listen addresses of the metastore's replicas.", "HOST:PORT,...", .required = true}},
    {NEEDS_SEGMENT_WRITERS,
     ALONE,
     {"segment-writers", FLAG_LIST(struct process_config, segment_writers), NULL,
      "The segment-writers. A name stands for all its addresses.", "HOST:PORT,...",
      .required = true}},
    {NEEDS_QUERY_BACKENDS,
     ALONE,
     {"query-backends", FLAG_LIST(struct process_config, query_backends), NULL,
      "The query-backends. A name stands for all its addresses.", "HOST:PORT,...",
      .required = true}},
    {NEEDS_TENANTS,
     ALWAYS,
     {"multitenancy", FLAG_BOOL(struct process_config, multitenancy), "false",
      "Require the header X-Scope-OrgID, and keep its tenants apart."}},
    {NEEDS_TENANTS,
     ALWAYS,
     {"path-prefix", FLAG_STRING(struct process_config, path_prefix), NULL,
      "Also serve everything below this path, for a proxy that does not strip it.", "PATH"}},
    {NEEDS_RETENTION,
     ALWAYS,
     {"retention", FLAG_DURATION(struct process_config, retention_ns), "100d",
      "How long profiles are kept. 0 is for ever."}},
    {NEEDS_OVERRIDES,
     ALWAYS,
     {"overrides-file", FLAG_STRING(struct process_config, overrides_file), NULL,
      "A YAML file of limits and settings for each tenant.", "FILE"}},
    {0,
     ALWAYS,
     {"memory-limit", FLAG_STRING(struct process_config, memory_limit), "auto",
      "The most memory that the process uses. auto is 80% of its cgroup's limit, or else 1GiB.",
      "SIZE"}},
    {0,
     ALWAYS,
     {"client-timeout", FLAG_DURATION(struct process_config, client_timeout_ns), "30s",
      "How long a client may stall within a request. An idle connection gets ten times that."}},
    {0,
     ALWAYS,
     {"shutdown-delay", FLAG_DURATION(struct process_config, shutdown_delay_ns), "0s",
      "How long to go on serving after SIGTERM, while /ready fails, for a load balancer to "
      "notice."}},
    {0,
     ALWAYS,
     {"shutdown-timeout", FLAG_DURATION(struct process_config, shutdown_timeout_ns), "20s",
      "How long open requests then get to finish before they are cancelled."}},
    {0,
     ALWAYS,
     {"max-regex-steps", FLAG_INT(struct process_config, regex_steps), "500000",
      "How far a regular expression may backtrack on one text before it is refused."}},
    {0,
     ALWAYS,
     {"log-level", FLAG_STRING(struct process_config, log_level), "info",
      "The least that is logged. debug shows every refused request.",
      .choices = "debug|info|warn|error"}},
    {0,
     ALWAYS,
     {"log-format", FLAG_STRING(struct process_config, log_format), "logfmt",
      "The form of log lines.", .choices = "logfmt|json"}},
};

_Static_assert(COUNT_OF(rows) <= PROCESS_MAX_FLAGS, "raise PROCESS_MAX_FLAGS");

size_t process_flags(unsigned needs, bool together, const char *default_listen,
                     struct flag out[PROCESS_MAX_FLAGS])
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if ((!rows[i].needs || rows[i].needs & needs) &&
            rows[i].offered != (together ? ALONE : TOGETHER))
            out[count++] = rows[i].flag;
    out[0].fallback = default_listen;
    return count;
}
