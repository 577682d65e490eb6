/* For LD_PRELOAD: a machine whose clock is wrong or whose disk hangs, as files in a folder say.
 *
 *     $BAD_MACHINE/hours-ahead     its size is how far ahead the time of day is
 *     $BAD_MACHINE/seconds-ahead   and seconds-behind: the same, in finer steps
 *     $BAD_MACHINE/stall           while it exists, writes to the Raft log do not return
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* Looked up once for each place that calls it. */
#define NEXT(name)                          \
    ({                                      \
        static void *_Atomic next;          \
        if (!next)                          \
            next = dlsym(RTLD_NEXT, #name); \
        (typeof(&name))(void *)next;        \
    })

/* -1 if there is no such file. */
static off_t size_of(const char *name)
{
    char path[PATH_MAX];
    struct stat info;
    int saved = errno;
    snprintf(path, sizeof path, "%s/%s", getenv("BAD_MACHINE"), name);
    off_t size = stat(path, &info) == 0 ? info.st_size : -1;
    errno = saved;
    return size;
}

static off_t amount_of(const char *name)
{
    off_t size = size_of(name);
    return size > 0 ? size : 0;
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int status = NEXT(clock_gettime)(clock_id, tp);
    if (clock_id == CLOCK_REALTIME)
        tp->tv_sec += amount_of("hours-ahead") * 3600 + amount_of("seconds-ahead") -
                      amount_of("seconds-behind");
    return status;
}

/* What requests to S3 are signed with. */
time_t time(time_t *timer)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (timer)
        *timer = now.tv_sec;
    return now.tv_sec;
}

static void hang(void)
{
    while (size_of("stall") >= 0)
        usleep(10000);
}

/* libraft submits a write without waiting, and if that is refused, again from a thread. */
long syscall(long sysno, ...)
{
    va_list list;
    long arguments[6];
    va_start(list, sysno);
    for (size_t i = 0; i < 6; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    if (sysno == SYS_io_submit && size_of("stall") >= 0) {
        if ((*(struct iocb **)arguments[2])->aio_rw_flags & RWF_NOWAIT) {
            errno = EAGAIN;
            return -1;
        }
        hang();
    }
    return NEXT(syscall)(sysno, arguments[0], arguments[1], arguments[2], arguments[3],
                         arguments[4], arguments[5]);
}
