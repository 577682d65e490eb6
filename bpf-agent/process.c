#include "bpf-agent/process.h"

#include <stdlib.h>
#include <unistd.h>

#include "bpf-agent/process_table.h"
#include "bpf-agent/shared_text.h"

/* The first mapping that ends after the address. */
static size_t position_of(const struct process *process, uint64_t address)
{
    size_t low = 0, high = process->mapping_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (process->mappings[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct mapping *process_mapping(const struct process *process, uint64_t address)
{
    size_t at = position_of(process, address);
    return at < process->mapping_count && process->mappings[at].start <= address
               ? &process->mappings[at]
               : NULL;
}

static bool reserve(struct process *process, size_t count)
{
    if (count <= process->mapping_capacity)
        return true;
    size_t capacity = MIN(count + count / 2 + 4, PROCESS_MAX_MAPPINGS);
    size_t more_bytes = (capacity - process->mapping_capacity) * sizeof(struct mapping);
    if (count > capacity || !budget_take(process->table->budget, more_bytes))
        return false;
    struct mapping *grown = realloc(process->mappings, capacity * sizeof *grown);
    if (!grown) {
        budget_give(process->table->budget, more_bytes);
        return false;
    }
    process->mappings = grown;
    process->mapping_capacity = capacity;
    return true;
}

static struct mapping hold(const struct mapping *mapping)
{
    shared_text_hold(mapping->path);
    binary_hold(mapping->binary);
    return *mapping;
}

static void drop(struct process *process, struct mapping *mapping)
{
    shared_text_drop(process->table->budget, mapping->path);
    binary_drop(mapping->binary);
}

static bool is_anonymous(const struct mapping *mapping)
{
    return !mapping->inode && !*mapping->path;
}

static struct mapping mapping_of(struct process *process, const struct proc_mapping *added)
{
    struct bytes path = proc_without_deleted(added->path);
    if (!added->inode && !bytes_equal(path, BYTES("[vdso]")))
        path.size = 0;
    return (struct mapping){added->start,  added->end,
                            added->offset, added->device,
                            added->inode,  shared_text_new(process->table->budget, path)};
}

struct mapping *process_add_mapping(struct process *process, const struct proc_mapping *added)
{
    /* The kernel reports a mapping again when its protection changes. */
    struct mapping *old = process_mapping(process, added->start);
    if (old && !added->inode && is_anonymous(old) && added->end <= old->end &&
        !bytes_equal(added->path, BYTES("[vdso]")))
        return old;
    if (added->start >= added->end || !reserve(process, process->mapping_count + 2))
        return NULL;
    struct mapping *all = process->mappings, fresh = mapping_of(process, added);
    size_t first = position_of(process, fresh.start), end = first;
    while (end < process->mapping_count && all[end].start < fresh.end)
        end++;
    /* A compiler's many small pieces of code make one. */
    if (is_anonymous(&fresh) && first && is_anonymous(&all[first - 1]) &&
        all[first - 1].end == fresh.start)
        fresh.start = all[--first].start;

    struct mapping pieces[3];
    size_t count = 0;
    if (first < end && all[first].start < fresh.start) {
        pieces[count] = hold(&all[first]);
        pieces[count++].end = fresh.start;
    }
    size_t fresh_at = first + count;
    pieces[count++] = fresh;
    if (first < end && all[end - 1].end > fresh.end) {
        pieces[count] = hold(&all[end - 1]);
        pieces[count].offset += fresh.end - pieces[count].start;
        pieces[count++].start = fresh.end;
    }
    for (size_t i = first; i < end; i++)
        drop(process, &all[i]);
    memmove(all + first + count, all + end, (process->mapping_count - end) * sizeof *all);
    memcpy(all + first, pieces, count * sizeof *all);
    process->mapping_count += count - (end - first);
    process->mapped_files += fresh.inode != 0;
    return &all[fresh_at];
}

void process_copy_mappings(struct process *process, const struct process *parent)
{
    if (!reserve(process, parent->mapping_count))
        return;
    for (size_t i = 0; i < parent->mapping_count; i++)
        process->mappings[i] = hold(&parent->mappings[i]);
    process->mapping_count = parent->mapping_count;
    process->mapped_files++;
}

void process_clear_mappings(struct process *process)
{
    for (size_t i = 0; i < process->mapping_count; i++)
        drop(process, &process->mappings[i]);
    budget_give(process->table->budget, process->mapping_capacity * sizeof(struct mapping));
    free(process->mappings);
    process->mappings = NULL;
    process->mapping_count = process->mapping_capacity = 0;
}

/* A short-lived process's parent may be gone too. */
static uint32_t living_ancestor(const struct process *process)
{
    uint32_t pid = process->facts.parent_pid;
    for (int i = 0; i < 16; i++) {
        const struct process *parent = keyed_find(&process->table->processes, pid);
        if (!parent || (!parent->exited && !proc_is_gone(pid)))
            break;
        pid = parent->facts.parent_pid;
    }
    return pid;
}

void process_open_mapping(struct process *process, struct mapping *mapping)
{
    struct binaries *binaries = &process->table->binaries;
    struct mapped_file file = {process->live_id, process->facts.parent_pid, mapping->start,
                               mapping->end,     mapping->device,           mapping->inode,
                               mapping->path};
    if (!mapping->inode) {
        mapping->binary = *mapping->path ? binaries_vdso(binaries) : NULL;
    } else if (!(mapping->binary = binaries_open(binaries, &file))) {
        file.parent_pid = living_ancestor(process);
        if (file.parent_pid != process->facts.parent_pid)
            mapping->binary = binaries_open(binaries, &file);
    }
    if (mapping->binary)
        mapping->state = MAPPING_OPENED;
}

struct binary *process_binary(struct process *process, struct mapping *mapping)
{
    if (mapping->state == MAPPING_UNOPENED)
        process_open_mapping(process, mapping);
    if (mapping->state == MAPPING_UNOPENED)
        mapping->state = MAPPING_UNREADABLE;
    if (mapping->state == MAPPING_OPENED && binary_load(mapping->binary))
        mapping->state =
            elf_load_bias(&mapping->binary->elf, mapping->start, mapping->end - mapping->start,
                          mapping->offset, &mapping->bias)
                ? MAPPING_READY
                : MAPPING_UNREADABLE;
    return mapping->state == MAPPING_READY ? mapping->binary : NULL;
}

struct binary *process_executable(struct process *process)
{
    for (size_t i = 0; i < process->mapping_count; i++) {
        struct mapping *mapping = &process->mappings[i];
        if (mapping->inode && strcmp(mapping->path, process->facts.executable) == 0)
            return process_binary(process, mapping);
    }
    return NULL;
}

/* Unlike process_vm_readv(), this stays with one address space, whatever becomes of the PID, and
 * does not wait for a userfaultfd. */
bool process_read(struct process *process, uint64_t address, void *out, size_t size)
{
    if (process->memory_fd < 0)
        process->memory_fd = proc_open(process->live_id, "mem");
    return address <= INT64_MAX &&
           pread(process->memory_fd, out, size, (off_t)address) == (ssize_t)size;
}

int process_open_file(const struct process *process, const char *path)
{
    int root_fd = mapped_file_root(process->live_id);
    if (root_fd < 0)
        return -1;
    int fd = mapped_file_open_in(root_fd, path);
    close(root_fd);
    return fd;
}

uint32_t process_inner_pid(const struct process *process)
{
    return proc_status_number(process->live_id, "NStgid:");
}
