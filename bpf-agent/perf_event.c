#include "bpf-agent/perf_event.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int perf_event_open(const struct perf_event_attr *attributes, int who, int cpu, unsigned long flags)
{
    return (int)syscall(SYS_perf_event_open, attributes, who, cpu, -1,
                        flags | PERF_FLAG_FD_CLOEXEC);
}

bool perf_event_error(struct err *err)
{
    bool denied = errno == EACCES || errno == EPERM;
    const char *remedy = "";
    if (denied)
        remedy = "; grant CAP_PERFMON and let seccomp allow perf_event_open. Where "
                 "kernel.perf_event_paranoid is above 2, lower it to 2 or grant CAP_SYS_ADMIN";
    else if (errno == EMFILE)
        remedy = "; raise `ulimit -n`, or use --cgroup, which needs fewer than --pid";
    else if (errno == ENOSYS || errno == ENOENT)
        remedy = "; use a kernel with CONFIG_PERF_EVENTS";
    return err_set(err, denied ? ERR_DENIED : ERR_IO, "cannot open a perf event: %s%s",
                   strerror(errno), remedy);
}

size_t perf_event_cpu_count(void)
{
    int count = libbpf_num_possible_cpus();
    return count > 0 ? (size_t)count : (size_t)sysconf(_SC_NPROCESSORS_CONF);
}
