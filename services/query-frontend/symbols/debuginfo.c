/* Pyroscope's debuginfo service. An upload is announced, sent and finished in three calls, which
 * may reach different frontends, so between them it is a record that expires. */
#include <ctype.h>

#include "common/base/random.h"
#include "common/net/message.h"
#include "proto/debuginfo/v1alpha1/debuginfo.pb-c.h"
#include "services/query-frontend/symbols/symbols.h"

#define SERVICE "/debuginfo.v1alpha1.DebuginfoService/"
#define UPLOAD_PATH SERVICE "Upload/"
#define MAX_ID_DIGITS 40

/* After this, another client is asked to send the file. */
#define PENDING_NS (7 * NS_PER_MINUTE)
/* An offer of a stored file shows that its binary still runs, and starts its retention again. */
#define RENEW_AFTER_NS NS_PER_HOUR

static bool check_id(struct arena *arena, struct bytes text, char **out, struct err *err)
{
    bool is_hex = text.size >= 2 && text.size <= MAX_ID_DIGITS;
    for (size_t i = 0; is_hex && i < text.size; i++)
        is_hex = isxdigit(text.data[i]);
    if (!is_hex)
        return err_set(err, ERR_INVALID, "gnu_build_id is 2 to %d hexadecimal digits",
                       MAX_ID_DIGITS);
    return symbols_check_id(arena, "gnu_build_id", text, out, err);
}

struct found {
    Meta__SymbolFile *file; /* NULL if there is no such record. */
    int64_t modified_ns;
};

static bool find(const struct request *request, const char *kind, char *id, struct found *out,
                 struct err *err)
{
    const struct frontend *frontend = request->state;
    Meta__GetRecordRequest get = META__GET_RECORD_REQUEST__INIT;
    Meta__GetRecordResponse *got;
    get.tenant = (char *)request->tenant;
    get.kind = (char *)kind;
    get.name = id;
    *out = (struct found){0};
    if (!metastore_get_record(frontend->metastore, request->arena, &get, frontend_deadline(request),
                              &got, err))
        return err->code == ERR_NOT_FOUND;
    const Meta__Record *record = got->record;
    if (!record)
        return true;
    *out =
        (struct found){message_unpack(request->arena, &meta__symbol_file__descriptor,
                                      (struct bytes){record->value.data, record->value.len}, err),
                       record->modified};
    return out->file;
}

/* With `if_new`, fails with ERR_EXISTS if there is one already. */
static bool put_pending(const struct request *request, const Meta__SymbolFile *file, bool if_new,
                        struct err *err)
{
    const struct frontend *frontend = request->state;
    struct bytes value;
    if (!message_pack(request->arena, file, &value, err))
        return false;
    Meta__Record record = META__RECORD__INIT;
    record.tenant = (char *)request->tenant;
    record.kind = SYMBOL_UPLOADS_KIND;
    record.name = file->id;
    record.value = (ProtobufCBinaryData){value.size, (uint8_t *)value.data};
    record.expires = clock_now_ns() + PENDING_NS;
    Meta__PutRecordRequest put = META__PUT_RECORD_REQUEST__INIT;
    Meta__PutRecordResponse *response;
    put.record = &record;
    put.conditional = if_new;
    put.request_id = random_u64();
    return metastore_put_record(frontend->metastore, request->arena, &put,
                                frontend_deadline(request), &response, err);
}

static bool forget_pending(const struct request *request, struct arena *arena, char *id,
                           struct err *err)
{
    const struct frontend *frontend = request->state;
    Meta__DeleteRecordRequest drop = META__DELETE_RECORD_REQUEST__INIT;
    Meta__DeleteRecordResponse *response;
    drop.tenant = (char *)request->tenant;
    drop.kind = SYMBOL_UPLOADS_KIND;
    drop.name = id;
    return metastore_delete_record(frontend->metastore, arena, &drop, frontend_deadline(request),
                                   &response, err);
}

bool symbols_delete(const struct request *request, struct arena *arena, char *id, bool *found,
                    struct err *err)
{
    const struct frontend *frontend = request->state;
    Meta__DeleteSymbolsRequest drop = META__DELETE_SYMBOLS_REQUEST__INIT;
    Meta__DeleteSymbolsResponse *response;
    drop.tenant = (char *)request->tenant;
    drop.id = id;
    if (!forget_pending(request, arena, id, err) ||
        !metastore_delete_symbols(frontend->metastore, arena, &drop, frontend_deadline(request),
                                  &response, err))
        return false;
    *found = response->found;
    return true;
}

static bool renew(const struct request *request, char *id, struct err *err)
{
    const struct frontend *frontend = request->state;
    Meta__SymbolFile file = META__SYMBOL_FILE__INIT;
    Meta__PutSymbolsRequest put = META__PUT_SYMBOLS_REQUEST__INIT;
    Meta__PutSymbolsResponse *response;
    file.id = id;
    put.tenant = (char *)request->tenant;
    put.file = &file;
    return metastore_put_symbols(frontend->metastore, request->arena, &put,
                                 frontend_deadline(request), &response, err);
}

static bool read_offer(struct arena *arena, const Debuginfo__File *offered, Meta__SymbolFile *file,
                       struct err *err)
{
    if (!offered)
        return err_set(err, ERR_INVALID, "the request describes no file");
    if (offered->type != DEBUGINFO__FILE_TYPE__TYPE_EXECUTABLE_FULL &&
        offered->type != DEBUGINFO__FILE_TYPE__TYPE_EXECUTABLE_NO_TEXT)
        return err_set(err, ERR_INVALID,
                       "the file's type is TYPE_EXECUTABLE_FULL or TYPE_EXECUTABLE_NO_TEXT");
    file->no_text = offered->type == DEBUGINFO__FILE_TYPE__TYPE_EXECUTABLE_NO_TEXT;
    file->started = clock_now_ns();
    if (!(file->name = symbols_file_name(arena, bytes_of(offered->name))))
        return arena_error(arena, err);
    return check_id(arena, bytes_of(offered->gnu_build_id), &file->id, err) &&
           symbols_check_id(arena, "go_build_id", bytes_of(offered->go_build_id),
                            &file->go_build_id, err) &&
           symbols_check_id(arena, "otel_file_id", bytes_of(offered->otel_file_id),
                            &file->otel_file_id, err);
}

static bool judge(struct request *request, Debuginfo__Verdict *verdict, struct err *err)
{
    const Debuginfo__File *offered = ((const Debuginfo__Offer *)request->message)->file;
    Meta__SymbolFile file = META__SYMBOL_FILE__INIT;
    struct found stored;
    verdict->reason = "the file has no GNU build ID";
    if (offered && !*offered->gnu_build_id)
        return true;
    if (!read_offer(request->arena, offered, &file, err) ||
        !find(request, SYMBOLS_KIND, file.id, &stored, err))
        return false;
    verdict->reason = "this build ID has symbols already";
    if (stored.file)
        return file.started - stored.modified_ns < RENEW_AFTER_NS || renew(request, file.id, err);
    verdict->reason = "an upload of this build ID is in progress";
    if (!put_pending(request, &file, true, err))
        return err->code == ERR_EXISTS;
    verdict->reason = "this build ID has no symbols";
    verdict->should_initiate_upload = true;
    return true;
}

static void answer(struct request *request, bool ok, const void *message, const struct err *err)
{
    if (ok)
        request_reply(request, message);
    else
        request_fail(request, err);
}

static void offer_handle(struct request *request)
{
    Debuginfo__Verdict verdict = DEBUGINFO__VERDICT__INIT;
    struct err err;
    answer(request, judge(request, &verdict, &err), &verdict, &err);
}

static bool take_piece(struct request *request, struct bytes piece, struct err *err)
{
    struct found pending;
    char *id;
    if (request->stream)
        return upload_add(request, piece, err);
    if (!check_id(request->arena, bytes_slice(request->path, sizeof UPLOAD_PATH - 1, SIZE_MAX), &id,
                  err) ||
        !find(request, SYMBOL_UPLOADS_KIND, id, &pending, err))
        return false;
    if (!pending.file)
        return err_set(err, ERR_PRECONDITION,
                       "no upload of %s is pending; call ShouldInitiateUpload first", id);
    return upload_begin(request, pending.file, err) && upload_add(request, piece, err);
}

static void upload_handle(struct request *request)
{
    struct err err;
    if (take_piece(request, request->body, &err) &&
        put_pending(request, &((struct upload *)request->stream)->file, false, &err))
        request_reply_http(request, 200, NULL, (struct bytes){0});
    else
        request_fail(request, &err);
}

static void word_upload_error(struct request *request, const struct err *err, struct reply *reply)
{
    if (err->code == ERR_PRECONDITION)
        reply->http_status = 412;
}

static bool finish(struct request *request, struct err *err)
{
    const Debuginfo__Build *build = request->message;
    struct found pending, stored;
    char *id;
    if (!check_id(request->arena, bytes_of(build->gnu_build_id), &id, err) ||
        !find(request, SYMBOL_UPLOADS_KIND, id, &pending, err))
        return false;
    if (!pending.file)
        return find(request, SYMBOLS_KIND, id, &stored, err) &&
               err_set(err, stored.file ? ERR_PRECONDITION : ERR_NOT_FOUND,
                       "no upload of %s is pending", id);
    if (!*pending.file->blob)
        return err_set(err, ERR_PRECONDITION, "the file of %s has not been sent", id);
    Backend__IndexSymbolsResponse *indexed;
    bool ok = upload_index(request, pending.file, &indexed, err);
    /* If this fails, the record expires. */
    struct err ignored;
    if (ok || !err_retryable(err->code))
        (void)!forget_pending(request, request->arena, id, &ignored);
    return ok;
}

static void finished_handle(struct request *request)
{
    struct err err;
    answer(request, finish(request, &err), &(Debuginfo__Nothing)DEBUGINFO__NOTHING__INIT, &err);
}

static void delete_handle(struct request *request)
{
    const Debuginfo__Build *build = request->message;
    struct err err;
    char *id;
    bool ok = check_id(request->arena, bytes_of(build->gnu_build_id), &id, &err) &&
              symbols_delete(request, request->arena, id, &(bool){0}, &err);
    answer(request, ok, &(Debuginfo__Nothing)DEBUGINFO__NOTHING__INIT, &err);
}

/* One of a listing, in both spellings. */
struct entry {
    Debuginfo__File file;
    Debuginfo__Instant instants[2];
    char times[2][CLOCK_TEXT_BYTES];
    Debuginfo__Entry proto;
    Debuginfo__JsonEntry json;
};

static void fill_entry(struct entry *e, const Meta__SymbolFile *file)
{
    *e = (struct entry){DEBUGINFO__FILE__INIT, .proto = DEBUGINFO__ENTRY__INIT,
                        .json = DEBUGINFO__JSON_ENTRY__INIT};
    e->file.gnu_build_id = file->id;
    e->file.go_build_id = file->go_build_id;
    e->file.otel_file_id = file->otel_file_id;
    e->file.name = file->name;
    e->file.type = file->no_text ? DEBUGINFO__FILE_TYPE__TYPE_EXECUTABLE_NO_TEXT
                                 : DEBUGINFO__FILE_TYPE__TYPE_EXECUTABLE_FULL;
    const int64_t times_ns[] = {file->started, file->finished};
    for (size_t i = 0; i < COUNT_OF(times_ns); i++) {
        debuginfo__instant__init(&e->instants[i]);
        e->instants[i].seconds = times_ns[i] / NS_PER_SECOND;
        e->instants[i].nanos = (int32_t)(times_ns[i] % NS_PER_SECOND);
        clock_format(times_ns[i], e->times[i]);
    }
    e->proto.file = e->json.file = &e->file;
    e->proto.started_at = &e->instants[0];
    e->json.started_at = e->times[0];
    if (!file->finished)
        return;
    e->proto.state = e->json.state = DEBUGINFO__STATE__STATE_UPLOADED;
    e->proto.size_bytes = e->json.size_bytes = (int64_t)file->file_bytes;
    e->proto.finished_at = &e->instants[1];
    e->json.finished_at = e->times[1];
}

struct listing {
    VEC(Debuginfo__Entry *) proto;
    VEC(Debuginfo__JsonEntry *) json;
};

static bool list_kind(struct request *request, const char *kind, struct listing *out,
                      struct err *err)
{
    struct arena *arena = request->arena;
    for (struct symbol_page page = {.more = true}; page.more;) {
        if (!symbols_list(request, arena, kind, page.count ? page.files[page.count - 1]->id : "",
                          &page, err))
            return false;
        for (size_t i = 0; i < page.count; i++) {
            struct entry *entry = ARENA_NEW(arena, struct entry);
            if (!entry || !VEC_PUSH(arena, &out->proto, &entry->proto) ||
                !VEC_PUSH(arena, &out->json, &entry->json))
                return arena_error(arena, err);
            fill_entry(entry, page.files[i]);
        }
    }
    return true;
}

static void list_handle(struct request *request)
{
    struct listing all = {0};
    struct err err;
    bool ok = list_kind(request, SYMBOLS_KIND, &all, &err) &&
              list_kind(request, SYMBOL_UPLOADS_KIND, &all, &err);
    Debuginfo__Listing proto = DEBUGINFO__LISTING__INIT;
    Debuginfo__JsonListing json = DEBUGINFO__JSON_LISTING__INIT;
    proto.object = all.proto.items;
    json.object = all.json.items;
    proto.n_object = json.n_object = all.json.count;
    answer(request, ok, request->codec == CODEC_JSON ? &json.base : &proto.base, &err);
}

static const struct route quick_routes[] = {
    {ROUTE_RPC(SERVICE "ShouldInitiateUpload", debuginfo__offer__descriptor), offer_handle,
     ACCESS_WRITE, TENANT_ONE, "Say whether a binary's symbols are wanted."},
    {ROUTE_RPC(SERVICE "ListDebuginfo", debuginfo__nothing__descriptor), list_handle, ACCESS_READ,
     TENANT_ONE, "List the uploaded symbols."},
    {ROUTE_RPC(SERVICE "DeleteDebuginfo", debuginfo__build__descriptor), delete_handle,
     ACCESS_ADMIN, TENANT_ONE, "Delete a binary's symbols."},
};

static const struct route slow_routes[] = {
    {ROUTE_HTTP("POST", UPLOAD_PATH "*"), upload_handle, ACCESS_WRITE, TENANT_ONE,
     "Take the binary that was announced.", .word_error = word_upload_error,
     .take_piece = take_piece},
    {ROUTE_RPC(SERVICE "UploadFinished", debuginfo__build__descriptor), finished_handle,
     ACCESS_WRITE, TENANT_ONE, "Read the symbols of the binary that was sent.", 4 * KIB},
};

bool debuginfo_mount(struct frontend *frontend, struct err *err)
{
    return frontend_mount(frontend, LANE_QUICK, quick_routes, COUNT_OF(quick_routes), err) &&
           upload_mount(frontend, slow_routes, COUNT_OF(slow_routes), err);
}
