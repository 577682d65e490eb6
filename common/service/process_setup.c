#include "common/service/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/cgroup.h"
#include "common/base/log.h"
#include "common/base/units.h"
#include "common/bucket/bucket.h"
#include "common/net/peers.h"
#include "common/net/text.h"
#include "common/profile/regex.h"

#define MIN_MEMORY_ALONE_BYTES (32 * MIB)
#define MIN_MEMORY_TOGETHER_BYTES (128 * MIB)
#define MAX_DESCRIPTORS ((rlim_t)1 << 20)

void process_set_log_level(const char *name)
{
    static const char *const names[] = {[LOG_LEVEL_DEBUG] = "debug",
                                        [LOG_LEVEL_INFO] = "info",
                                        [LOG_LEVEL_WARN] = "warn",
                                        [LOG_LEVEL_ERROR] = "error"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            log_set_level((enum log_level)i);
}

static bool share_memory(struct process *process, struct err *err)
{
    size_t cgroup_bytes = cgroup_limits("").memory_bytes;
    size_t minimum_bytes = process->together ? MIN_MEMORY_TOGETHER_BYTES : MIN_MEMORY_ALONE_BYTES;
    struct memory_plan *plan = &process->memory;
    if (!memory_plan(process->config.memory_limit, cgroup_bytes, minimum_bytes, plan, err))
        return false;
    if (cgroup_bytes && plan->limit_bytes > cgroup_bytes)
        log_warn("process", "the memory limit of %s is more than the cgroup's %s",
                 SIZE_TEXT(plan->limit_bytes), SIZE_TEXT(cgroup_bytes));
    memory_tune(plan->limit_bytes);

    process->connections_budget.limit_bytes = plan->connections_bytes;
    size_t total_weight = 0;
    for (size_t i = 0; i < process->member_count; i++)
        total_weight += process->members[i].weight;
    for (size_t i = 0; i < process->member_count; i++)
        process->members[i].budget.limit_bytes =
            plan->services_bytes / MAX(total_weight, 1) * process->members[i].weight;
    return true;
}

/* Raises the limit on descriptors, and leaves half of them for files and outgoing calls. */
static size_t claim_descriptors(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {MIN(limit.rlim_max, MAX_DESCRIPTORS), limit.rlim_max};
    return (setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur) / 2;
}

static bool check_prefix(const char *prefix, struct err *err)
{
    const char *allowed = "/-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    size_t size = strlen(prefix);
    if (prefix[0] != '/' || prefix[size - 1] == '/' || strstr(prefix, "//") ||
        strspn(prefix, allowed) != size || size > SERVER_MAX_PREFIX_BYTES)
        return err_set(err, ERR_INVALID,
                       "--path-prefix is written like /profiles or /tools/flarestack: up to %d "
                       "of A-Z a-z 0-9 - . _ ~ and /, with no slash at the end",
                       SERVER_MAX_PREFIX_BYTES);
    return true;
}

static bool start_server(struct process *process, struct err *err)
{
    struct service_context *shared = &process->shared;
    struct server_config config = {&process->connections_budget, claim_descriptors(),
                                   process->config.client_timeout_ns, process->config.multitenancy,
                                   shared->path_prefix};
    if (config.client_timeout_ns < 100 * NS_PER_MS || config.client_timeout_ns > NS_PER_DAY)
        return err_set(err, ERR_INVALID, "--client-timeout must be between 100ms and 1d");
    if (!loop_new(&shared->loop, err))
        return false;
    shared->server = server_new(shared->loop, &config);
    if (!shared->server)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    shared->router = server_router(shared->server);
    shared->listen = process->listen;
    return server_listen(shared->server, process->config.listen,
                         process->together ? REACH_PUBLIC : REACH_ALL, process->listen, err) ||
           err_wrap(err, "--listen");
}

/* A folder that is lost in a crash takes what was synced inside it along. */
static void sync_parent(const char *path)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int parent = folder < 0 ? -1 : openat(folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent >= 0) {
        fsync(parent);
        close(parent);
    }
    if (folder >= 0)
        close(folder);
}

static bool make_folders(char *path, struct err *err)
{
    for (size_t end = 1, size = strlen(path); end <= size; end++) {
        char kept = path[end];
        if (kept != '/' && kept != '\0')
            continue;
        path[end] = '\0';
        if (mkdir(path, 0750) == 0)
            sync_parent(path);
        else if (errno != EEXIST)
            return err_set(err, ERR_IO, "cannot create %s: %s", path, strerror(errno));
        path[end] = kept;
    }
    return true;
}

static bool open_data_dir(struct process *process, struct err *err)
{
    char *path = arena_string(&process->arena, bytes_of(process->config.data_dir));
    if (!path)
        return arena_error(&process->arena, err);
    if (!make_folders(path, err))
        return false;
    /* The lock is on the folder itself, so that a full disk cannot prevent a start. */
    char absolute[PATH_MAX];
    if (realpath(path, absolute))
        process->lock_fd = open(absolute, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process->lock_fd < 0)
        return err_set(err, ERR_IO, "cannot open \"%s\": %s", path, strerror(errno));
    if (flock(process->lock_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return err_set(err, ERR_PRECONDITION, "another process is using %s", absolute);
    process->shared.data_dir = arena_string(&process->arena, bytes_of(absolute));
    return process->shared.data_dir || arena_error(&process->arena, err);
}

static const char *default_bucket_url(struct process *process)
{
    struct buffer url = {&process->arena};
    buffer_text(&url, "file://");
    for (struct bytes rest = bytes_of(process->shared.data_dir); rest.size;) {
        url_put_escaped(&url, bytes_split(&rest, '/'));
        buffer_byte(&url, '/');
    }
    buffer_text(&url, "bucket");
    return url.failed ? NULL : arena_string(url.arena, buffer_bytes(&url));
}

static bool open_bucket(struct process *process, struct err *err)
{
    struct service_context *shared = &process->shared;
    shared->bucket_url =
        process->config.bucket ? process->config.bucket : default_bucket_url(process);
    if (!shared->bucket_url)
        return arena_error(&process->arena, err);
    return bucket_open(shared->bucket_url, &shared->bucket, err);
}

static bool find_peers(struct process *process, unsigned need, const char *name, const char *flag,
                       const struct flag_list *addresses, struct peers **out, struct err *err)
{
    const struct service_context *shared = &process->shared;
    if (!(process->needs & need))
        return true;
    if (!process->together) {
        if (!peers_new(shared->loop, name, addresses->items, addresses->count, out, err))
            return err_wrap(err, "%s", flag);
        peers_secure(*out, shared->guard->tls);
        return true;
    }
    *out = peers_new_local(shared->loop, shared->server, name);
    return *out || err_set(err, ERR_OVERLOADED, "out of memory");
}

static bool find_all_peers(struct process *process, struct service_context *out, struct err *err)
{
    const struct process_config *config = &process->config;
    return find_peers(process, NEEDS_METASTORE, "metastore", "--metastore", &config->metastore,
                      &out->metastore, err) &&
           find_peers(process, NEEDS_SEGMENT_WRITERS, "segment-writer", "--segment-writers",
                      &config->segment_writers, &out->segment_writers, err) &&
           find_peers(process, NEEDS_QUERY_BACKENDS, "query-backend", "--query-backends",
                      &config->query_backends, &out->query_backends, err);
}

bool process_setup(struct process *process, struct err *err)
{
    const struct process_config *config = &process->config;
    struct service_context *shared = &process->shared;
    process_set_log_level(config->log_level);
    regex_set_step_limit((uint32_t)MIN(config->regex_steps, UINT32_MAX));
    shared->in_process = process->together;
    shared->multitenancy = config->multitenancy;
    if (config->path_prefix && *config->path_prefix) {
        if (!check_prefix(config->path_prefix, err))
            return false;
        shared->path_prefix = config->path_prefix;
    }
    shared->retention_ns = config->retention_ns;
    shared->overrides_file = config->overrides_file;
    if (!share_memory(process, err) || !process_access_setup(process, err) ||
        !start_server(process, err))
        return false;
    if (process->needs & NEEDS_DATA_DIR && !open_data_dir(process, err))
        return err_wrap(err, "--data-dir");
    if (process->needs & NEEDS_BUCKET && !open_bucket(process, err))
        return err_wrap(err, "--bucket");
    process->watched.bucket = shared->bucket;
    return find_all_peers(process, shared, err) &&
           (process->together || find_all_peers(process, &process->watched, err));
}

static void free_all_peers(struct service_context *context)
{
    peers_free(context->query_backends);
    peers_free(context->segment_writers);
    peers_free(context->metastore);
}

void process_teardown(struct process *process)
{
    struct service_context *shared = &process->shared;
    free_all_peers(&process->watched);
    free_all_peers(shared);
    server_free(shared->server);
    loop_free(shared->loop);
    process_access_free(process);
    bucket_free(shared->bucket);
    if (process->lock_fd >= 0)
        close(process->lock_fd);
}
