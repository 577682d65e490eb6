#include "bpf-agent/privileges.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bpf-agent/sampler.h"

#define BIT(capability) (UINT64_C(1) << (capability))
#define MAX_DESCRIPTORS ((rlim_t)1 << 20)

static uint64_t effective_set(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {0};
    syscall(SYS_capget, &header, halves);
    return (uint64_t)halves[1].effective << 32 | halves[0].effective;
}

static bool set_sets(uint64_t effective, uint64_t permitted)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {{(uint32_t)effective, (uint32_t)permitted},
                                               {effective >> 32, permitted >> 32}};
    return syscall(SYS_capset, &header, halves) == 0;
}

bool privileges_has(unsigned capability)
{
    return effective_set() & BIT(capability);
}

void privileges_raise_limits(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, MAX_DESCRIPTORS);
    setrlimit(RLIMIT_NOFILE, &limit);
    /* Before Linux 5.11, BPF's maps count as locked memory. */
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) != 0 &&
        getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* The first of two capabilities that it has. */
static uint64_t either(uint64_t held, unsigned narrow, unsigned wide)
{
    return held & BIT(narrow) ?: held & BIT(wide);
}

bool privileges_drop(const struct sampler *sampler, struct err *err)
{
    uint64_t held = effective_set();
    uint64_t kept = (held & (BIT(CAP_SYS_PTRACE) | BIT(CAP_SYSLOG))) |
                    either(held, CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE) |
                    either(held, CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN);
    bool done = set_sets(kept, held);
    if (done && !sampler_maps_usable(sampler))
        kept |= either(held, CAP_BPF, CAP_SYS_ADMIN);
    return (done && set_sets(kept, kept) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           err_set(err, ERR_DENIED, "cannot drop capabilities: %s", strerror(errno));
}

bool privileges_drop_all(void)
{
    return set_sets(0, 0) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}
