/* job_symbols.h: names frames while one tenant's datasets are merged. Symbols never hold a job up:
 * what cannot be named now stays as it is, for queries to name. */
#pragma once

#include "common/block/merge.h"
#include "common/service/naming.h"

struct job_symbols {
    struct bucket *bucket;
    struct metastore_client *metastore;
    const char *tenant;
    bool has_given_up;
    struct symbol_reader reader;
};

/* Once the first three members are set. It must not move. */
void job_symbols_init(struct job_symbols *self, struct arena *arena);
void job_symbols_release(struct job_symbols *self);

/* Has a merge store the names. */
void job_symbols_apply(struct job_symbols *self, struct merge_options *options);
