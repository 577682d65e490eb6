#include "bpf-agent/changes.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "bpf-agent/perf_event.h"
#include "common/base/reader.h"
#include "common/base/vec.h"

#define MAPPED_BYTES (RECORD_PAGE_BYTES + CHANGES_RING_BYTES)
#define MAX_ANCESTORS 64

struct ring {
    int fd;
    struct perf_event_mmap_page *page; /* NULL for a CPU that is offline. */
};

struct changes {
    struct arena arena;
    int epoll_fd;
    struct ring *rings;
    size_t ring_count;
    VEC(int) fds;
    uint8_t record[PATH_MAX + 256];
};

/* Each record ends with its time. */
static const struct perf_event_attr attributes = {
    .type = PERF_TYPE_SOFTWARE,
    .size = sizeof attributes,
    .config = PERF_COUNT_SW_DUMMY,
    .sample_type = PERF_SAMPLE_TIME,
    .sample_id_all = 1,
    .mmap = 1,
    .mmap2 = 1,
    .comm = 1,
    .comm_exec = 1,
    .task = 1,
    .use_clockid = 1,
    .clockid = CLOCK_MONOTONIC,
    .watermark = 1,
    .wakeup_watermark = 1,
};

/* The first event of a CPU has the ring, and the others write into it. */
static bool connect_to_ring(struct changes *changes, struct ring *ring, int fd, struct err *err)
{
    if (ring->page)
        return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0 ||
               err_set(err, ERR_IO, "cannot share a perf ring: %s", strerror(errno));
    void *page = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return err_set(err, ERR_DENIED,
                       "cannot map a perf ring: %s; grant CAP_IPC_LOCK or raise `ulimit -l`",
                       strerror(errno));
    *ring = (struct ring){fd, page};
    struct epoll_event wanted = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(changes->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) == 0 ||
           err_set(err, ERR_IO, "cannot watch a perf ring: %s", strerror(errno));
}

/* `who` is a thread, -1 for all, or with PERF_FLAG_PID_CGROUP a cgroup's descriptor. */
static bool watch(struct changes *changes, int who, unsigned long flags, struct err *err)
{
    struct perf_event_attr wanted = attributes;
    wanted.inherit = who >= 0 && !flags;
    for (size_t cpu = 0; cpu < changes->ring_count; cpu++) {
        int fd = perf_event_open(&wanted, who, (int)cpu, flags);
        if (fd < 0 && (errno == ENODEV || errno == ESRCH))
            continue;
        if (fd < 0)
            return perf_event_error(err);
        if (!VEC_PUSH(&changes->arena, &changes->fds, fd)) {
            close(fd);
            return arena_error(&changes->arena, err);
        }
        if (!connect_to_ring(changes, &changes->rings[cpu], fd, err))
            return false;
    }
    return true;
}

struct family {
    struct changes *changes;
    uint32_t ancestor;
    struct err *err;
};

static bool watch_thread(void *data, uint32_t tid)
{
    struct family *family = data;
    return watch(family->changes, (int)tid, 0, family->err);
}

static bool watch_if_descendant(void *data, uint32_t pid)
{
    struct family *family = data;
    uint32_t ancestor = pid;
    for (int i = 0; i < MAX_ANCESTORS && ancestor && ancestor != family->ancestor; i++)
        ancestor = proc_status_number(ancestor, "PPid:");
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%" PRIu32 "/task", pid);
    return ancestor != family->ancestor || proc_each_id(folder, watch_thread, family);
}

static bool watch_target(struct changes *changes, const struct target *target, struct err *err)
{
    struct family family = {changes, target->pid, err};
    switch (target->kind) {
    case TARGET_CHILDREN:
        return watch(changes, (int)target->pid, 0, err);
    case TARGET_PROCESS:
        return proc_each_id("/proc", watch_if_descendant, &family);
    case TARGET_CGROUP:
        if (watch(changes, target->cgroup_fd, PERF_FLAG_PID_CGROUP, err))
            return true;
        /* perf does not know the cgroup where its controller is bound to a version 1 tree. */
        return !changes->fds.count && watch(changes, -1, 0, err);
    default:
        return watch(changes, -1, 0, err);
    }
}

bool changes_open(const struct target *target, struct changes **out, struct err *err)
{
    struct changes *changes = calloc(1, sizeof *changes);
    if (!changes)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    changes->arena = arena_with_limit(16 * MIB);
    changes->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    changes->rings = ARENA_ARRAY(&changes->arena, struct ring, perf_event_cpu_count());
    changes->ring_count = changes->rings ? perf_event_cpu_count() : 0;
    if (changes->rings ? watch_target(changes, target, err) : arena_error(&changes->arena, err)) {
        *out = changes;
        return true;
    }
    changes_free(changes);
    return false;
}

void changes_free(struct changes *changes)
{
    if (!changes)
        return;
    for (size_t i = 0; i < changes->ring_count; i++)
        if (changes->rings[i].page)
            munmap(changes->rings[i].page, MAPPED_BYTES);
    VEC_EACH(fd, &changes->fds) {
        close(*fd);
    }
    if (changes->epoll_fd >= 0)
        close(changes->epoll_fd);
    arena_release(&changes->arena);
    free(changes);
}

int changes_fd(const struct changes *changes)
{
    return changes->epoll_fd;
}

void changes_acknowledge(struct changes *changes)
{
    struct epoll_event events[64];
    while (epoll_wait(changes->epoll_fd, events, COUNT_OF(events), 0) == COUNT_OF(events))
        continue;
}

static void ring_copy(const struct ring *ring, uint64_t position, void *out, size_t size)
{
    const uint8_t *data = (const uint8_t *)ring->page + RECORD_PAGE_BYTES;
    size_t offset = position % CHANGES_RING_BYTES, first = MIN(size, CHANGES_RING_BYTES - offset);
    memcpy(out, data + offset, first);
    memcpy((uint8_t *)out + first, data, size - first);
}

static bool ring_peek(const struct ring *ring, struct perf_event_header *header, uint64_t *time_ns)
{
    if (!ring->page ||
        __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE) == ring->page->data_tail)
        return false;
    ring_copy(ring, ring->page->data_tail, header, sizeof *header);
    ring_copy(ring, ring->page->data_tail + header->size - sizeof *time_ns, time_ns,
              sizeof *time_ns);
    return true;
}

static struct bytes text_at(const struct reader *r)
{
    struct bytes rest = {r->at, reader_left(r)};
    return bytes_split(&rest, '\0');
}

static bool parse_map(struct reader *r, struct proc_mapping *out)
{
    uint64_t size;
    uint32_t major, minor;
    struct bytes generation_and_flags;
    if (!reader_u64(r, &out->start) || !reader_u64(r, &size) || !reader_u64(r, &out->offset) ||
        !reader_u32(r, &major) || !reader_u32(r, &minor) || !reader_u64(r, &out->inode) ||
        !reader_take(r, 16, &generation_and_flags))
        return false;
    out->end = out->start + size;
    out->device = makedev(major, minor);
    out->path = text_at(r);
    return true;
}

/* False for what is of no interest, such as a new thread. */
static bool parse(const struct perf_event_header *header, struct bytes body, struct change *out)
{
    struct reader r = reader_of(body);
    uint32_t second, tid;
    *out = (struct change){CHANGE_LOST};
    if (header->type == PERF_RECORD_LOST)
        return true;
    if (!reader_u32(&r, &out->pid) || !reader_u32(&r, &second) || !out->pid)
        return false;
    switch (header->type) {
    case PERF_RECORD_MMAP2:
        out->kind = CHANGE_MAP;
        return parse_map(&r, &out->mapping);
    case PERF_RECORD_COMM:
        out->kind = header->misc & PERF_RECORD_MISC_COMM_EXEC ? CHANGE_EXEC : CHANGE_RENAME;
        out->name = text_at(&r);
        return second == out->pid;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        out->kind = header->type == PERF_RECORD_FORK ? CHANGE_FORK : CHANGE_EXIT;
        out->parent_pid = second;
        return reader_u32(&r, &tid) && tid == out->pid;
    default:
        return false;
    }
}

bool changes_next(struct changes *changes, uint64_t until_ns, struct change *out)
{
    for (;;) {
        struct ring *oldest = NULL;
        struct perf_event_header header = {0};
        uint64_t oldest_ns = until_ns;
        for (size_t i = 0; i < changes->ring_count; i++) {
            struct perf_event_header candidate;
            uint64_t time_ns;
            if (ring_peek(&changes->rings[i], &candidate, &time_ns) && time_ns <= oldest_ns) {
                oldest = &changes->rings[i];
                oldest_ns = time_ns;
                header = candidate;
            }
        }
        if (!oldest)
            return false;
        uint64_t tail = oldest->page->data_tail;
        size_t size = MIN(header.size, sizeof changes->record);
        ring_copy(oldest, tail, changes->record, size);
        __atomic_store_n(&oldest->page->data_tail, tail + header.size, __ATOMIC_RELEASE);
        struct bytes record = {changes->record, size};
        if (parse(&header, bytes_slice(record, sizeof header, size), out))
            return true;
    }
}
