#include "bpf-agent/target.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bpf-agent/proc.h"

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127

static bool open_cgroup(const char *path, struct target *target, struct err *err)
{
    static const char *const prefixes[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s", prefixes[i], path);
        int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct statfs system;
        if (fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC) {
            target->kind = TARGET_CGROUP;
            target->cgroup_fd = fd;
            return true;
        }
        if (fd >= 0)
            close(fd);
    }
    return err_set(err, ERR_NOT_FOUND,
                   "--cgroup: %s is not a cgroup of version 2; give its folder, or the path that "
                   "follows \"0::\" in /proc/PID/cgroup",
                   path);
}

static bool open_process(int64_t pid, struct target *target, struct err *err)
{
    /* A thread stands for its process. */
    target->pid = pid <= INT_MAX ? proc_status_number((uint32_t)pid, "Tgid:") : 0;
    if (target->pid)
        target->pid_fd = (int)syscall(SYS_pidfd_open, target->pid, 0);
    target->kind = TARGET_PROCESS;
    return target->pid_fd >= 0 ||
           err_set(err, ERR_NOT_FOUND, "--pid: there is no process %" PRId64, pid);
}

/* Tells the agent why exec failed. When it succeeds, the socket closes. */
static void __attribute__((noreturn)) run_when_released(int fd, char *const *command)
{
    char go;
    if (read(fd, &go, 1) == 1) {
        /* Capabilities that were given to the agent are not the command's. */
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
        execvp(command[0], command);
        int reason = errno;
        send(fd, &reason, sizeof reason, MSG_NOSIGNAL);
    }
    _exit(STATUS_NOT_FOUND);
}

static bool fork_command(char *const *command, struct target *target, struct err *err)
{
    int ends[2];
    /* Orphans then stay the agent's descendants, and so stay in the profile. */
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return err_set(err, ERR_IO, "cannot prepare the command: %s", strerror(errno));
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        run_when_released(ends[1], command);
    }
    close(ends[1]);
    target->release_fd = ends[0];
    if (pid < 0)
        return err_set(err, ERR_IO, "cannot start the command: %s", strerror(errno));
    /* If it was ignored, the command's status would be thrown away. */
    signal(SIGCHLD, SIG_DFL);
    target->kind = TARGET_CHILDREN;
    target->pid = (uint32_t)pid;
    target->pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    return true;
}

bool target_open(int64_t pid, const char *cgroup, char *const *command, struct target *out,
                 struct err *err)
{
    *out = (struct target){TARGET_HOST, .cgroup_fd = -1, .pid_fd = -1, .release_fd = -1};
    if ((pid >= 0) + (cgroup != NULL) + (command != NULL) > 1)
        return err_set(err, ERR_INVALID, "give only one of --pid, --cgroup and a command");
    if (pid >= 0)
        return open_process(pid, out, err);
    if (cgroup)
        return open_cgroup(cgroup, out, err);
    return !command || fork_command(command, out, err);
}

bool target_release(struct target *target, struct err *err)
{
    if (target->release_fd < 0)
        return true;
    int reason = 0;
    if (send(target->release_fd, "", 1, MSG_NOSIGNAL) != 1 ||
        recv(target->release_fd, &reason, sizeof reason, MSG_WAITALL) < 0)
        reason = errno;
    close(target->release_fd);
    target->release_fd = -1;
    if (!reason)
        return true;
    target->exit_status = reason == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    return err_set(err, ERR_INVALID, "cannot run the command: %s", strerror(reason));
}

bool target_has_ended(struct target *target)
{
    if (target->kind == TARGET_PROCESS)
        return poll(&(struct pollfd){target->pid_fd, POLLIN}, 1, 0) > 0;
    int status;
    for (pid_t pid; target->kind == TARGET_CHILDREN && (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if ((uint32_t)pid == target->pid) {
            target->ended = true;
            target->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        }
    }
    return target->ended;
}

bool target_signal(const struct target *target, int signal)
{
    return target->kind == TARGET_CHILDREN && !target->ended &&
           kill((pid_t)target->pid, signal) == 0;
}

void target_close(struct target *target)
{
    int *fds[] = {&target->cgroup_fd, &target->pid_fd, &target->release_fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        if (*fds[i] >= 0)
            close(*fds[i]);
        *fds[i] = -1;
    }
}
