#include "services/query-backend/indexer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/units.h"
#include "proto/flarestack/backend/v1/backend.pb-c.h"
#include "services/query-backend/extractor.h"

#define PART_THREADS 4
#define WAITING_CALLS 256
#define METASTORE_PATIENCE_NS (30 * NS_PER_SECOND)

/* Debug information may be compressed, and is needed twice over. */
#define MEMORY_PER_FILE_BYTE 24
#define SMALL_FILE_MEMORY_BYTES (32 * MIB)
#define LEAST_MEMORY_BYTES (2 * MIB)
/* For a part on its way, and a table's head. */
#define OWN_MEMORY_BYTES (2 * MIB)

enum {
    FILES,
    FILE_SECONDS,
};

static const struct metric metrics[] = {
    [FILES] = {"flarestack_backend_symbol_files_total",
               METRIC_COUNTER,
               "Binaries that were read for their symbols. degraded: without their lines.",
               {"result"}},
    [FILE_SECONDS] = {"flarestack_backend_symbol_file_seconds", METRIC_HISTOGRAM,
                      "Time to read one."},
};

struct job {
    struct indexer *indexer;
    const char *tenant;
    const Meta__SymbolFile *upload;
    struct arena own; /* Within OWN_MEMORY_BYTES. */
    struct blob_name table;
    uint64_t table_bytes;
    struct err lesser; /* Why it was read without its DWARF, if it was. */
};

static void discard(const struct job *job, const char *blob)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(OWN_MEMORY_BYTES);
    struct err err;
    if (!symbol_blob_delete(job->indexer->bucket, &arena, job->tenant, blob, &err))
        log_warn("query-backend", "deleting the rest of an upload of symbols: %s", err.message);
}

/* Holding a turn, as a unit does, makes a unit that needs this memory wait for it and not fail. */
static bool borrow_memory(struct indexer *self, size_t size_bytes, struct err *err)
{
    pthread_rwlock_rdlock(self->turn);
    if (budget_take(self->work, size_bytes))
        return true;
    pthread_rwlock_unlock(self->turn);
    pthread_rwlock_wrlock(self->turn);
    bool taken = budget_take(self->work, size_bytes);
    pthread_rwlock_unlock(self->turn);
    if (taken)
        pthread_rwlock_rdlock(self->turn);
    return taken || err_set(err, ERR_OVERLOADED, "queries hold the memory; retry");
}

static bool copy_upload(struct job *job, int fd, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(&job->own);
    const Meta__SymbolFile *upload = job->upload;
    uint8_t *part = arena_alloc(&scratch, SYMBOL_PART_BYTES);
    if (!part)
        return arena_error(&scratch, err);
    for (uint64_t at = 0; at < upload->file_bytes; at += SYMBOL_PART_BYTES) {
        size_t size = MIN(SYMBOL_PART_BYTES, upload->file_bytes - at);
        if (job->indexer->stopping)
            return err_set(err, ERR_UNAVAILABLE, "this process is shutting down");
        if (!symbol_blob_read(job->indexer->bucket, job->tenant, upload->blob, at, size, part, err))
            return err->code == ERR_NOT_FOUND &&
                   err_set(err, ERR_PRECONDITION, "the upload is gone; send the file again");
        errno = ENOSPC; /* What a short write means. */
        if (write(fd, part, size) != (ssize_t)size)
            return err_set(err, ERR_IO, "cannot copy the upload to the query-backend's TMPDIR: %s",
                           strerror(errno));
    }
    return true;
}

static bool take_part(void *context, struct bytes part, struct err *err)
{
    struct job *job = context;
    uint64_t number = job->table_bytes / SYMBOL_PART_BYTES;
    job->table_bytes += part.size;
    return symbol_blob_put(job->indexer->bucket, job->tenant, job->table.text, number, part, err);
}

static bool extract(struct job *job, int fd, size_t memory_bytes, struct err *err)
{
    struct indexer *self = job->indexer;
    struct extraction extraction = {fd,    job->upload->file_bytes, memory_bytes, self->timeout_ns,
                                    false, &self->stopping,         take_part,    job};
    if (extractor_run(&extraction, &job->own, err))
        return true;
    if (err->code != ERR_LIMIT)
        return false;
    job->lesser = *err;
    discard(job, job->table.text);
    job->table = symbol_blob_new();
    job->table_bytes = 0;
    extraction.skips_dwarf = true;
    return extractor_run(&extraction, &job->own, err) ||
           (err->code == ERR_LIMIT &&
            err_set(err, ERR_LIMIT,
                    "%s. Raise --memory-limit, or use flarestack symbols upload --extract",
                    err->message));
}

/* The child may open nothing, so it gets a copy that has no name. Where no folder takes one, the
 * copy is in memory, and counts. */
static bool make_table(struct job *job, struct err *err)
{
    struct indexer *self = job->indexer;
    uint64_t file_bytes = job->upload->file_bytes;
    const char *folder = getenv("TMPDIR");
    int fd = open(folder && *folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    bool in_memory = fd < 0;
    uint64_t fixed_bytes =
        EXTRACTOR_PROGRAM_BYTES + OWN_MEMORY_BYTES + (in_memory ? file_bytes : 0);
    size_t total_bytes =
        MIN(self->work->limit_bytes / 4 * 3,
            fixed_bytes + SMALL_FILE_MEMORY_BYTES + file_bytes * MEMORY_PER_FILE_BYTE);
    bool ok = false;
    if (total_bytes < fixed_bytes + LEAST_MEMORY_BYTES) {
        err_format(err, ERR_LIMIT,
                   "the query-backend has too little memory to read it; raise "
                   "--memory-limit%s",
                   in_memory ? ", or give it a writable TMPDIR" : "");
    } else if (in_memory && (fd = memfd_create("upload", MFD_CLOEXEC)) < 0) {
        err_format(err, ERR_IO, "cannot copy the upload: %s", strerror(errno));
    } else if ((in_memory || copy_upload(job, fd, err)) && borrow_memory(self, total_bytes, err)) {
        ok = (!in_memory || copy_upload(job, fd, err)) &&
             extract(job, fd, total_bytes - fixed_bytes, err);
        close(fd);
        fd = -1;
        budget_give(self->work, total_bytes);
        pthread_rwlock_unlock(self->turn);
    }
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool read_stored(struct job *job, size_t size, struct bytes *out, struct err *err)
{
    uint8_t *data = size <= job->table_bytes ? arena_alloc(&job->own, size) : NULL;
    *out = (struct bytes){data, size};
    return data ? symbol_blob_read(job->indexer->bucket, job->tenant, job->table.text, 0, size,
                                   data, err)
                : err_set(err, ERR_INVALID, "its table is cut short or too large");
}

static bool read_head(struct job *job, struct address_table *table, struct err *err)
{
    struct bytes head;
    size_t size;
    if (read_stored(job, ADDRESS_TABLE_PREFIX_BYTES, &head, err) &&
        address_table_head_size(head, &size, err) && read_stored(job, size, &head, err) &&
        address_table_open(&job->own, head, table, err))
        return table->size_bytes == job->table_bytes ||
               err_set(err, ERR_UNAVAILABLE, "the parser ended early; retry");
    if (err->code == ERR_CORRUPT)
        err->code = ERR_INVALID;
    return false;
}

/* The first of the two that can be an ID, or "". */
static char *first_id(struct arena *arena, const char *one, const char *other)
{
    struct symbol_id id;
    bool found = symbol_id_of(bytes_of(one), &id) || symbol_id_of(bytes_of(other), &id);
    return arena_string(arena, bytes_of(found ? id.text : ""));
}

static bool describe(struct job *job, struct arena *arena, Meta__SymbolFile *file, struct err *err)
{
    struct address_table table;
    const struct build_ids *own = &table.ids;
    if (!read_head(job, &table, err))
        return false;
    *file = *job->upload;
    if (*file->id && *own->gnu && strcmp(file->id, own->gnu) != 0 &&
        strcmp(file->id, own->go) != 0 && strcmp(file->id, own->htlhash) != 0 &&
        strcmp(file->id, file->otel_file_id) != 0)
        return err_set(err, ERR_INVALID, "its build ID is %s, not %s", own->gnu, file->id);
    file->id = first_id(arena, *file->id ? file->id : own->gnu, *own->go ? own->go : own->htlhash);
    file->go_build_id = first_id(arena, file->go_build_id, own->go);
    file->otel_file_id = first_id(arena, file->otel_file_id, own->htlhash);
    file->blob = arena_string(arena, bytes_of(job->table.text));
    file->note = job->lesser.code
                     ? arena_printf(arena, "its lines were left out: %.300s", job->lesser.message)
                     : "";
    file->table_bytes = job->table_bytes;
    file->sources = table.sources;
    file->functions = table.function_count;
    file->finished = clock_now_ns();
    return (file->id && file->go_build_id && file->otel_file_id && file->blob && file->note) ||
           arena_error(arena, err);
}

static bool record(struct job *job, struct arena *arena, Meta__SymbolFile **out, bool *kept_earlier,
                   struct err *err)
{
    Meta__SymbolFile file;
    Meta__PutSymbolsRequest request = META__PUT_SYMBOLS_REQUEST__INIT;
    Meta__PutSymbolsResponse *response;
    request.tenant = (char *)job->tenant;
    request.file = &file;
    if (!make_table(job, err) || !describe(job, arena, &file, err)) {
        discard(job, job->table.text);
        return false;
    }
    if (!metastore_put_symbols(job->indexer->metastore, arena, &request,
                               clock_monotonic_ns() + METASTORE_PATIENCE_NS, &response, err)) {
        /* After any other failure it may be recorded all the same. If not, the sweep gets it. */
        if (err->code == ERR_LIMIT || err->code == ERR_NOT_FOUND)
            discard(job, job->table.text);
        return err_wrap(err, "recording the symbols");
    }
    *out = response->file;
    *kept_earlier = *out && strcmp((*out)->blob, file.blob) != 0;
    return *out || err_set(err, ERR_INTERNAL, "the metastore recorded nothing");
}

bool indexer_run(struct indexer *self, struct arena *arena, const char *tenant,
                 const Meta__SymbolFile *upload, Meta__SymbolFile **out, bool *kept_earlier,
                 struct err *err)
{
    pthread_mutex_lock(&self->parsing);
    int64_t began_ns = clock_monotonic_ns();
    struct job job = {self, tenant, upload, arena_with_limit(OWN_MEMORY_BYTES), symbol_blob_new()};
    bool ok = record(&job, arena, out, kept_earlier, err);
    arena_release(&job.own);
    if (ok || !err_retryable(err->code) || upload->from_debuginfod)
        discard(&job, upload->blob);
    metric_add(&metrics[FILES], 1,
               METRIC_LABELS(!ok               ? err_code_name(err->code)
                             : job.lesser.code ? "degraded"
                                               : "ok"));
    metric_observe(&metrics[FILE_SECONDS],
                   (double)(clock_monotonic_ns() - began_ns) / NS_PER_SECOND, NULL);
    pthread_mutex_unlock(&self->parsing);
    return ok;
}

static void index_handle(struct request *request)
{
    Backend__IndexSymbolsResponse response = BACKEND__INDEX_SYMBOLS_RESPONSE__INIT;
    bool kept_earlier;
    struct err err;
    if (!indexer_run(request->state, request->arena, request->tenant, request->message,
                     &response.file, &kept_earlier, &err)) {
        request_fail(request, &err);
        return;
    }
    response.kept_earlier = kept_earlier;
    request_reply(request, &response);
}

static void put_part_handle(struct request *request)
{
    const struct indexer *self = request->state;
    const Backend__PutSymbolPartRequest *in = request->message;
    Backend__PutSymbolPartResponse response = BACKEND__PUT_SYMBOL_PART_RESPONSE__INIT;
    struct err err;
    if (symbol_blob_put(self->bucket, request->tenant, in->blob, in->part,
                        (struct bytes){in->data.data, in->data.len}, &err))
        request_reply(request, &response);
    else
        request_fail(request, &err);
}

static const struct route part_route = {
    ROUTE_RPC("/flarestack.backend.v1.BackendService/PutSymbolPart",
              backend__put_symbol_part_request__descriptor),
    put_part_handle,
    ACCESS_INTERNAL,
    TENANT_ONE,
    "Store one part of an uploaded binary.",
    SYMBOL_PART_BYTES + KIB};

static const struct route file_route = {
    ROUTE_RPC("/flarestack.backend.v1.BackendService/IndexSymbols", meta__symbol_file__descriptor),
    index_handle,
    ACCESS_INTERNAL,
    TENANT_ONE,
    "Make and record an uploaded binary's address table.",
    16 * KIB};

bool indexer_start(struct indexer *self, const struct service_context *context, size_t bodies_bytes,
                   struct err *err)
{
    pthread_mutex_init(&self->parsing, NULL);
    self->parts_pool = pool_new("symbol-parts", PART_THREADS, WAITING_CALLS);
    self->files_pool = pool_new("symbol-files", 1, WAITING_CALLS);
    if (!self->parts_pool || !self->files_pool)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    metrics_register(metrics, COUNT_OF(metrics));
    struct mount parts = {&part_route, 1, self, self->parts_pool, context->budget, bodies_bytes};
    struct mount files = {&file_route, 1, self, self->files_pool, context->budget};
    return router_mount(context->router, &parts, err) && router_mount(context->router, &files, err);
}

void indexer_stop(struct indexer *self)
{
    self->stopping = true;
    pool_free(self->parts_pool);
    pool_free(self->files_pool);
}
