/* debuginfod.h: fetches the symbols that queries lack from the servers of --debuginfod, in the
 * background, and stores them as the asking tenant's. It connects to nothing else, and follows no
 * redirect. Any thread may call. */
#pragma once

#include "services/query-backend/indexer.h"

struct debuginfod;

/* The arguments outlive it. Fails with ERR_INVALID on a bad URL. */
bool debuginfod_new(struct flag_list urls, size_t max_file_bytes, struct indexer *indexer,
                    struct budget *budget, struct debuginfod **out, struct err *err) MUST_USE;

/* Once the indexer is stopping. Takes NULL too. */
void debuginfod_free(struct debuginfod *self);

/* Never blocks. An ID that was tried lately, or that finds the queue full, is passed over. */
void debuginfod_want(struct debuginfod *self, const char *tenant, struct bytes id);
