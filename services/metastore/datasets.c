#include "services/metastore/datasets.h"

#include "common/base/buffer.h"
#include "common/net/message.h"

#define BLOCK_COLUMNS                                                                       \
    "SELECT d.object, t.name, d.service, s.types, d.min_time, d.max_time, d.start, d.size," \
    " d.head_size, d.row_count FROM datasets d CROSS JOIN tenants t ON t.id = d.tenant"     \
    " CROSS JOIN type_sets s ON s.id = d.types"

struct filter {
    struct time_range times;
    struct intern services; /* Empty for all. */
};

static char *share_text(struct dataset_walk *walk, struct bytes text)
{
    uint32_t id;
    walk->texts.arena = walk->arena;
    return intern_add(&walk->texts, text, &id) ? (char *)intern_key(&walk->texts, id).data : NULL;
}

/* `joined` is type IDs, each ended by a NUL. */
static bool share_types(struct dataset_walk *walk, struct bytes joined, Stored__Dataset *dataset)
{
    uint32_t id;
    walk->type_set_keys.arena = walk->arena;
    if (!intern_add(&walk->type_set_keys, joined, &id))
        return false;
    if (id == walk->type_sets.count) {
        VEC(char *) types = {0};
        for (struct bytes rest = intern_key(&walk->type_set_keys, id); rest.size;)
            if (!VEC_PUSH(walk->arena, &types, (char *)bytes_split(&rest, '\0').data))
                return false;
        if (!VEC_PUSH(walk->arena, &walk->type_sets, (struct type_set){types.items, types.count}))
            return false;
    }
    dataset->types = walk->type_sets.items[id].types;
    dataset->n_types = walk->type_sets.items[id].count;
    return true;
}

static bool visit_shared(struct dataset_walk *walk, int64_t object, Stored__Dataset dataset,
                         struct bytes types)
{
    return (dataset.tenant = share_text(walk, bytes_of(dataset.tenant))) &&
           (dataset.service = share_text(walk, bytes_of(dataset.service))) &&
           share_types(walk, types, &dataset) && walk->visit(walk->data, object, &dataset);
}

static bool visit_block_row(struct dataset_walk *walk, const struct db_rows *row)
{
    Stored__Dataset dataset = STORED__DATASET__INIT;
    dataset.tenant = (char *)db_text(row, 1);
    dataset.service = (char *)db_text(row, 2);
    dataset.min_time = db_int(row, 4);
    dataset.max_time = db_int(row, 5);
    dataset.offset = db_uint(row, 6);
    dataset.size = db_uint(row, 7);
    dataset.head_size = db_uint(row, 8);
    dataset.rows = db_uint(row, 9);
    return visit_shared(walk, db_int(row, 0), dataset, db_blob(row, 3));
}

static bool passes(const struct filter *filter, const Stored__Dataset *dataset)
{
    uint32_t id;
    return !filter ||
           (dataset->min_time < filter->times.to_ns && dataset->max_time >= filter->times.from_ns &&
            (!filter->services.keys.count ||
             intern_find(&filter->services, bytes_of(dataset->service), &id)));
}

static bool visit_entry(struct dataset_walk *walk, struct arena *scratch, const struct db_rows *row,
                        const struct filter *filter)
{
    struct err ignored;
    const Stored__Object *entry =
        message_unpack(scratch, &stored__object__descriptor, db_blob(row, 1), &ignored);
    struct buffer types = {.arena = scratch};
    for (size_t i = 0; entry && i < entry->n_datasets; i++) {
        const Stored__Dataset *dataset = entry->datasets[i];
        if (!passes(filter, dataset))
            continue;
        types.size = 0;
        for (size_t j = 0; j < dataset->n_types; j++) {
            buffer_text(&types, dataset->types[j]);
            buffer_byte(&types, 0);
        }
        Stored__Dataset known = *dataset;
        known.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&stored__dataset__descriptor);
        if (types.failed || !visit_shared(walk, db_int(row, 0), known, buffer_bytes(&types)))
            return false;
    }
    return entry != NULL;
}

static bool visit_segment_row(struct dataset_walk *walk, const struct db_rows *row,
                              const struct filter *filter)
{
    SCOPED_ARENA struct arena scratch = arena_child(walk->arena);
    bool visited = visit_entry(walk, &scratch, row, filter);
    if (scratch.failure != ERR_NONE)
        walk->arena->failure = scratch.failure;
    return visited;
}

static bool visit_blocks(struct dataset_walk *walk, int64_t tenant, const struct filter *filter)
{
    struct time_range times = filter->times;
    /* No block crosses midnight, so none that matters starts more than a day earlier. */
    int64_t earliest_ns = MAX(times.from_ns, INT64_MIN + NS_PER_DAY) - NS_PER_DAY;
    VEC_EACH(service, &filter->services.keys)
        DB_EACH(row, walk->db,
                BLOCK_COLUMNS " WHERE d.tenant = ? AND d.service = ? AND d.min_time >= ?"
                              " AND d.min_time < ? AND d.max_time >= ?",
                DB_INT(tenant), DB_TEXT((const char *)service->data), DB_INT(earliest_ns),
                DB_INT(times.to_ns), DB_INT(times.from_ns))
            if (!visit_block_row(walk, &row))
                return false;
    if (filter->services.keys.count)
        return true;
    DB_EACH(row, walk->db,
            BLOCK_COLUMNS " WHERE d.tenant = ? AND d.min_time >= ? AND d.min_time < ?"
                          " AND d.max_time >= ?",
            DB_INT(tenant), DB_INT(earliest_ns), DB_INT(times.to_ns), DB_INT(times.from_ns))
        if (!visit_block_row(walk, &row))
            return false;
    return true;
}

bool datasets_of_tenant(struct dataset_walk *walk, const char *tenant, struct time_range times,
                        char *const *services, size_t service_count)
{
    int64_t id = DB_NUMBER(walk->db, 0, "SELECT id FROM tenants WHERE name = ?", DB_TEXT(tenant));
    if (!id || times.from_ns >= times.to_ns)
        return true;
    struct filter filter = {times, {.arena = walk->arena}};
    for (size_t i = 0; i < service_count; i++)
        if (!intern_add(&filter.services, bytes_of(services[i]), &(uint32_t){0}))
            return false;
    DB_EACH(row, walk->db,
            "SELECT object, datasets FROM segment_entries"
            " WHERE tenant = ? AND max_time >= ? AND min_time < ?",
            DB_INT(id), DB_INT(times.from_ns), DB_INT(times.to_ns))
        if (!visit_segment_row(walk, &row, &filter))
            return false;
    return visit_blocks(walk, id, &filter);
}

bool datasets_of_object(struct dataset_walk *walk, int64_t object)
{
    DB_EACH(row, walk->db, "SELECT object, datasets FROM segment_entries WHERE object = ?",
            DB_INT(object))
        if (!visit_segment_row(walk, &row, NULL))
            return false;
    DB_EACH(row, walk->db, BLOCK_COLUMNS " WHERE d.object = ? ORDER BY d.position", DB_INT(object))
        if (!visit_block_row(walk, &row))
            return false;
    return true;
}
