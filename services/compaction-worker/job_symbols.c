#include "services/compaction-worker/job_symbols.h"

#include "common/base/log.h"

#define METASTORE_PATIENCE_NS (5 * NS_PER_SECOND)

static bool find(void *context, struct arena *arena, const struct bytes *ids, size_t count,
                 struct symbol_place *out, struct err *err)
{
    struct job_symbols *self = context;
    if (!self->has_given_up &&
        !symbol_records_find(self->metastore, arena, self->tenant, ids, count,
                             clock_monotonic_ns() + METASTORE_PATIENCE_NS, out, err)) {
        if (err->code == ERR_LIMIT)
            return false;
        log_warn("compaction-worker", "merging without symbols: %s", err->message);
        self->has_given_up = true;
    }
    if (self->has_given_up)
        memset(out, 0, count * sizeof *out);
    return true;
}

static bool read_table(void *context, struct arena *arena, const struct symbol_place *place,
                       uint64_t offset, size_t size, uint8_t *out, struct err *err)
{
    const struct job_symbols *self = context;
    return symbol_blob_read(self->bucket, self->tenant, place->blob.text, offset, size, out, err);
}

static bool excuse(void *context, struct arena *arena, struct bytes id,
                   const struct symbol_place *place, struct err *err)
{
    log_warn("compaction-worker", "merging without the symbols of build ID %.*s: %s", BYTES_ARG(id),
             err->message);
    return true;
}

void job_symbols_init(struct job_symbols *self, struct arena *arena)
{
    symbol_reader_init(&self->reader, arena,
                       (struct symbol_source){self, find, read_table, excuse});
}

void job_symbols_release(struct job_symbols *self)
{
    symbol_reader_release(&self->reader);
}

static bool rename_stacks(void *reader, struct arena *arena, const struct dataset *dataset,
                          const struct stack_table *table, bool *used, struct symbols *symbols,
                          uint32_t *stacks, bool *renamed, struct err *err)
{
    return naming_import(reader, arena, dataset, table, used, symbols, stacks, renamed, err);
}

static uint64_t tried(void *reader, struct bytes build_id)
{
    return symbol_reader_stamp(reader, build_id);
}

void job_symbols_apply(struct job_symbols *self, struct merge_options *options)
{
    self->reader.is_thorough = true;
    options->rename = rename_stacks;
    options->writer.tried = tried;
    options->rename_context = options->writer.tried_context = &self->reader;
}
