/* symbol_files.h: the records of tenants' symbols, and the tables that they point at.
 * symbols.proto says what the calls mean. They need no command of their own: each is a tenant
 * record, whose description is the table's size and then the file's other IDs, a line each. */
#pragma once

#include "common/service/symbol_records.h"
#include "services/metastore/core.h"

/* It and the next want the state locked. 0 for no symbols. Within one index, other symbols never
 * have the same. */
uint64_t symbol_files_generation(struct db *db, const char *tenant);

bool symbol_files_find(struct db *db, struct arena *arena, const Meta__FindSymbolsRequest *request,
                       Meta__FindSymbolsResponse *out, struct err *err) MUST_USE;

bool symbol_files_put(struct core *core, struct arena *arena,
                      const Meta__PutSymbolsRequest *request, Meta__PutSymbolsResponse *out,
                      struct err *err) MUST_USE;
bool symbol_files_delete(struct core *core, struct arena *arena,
                         const Meta__DeleteSymbolsRequest *request,
                         Meta__DeleteSymbolsResponse *out, struct err *err) MUST_USE;

/* Deletes those that are older than their tenant's retention. */
bool symbol_files_expire(struct core *core, struct err *err) MUST_USE;

/* Deletes those of every tenant that were last put before that time. */
bool symbol_files_drop_before(struct core *core, int64_t time_ns, struct err *err) MUST_USE;

/* Deletes the parts in a page of the bucket that no record has come to point at. */
bool symbol_files_sweep(struct core *core, struct arena *arena, const struct bucket_page *page,
                        struct err *err) MUST_USE;
