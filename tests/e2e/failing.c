/* Linked into a copy of `flarestack`, this makes its allocations and writes fail one at a time.
 *
 * The test and the process share the file $FAILING_CONTROL. While `round` is not 0, the first call
 * that has never been failed is failed, and nothing else in that round. A call is known by its
 * stack and by how often that stack has come up in the round, so threads may interleave as they
 * like. mk/overload.mk sends the calls here, libraft's included. */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/base/arena.h"
#include "common/base/hash.h"

#define MAX_FRAMES 16
#define SITE_SLOTS 32768

struct site {
    uint64_t stack;
    uint32_t round;
    uint32_t seen_count; /* In that round. */
    uint32_t failed_count;
};

/* test_failing.py knows the part before `sites`, which are here so that they outlive a restart. */
struct control {
    _Atomic uint32_t round;
    uint32_t per_stack; /* How many of one stack's calls get their turn. */
    uint32_t persists;  /* The chosen stack keeps failing until the round ends. */
    uint32_t fired_round;
    char fired_name[32];
    uint64_t fired_frames[MAX_FRAMES];
    uint64_t fired_stack;
    struct site sites[SITE_SLOTS];
};

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chose them.
extern const char __executable_start[];
extern const char etext[];

static struct control *control;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uintptr_t stack_end(void)
{
    static _Thread_local uintptr_t end;
    pthread_attr_t attributes;
    if (!end && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *start;
        size_t size;
        pthread_attr_getstack(&attributes, &start, &size);
        pthread_attr_destroy(&attributes);
        end = (uintptr_t)start + size;
    }
    return end;
}

/* Return addresses as offsets in the executable. Libraries keep no frame pointers, so the walk
 * ends at the first of their frames. */
__attribute__((no_sanitize("address", "undefined"))) static void walk(uint64_t frames[MAX_FRAMES])
{
    const uintptr_t *frame = __builtin_frame_address(0);
    for (size_t i = 0; i < MAX_FRAMES; i++) {
        if (frame[1] < (uintptr_t)__executable_start || frame[1] >= (uintptr_t)etext)
            return;
        frames[i] = frame[1] - (uintptr_t)__executable_start;
        if (frame[0] <= (uintptr_t)frame || frame[0] + 2 * sizeof *frame > stack_end())
            return;
        frame = (const uintptr_t *)frame[0];
    }
}

static struct site *site_of(uint64_t stack)
{
    for (size_t i = 0; i < SITE_SLOTS; i++) {
        struct site *site = &control->sites[(stack + i) % SITE_SLOTS];
        if (!site->stack)
            site->stack = stack;
        if (site->stack == stack)
            return site;
    }
    abort();
}

static bool choose(const char *name, const uint64_t frames[MAX_FRAMES], uint32_t round)
{
    uint64_t stack = hash_bytes((struct bytes){(const uint8_t *)frames, MAX_FRAMES * 8ul}, 0) | 1;
    if (control->fired_round == round)
        return control->persists && control->fired_stack == stack;
    struct site *site = site_of(stack);
    site->seen_count = site->round == round ? site->seen_count + 1 : 1;
    site->round = round;
    if (site->seen_count <= site->failed_count || site->failed_count >= control->per_stack)
        return false;
    site->failed_count++;
    snprintf(control->fired_name, sizeof control->fired_name, "%s", name);
    memcpy(control->fired_frames, frames, sizeof control->fired_frames);
    control->fired_stack = stack;
    control->fired_round = round;
    return true;
}

static bool is_due(const char *name, int cause)
{
    uint32_t round = control ? control->round : 0;
    if (!round)
        return false;
    uint64_t frames[MAX_FRAMES] = {0};
    walk(frames);
    pthread_mutex_lock(&lock);
    bool due = choose(name, frames, round);
    pthread_mutex_unlock(&lock);
    if (due)
        errno = cause;
    return due;
}

#define WRAP(type, name, parameters, arguments, condition, cause, failure) \
    type __real_##name parameters;                                         \
    type __wrap_##name parameters                                          \
    {                                                                      \
        if ((condition) && is_due(#name, cause))                           \
            return failure;                                                \
        return __real_##name arguments;                                    \
    }

#define WRAP_MEMORY(name, parameters, arguments) \
    WRAP(void *, name, parameters, arguments, true, ENOMEM, NULL)

WRAP_MEMORY(malloc, (size_t size), (size))
WRAP_MEMORY(calloc, (size_t count, size_t size), (count, size))
WRAP_MEMORY(realloc, (void *old, size_t size), (old, size))
WRAP_MEMORY(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP_MEMORY(strdup, (const char *text), (text))
WRAP_MEMORY(ZSTD_createCCtx, (void), ())
WRAP_MEMORY(ZSTD_createDCtx, (void), ())
WRAP_MEMORY(libdeflate_alloc_decompressor, (void), ())

/* Small allocations share a block, so failing malloc alone would reach few of their callers. */
#define WRAP_ARENA(type, name, parameters, arguments)     \
    type __real_##name parameters;                        \
    type __wrap_##name parameters                         \
    {                                                     \
        arena_fail_after(is_due(#name, ENOMEM) ? 0 : -1); \
        type result = __real_##name arguments;            \
        arena_fail_after(-1);                             \
        return result;                                    \
    }

WRAP_ARENA(void *, arena_alloc, (struct arena * arena, size_t size), (arena, size))
WRAP_ARENA(void *, arena_array, (struct arena * arena, size_t count, size_t size),
           (arena, count, size))
WRAP_ARENA(void *, arena_grow, (struct arena * arena, void *old, size_t old_size, size_t new_size),
           (arena, old, old_size, new_size))
WRAP_ARENA(bool, arena_copy, (struct arena * arena, struct bytes from, struct bytes *out),
           (arena, from, out))
WRAP_ARENA(char *, arena_string, (struct arena * arena, struct bytes from), (arena, from))

static bool is_stored_file(int fd)
{
    struct stat status;
    return fd > STDERR_FILENO && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

/* A failed write leaves a part of its data behind, as on a disk that fills. */
static ssize_t write_half(int fd, const struct iovec *part)
{
    ssize_t ignored = pwrite(fd, part->iov_base, part->iov_len / 2, lseek(fd, 0, SEEK_CUR));
    (void)ignored;
    errno = ENOSPC;
    return -1;
}

WRAP(ssize_t, writev, (int fd, const struct iovec *parts, int count), (fd, parts, count),
     is_stored_file(fd), ENOSPC, write_half(fd, parts))
WRAP(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), is_stored_file(fd),
     ENOSPC, write_half(fd, &(struct iovec){(void *)data, size}))
WRAP(int, fsync, (int fd), (fd), true, EIO, -1)
WRAP(int, mkdirat, (int at, const char *path, mode_t mode), (at, path, mode), true, ENOSPC, -1)
WRAP(int, renameat, (int from_at, const char *from, int to_at, const char *to),
     (from_at, from, to_at, to), true, EIO, -1)
WRAP(int, openat, (int at, const char *path, int flags, mode_t mode), (at, path, flags, mode), true,
     EMFILE, -1)

/* libraft submits a write of its log, which may be refused, and later collects how it went. */
long __real_syscall(long number, long a, long b, long c, long d, long e, long f);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_io_submit && is_due("io_submit", EIO))
        return -1;
    long result = __real_syscall(number, a, b, c, d, e, f);
    if (number == SYS_io_getevents && result > 0 && is_due("io_getevents", EIO))
        ((struct io_event *)d)->res = -EIO;
    return result;
}

/* A process that stops on purpose would otherwise take the evidence of earlier leaks with it. */
void __real__exit(int status);
void __wrap__exit(int status)
{
    __lsan_do_recoverable_leak_check();
    __real__exit(status);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static sqlite3_mem_methods sqlite_memory;

static void *sqlite_allocate(int size)
{
    return is_due("sqlite3_malloc", ENOMEM) ? NULL : sqlite_memory.xMalloc(size);
}

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("FAILING_CONTROL");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0 || ftruncate(fd, sizeof *control) != 0)
        abort();
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);

    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
    sqlite3_mem_methods failing = sqlite_memory;
    failing.xMalloc = sqlite_allocate;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &failing);
}
