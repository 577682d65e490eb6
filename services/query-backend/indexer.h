/* indexer.h: takes uploaded binaries, part by part, and turns each into a recorded address table.
 * One file is parsed at a time, with memory borrowed from the units. */
#pragma once

#include <pthread.h>

#include "common/service/service.h"
#include "common/service/symbol_records.h"

struct indexer {
    struct bucket *bucket;
    struct metastore_client *metastore;
    struct budget *work; /* The units', and their lock: see struct query_backend. */
    pthread_rwlock_t *turn;
    int64_t timeout_ns;

    pthread_mutex_t parsing;
    struct pool *parts_pool;
    struct pool *files_pool;
    atomic_bool stopping;
};

/* Once the first five members are set. Stop it even if this fails. */
bool indexer_start(struct indexer *self, const struct service_context *context, size_t bodies_bytes,
                   struct err *err) MUST_USE;
void indexer_stop(struct indexer *self);

/* Does what IndexSymbols does. *out is in `arena`, or borrows from it. */
bool indexer_run(struct indexer *self, struct arena *arena, const char *tenant,
                 const Meta__SymbolFile *upload, Meta__SymbolFile **out, bool *kept_earlier,
                 struct err *err) MUST_USE;
