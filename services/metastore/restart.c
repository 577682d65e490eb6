#include "services/metastore/restart.h"

#include <limits.h>
#include <pthread.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/vec.h"
#include "services/metastore/routine.h"

#define PAUSE_NS (500 * NS_PER_MS)
#define SCRATCH_BYTES (16 * MIB)
#define OWN_FILE "/proc/self/exe"

static void run_again(void)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(SCRATCH_BYTES);
    struct bytes rest;
    struct err err;
    VEC(char *) words = {0};
    if (!file_read(&arena, "/proc/self/cmdline", SCRATCH_BYTES / 4, &rest, &err))
        return;
    while (rest.size) {
        char *word = arena_string(&arena, bytes_split(&rest, '\0'));
        if (!word || !VEC_PUSH(&arena, &words, word))
            return;
    }
    char path[PATH_MAX] = "";
    if (!VEC_PUSH(&arena, &words, NULL) || readlink(OWN_FILE, path, sizeof path - 1) < 0)
        return;
    /* By its path first, which names the process. The file may have been replaced, though. */
    execv(path, words.items);
    execv(OWN_FILE, words.items);
}

static void *restart(void *data)
{
    routine_sleep(PAUSE_NS);
    /* Not every library marks its descriptors, and a listener that stayed would block its port. */
    (void)close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC);
    run_again();
    log_error("metastore", "this replica has to be started again");
    _exit(1);
}

void restart_soon(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, restart, NULL) != 0)
        restart(NULL);
}
