/* /ready and /metrics. Both run on the loop's thread, so they answer however busy the pools are. */
#include "common/service/process.h"

#include <dirent.h>
#include <sys/resource.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/metrics.h"
#include "common/base/version.h"
#include "common/service/readiness.h"

enum {
    BUILD,
    READY,
    LIMIT,
    BUDGET,
    BUDGET_USED,
    RESIDENT,
    CPU,
    FDS,
    MAX_FDS,
    START
};

static const struct metric metrics[] = {
    [BUILD] = {"flarestack_build_info", METRIC_GAUGE, "Always 1.", {"version", "commit"}},
    [READY] = {"flarestack_ready", METRIC_GAUGE, "1 if the service can do its job.", {"service"}},
    [LIMIT] = {"flarestack_memory_limit_bytes", METRIC_GAUGE, "The value of --memory-limit."},
    [BUDGET] = {"flarestack_memory_budget_bytes",
                METRIC_GAUGE,
                "Each part's share of the limit.",
                {"part"}},
    [BUDGET_USED] = {"flarestack_memory_used_bytes",
                     METRIC_GAUGE,
                     "How much of its share each part holds.",
                     {"part"}},
    [RESIDENT] = {"process_resident_memory_bytes", METRIC_GAUGE, "Resident memory."},
    [CPU] = {"process_cpu_seconds_total", METRIC_COUNTER, "User and system CPU time."},
    [FDS] = {"process_open_fds", METRIC_GAUGE, "Open file descriptors."},
    [MAX_FDS] = {"process_max_fds", METRIC_GAUGE, "The limit on file descriptors."},
    [START] = {"process_start_time_seconds", METRIC_GAUGE, "When the process began, in Unix time."},
};

static bool member_is_ready(const struct process *process, const struct member *member,
                            struct err *why)
{
    return (!member->service->ready || member->service->ready(member->state, why)) &&
           readiness_check(process->readiness, why);
}

static void reply_text(struct request *request, int status, const char *type,
                       const struct buffer *text)
{
    struct bytes body;
    struct err err;
    request_add_header(request, "cache-control", "no-store");
    if (buffer_finish(text, &body, &err))
        request_reply_http(request, status, type, body);
    else
        request_fail(request, &err);
}

static void ready_handle(struct request *request)
{
    const struct process *process = request->state;
    struct buffer text = {request->arena};
    if (process->stopping)
        buffer_text(&text, "not ready: shutting down\n");
    for (size_t i = 0; i < process->member_count && !process->stopping; i++) {
        struct err why;
        if (!member_is_ready(process, &process->members[i], &why))
            buffer_printf(&text, "not ready: %s: %s\n", process->members[i].service->name,
                          why.message);
    }
    int status = text.size ? 503 : 200;
    if (status == 200)
        buffer_text(&text, "ready\n");
    reply_text(request, status, "text/plain; charset=utf-8", &text);
}

static void check_ready_handle(struct request *request)
{
    const struct process *process = request->state;
    struct err why = {ERR_UNAVAILABLE, "it is shutting down"};
    if (!process->stopping && member_is_ready(process, &process->members[0], &why)) {
        request_reply_raw(request, request->codec == CODEC_JSON ? BYTES("{}") : BYTES(""));
        return;
    }
    why.code = ERR_UNAVAILABLE;
    request_fail(request, &why);
}

static double count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return 0;
    double count = -3; /* ".", ".." and the folder's own. */
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void collect_budget(const char *part, const struct budget *budget)
{
    metric_set(&metrics[BUDGET], (double)budget->limit_bytes, METRIC_LABELS(part));
    metric_set(&metrics[BUDGET_USED], (double)budget_used(budget), METRIC_LABELS(part));
}

static void collect_process(void)
{
    struct timespec cpu = {0};
    struct rlimit descriptors = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    getrlimit(RLIMIT_NOFILE, &descriptors);
    metric_set(&metrics[CPU], (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9, NULL);
    metric_set(&metrics[RESIDENT], (double)memory_resident_bytes(), NULL);
    metric_set(&metrics[FDS], count_descriptors(), NULL);
    metric_set(&metrics[MAX_FDS], (double)descriptors.rlim_cur, NULL);
}

static void metrics_handle(struct request *request)
{
    const struct process *process = request->state;
    for (size_t i = 0; i < process->member_count; i++) {
        const struct member *member = &process->members[i];
        struct err why;
        if (member->service->collect)
            member->service->collect(member->state);
        metric_set(&metrics[READY], member_is_ready(process, member, &why),
                   METRIC_LABELS(member->service->name));
        collect_budget(member->service->name, &member->budget);
    }
    collect_budget("connections", &process->connections_budget);
    collect_process();
    struct buffer text = {request->arena};
    metrics_write(&text);
    reply_text(request, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
}

static const struct route routes[] = {
    {ROUTE_HTTP("GET", "/ready"), ready_handle, ACCESS_OPEN, TENANT_NONE,
     "Report whether to send traffic, and why not.", KIB},
    {ROUTE_HTTP("GET", "/metrics"), metrics_handle, ACCESS_ADMIN, TENANT_NONE,
     "Report metrics in Prometheus's text format.", KIB},
};

static const struct route peer_routes[] = {
    {ROUTE_RPC_RAW(READINESS_PATH), check_ready_handle, ACCESS_INTERNAL, TENANT_NONE,
     "Tell another service what /ready would.", KIB},
};

static bool watch_dependencies(struct process *process, struct err *err)
{
    struct mount mount = {peer_routes, COUNT_OF(peer_routes), process, NULL,
                          &process->connections_budget};
    return (!(process->needs & NEEDS_BUCKET) ||
            router_mount(process->shared.router, &mount, err)) &&
           readiness_start(&process->watched, process->needs, &process->readiness, err);
}

bool process_mount_routes(struct process *process, struct err *err)
{
    metrics_register(metrics, COUNT_OF(metrics));
    metric_set(&metrics[BUILD], 1, METRIC_LABELS(version_number(), version_commit()));
    metric_set(&metrics[LIMIT], (double)process->memory.limit_bytes, NULL);
    metric_set(&metrics[START], (double)clock_now_ns() / 1e9, NULL);
    struct mount mount = {routes, COUNT_OF(routes), process, NULL, &process->connections_budget};
    return (process->together || watch_dependencies(process, err)) &&
           router_mount(process->shared.router, &mount, err);
}
