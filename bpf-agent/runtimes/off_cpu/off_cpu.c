/* Samples of the time that threads spend blocked. off_cpu.bpf.c says how they are taken. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bpf-agent/perf_event.h"
#include "bpf-agent/runtimes/runtime.h"
#include "common/base/clock.h"

#define MIN_THRESHOLD_NS 1000
#define MAX_THRESHOLD_NS (60 * NS_PER_SECOND)

extern const struct bytes off_cpu_bpf;

struct config {
    bool enabled;
    int64_t threshold_ns;
};

static const struct flag flags[] = {
    {"off-cpu", FLAG_BOOL(struct config, enabled), "false",
     "Also profile the time that threads spend blocked."},
    {"off-cpu-threshold", FLAG_DURATION(struct config, threshold_ns), "10ms",
     "Every block this long is sampled. A shorter one is by chance, and then counts as this long."},
};

static bool is_source(const void *config)
{
    return ((const struct config *)config)->enabled;
}

static bool configure(const void *data, struct bpf_object *object, struct err *err)
{
    const struct config *config = data;
    if (config->threshold_ns < MIN_THRESHOLD_NS || config->threshold_ns > MAX_THRESHOLD_NS)
        return err_set(err, ERR_INVALID, "--off-cpu-threshold must be between 1us and 1m");
    /* There a thread runs the work that the bell defers, and no interrupt comes. */
    struct utsname system;
    if (uname(&system) == 0 && strstr(system.version, "PREEMPT_RT"))
        return err_set(err, ERR_PRECONDITION, "--off-cpu does not work on a PREEMPT_RT kernel");
    return bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"),
                                      &config->threshold_ns, sizeof config->threshold_ns) == 0 ||
           err_set(err, ERR_INTERNAL, "cannot set the threshold: %s", strerror(errno));
}

/* Nothing reads a bell's page. The kernel overwrites one that is mapped read-only, so it never
 * fills. It stays mapped until the agent ends. */
static bool add_bell(int bells_fd, int cpu, struct err *err)
{
    struct perf_event_attr bell = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof bell,
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_RAW,
        .wakeup_events = 1,
    };
    int fd = perf_event_open(&bell, -1, cpu, 0);
    if (fd < 0)
        return errno == ENODEV || perf_event_error(err);
    bool added =
        (mmap(NULL, (size_t)2 * RECORD_PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED &&
         bpf_map_update_elem(bells_fd, &cpu, &fd, BPF_ANY) == 0) ||
        err_set(err, ERR_IO, "cannot set up the perf event of CPU %d: %s", cpu, strerror(errno));
    close(fd);
    return added;
}

static bool start(const void *config, struct bpf_object *object, struct err *err)
{
    int bells_fd = bpf_object__find_map_fd_by_name(object, "bells");
    for (size_t cpu = 0; cpu < perf_event_cpu_count(); cpu++)
        if (!add_bell(bells_fd, (int)cpu, err))
            return false;
    return true;
}

const struct runtime off_cpu_runtime = {
    .name = "off_cpu",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .bpf = &off_cpu_bpf,
    .is_source = is_source,
    .configure = configure,
    .start = start,
};
