#include "bpf-agent/process_table.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bpf-agent/labels.h"
#include "bpf-agent/shared_text.h"
#include "common/base/clock.h"

#define REREAD_NS NS_PER_SECOND
#define MAX_CGROUPS_BYTES 4096
#define MAX_ENVIRONMENT_BYTES (64 * KIB)
#define MAX_COMMAND_LINE_BYTES 1024
/* An exit may have been missed, so every so many sweeps all processes are looked for. */
#define FULL_SWEEP_EVERY 30
/* A program that is run again and again stays open between its runs. */
#define BINARY_SWEEP_EVERY 10

static void set_text(struct process *process, const char **text, struct bytes value)
{
    if (!value.size || bytes_equal(bytes_of(*text), value))
        return;
    shared_text_drop(process->table->budget, *text);
    *text = shared_text_new(process->table->budget, value);
}

static void set_name(struct process *process, struct bytes name)
{
    snprintf(process->facts.name, sizeof process->facts.name, "%.*s", BYTES_ARG(name));
}

static void process_free(struct process *process)
{
    struct process_table *table = process->table;
    table->on_end(table->data, process);
    keyed_remove(&table->processes, &process->entry);
    process_clear_mappings(process);
    shared_text_drop(table->budget, process->facts.executable);
    shared_text_drop(table->budget, process->facts.cgroups);
    shared_text_drop(table->budget, process->facts.command_line);
    shared_text_drop(table->budget, process->facts.environment);
    if (process->memory_fd >= 0)
        close(process->memory_fd);
    budget_give(table->budget, sizeof *process);
    free(process);
}

/* It replaces whatever had the PID. */
static struct process *process_new(struct process_table *table, uint32_t pid)
{
    struct process *process = keyed_find(&table->processes, pid);
    if (process)
        process_free(process);
    if (!budget_take(table->budget, sizeof *process))
        return NULL;
    process = malloc(sizeof *process);
    if (process)
        *process = (struct process){
            .facts = {.pid = pid,
                      .executable = "",
                      .cgroups = "",
                      .command_line = "",
                      .environment = ""},
            .table = table,
            .serial = ++table->serial,
            .live_id = pid,
            .memory_fd = -1,
        };
    if (process && keyed_add(&table->processes, &process->entry, pid))
        return process;
    budget_give(table->budget, sizeof *process);
    free(process);
    return NULL;
}

static void read_cgroups(struct process *process)
{
    uint8_t space[MAX_CGROUPS_BYTES];
    set_text(process, &process->facts.cgroups,
             proc_read(process->live_id, "cgroup", space, sizeof space));
}

/* Once, since some programs later write their title over it. */
static void read_environment(struct process *process)
{
    uint8_t space[MAX_ENVIRONMENT_BYTES];
    struct bytes text = proc_read(process->live_id, "environ", space, sizeof space);
    if (!text.size)
        return;
    process->environment_read = true;
    shared_text_drop(process->table->budget, process->facts.environment);
    process->facts.environment = "";
    set_text(process, &process->facts.environment, labels_filter_environment(space, text.size));
}

void process_table_refresh(struct process *process)
{
    uint8_t space[MAX_COMMAND_LINE_BYTES];
    struct bytes text = proc_read(process->live_id, "cmdline", space, sizeof space);
    for (size_t i = 0; i < text.size; i++)
        space[i] = space[i] ?: ' ';
    set_text(process, &process->facts.command_line, bytes_trim(text));
    /* One that is exiting has no command line, and version 1 shows it in the root cgroups. */
    if (text.size || !*process->facts.cgroups)
        read_cgroups(process);
    if (text.size && !process->environment_read)
        read_environment(process);
}

static struct bytes read_link(const struct process *process, const char *name, char space[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/%" PRIu32 "/%s", process->live_id, name);
    ssize_t size = readlink(link, space, PATH_MAX);
    return (struct bytes){(uint8_t *)space, size > 0 ? (size_t)size : 0};
}

/* /proc gives paths from the agent's root, which for a process in a chroot is not its own. */
static struct bytes within_root(struct bytes path, struct bytes root)
{
    struct bytes rest = bytes_slice(path, root.size, SIZE_MAX);
    return bytes_has_prefix(path, root) && bytes_has_prefix(rest, BYTES("/")) ? rest : path;
}

struct map_reading {
    struct process *process;
    struct bytes root;
};

/* A file that is open already stays so: it may have been deleted since. */
static void take_mapping(void *data, const struct proc_mapping *listed)
{
    const struct map_reading *reading = data;
    struct process *process = reading->process;
    struct proc_mapping added = *listed;
    added.path = within_root(added.path, reading->root);
    const struct mapping *old = process_mapping(process, added.start);
    if (!old || !old->binary || old->end < added.end || old->inode != added.inode ||
        old->start - old->offset != added.start - added.offset)
        process_add_mapping(process, &added);
}

static void read_mappings(struct process *process)
{
    if (process->mapping_count + 2 > PROCESS_MAX_MAPPINGS)
        process_clear_mappings(process); /* The kernel does not report what is unmapped. */
    char root[PATH_MAX], executable[PATH_MAX];
    struct map_reading reading = {process, read_link(process, "root", root)};
    proc_each_code_mapping(process->live_id, take_mapping, &reading);
    if (!*process->facts.executable)
        set_text(
            process, &process->facts.executable,
            within_root(proc_without_deleted(read_link(process, "exe", executable)), reading.root));
    process->stale = false;
}

static struct process *read_process(struct process_table *table, uint32_t pid, uint32_t tid)
{
    struct process *process = process_new(table, pid);
    if (!process)
        return NULL;
    read_mappings(process);
    if (!process->mapping_count && tid != pid) {
        process->live_id = tid;
        process->exited = true;
        read_mappings(process);
    }
    process->facts.parent_pid = proc_status_number(pid, "PPid:");
    uint8_t space[2 * sizeof process->facts.name];
    set_name(process, bytes_trim(proc_read(pid, "comm", space, sizeof space)));
    read_cgroups(process);
    return process;
}

static void apply_fork(struct process_table *table, const struct change *change)
{
    struct process *parent = keyed_find(&table->processes, change->parent_pid);
    if (!parent && change->parent_pid)
        parent = read_process(table, change->parent_pid, change->parent_pid);
    struct process *child =
        change->pid != change->parent_pid ? process_new(table, change->pid) : NULL;
    if (!child)
        return;
    child->facts.parent_pid = change->parent_pid;
    child->stale = !parent || parent->stale || !parent->mapping_count;
    if (!parent)
        return;
    memcpy(child->facts.name, parent->facts.name, sizeof child->facts.name);
    child->facts.executable = shared_text_hold(parent->facts.executable);
    child->facts.cgroups = shared_text_hold(parent->facts.cgroups);
    child->facts.command_line = shared_text_hold(parent->facts.command_line);
    child->facts.environment = shared_text_hold(parent->facts.environment);
    child->environment_read = parent->environment_read;
    process_copy_mappings(child, parent);
}

static void apply_exec(struct process_table *table, const struct change *change)
{
    const struct process *old = keyed_find(&table->processes, change->pid);
    uint32_t parent_pid = old ? old->facts.parent_pid : proc_status_number(change->pid, "PPid:");
    const char *cgroups = old ? shared_text_hold(old->facts.cgroups) : "";
    /* The best guess, if it ends before its own is read. */
    const char *environment = old ? shared_text_hold(old->facts.environment) : "";
    struct process *process = process_new(table, change->pid);
    if (!process) {
        shared_text_drop(table->budget, cgroups);
        shared_text_drop(table->budget, environment);
        return;
    }
    process->facts.parent_pid = parent_pid;
    process->facts.cgroups = cgroups;
    process->facts.environment = environment;
    set_name(process, change->name);
    process_table_refresh(process);
}

static void apply_map(struct process *process, const struct proc_mapping *added)
{
    struct mapping *mapping = process_add_mapping(process, added);
    if (!mapping || !mapping->inode)
        return;
    /* The kernel maps the executable before its loader. */
    if (!*process->facts.executable)
        process->facts.executable = shared_text_hold(mapping->path);
    /* Half of the room is kept for files that turn out to have samples. */
    const struct binaries *binaries = &process->table->binaries;
    if (binaries->table.count < binaries->max_count / 2)
        process_open_mapping(process, mapping);
}

void process_table_apply(struct process_table *table, const struct change *change)
{
    struct process *process = keyed_find(&table->processes, change->pid);
    switch (change->kind) {
    case CHANGE_FORK:
        apply_fork(table, change);
        break;
    case CHANGE_EXEC:
        apply_exec(table, change);
        break;
    case CHANGE_RENAME:
        if (process)
            set_name(process, change->name);
        break;
    case CHANGE_MAP:
        if (process)
            apply_map(process, &change->mapping);
        break;
    case CHANGE_EXIT:
        if (process) {
            process->exited = true;
            process->idle_sweeps = 0;
        }
        break;
    case CHANGE_LOST:
        KEYED_EACH(struct process, each, &table->processes) {
            each->stale = true;
        }
        break;
    }
}

struct process *process_table_find(struct process_table *table, const struct sample_record *sample)
{
    struct process *process = keyed_find(&table->processes, sample->pid);
    /* In the middle of an exec, the image may be the old one or the new. */
    bool has_image = !(sample->flags & RECORD_KERNEL_ONLY) || sample->flags & RECORD_KERNEL_THREAD;
    if (!process || (has_image && process->image && process->image != sample->image) ||
        (has_image && !process->image && process->stale && !proc_is_gone(sample->pid)))
        process = read_process(table, sample->pid, sample->tid);
    if (!process)
        return NULL;
    if (process->exited && sample->tid != sample->pid)
        process->live_id = sample->tid;
    if (has_image)
        process->image = sample->image;
    if (process->stale)
        read_mappings(process);
    if (!*process->facts.name)
        set_name(process, bytes_of(sample->thread_name));
    process->facts.kernel_thread = sample->flags & RECORD_KERNEL_THREAD;
    process->idle_sweeps = 0;
    return process;
}

bool process_table_reread(struct process *process, int64_t now_ns)
{
    if (now_ns < process->reread_after_ns)
        return false;
    /* A process with very many mappings takes long to read, and is then read less often. */
    int64_t started_ns = clock_monotonic_ns();
    read_mappings(process);
    process->reread_after_ns = now_ns + MAX(REREAD_NS, 1000 * (clock_monotonic_ns() - started_ns));
    return true;
}

/* A file may have failed to open only because descriptors or memory were short. */
static void retry_mappings(struct process *process)
{
    for (size_t i = 0; i < process->mapping_count; i++)
        if (!process->mappings[i].binary)
            process->mappings[i].state = MAPPING_UNOPENED;
}

void process_table_sweep(struct process_table *table)
{
    bool full = ++table->sweeps % FULL_SWEEP_EVERY == 0;
    bool short_of_memory = budget_used(table->budget) > table->budget->limit_bytes / 4 * 3;
    KEYED_EACH(struct process, process, &table->processes) {
        /* Samples and changes of the last moments may still be on their way. */
        if (process->idle_sweeps++ > 0 &&
            (short_of_memory || ((process->exited || full) && proc_is_gone(process->facts.pid))))
            process_free(process);
        else if (full)
            retry_mappings(process);
    }
    if (short_of_memory || table->sweeps % BINARY_SWEEP_EVERY == 0)
        binaries_sweep(&table->binaries);
}

void process_table_release(struct process_table *table)
{
    KEYED_EACH(struct process, process, &table->processes) {
        process_free(process);
    }
    binaries_release(&table->binaries);
}
