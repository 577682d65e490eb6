/* A record's name is the file's ID, its value the file, and its description the File message. */
#include "services/query-frontend/v1/uploads.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/hash.h"
#include "common/net/message.h"
#include "services/query-frontend/v1/profile_file.h"
#include "services/query-frontend/v1/summary.h"

#define RECORD_KIND "file"
#define KEEP_NS (7 * NS_PER_DAY)
#define MAX_FILES 200
#define MAX_NAME_BYTES 255
#define ID_BYTES ((size_t)16)

static bool check_id(const char *id, struct err *err)
{
    uint8_t bytes[ID_BYTES];
    return bytes_from_hex(bytes_of(id), bytes, sizeof(bytes)) ||
           err_set(err, ERR_INVALID, "the file ID \"%.*s\" is not %zu hexadecimal digits",
                   BYTES_ARG(bytes_of(id)), 2 * ID_BYTES);
}

bool uploads_get(struct api_call *call, const char *id, struct bytes *out, struct err *err)
{
    if (!check_id(id, err))
        return false;
    if (call->context.tenant_count != 1)
        return err_set(err, ERR_INVALID, "an uploaded file belongs to one tenant: name only that");
    Meta__GetRecordRequest request = META__GET_RECORD_REQUEST__INIT;
    request.tenant = (char *)call->request->tenant;
    request.kind = RECORD_KIND;
    request.name = (char *)id;
    Meta__GetRecordResponse *response;
    if (!metastore_get_record(call->frontend->metastore, call->arena, &request,
                              frontend_deadline(call->request), &response, err))
        return err->code != ERR_NOT_FOUND
                   ? err_wrap(err, "fetching the file")
                   : err_set(err, ERR_NOT_FOUND,
                             "there is no file %s; files are kept for a week, so upload it again",
                             id);
    if (!response->record)
        return err_set(err, ERR_INTERNAL, "the metastore sent no record");
    *out = (struct bytes){response->record->value.data, response->record->value.len};
    return true;
}

static int compare_files(const void *a, const void *b)
{
    const Api__File *left = *(Api__File *const *)a, *right = *(Api__File *const *)b;
    int order = COMPARE(right->uploaded_ns, left->uploaded_ns);
    return order ? order : strcmp(left->id, right->id);
}

bool api_list_files(struct api_call *call, const Api__ListFilesRequest *in,
                    Api__ListFilesResponse *out, struct err *err)
{
    (void)in;
    /* One page holds several times MAX_FILES. */
    Meta__ListRecordsRequest request = META__LIST_RECORDS_REQUEST__INIT;
    request.tenant = (char *)call->request->tenant;
    request.kind = RECORD_KIND;
    Meta__ListRecordsResponse *response;
    if (!metastore_list_records(call->frontend->metastore, call->arena, &request,
                                frontend_deadline(call->request), &response, err))
        return err_wrap(err, "listing files");
    out->files = ARENA_ARRAY(call->arena, Api__File *, response->n_records);
    if (!out->files)
        return arena_error(call->arena, err);
    for (; out->n_files < response->n_records; out->n_files++) {
        ProtobufCBinaryData description = response->records[out->n_files]->description;
        out->files[out->n_files] =
            message_unpack(call->arena, &api__file__descriptor,
                           (struct bytes){description.data, description.len}, err);
        if (!out->files[out->n_files])
            return err_wrap(err, "reading the description of a file");
    }
    qsort(out->files, out->n_files, sizeof(Api__File *), compare_files);
    return true;
}

static bool check_room(struct api_call *call, const char *id, struct err *err)
{
    Api__ListFilesResponse list = API__LIST_FILES_RESPONSE__INIT;
    if (!api_list_files(call, NULL, &list, err))
        return false;
    for (size_t i = 0; i < list.n_files; i++)
        if (strcmp(list.files[i]->id, id) == 0)
            return true;
    return list.n_files < MAX_FILES ||
           err_set(err, ERR_LIMIT, "a tenant may keep %d files; delete one first", MAX_FILES);
}

static bool store(struct api_call *call, const Api__File *file, ProtobufCBinaryData data,
                  struct err *err)
{
    struct bytes description;
    if (!check_room(call, file->id, err) || !message_pack(call->arena, file, &description, err))
        return false;
    Meta__Record record = META__RECORD__INIT;
    record.tenant = (char *)call->request->tenant;
    record.kind = RECORD_KIND;
    record.name = file->id;
    record.value = data;
    record.description = (ProtobufCBinaryData){description.size, (uint8_t *)description.data};
    record.expires = file->expires_ns;
    Meta__PutRecordRequest request = META__PUT_RECORD_REQUEST__INIT;
    request.record = &record;
    Meta__PutRecordResponse *response;
    return metastore_put_record(call->frontend->metastore, call->arena, &request,
                                frontend_deadline(call->request), &response, err) ||
           err_wrap(err, "storing the file");
}

bool api_upload_file(struct api_call *call, const Api__UploadFileRequest *in,
                     Api__UploadFileResponse *out, struct err *err)
{
    struct bytes name = bytes_of(in->name), data = {in->data.data, in->data.len};
    if (name.size > MAX_NAME_BYTES || !bytes_is_utf8(name))
        return err_set(err, ERR_INVALID, "a file's name is at most %d bytes of UTF-8",
                       MAX_NAME_BYTES);
    struct profile_file *read;
    if (!profile_file_read(call->arena, data, &read, err))
        return false;
    struct text_list ids = profile_file_types(read);
    if (!summary_types(call->arena, ids, profile_file_kinds(read), &out->types, err))
        return false;
    out->n_types = ids.count;

    Api__File *file = out->file = api_message(call->arena, &api__file__descriptor);
    char *id = arena_printf(call->arena, "%016" PRIx64 "%016" PRIx64, hash_bytes(data, 1),
                            hash_bytes(data, 2));
    if (!file || !id)
        return arena_error(call->arena, err);
    file->id = id;
    file->name = in->name;
    file->format = (char *)profile_file_format(read);
    file->bytes = data.size;
    file->uploaded_ns = call->now_ns;
    file->expires_ns = call->now_ns + KEEP_NS;
    return store(call, file, in->data, err);
}

bool api_delete_file(struct api_call *call, const Api__DeleteFileRequest *in,
                     Api__DeleteFileResponse *out, struct err *err)
{
    (void)out;
    Meta__DeleteRecordRequest request = META__DELETE_RECORD_REQUEST__INIT;
    request.tenant = (char *)call->request->tenant;
    request.kind = RECORD_KIND;
    request.name = in->id;
    Meta__DeleteRecordResponse *response;
    return check_id(in->id, err) &&
           metastore_delete_record(call->frontend->metastore, call->arena, &request,
                                   frontend_deadline(call->request), &response, err);
}
