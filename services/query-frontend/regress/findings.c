#include "services/query-frontend/regress/findings.h"

#include "common/base/random.h"
#include "common/base/sort.h"
#include "common/net/message.h"
#include "services/query-frontend/regress/regress.h"
#include "services/query-frontend/regress/wording.h"

#define KIND "finding"
#define PAGE_RECORDS 200
#define LONGEST_KEPT_NS (30 * NS_PER_DAY)
/* Two passes may place one change point this far apart. */
#define SAME_MOMENT_NS (2 * NS_PER_HOUR)

int64_t shelf_deadline(void)
{
    return clock_monotonic_ns() + 10 * NS_PER_SECOND;
}

static struct bytes bytes_in(ProtobufCBinaryData data)
{
    return (struct bytes){data.data, data.len};
}

static bool pack_into(struct arena *arena, const void *message, ProtobufCBinaryData *out,
                      struct err *err)
{
    struct bytes packed;
    if (!message_pack(arena, message, &packed, err))
        return false;
    *out = (ProtobufCBinaryData){packed.size, (uint8_t *)packed.data};
    return true;
}

bool shelf_replace(struct shelf shelf, struct arena *arena, Meta__Record *record, struct err *err)
{
    Meta__PutRecordRequest request = META__PUT_RECORD_REQUEST__INIT;
    Meta__PutRecordResponse *response;
    record->tenant = (char *)shelf.tenant;
    request.record = record;
    request.conditional = true;
    request.if_generation = record->generation;
    request.request_id = random_u64();
    if (!metastore_put_record(shelf.metastore, arena, &request, shelf_deadline(), &response, err))
        return false;
    record->generation = response->generation;
    return true;
}

bool shelf_get(struct shelf shelf, struct arena *arena, const char *kind, const char *name,
               Meta__Record **out, struct err *err)
{
    Meta__GetRecordRequest request = META__GET_RECORD_REQUEST__INIT;
    Meta__GetRecordResponse *response;
    request.tenant = (char *)shelf.tenant;
    request.kind = (char *)kind;
    request.name = (char *)name;
    bool found =
        metastore_get_record(shelf.metastore, arena, &request, shelf_deadline(), &response, err);
    *out = found ? response->record : NULL;
    return found || err->code == ERR_NOT_FOUND;
}

static bool keep_record(struct arena *arena, struct arena *scratch, const Meta__Record *record,
                        stored_finding_list *out, struct err *err)
{
    struct bytes packed;
    struct stored_finding kept;
    return message_pack(scratch, record, &packed, err) &&
           (kept.record = message_unpack(arena, &meta__record__descriptor, packed, err)) &&
           (kept.docket = message_unpack(arena, &regress__docket__descriptor,
                                         bytes_in(record->description), err)) &&
           (VEC_PUSH(arena, out, kept) || arena_error(arena, err));
}

bool findings_list(struct shelf shelf, struct arena *arena,
                   bool (*wanted)(const Regress__Docket *docket, const void *data),
                   const void *data, stored_finding_list *out, struct err *err)
{
    Meta__ListRecordsRequest request = META__LIST_RECORDS_REQUEST__INIT;
    request.tenant = (char *)shelf.tenant;
    request.kind = KIND;
    request.limit = PAGE_RECORDS;
    *out = (stored_finding_list){0};
    for (;;) {
        SCOPED_ARENA struct arena scratch = arena_child(arena);
        Meta__ListRecordsResponse *page;
        if (!metastore_list_records(shelf.metastore, &scratch, &request, shelf_deadline(), &page,
                                    err))
            return false;
        for (size_t i = 0; i < page->n_records; i++) {
            const Regress__Docket *docket =
                message_unpack(&scratch, &regress__docket__descriptor,
                               bytes_in(page->records[i]->description), err);
            if (!docket ||
                (wanted(docket, data) && !keep_record(arena, &scratch, page->records[i], out, err)))
                return false;
        }
        if (!page->more || !page->n_records)
            return true;
        if (!(request.after =
                  arena_string(arena, bytes_of(page->records[page->n_records - 1]->name))))
            return arena_error(arena, err);
    }
}

Api__Finding *findings_load(struct shelf shelf, struct arena *arena, struct stored_finding *stored,
                            struct err *err)
{
    Meta__Record *record = stored->record, *whole = record;
    if (record->value.len < record->value_size &&
        !shelf_get(shelf, arena, KIND, record->name, &whole, err))
        return NULL;
    if (!whole) {
        err_format(err, ERR_NOT_FOUND, "the finding has expired");
        return NULL;
    }
    record->value = whole->value;
    Api__Finding *finding =
        message_unpack(arena, &api__finding__descriptor, bytes_in(record->value), err);
    if (finding)
        finding->notified_ns = stored->docket->notified;
    return finding;
}

bool findings_update(struct shelf shelf, struct arena *arena, struct stored_finding *stored,
                     struct err *err)
{
    return pack_into(arena, stored->docket, &stored->record->description, err) &&
           shelf_replace(shelf, arena, stored->record, err);
}

/* Findings name functions, so they go when the profiles do. */
static bool find_expiry(struct shelf shelf, struct arena *arena, int64_t *out, struct err *err)
{
    Meta__GetRetentionRequest request = META__GET_RETENTION_REQUEST__INIT;
    Meta__GetRetentionResponse *response;
    request.tenant = (char *)shelf.tenant;
    if (!metastore_get_retention(shelf.metastore, arena, &request, shelf_deadline(), &response,
                                 err))
        return false;
    *out = clock_now_ns() +
           (response->period ? MIN(response->period, LONGEST_KEPT_NS) : LONGEST_KEPT_NS);
    return true;
}

static bool is_near(const Regress__Docket *docket, const void *finding)
{
    const Api__Finding *f = finding;
    return strcmp(docket->service, f->service) == 0 && docket->time > f->time_ns - 2 * NS_PER_DAY;
}

static bool is_same(const Api__Finding *a, const Api__Finding *b)
{
    bool is_same_change = *a->version && *b->version
                              ? strcmp(a->version, b->version) == 0
                              : llabs(a->time_ns - b->time_ns) <= SAME_MOMENT_NS;
    return is_same_change && findings_share_path(a, b);
}

static bool drop_known(struct shelf shelf, struct arena *arena, finding_list *findings,
                       struct err *err)
{
    stored_finding_list known;
    if (!findings_list(shelf, arena, is_near, findings->items[0], &known, err))
        return false;
    VEC_EACH(stored, &known) {
        const Api__Finding *old = findings_load(shelf, arena, stored, err);
        if (!old && err->code != ERR_NOT_FOUND)
            return false;
        size_t kept = 0;
        VEC_EACH(finding, findings)
            if (!old || !is_same(old, *finding))
                findings->items[kept++] = *finding;
        findings->count = kept;
    }
    return true;
}

bool findings_add(struct shelf shelf, struct arena *arena, finding_list *findings, bool to_deliver,
                  struct err *err)
{
    int64_t expires_ns = 0;
    if ((findings->count && !drop_known(shelf, arena, findings, err)) ||
        (findings->count && !find_expiry(shelf, arena, &expires_ns, err)))
        return false;
    size_t kept = 0;
    VEC_EACH(finding, findings) {
        Meta__Record record = META__RECORD__INIT;
        Regress__Docket docket = REGRESS__DOCKET__INIT;
        docket.service = (*finding)->service;
        docket.time = (*finding)->time_ns;
        docket.pending = to_deliver;
        record.kind = KIND;
        record.name = (*finding)->id;
        record.expires = expires_ns;
        (*finding)->found_ns = clock_now_ns();
        if (pack_into(arena, *finding, &record.value, err) &&
            findings_update(shelf, arena, &(struct stored_finding){&record, &docket}, err))
            findings->items[kept++] = *finding;
        else if (err->code != ERR_EXISTS)
            return false;
    }
    findings->count = kept;
    return true;
}

static bool is_asked_for(const Regress__Docket *docket, const void *request)
{
    const Api__ListFindingsRequest *in = request;
    return (!*in->service || strcmp(docket->service, in->service) == 0) &&
           docket->time >= in->from_ns && (!in->to_ns || docket->time < in->to_ns);
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct stored_finding *a = left, *b = right;
    return a->docket->time != b->docket->time ? COMPARE(b->docket->time, a->docket->time)
                                              : strcmp(a->record->name, b->record->name);
}

bool api_list_findings(struct api_call *call, const Api__ListFindingsRequest *in,
                       Api__ListFindingsResponse *out, struct err *err)
{
    struct shelf shelf = {call->frontend->metastore, call->context.tenants[0]};
    stored_finding_list stored;
    if (!findings_list(shelf, call->arena, is_asked_for, in, &stored, err))
        return false;
    SORT(stored.items, stored.count, compare_newest_first);
    size_t count = api_limit(in->limit, API_DEFAULT_ROWS, stored.count);
    if (!(out->findings = ARENA_ARRAY(call->arena, Api__Finding *, count)))
        return arena_error(call->arena, err);
    for (size_t i = 0; i < count; i++) {
        Api__Finding *finding = findings_load(shelf, call->arena, &stored.items[i], err);
        if (finding)
            out->findings[out->n_findings++] = finding;
        else if (err->code != ERR_NOT_FOUND)
            return false;
    }
    out->finding_count = (uint32_t)stored.count;
    out->enabled = call->frontend->regress->config->interval_ns > 0;
    return true;
}
