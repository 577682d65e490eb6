/* process.h: what is known of one profiled process, from one exec to the next. Only the sampling
 * thread uses it. process_table.h keeps it up to date. */
#pragma once

#include "bpf-agent/binary.h"
#include "bpf-agent/proc.h"

#define PROCESS_MAX_MAPPINGS 8192
#define PROCESS_MAX_RUNTIMES 4

struct process_table;

/* Executable memory. */
struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;   /* 0 for anonymous memory and the vDSO. */
    const char *path; /* Empty for anonymous memory. It lasts as long as the mapping. */

    /* Set by process_binary(). */
    struct binary *binary;
    uint64_t bias; /* An address in the process, less this, is an address in the ELF file. */
    enum {
        MAPPING_UNOPENED,
        MAPPING_OPENED,
        MAPPING_READY,
        MAPPING_UNREADABLE
    } state;
};

/* Texts are the process's own: any bytes but NUL. Each is "" if unknown. */
struct process_facts {
    uint32_t pid;
    uint32_t parent_pid;
    bool kernel_thread;
    char name[16];            /* "comm" */
    const char *executable;   /* A path in its own root. */
    const char *cgroups;      /* The text of /proc/PID/cgroup. */
    const char *command_line; /* Its first KiB, with a space between arguments. */
    const char *environment;  /* Only what labels_filter_environment() keeps. */
};

struct runtime_use {
    uint32_t slot;
    void *state;
};

struct process {
    struct keyed_entry entry;
    struct process_facts facts;
    struct mapping *mappings; /* By address. They move when the process maps more. */
    size_t mapping_count;
    uint64_t mapped_files; /* Grows whenever it maps a file. */

    /* The rest belongs to the agent's own modules. */
    struct process_table *table;
    size_t mapping_capacity;
    uint64_t serial; /* Never used again. */
    uint64_t image;  /* As in its samples. 0 before the first. */
    int64_t reread_after_ns;
    uint32_t live_id; /* A thread whose folder in /proc still works. */
    int memory_fd;
    bool stale; /* Changes to it may have been missed. */
    bool environment_read;
    bool exited;
    uint32_t idle_sweeps;

    struct runtime_use runtimes[PROCESS_MAX_RUNTIMES];
    size_t runtime_count;
    uint32_t runtimes_settled; /* A bit for each slot that is not asked again. */
    uint32_t runtimes_waiting;
    uint64_t runtimes_asked_files;
    int64_t runtimes_retry_ns;
    int64_t runtimes_pause_ns;
    bool has_bpf_entry;
    uint32_t capturing_slot;
    uint32_t loose_stack_bytes;
};

/* NULL if no code is known there. */
struct mapping *process_mapping(const struct process *process, uint64_t address);

/* The mapping's file, opened and loaded, or NULL. Sets mapping->bias. */
struct binary *process_binary(struct process *process, struct mapping *mapping);

/* The same for its executable. */
struct binary *process_executable(struct process *process);

/* Exactly `size` bytes of the process's memory as it is now, which may be anything. False once it
 * has ended or called exec. */
bool process_read(struct process *process, uint64_t address, void *out, size_t size) MUST_USE;

/* A regular file in the process's root, opened safely, or -1. The caller closes it. */
int process_open_file(const struct process *process, const char *path);

/* Its PID in its own namespace, or 0 if it has ended. */
uint32_t process_inner_pid(const struct process *process);

/* For process_table.c. The new mapping replaces what it overlaps. NULL if there is no room. */
struct mapping *process_add_mapping(struct process *process, const struct proc_mapping *added);
void process_copy_mappings(struct process *process, const struct process *parent);
void process_clear_mappings(struct process *process);

/* Takes hold of the mapping's file while that is still possible, and reads nothing. */
void process_open_mapping(struct process *process, struct mapping *mapping);
