#include "bpf-agent/dwarf_child.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bpf-agent/mapped_file.h"
#include "bpf-agent/privileges.h"
#include "bpf-agent/proc.h"
#include "common/base/buffer.h"
#include "common/symbols/debug_file.h"

#define CPU_SECONDS 60
#define WALL_SECONDS 300
#define ALLOW(call)                                        \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static bool confine(size_t memory_bytes)
{
    static struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(pread64),
        ALLOW(write),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(mprotect),
        ALLOW(madvise),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    rlim_t data_bytes = proc_status_number((uint32_t)getpid(), "VmData:") * KIB + memory_bytes;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(WALL_SECONDS);
    return setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, CPU_SECONDS}) == 0 &&
           setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0 &&
           setrlimit(RLIMIT_DATA, &(struct rlimit){data_bytes, data_bytes}) == 0 &&
           privileges_drop_all() &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){COUNT_OF(rules), rules}) == 0;
}

static bool open_supplement(struct arena *arena, const struct elf_file *file, int root_fd,
                            struct elf_file *out)
{
    char id[2 * BUILD_ID_MAX_BYTES + 1], path[sizeof id + 64];
    if (!debug_file_supplement_id(file, id, sizeof id) || strlen(id) < 3)
        return false;
    snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
    int fd = mapped_file_open_in(root_fd, path);
    struct err err;
    return fd >= 0 && elf_open(arena, fd, out, &err);
}

static void __attribute__((noreturn))
run_child(struct address_table_input input, int root_fd, size_t memory_bytes, int out_fd)
{
    struct arena arena = arena_with_limit(memory_bytes);
    struct elf_file supplement;
    if (open_supplement(&arena, input.debug ?: input.file, root_fd, &supplement))
        input.supplement = &supplement;
    struct bytes table;
    struct err err;
    if (!confine(memory_bytes) || !address_table_build(&arena, &input, &table, &err))
        _exit(EXIT_FAILURE);
    for (ssize_t size; table.size; table = bytes_slice(table, (size_t)size, SIZE_MAX))
        if ((size = write(out_fd, table.data, table.size)) <= 0)
            _exit(EXIT_FAILURE);
    _exit(EXIT_SUCCESS);
}

bool dwarf_child_run(struct arena *arena, const struct address_table_input *input, int root_fd,
                     struct bytes *out, struct err *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return err_set(err, ERR_IO, "cannot make a pipe: %s", strerror(errno));
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_child(*input, root_fd, arena->budget->limit_bytes - budget_used(arena->budget),
                  ends[1]);
    }
    close(ends[1]);
    struct buffer table = {arena};
    for (ssize_t size; buffer_reserve(&table, 64 * KIB) &&
                       (size = read(ends[0], table.data + table.size, 64 * KIB)) > 0;)
        table.size += (size_t)size;
    close(ends[0]);
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) != pid)
        return err_set(err, ERR_IO, "cannot run a child process: %s", strerror(errno));
    if (status != 0)
        return err_set(err, ERR_LIMIT,
                       "its DWARF is damaged, or needs more than %d s or than "
                       "--memory-limit leaves",
                       CPU_SECONDS);
    return buffer_finish(&table, out, err);
}
