/* target.h: what is profiled: the host, a cgroup, a process, or a command that the agent runs. */
#pragma once

#include "bpf-agent/bpf/record.h"
#include "common/base/bytes.h"
#include "common/base/err.h"

struct target {
    enum target_kind kind;
    uint32_t pid;  /* The process, or the command's. */
    int cgroup_fd; /* Each descriptor is -1 where it does not apply. */
    int pid_fd;
    int release_fd;
    bool ended;
    int exit_status; /* The command's, as a shell would give it. */
};

/* At most one of the three is given. A command is forked, but waits for target_release(); call
 * this before any thread starts. `cgroup` is a folder, or a path as in /proc/PID/cgroup. */
bool target_open(int64_t pid, const char *cgroup, char *const *command, struct target *out,
                 struct err *err) MUST_USE;

/* Lets the command run. Fails, with exit_status 126 or 127, if it cannot be started. */
bool target_release(struct target *target, struct err *err) MUST_USE;

/* Whether the process or command is over. It also reaps the orphans that a command leaves. */
bool target_has_ended(struct target *target);

/* Passes a signal on to a command that is still running. False if that was not done. */
bool target_signal(const struct target *target, int signal);

/* A command that was never released does not run. One that is running is left to run. */
void target_close(struct target *target);
