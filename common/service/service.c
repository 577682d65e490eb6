/* A server process from its arguments to its exit. The main thread starts the services, then only
 * waits for signals and watches memory. */
#include "common/service/service.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/units.h"
#include "common/base/version.h"
#include "common/base/wait.h"
#include "common/service/process.h"
#include "common/service/readiness.h"

#define SERVE_LISTEN "127.0.0.1:4040"
#define WATCH_NS (200 * NS_PER_MS)
#define POLL_NS (5 * NS_PER_MS)

/* How long cancelled handlers, and then the services' own threads, get to end. */
#define STOP_SECONDS 8

bool service_listen(const struct service_context *context, const char *address, struct err *err)
{
    char bound[ADDRESS_TEXT_BYTES];
    if (!server_listen(context->server, address, REACH_PUBLIC, bound, err))
        return false;
    log_info("process", "also listening on %s://%s", guard_scheme(context->guard), bound);
    return true;
}

/* Returns -1 to go on, or the exit status. */
static int read_flags(struct process *process, struct flag_program program, int argc, char **argv)
{
    struct flag own[PROCESS_MAX_FLAGS];
    struct flag_set sets[2 + PROCESS_MAX_SERVICES];
    for (size_t i = 0; i < process->member_count; i++) {
        const struct service *service = process->members[i].service;
        void *config = arena_array(&process->arena, 1, service->config_size);
        const char *title = arena_printf(&process->arena, "Flags of the %s", service->name);
        if (!config || !title)
            return EXIT_FAILURE;
        size_t left_out = process->together ? service->standalone_flag_count : 0;
        sets[1 + i] = (struct flag_set){process->together ? title : NULL, service->flags,
                                        service->flag_count - left_out, config};
        process->members[i].context.config = config;
        process->needs |= service->needs;
    }
    if (process->together)
        process->needs |= NEEDS_DATA_DIR;
    const char *listen = process->together ? SERVE_LISTEN : process->members[0].service->listen;
    sets[0] = (struct flag_set){
        NULL, own, process_flags(process->needs, process->together, listen, own), &process->config};
    program.sets = sets;
    program.set_count = 1 + process->member_count;
    sets[program.set_count++] = process_access_flags(process);
    return flags_parse_or_explain(&process->arena, &program, argc, argv, NULL);
}

/* Returns -1 to go on, or the exit status. */
static int prepare_members(struct process *process)
{
    size_t kept = 0;
    for (size_t i = 0; i < process->member_count; i++) {
        struct member member = process->members[i];
        const char **listen = process->together ? NULL : &process->config.listen;
        int status = member.service->prepare
                         ? member.service->prepare((void *)member.context.config, listen)
                         : -1;
        if (status < 0)
            process->members[kept++] = member;
        else if (!process->together)
            return status;
    }
    process->member_count = kept;
    return -1;
}

/* Threads inherit the mask, so these signals come only where they are waited for. */
static sigset_t block_signals(const struct process *process)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    for (size_t i = 0; i < process->member_count; i++)
        if (process->members[i].service->reload)
            sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signals;
}

static int wait_for_signal(const sigset_t *signals, int64_t timeout_ns)
{
    return sigtimedwait(signals, NULL, &(struct timespec){0, timeout_ns});
}

static bool start_members(struct process *process, struct err *err)
{
    for (size_t i = 0; i < process->member_count; i++) {
        struct member *member = &process->members[i];
        const void *config = member->context.config;
        member->context = process->shared;
        member->context.config = config;
        member->context.budget = &member->budget;
        member->first_mount = process->shared.router->count;
        if (!member->service->start(&member->context, &member->state, err))
            return process->together ? err_wrap(err, "%s", member->service->name) : false;
    }
    return true;
}

static void serve_until_signal(struct process *process, const sigset_t *signals)
{
    struct memory_watch watch = {process->memory.limit_bytes};
    for (int got; (got = wait_for_signal(signals, WATCH_NS)) != SIGTERM && got != SIGINT;) {
        size_t budgeted_bytes = budget_used(&process->connections_budget);
        for (size_t i = 0; i < process->member_count; i++) {
            struct member *member = &process->members[i];
            budgeted_bytes += budget_used(&member->budget);
            if (got == SIGHUP && member->service->reload)
                member->service->reload(member->state);
        }
        memory_watch(&watch, budgeted_bytes);
        process_access_refresh(process);
    }
}

/* Pauses briefly. False once the period is over or another signal asks for haste. */
static bool keep_waiting(const sigset_t *signals, int64_t since_ns, int64_t period_ns)
{
    if (clock_monotonic_ns() - since_ns >= period_ns)
        return false;
    int got = wait_for_signal(signals, POLL_NS);
    return got != SIGTERM && got != SIGINT;
}

static void drain(struct process *process, const sigset_t *signals)
{
    const struct process_config *config = &process->config;
    struct server *server = process->shared.server;
    server_retire(server);
    process->stopping = true;
    log_info("process", "shutting down");
    for (int64_t since_ns = clock_monotonic_ns();
         keep_waiting(signals, since_ns, config->shutdown_delay_ns);)
        continue;

    server_drain(server);
    for (size_t i = process->member_count; i-- > 0;)
        if (process->members[i].service->drain)
            process->members[i].service->drain(process->members[i].state);
    for (int64_t since_ns = clock_monotonic_ns(); server_connection_count(server);) {
        if (!keep_waiting(signals, since_ns, config->shutdown_timeout_ns)) {
            log_warn("process",
                     "cancelling the requests that are still open; see --shutdown-timeout");
            break;
        }
    }
}

static void on_stuck(int signal)
{
    static const char text[] = "level=error msg=\"exiting with work that would not stop\"\n";
    /* Whatever was acknowledged is durable, so this loses no more than a crash. */
    ssize_t ignored = write(STDERR_FILENO, text, sizeof text - 1);
    (void)ignored;
    _exit(EXIT_FAILURE);
}

static void close_mounts(struct server *server, size_t first)
{
    while (server_close_mounts(server, first))
        wait_sleep(POLL_NS);
}

static void stop_members(struct process *process)
{
    struct server *server = process->shared.server;
    server_disconnect(server);
    while (server_connection_count(server))
        continue; /* Each question is one turn of the loop, and closing takes one. */
    for (size_t i = process->member_count; i-- > 0;) {
        close_mounts(server, process->members[i].first_mount);
        process->members[i].service->stop(process->members[i].state);
    }
    close_mounts(server, 0);
    readiness_free(process->readiness);
}

static int run(struct process *process, const struct flag_program *program, int argc, char **argv)
{
    int status = read_flags(process, *program, argc, argv);
    if (status < 0 && strcmp(process->config.log_format, "json") == 0)
        log_use_json();
    if (status < 0)
        status = prepare_members(process);
    if (status >= 0)
        return status;
    sigset_t signals = block_signals(process);
    struct err err;
    if (!process_setup(process, &err) || !process_mount_routes(process, &err) ||
        !start_members(process, &err) || !process_access_finish(process, &err)) {
        flags_print_error(program->name, err.message);
        /* Services that did start have threads running, which exit()'s handlers could trip. */
        _exit(EXIT_FAILURE);
    }
    server_open(process->shared.server);
    log_info("process", "%s %s is listening on %s://%s, with a memory limit of %s", program->name,
             version_number(), guard_scheme(process->shared.guard), process->listen,
             SIZE_TEXT(process->memory.limit_bytes));
    process_access_report(process);
    if (process->shared.data_dir)
        log_info("process", "its data is in %s", process->shared.data_dir);

    serve_until_signal(process, &signals);
    drain(process, &signals);
    signal(SIGALRM, on_stuck);
    alarm(STOP_SECONDS);
    stop_members(process);
    process_teardown(process);
    alarm(0);
    log_info("process", "stopped");
    return EXIT_SUCCESS;
}

static int run_shares(const struct flag_program *program, const struct service_share *shares,
                      size_t count, bool together, int argc, char **argv)
{
    assert(count > 0 && count <= PROCESS_MAX_SERVICES);
    struct process process = {.together = together,
                              .arena = arena_with_limit(16 * MIB),
                              .lock_fd = -1,
                              .member_count = count};
    for (size_t i = 0; i < count; i++) {
        process.members[i].service = shares[i].service;
        process.members[i].weight = shares[i].weight;
    }
    int status = run(&process, program, argc, argv);
    arena_release(&process.arena);
    return status;
}

int service_run_together(const struct flag_program *program, const struct service_share *shares,
                         size_t count, int argc, char **argv)
{
    return run_shares(program, shares, count, true, argc, argv);
}

int service_main(const struct service *service, int argc, char **argv)
{
    char name[64];
    snprintf(name, sizeof name, "flarestack-%s", service->name);
    struct flag_program program = {.name = name, .summary = service->summary};
    return run_shares(&program, &(struct service_share){service, 1}, 1, false, argc - 1, argv + 1);
}
