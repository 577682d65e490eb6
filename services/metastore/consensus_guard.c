/* Two failures that libraft 0.22.1 does not survive: it goes on without memory that it was refused,
 * and it retries a failed write of its log with the wrong object. Either leaves its state
 * undefined, so the process stops first. Nothing that was acknowledged is lost by that.
 *
 * The writes come here through the linker's --wrap; see LIBS in mk/config.mk. */
#include <errno.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/base/log.h"
#include "services/metastore/consensus_private.h"

static atomic_bool guarding_writes;

static _Noreturn void stop(const char *what, int cause)
{
    log_error("metastore", "cannot go on: %s: %s", what, strerror(cause));
    _exit(1);
}

static void *checked(void *memory, size_t size)
{
    if (!memory && size)
        stop("keeping the Raft log", ENOMEM);
    return memory;
}

static void *heap_malloc(void *data, size_t size)
{
    return checked(malloc(size), size);
}

static void heap_free(void *data, void *memory)
{
    free(memory);
}

static void *heap_calloc(void *data, size_t count, size_t size)
{
    return checked(calloc(count, size), MIN(count, size));
}

static void *heap_realloc(void *data, void *old, size_t size)
{
    return checked(realloc(old, size), size);
}

static void *heap_aligned_alloc(void *data, size_t alignment, size_t size)
{
    return checked(aligned_alloc(alignment, size), size);
}

static void heap_aligned_free(void *data, size_t alignment, void *memory)
{
    free(memory);
}

static void install(void)
{
    static struct raft_heap heap = {NULL,         heap_malloc,        heap_free,        heap_calloc,
                                    heap_realloc, heap_aligned_alloc, heap_aligned_free};
    raft_heap_set(&heap);
}

void consensus_guard_memory(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
}

void consensus_guard_writes(bool on)
{
    guarding_writes = on;
}

/* EAGAIN only asks libraft to write from a thread instead. */
static void check_write(int cause)
{
    if (guarding_writes && cause != EAGAIN)
        stop("writing the Raft log", cause);
}

static int64_t wanted_bytes(const struct io_event *event)
{
    const struct iocb *request = (const struct iocb *)(uintptr_t)event->obj;
    const struct iovec *parts = (const struct iovec *)(uintptr_t)request->aio_buf;
    if (request->aio_lio_opcode != IOCB_CMD_PWRITEV)
        return (int64_t)request->aio_nbytes;
    size_t size = 0;
    for (size_t i = 0; i < request->aio_nbytes; i++)
        size += parts[i].iov_len;
    return (int64_t)size;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chose them.
int __real_io_submit(aio_context_t context, long count, struct iocb **requests);
int __real_io_getevents(aio_context_t context, long least, long most, struct io_event *events,
                        struct timespec *timeout);

int __wrap_io_submit(aio_context_t context, long count, struct iocb **requests)
{
    int submitted = __real_io_submit(context, count, requests);
    if (submitted < 0)
        check_write(errno);
    return submitted;
}

int __wrap_io_getevents(aio_context_t context, long least, long most, struct io_event *events,
                        struct timespec *timeout)
{
    int count = __real_io_getevents(context, least, most, events, timeout);
    for (int i = 0; i < count; i++)
        if (events[i].res < wanted_bytes(&events[i]))
            check_write(events[i].res < 0 ? (int)-events[i].res : ENOSPC);
    return count;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
