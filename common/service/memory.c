#include "common/service/memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/pool.h"
#include "common/base/units.h"

#define DEFAULT_LIMIT_BYTES GIB

/* Code, libraries and stacks. */
#define PROGRAM_BYTES (20 * MIB)

/* Connections get this fraction, and as much again is left for what malloc wastes. */
#define OVERHEAD_DIVISOR 16

/* Threads contend for few heaps, and many heaps waste memory. */
#define MIN_HEAPS 2
#define BYTES_PER_HEAP (256 * MIB)

bool memory_plan(const char *text, size_t cgroup_bytes, size_t minimum_bytes,
                 struct memory_plan *out, struct err *err)
{
    size_t limit_bytes =
        cgroup_bytes ? MAX(cgroup_bytes / 5 * 4, minimum_bytes) : DEFAULT_LIMIT_BYTES;
    if (strcmp(text, "auto") != 0 && !units_parse_size(bytes_of(text), &limit_bytes, err))
        return err_wrap(err, "--memory-limit");
    if (limit_bytes < minimum_bytes)
        return err_set(err, ERR_INVALID, "--memory-limit is %s, and must be at least %s",
                       SIZE_TEXT(limit_bytes), SIZE_TEXT(minimum_bytes));
    size_t overhead_bytes = limit_bytes / OVERHEAD_DIVISOR;
    *out = (struct memory_plan){limit_bytes, overhead_bytes,
                                limit_bytes - PROGRAM_BYTES - 2 * overhead_bytes};
    return true;
}

void memory_tune(size_t limit_bytes)
{
    size_t cpus = pool_cpu_count();
    size_t heaps = MIN(cpus, limit_bytes / BYTES_PER_HEAP);
    /* Left alone, glibc gives each thread a heap that keeps its own peak, and raises these
     * thresholds to 32 and 64 MiB. Blocks past the first go straight back to the kernel. */
    mallopt(M_ARENA_MAX, (int)MAX(heaps, MIN_HEAPS));
    mallopt(M_MMAP_THRESHOLD, (int)MIN(MAX(limit_bytes / 512, 128 * KIB), 4 * MIB));
    mallopt(M_TRIM_THRESHOLD, (int)MIN(limit_bytes / 128, 16 * MIB));
    /* A huge page makes 2 MiB resident for one byte in use. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

size_t memory_resident_bytes(void)
{
    uint8_t text[128];
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, text, sizeof text);
    close(fd);
    struct bytes rest = {text, size > 0 ? (size_t)size : 0};
    bytes_split(&rest, ' ');
    int64_t pages;
    return bytes_to_i64(bytes_split(&rest, ' '), &pages) ? (size_t)pages * (size_t)getpagesize()
                                                         : 0;
}

static size_t unbudgeted_bytes(size_t budgeted_bytes)
{
    size_t resident_bytes = memory_resident_bytes();
    return resident_bytes - MIN(resident_bytes, budgeted_bytes);
}

void memory_watch(struct memory_watch *watch, size_t budgeted_bytes)
{
    size_t extra_bytes = unbudgeted_bytes(budgeted_bytes);
    watch->floor_bytes = MIN(watch->floor_bytes, extra_bytes);
    if (extra_bytes - watch->floor_bytes > MIN(watch->limit_bytes / 32, 16 * MIB)) {
        malloc_trim(0);
        watch->floor_bytes = unbudgeted_bytes(budgeted_bytes);
    }
}
