#include "common/net/watched.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/metrics.h"

#define COARSEST_FILE_CLOCK_NS NS_PER_SECOND

static const struct metric metrics[] = {
    {"flarestack_access_files_ok",
     METRIC_GAUGE,
     "0 while a file of tokens, certificates or cluster secrets has a mistake.",
     {"kind"}},
};

static int64_t ns_of(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec);
}

void watched_add(struct watched *watched, const char *path)
{
    struct stat file = {0};
    if (!path)
        return;
    if (stat(path, &file) == 0)
        watched->fresh |= llabs(clock_now_ns() - ns_of(file.st_ctim)) < COARSEST_FILE_CLOCK_NS;
    const uint64_t facts[] = {file.st_dev, file.st_ino, (uint64_t)file.st_size,
                              (uint64_t)ns_of(file.st_mtim), (uint64_t)ns_of(file.st_ctim)};
    watched->hash = hash_bytes((struct bytes){(const uint8_t *)facts, sizeof facts}, watched->hash);
}

static void register_metrics(void)
{
    metrics_register(metrics, COUNT_OF(metrics));
}

void watched_report(enum watched_kind kind, bool ok)
{
    static const char *const names[] = {[WATCHED_TOKENS] = "tokens",
                                        [WATCHED_CERTIFICATE] = "certificate",
                                        [WATCHED_CLUSTER_SECRET] = "cluster_secret"};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_metrics);
    metric_set(&metrics[0], ok, METRIC_LABELS(names[kind]));
}
