#include "bpf-agent/check.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bpf-agent/perf_event.h"
#include "bpf-agent/privileges.h"
#include "bpf-agent/proc.h"
#include "common/base/file.h"

#define HOST_PID_NAMESPACE 0xEFFFFFFC
#define LOCKED_BYTES_WANTED (64 * MIB)

struct check {
    FILE *out;
    bool failed;
};

enum need {
    REQUIRED,
    ADVISED,
};

static const struct {
    const char *name;
    unsigned capability;
    unsigned substitute;
    enum need need;
    const char *purpose;
} capabilities[] = {
    {"CAP_BPF", CAP_BPF, CAP_SYS_ADMIN, REQUIRED, "loads the BPF programs"},
    {"CAP_PERFMON", CAP_PERFMON, CAP_SYS_ADMIN, REQUIRED, "starts the timers and copies stacks"},
    {"CAP_SYS_PTRACE", CAP_SYS_PTRACE, CAP_SYS_PTRACE, REQUIRED, "reads other processes' mappings"},
    {"CAP_DAC_READ_SEARCH", CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE, REQUIRED,
     "reads other users' binaries"},
    {"CAP_CHECKPOINT_RESTORE", CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN, ADVISED,
     "opens deleted libraries"},
    {"CAP_SYSLOG", CAP_SYSLOG, CAP_SYSLOG, ADVISED, "names the kernel's frames"},
};

static void report(struct check *check, bool holds, enum need need, const char *what,
                   const char *remedy)
{
    check->failed |= !holds && need == REQUIRED;
    if (holds)
        fprintf(check->out, "ok       %s\n", what);
    else
        fprintf(check->out, "%-8s %s: %s\n", need == REQUIRED ? "MISSING" : "warning", what,
                remedy);
}

static int64_t kernel_setting(const char *path)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct bytes text;
    struct err err;
    int64_t value;
    return file_read(&arena, path, 64, &text, &err) && bytes_to_i64(bytes_trim(text), &value)
               ? value
               : 0;
}

static void check_kernel(struct check *check)
{
    struct utsname system = {0};
    uname(&system);
    char *end;
    long major = strtol(system.release, &end, 10), minor = strtol(end + (*end != '\0'), NULL, 10);
    long version = major * 1000 + minor;
    /* Some distributions give an older kernel what it takes. Loading the programs will tell. */
    report(check, version >= 5010, ADVISED, "Linux 5.10 or later", "upgrade the kernel");
    report(check, access("/sys/kernel/btf/vmlinux", R_OK) == 0, REQUIRED,
           "the kernel's types, in /sys/kernel/btf/vmlinux",
           "mount /sys, and use a kernel built with CONFIG_DEBUG_INFO_BTF");
    report(check, syscall(SYS_openat2, -1, "", NULL, 0) < 0 && errno == EINVAL, REQUIRED,
           "the system call openat2", "let the seccomp profile allow it");
    struct rlimit locked = {0};
    privileges_raise_limits();
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (version < 5011)
        report(check, locked.rlim_cur >= LOCKED_BYTES_WANTED, ADVISED,
               "locked memory for BPF's maps",
               "grant CAP_SYS_RESOURCE, or set LimitMEMLOCK=infinity");
}

static void check_capabilities(struct check *check)
{
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        char what[128];
        snprintf(what, sizeof what, "%s, which %s", capabilities[i].name, capabilities[i].purpose);
        report(check,
               privileges_has(capabilities[i].capability) ||
                   privileges_has(capabilities[i].substitute),
               capabilities[i].need, what,
               "run as root, or add it to AmbientCapabilities or the container's capabilities");
    }
}

static void check_surroundings(struct check *check, const struct profiler_options *options)
{
    char own[16] = "", wanted[16];
    snprintf(wanted, sizeof wanted, "%d", getpid());
    report(check, readlink("/proc/self", own, sizeof own - 1) > 0 && strcmp(own, wanted) == 0,
           REQUIRED, "a /proc of this PID namespace", "mount -t proc proc /proc");
    struct stat namespace;
    if (options->target->kind == TARGET_HOST)
        report(check,
               stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == HOST_PID_NAMESPACE,
               ADVISED, "the host's PID namespace",
               "only processes of this one are profiled; set hostPID: true, or --pid=host");
    report(check, kernel_setting("/proc/sys/kernel/kptr_restrict") < 2, ADVISED,
           "the kernel's addresses, to name its frames", "sysctl kernel.kptr_restrict=1");
    report(check,
           kernel_setting("/proc/sys/kernel/perf_event_max_sample_rate") >= options->frequency,
           ADVISED, "a limit on the sample rate that allows --frequency",
           "raise kernel.perf_event_max_sample_rate");

    struct perf_event_attr nothing = {PERF_TYPE_SOFTWARE, sizeof nothing, PERF_COUNT_SW_DUMMY,
                                      .disabled = 1};
    struct err err = {0};
    int fd = perf_event_open(&nothing, -1, sched_getcpu(), 0);
    report(check, fd >= 0 || perf_event_error(&err), REQUIRED, "perf events", err.message);
    if (fd >= 0)
        close(fd);
}

/* The trial's target is the agent itself. */
static void check_programs(struct check *check, struct profiler_options options)
{
    struct target self;
    struct profiler *profiler = NULL;
    struct err err = {0};
    options.target = &self;
    bool loaded =
        target_open(getpid(), NULL, NULL, &self, &err) && profiler_new(&options, &profiler, &err);
    char remedy[sizeof err.message + 128];
    snprintf(remedy, sizeof remedy, "%s%s", err.message,
             err.code == ERR_DENIED && !check->failed
                 ? ". Seccomp, AppArmor, SELinux or the kernel's lockdown may forbid BPF"
                 : "");
    report(check, loaded, REQUIRED, "the BPF programs", remedy);
    if (loaded)
        report(check, !profiler_refused_runtime(profiler), ADVISED, "the runtimes' BPF programs",
               "the kernel refuses some, whose processes will show native frames");
    profiler_free(profiler);
    target_close(&self);
}

bool check_run(const struct profiler_options *options, FILE *out)
{
    struct check check = {out};
    check_kernel(&check);
    check_capabilities(&check);
    check_surroundings(&check, options);
    check_programs(&check, *options);
    return !check.failed;
}
