#include "common/base/hash.h"
#include "common/net/message.h"
#include "services/query-frontend/symbols/symbols.h"

#define BACKEND_SERVICE "/flarestack.backend.v1.BackendService/"
#define ATTEMPTS 8
#define PART_PATIENCE_NS (90 * NS_PER_SECOND)
/* With the parsing, it stays within SYMBOL_BLOB_PATIENCE_NS. */
#define TRANSFER_PATIENCE_NS NS_PER_HOUR
#define INDEX_PATIENCE_NS (45 * NS_PER_MINUTE)

bool symbols_check_id(struct arena *arena, const char *what, struct bytes text, char **out,
                      struct err *err)
{
    struct symbol_id id = {""};
    if (text.size && !symbol_id_of(text, &id))
        return err_set(err, ERR_INVALID, "%s is at most %d printable characters, without spaces",
                       what, SYMBOL_ID_MAX_BYTES);
    return (*out = arena_string(arena, bytes_of(id.text))) || arena_error(arena, err);
}

char *symbols_file_name(struct arena *arena, struct bytes path)
{
    struct bytes name = path;
    while (path.size)
        name = bytes_split(&path, '/');
    name = bytes_slice(name, 0, SYMBOLS_NAME_MAX_BYTES);
    return arena_string(arena, bytes_slice(name, 0, bytes_utf8_prefix(name)));
}

bool upload_begin(struct request *request, const Meta__SymbolFile *described, struct err *err)
{
    struct upload *upload = request->stream = ARENA_NEW(request->arena, struct upload);
    if (!upload)
        return arena_error(request->arena, err);
    *upload = (struct upload){*described, symbol_blob_new()};
    upload->file.blob = upload->blob.text;
    upload->file.file_bytes = 0;
    upload->file.started = clock_now_ns();
    return true;
}

static bool call_backend(const struct request *request, const char *blob, struct rpc_call *call,
                         int64_t patience_ns, struct err *err)
{
    const struct frontend *frontend = request->state;
    call->tenant = request->tenant;
    call->parent = request;
    call->deadline_ns = MIN(request->deadline_ns, clock_monotonic_ns() + patience_ns);
    call->key = hash_bytes(bytes_of(blob), 0);
    call->attempts = ATTEMPTS;
    if (rpc_wait(frontend->context->query_backends, call, err))
        return true;
    return err->code == ERR_NOT_FOUND &&
           err_set(err, ERR_UNAVAILABLE, "symbols need a newer release of every service: %.300s",
                   err->message);
}

bool upload_add(struct request *request, struct bytes part, struct err *err)
{
    struct upload *upload = request->stream;
    if (clock_now_ns() - upload->file.started > TRANSFER_PATIENCE_NS)
        return err_set(err, ERR_TIMEOUT, "an upload may take an hour");
    SCOPED_ARENA struct arena scratch = arena_child(request->arena);
    Backend__PutSymbolPartRequest message = BACKEND__PUT_SYMBOL_PART_REQUEST__INIT;
    message.blob = upload->blob.text;
    message.part = (uint32_t)(upload->file.file_bytes / SYMBOL_PART_BYTES);
    message.data = (ProtobufCBinaryData){part.size, (uint8_t *)part.data};
    struct rpc_call call = {
        .path = BACKEND_SERVICE "PutSymbolPart", .message = &message, .arena = &scratch};
    upload->file.file_bytes += part.size;
    return !part.size || call_backend(request, message.blob, &call, PART_PATIENCE_NS, err) ||
           err_wrap(err, "storing the upload");
}

bool upload_index(struct request *request, const Meta__SymbolFile *file,
                  Backend__IndexSymbolsResponse **out, struct err *err)
{
    struct rpc_call call = {.path = BACKEND_SERVICE "IndexSymbols",
                            .message = file,
                            .output = &backend__index_symbols_response__descriptor,
                            .arena = request->arena};
    if (!file->file_bytes)
        return err_set(err, ERR_INVALID, "the file is empty");
    if (!call_backend(request, file->blob, &call, INDEX_PATIENCE_NS, err))
        return err_wrap(err, "reading the file's symbols");
    *out = call.reply;
    return (*out)->file || err_set(err, ERR_INTERNAL, "the query-backend recorded nothing");
}

static bool take_piece(struct request *request, struct bytes piece, struct err *err)
{
    // NOLINTNEXTLINE(misc-redundant-expression)
    _Static_assert(ROUTE_PIECE_BYTES == SYMBOL_PART_BYTES, "a piece is stored as one part");
    if (request->stream)
        return upload_add(request, piece, err);
    struct arena *arena = request->arena;
    Meta__SymbolFile file = META__SYMBOL_FILE__INIT;
    if (!(file.name = symbols_file_name(arena, request_param(request, "name"))))
        return arena_error(arena, err);
    return symbols_check_id(arena, "build_id", request_param(request, "build_id"), &file.id, err) &&
           symbols_check_id(arena, "go_build_id", request_param(request, "go_build_id"),
                            &file.go_build_id, err) &&
           symbols_check_id(arena, "otel_file_id", request_param(request, "otel_file_id"),
                            &file.otel_file_id, err) &&
           upload_begin(request, &file, err) && upload_add(request, piece, err);
}

static bool finish(struct request *request, struct bytes *json, struct err *err)
{
    Backend__IndexSymbolsResponse *indexed;
    if (!take_piece(request, request->body, err) ||
        !upload_index(request, &((struct upload *)request->stream)->file, &indexed, err))
        return false;
    Api__Symbols symbols;
    Api__UploadSymbolsResponse response = API__UPLOAD_SYMBOLS_RESPONSE__INIT;
    symbols_describe(indexed->file, &symbols);
    response.symbols = &symbols;
    response.kept_earlier = indexed->kept_earlier;
    return message_to_json(request->arena, &response, json, err);
}

static void upload_handle(struct request *request)
{
    struct bytes json;
    struct err err;
    if (finish(request, &json, &err))
        request_reply_http(request, 200, "application/json", json);
    else
        request_fail(request, &err);
}

static const struct route own_routes[] = {
    {ROUTE_HTTP("POST", "/api/v1/symbols"), upload_handle, ACCESS_WRITE, TENANT_ONE,
     "Take a binary or its debug file, to name its frames.", .take_piece = take_piece},
};

bool upload_mount(struct frontend *frontend, const struct route *routes, size_t route_count,
                  struct err *err)
{
    struct budget *budget = frontend->context->budget;
    struct mount mount = {routes,
                          route_count,
                          frontend,
                          frontend->symbols_pool,
                          budget,
                          budget->limit_bytes / 16,
                          frontend->symbols_bytes,
                          "--max-symbols-size"};
    return router_mount(frontend->context->router, &mount, err);
}

bool symbols_mount(struct frontend *frontend, struct err *err)
{
    return upload_mount(frontend, own_routes, COUNT_OF(own_routes), err) &&
           debuginfo_mount(frontend, err);
}
