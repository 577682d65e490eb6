/* For LD_PRELOAD: a machine whose clock is wrong or whose disk hangs, as files in a folder say.
 *
 *     $BAD_MACHINE/hours-ahead   its size is how far ahead the time of day is
 *     $BAD_MACHINE/stall         while it exists, writes to the Raft log do not return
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

#define NEXT(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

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

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int status = NEXT(clock_gettime)(clock_id, tp);
    off_t hours = clock_id == CLOCK_REALTIME ? size_of("hours-ahead") : 0;
    if (hours > 0)
        tp->tv_sec += hours * 3600;
    return status;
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
