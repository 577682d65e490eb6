#include "services/query-frontend/pyroscope/records.h"

#include "common/base/random.h"

struct records records_of(const struct call *call, const char *kind)
{
    return (struct records){call->frontend->metastore, call->arena, call->request->tenant, kind,
                            frontend_deadline(call->request)};
}

static struct record record_of(const Meta__Record *stored)
{
    struct reader description =
        reader_of((struct bytes){stored->description.data, stored->description.len});
    int64_t stamp;
    return (struct record){
        .name = stored->name,
        .value = {stored->value.data, stored->value.len},
        .stamp = reader_zigzag(&description, &stamp) ? stamp : 0,
        .expires_ns = stored->expires,
        .generation = stored->generation,
        .value_left_out = stored->value.len != stored->value_size,
    };
}

bool records_get(const struct records *records, const char *name, struct record *out,
                 struct err *err)
{
    Meta__GetRecordRequest request = META__GET_RECORD_REQUEST__INIT;
    Meta__GetRecordResponse *response;
    request.tenant = (char *)records->tenant;
    request.kind = (char *)records->kind;
    request.name = (char *)name;
    if (!*name || strlen(name) > RECORD_NAME_MAX_BYTES)
        return err_set(err, ERR_NOT_FOUND, "no record has such a name");
    if (!metastore_get_record(records->metastore, records->arena, &request, records->deadline_ns,
                              &response, err))
        return false;
    if (!response->record)
        return err_set(err, ERR_INTERNAL, "the metastore answered without a record");
    *out = record_of(response->record);
    return true;
}

bool records_list(const struct records *records, struct record **out, size_t *count,
                  struct err *err)
{
    Meta__ListRecordsRequest request = META__LIST_RECORDS_REQUEST__INIT;
    Meta__ListRecordsResponse *response;
    request.tenant = (char *)records->tenant;
    request.kind = (char *)records->kind;
    if (!metastore_list_records(records->metastore, records->arena, &request, records->deadline_ns,
                                &response, err))
        return false;
    *count = response->n_records;
    if (!(*out = ARENA_ARRAY(records->arena, struct record, *count)))
        return arena_error(records->arena, err);
    for (size_t i = 0; i < *count; i++)
        (*out)[i] = record_of(response->records[i]);
    return true;
}

bool records_full(const struct records *records, size_t most, bool *full, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(records->arena);
    struct records counting = *records;
    struct record *listed;
    size_t count;
    counting.arena = &scratch;
    if (!records_list(&counting, &listed, &count, err))
        return false;
    *full = count >= most;
    return true;
}

bool records_put(const struct records *records, const struct record *record, bool if_unchanged,
                 struct err *err)
{
    uint8_t stamp[VARINT_MAX_BYTES];
    size_t stamp_size = (size_t)(varint_put(stamp, zigzag_encode(record->stamp)) - stamp);
    Meta__Record stored = META__RECORD__INIT;
    stored.tenant = (char *)records->tenant;
    stored.kind = (char *)records->kind;
    stored.name = (char *)record->name;
    stored.value = (ProtobufCBinaryData){record->value.size, (uint8_t *)record->value.data};
    stored.description = (ProtobufCBinaryData){stamp_size, stamp};
    stored.expires = record->expires_ns;

    Meta__PutRecordRequest request = META__PUT_RECORD_REQUEST__INIT;
    Meta__PutRecordResponse *response;
    request.record = &stored;
    request.conditional = if_unchanged;
    request.if_generation = record->generation;
    request.request_id = random_u64();
    return metastore_put_record(records->metastore, records->arena, &request, records->deadline_ns,
                                &response, err);
}

bool records_delete(const struct records *records, const char *name, struct err *err)
{
    Meta__DeleteRecordRequest request = META__DELETE_RECORD_REQUEST__INIT;
    Meta__DeleteRecordResponse *response;
    request.tenant = (char *)records->tenant;
    request.kind = (char *)records->kind;
    request.name = (char *)name;
    return metastore_delete_record(records->metastore, records->arena, &request,
                                   records->deadline_ns, &response, err);
}
