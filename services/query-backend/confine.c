#include "services/query-backend/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCH AUDIT_ARCH_AARCH64
#else
#define OWN_ARCH 0
#endif

/* An argument's low half, as both machines are little-endian. */
#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define GRANT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define DENY BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

#define ALLOW(call) SKIP_UNLESS(SYS_##call, 1), GRANT
#define ALLOW_ON(call, fd) \
    SKIP_UNLESS(SYS_##call, 4), LOAD(args[0]), SKIP_UNLESS(fd, 1), GRANT, DENY
#define ALLOW_FOR_DATA(call)                   \
    SKIP_UNLESS(SYS_##call, 4), LOAD(args[2]), \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 1, 0), GRANT, DENY

static const struct sock_filter filter[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    LOAD(nr),
    ALLOW_ON(pread64, STDIN_FILENO),
    ALLOW_ON(write, STDOUT_FILENO),
    ALLOW_FOR_DATA(mmap),
    ALLOW_FOR_DATA(mprotect),
    ALLOW(munmap),
    ALLOW(mremap),
    ALLOW(brk),
    ALLOW(madvise),
    ALLOW(futex),
    ALLOW(sysinfo), /* qsort() asks how much memory there is. */
    ALLOW(getrandom),
    ALLOW(exit),
    ALLOW(exit_group),
    DENY,
};

static size_t mapped_bytes(void)
{
    char text[64] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    return size > 0 ? strtoull(text, NULL, 10) * (size_t)getpagesize() : 0;
}

static bool lower(int resource, rlim_t value)
{
    struct rlimit now;
    if (getrlimit(resource, &now))
        return false;
    value = MIN(value, now.rlim_max);
    return !setrlimit(resource, &(struct rlimit){value, value});
}

static void close_others(void)
{
    if (close_range(STDERR_FILENO, ~0U, 0) == 0)
        return;
    for (long fd = STDERR_FILENO, end = MIN(sysconf(_SC_OPEN_MAX), 1 << 20); fd < end; fd++)
        close((int)fd);
}

bool confine(size_t memory_bytes, unsigned cpu_seconds, struct err *err)
{
    size_t program_bytes = mapped_bytes();
    struct sock_fprog program = {COUNT_OF(filter), (struct sock_filter *)filter};
    if (!OWN_ARCH)
        return err_set(err, ERR_UNIMPLEMENTED, "a parser is confined only on x86-64 and arm64");
    close_others();
    if (!program_bytes || !lower(RLIMIT_AS, program_bytes + memory_bytes) ||
        !lower(RLIMIT_CPU, cpu_seconds) || !lower(RLIMIT_CORE, 0) || !lower(RLIMIT_FSIZE, 0) ||
        !lower(RLIMIT_NPROC, 0) || !lower(RLIMIT_NOFILE, 0) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0))
        return err_set(err, ERR_PRECONDITION,
                       "cannot confine the parser: %s. It needs /proc and seccomp filters",
                       strerror(errno));
    return true;
}
