/* The agent's flags, and its three modes: --check, --output, and otherwise a server. All that takes
 * privileges happens in `prepare`, before the process has threads or listens. */
#include "bpf-agent/agent.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>

#include "bpf-agent/check.h"
#include "bpf-agent/continuous.h"
#include "bpf-agent/one_shot.h"
#include "bpf-agent/report.h"
#include "bpf-agent/runtimes.h"
#include "common/base/cgroup.h"
#include "common/base/units.h"
#include "common/service/memory.h"
#include "common/service/process_flags.h"

#define PROGRAM "flarestack-agent"
#define MIN_MEMORY_BYTES (64 * MIB)
#define MAX_FLAGS 96
#define STATUS_USAGE 2

struct config {
    int64_t frequency;
    const char *pid;
    const char *cgroup;
    const char *output;
    int64_t duration_ns;
    int64_t interval_ns;
    size_t stack_bytes;
    struct flag_list runtimes;
    bool check;
    const char *memory_limit;
    const char *log_level;
};

static const struct flag own_flags[] = {
    {"frequency", FLAG_INT(struct config, frequency), "19",
     "Samples a second on each CPU. A prime keeps out of step with periodic work.", "HZ"},
    {"pid", FLAG_STRING(struct config, pid), NULL,
     "Profile only this process and its descendants, until it ends.", "PID"},
    {"cgroup", FLAG_STRING(struct config, cgroup), NULL,
     "Profile only this cgroup, of version 2, and those below it.", "PATH"},
    {"output", FLAG_STRING(struct config, output), NULL,
     "Write one pprof file when the target ends or on Ctrl-C, and use no server.", "FILE.pb.gz"},
    {"duration", FLAG_DURATION(struct config, duration_ns), "0s",
     "Stop sampling after this long. 0 is no limit."},
    {"interval", FLAG_DURATION(struct config, interval_ns), "10s", "How often profiles are sent."},
    {"max-stack-size", FLAG_SIZE(struct config, stack_bytes), "64KiB",
     "How much of a stack is copied with a sample, up to 240KiB. Beyond it, only frame pointers "
     "are followed."},
    {"runtimes", FLAG_LIST(struct config, runtimes), "all",
     "The language runtimes whose frames are read: all, none, or some by name.", "NAME,..."},
    {"check", FLAG_BOOL(struct config, check), "false",
     "Name each capability or kernel feature that is missing, with its remedy, and exit."},
    /* These two are the process's own, which --check and --output need as well. */
    {"memory-limit", FLAG_STRING(struct config, memory_limit), "auto", ""},
    {"log-level", FLAG_STRING(struct config, log_level), "info", ""},
};

/* The service interface has room for one table of flags and no arguments, so the tables of the
 * report and the runtimes are joined to the agent's here, and their structs follow its own. */
static struct {
    struct flag flags[MAX_FLAGS];
    size_t flag_count;
    size_t config_bytes;
    size_t report_offset;
    size_t runtime_offsets[RUNTIMES_MAX];
    void *runtime_configs[RUNTIMES_MAX];
    char **command;
    struct target target;
    struct profiler *profiler;
} agent;

static size_t join_flags(const struct flag *flags, size_t count, size_t config_bytes)
{
    size_t offset = agent.config_bytes;
    assert(agent.flag_count + count <= MAX_FLAGS);
    for (size_t i = 0; i < count; i++) {
        agent.flags[agent.flag_count] = flags[i];
        agent.flags[agent.flag_count++].offset += offset;
    }
    agent.config_bytes += (config_bytes + 15) / 16 * 16;
    return offset;
}

static bool read_options(struct config *config, struct profiler_options *out, struct err *err)
{
    process_set_log_level(config->log_level);
    int64_t pid = -1;
    if (config->pid && (!bytes_to_i64(bytes_of(config->pid), &pid) || pid < 1))
        return err_set(err, ERR_INVALID, "--pid: \"%s\" is not a process ID", config->pid);
    if (agent.command && !*agent.command)
        return err_set(err, ERR_INVALID, "a command must follow \"--\"");
    if (config->interval_ns < 100 * NS_PER_MS || config->interval_ns > NS_PER_HOUR)
        return err_set(err, ERR_INVALID, "--interval must be between 100ms and 1h");
    struct memory_plan plan;
    if (!memory_plan(config->memory_limit, cgroup_limits("").memory_bytes, MIN_MEMORY_BYTES, &plan,
                     err) ||
        !target_open(pid, config->cgroup, agent.command, &agent.target, err))
        return false;
    memory_tune(plan.limit_bytes); /* After the fork, for a command must not inherit it. */
    for (size_t i = 0; runtime_table[i]; i++)
        agent.runtime_configs[i] = (char *)config + agent.runtime_offsets[i];
    *out = (struct profiler_options){
        &agent.target,         config->frequency,      config->stack_bytes, config->runtimes,
        agent.runtime_configs, config->output != NULL, plan.services_bytes,
    };
    return true;
}

static int fail(const struct err *err)
{
    flags_print_error(PROGRAM, err->message);
    return agent.target.exit_status ?: err->code == ERR_INVALID ? STATUS_USAGE : EXIT_FAILURE;
}

static int prepare(void *data, const char **listen)
{
    struct config *config = data;
    struct profiler_options options;
    struct err err;
    if (!read_options(config, &options, &err))
        return fail(&err);
    if (config->check)
        return check_run(&options, stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (config->output)
        return one_shot_run(&options, config->output, config->duration_ns, &err) ? EXIT_SUCCESS
                                                                                 : fail(&err);
    return profiler_new(&options, &agent.profiler, &err) &&
                   profiler_drop_privileges(agent.profiler, &err)
               ? -1
               : fail(&err);
}

static bool start(const struct service_context *context, void **state, struct err *err)
{
    const struct config *config = context->config;
    struct continuous_options options = {agent.profiler, &agent.target,
                                         (const char *)config + agent.report_offset,
                                         config->interval_ns, config->duration_ns};
    return continuous_start(context, &options, (struct continuous **)state, err);
}

static bool ready(void *state, struct err *why)
{
    return continuous_ready(state, why);
}

/* SIGHUP only must not end it: each of its files is read again before its next use anyway. */
static void reload(void *state)
{
}

static void stop(void *state)
{
    continuous_stop(state);
    profiler_free(agent.profiler);
    target_signal(&agent.target, SIGTERM);
}

int agent_main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--") == 0) {
            agent.command = argv + i + 1;
            argc = i;
        }
    }
    join_flags(own_flags, COUNT_OF(own_flags), sizeof(struct config));
    agent.report_offset = join_flags(report_flags, report_flag_count, report_config_size);
    for (size_t i = 0; runtime_table[i]; i++)
        agent.runtime_offsets[i] = join_flags(runtime_table[i]->flags, runtime_table[i]->flag_count,
                                              runtime_table[i]->config_size);
    struct service service = {
        .name = "agent",
        .summary =
            "Samples every process on this host with eBPF, and sends the profiles to --url.\n"
            "With `-- COMMAND...` after the flags, it runs that command and profiles it alone:\n\n"
            "  " PROGRAM " --output cpu.pb.gz --frequency 997 -- make",
        .listen = "127.0.0.1:4046",
        .flags = agent.flags,
        .flag_count = agent.flag_count,
        .config_size = agent.config_bytes,
        .prepare = prepare,
        .start = start,
        .ready = ready,
        .stop = stop,
        .reload = reload,
    };
    return service_main(&service, argc, argv) ?: agent.target.exit_status;
}
