#include "services/compaction-worker/compaction_worker.h"

#include <stdlib.h>

#include "common/profile/panel.h"
#include "services/compaction-worker/runner.h"

#define MAX_RUNNERS 64
#define LEAST_MEMORY_BYTES (8 * MIB)

struct config {
    int64_t concurrency;
    struct flag_list instance_labels;
    int64_t storage_format;
};

static const struct flag flags[] = {
    {"compaction-concurrency", FLAG_INT(struct config, concurrency), "1",
     "Jobs to run at once. They split the memory evenly. 0 runs none."},
    {"instance-labels", FLAG_LIST(struct config, instance_labels), INSTANCE_LABELS,
     "Labels that tell one replica from another. Series that differ in nothing else are summed "
     "ahead of time, and count as pods when releases are compared."},
    {"storage-format", FLAG_INT(struct config, storage_format), "2",
     "The newest version of the stored format to write. Blocks of version 1 are larger, and "
     "releases that know no other can read them."},
};

struct compaction_worker {
    struct runner *runners[MAX_RUNNERS];
    size_t runner_count;
    bool in_process;
    struct bytes instance_labels[];
};

static void drain(void *state)
{
    struct compaction_worker *self = state;
    for (size_t i = 0; i < self->runner_count; i++)
        runner_drain(self->runners[i]);
}

static void stop(void *state)
{
    struct compaction_worker *self = state;
    for (size_t i = 0; i < self->runner_count; i++)
        runner_free(self->runners[i]);
    free(self);
}

static bool start(const struct service_context *context, void **state, struct err *err)
{
    const struct config *config = context->config;
    size_t count = (size_t)config->concurrency;
    size_t most = MIN(MAX(context->budget->limit_bytes / LEAST_MEMORY_BYTES, 1), MAX_RUNNERS);
    if (count > most)
        return err_set(err, ERR_INVALID,
                       "--compaction-concurrency is at most %zu with this --memory-limit", most);
    if (config->storage_format < PLAIN_VERSION || config->storage_format > RANKED_VERSION)
        return err_set(err, ERR_INVALID, "--storage-format is %d or %d", PLAIN_VERSION,
                       RANKED_VERSION);
    size_t label_count = config->instance_labels.count;
    struct compaction_worker *self = calloc(1, sizeof *self + label_count * sizeof(struct bytes));
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->in_process = context->in_process;
    for (size_t i = 0; i < label_count; i++)
        self->instance_labels[i] = bytes_of(config->instance_labels.items[i]);

    struct runner_config each = {
        .metastore = context->metastore,
        .bucket = context->bucket,
        .sums = {self->instance_labels, label_count},
        .plain = config->storage_format == PLAIN_VERSION,
        .budget = context->budget,
        .memory_bytes = context->budget->limit_bytes / MAX(count, 1),
    };
    while (self->runner_count < count) {
        if (!runner_start(&each, &self->runners[self->runner_count++], err)) {
            stop(self);
            return false;
        }
    }
    *state = self;
    return true;
}

/* Under `serve` it takes no traffic, and the metastore speaks for itself. */
static bool ready(void *state, struct err *why)
{
    struct compaction_worker *self = state;
    return self->in_process || !self->runner_count || runner_is_connected(self->runners[0], why);
}

const struct service compaction_worker_service = {
    .name = "compaction-worker",
    .summary = "Merges segments and blocks into larger blocks, and deletes dead objects.",
    .listen = "127.0.0.1:4044",
    .needs = NEEDS_BUCKET | NEEDS_METASTORE,
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .start = start,
    .ready = ready,
    .drain = drain,
    .stop = stop,
};
