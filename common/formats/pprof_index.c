#include "common/formats/pprof_index.h"

#include <inttypes.h>

#include "common/base/hash.h"

enum {
    PROFILE_SAMPLE_TYPE = WIRE_TAG(1, WIRE_BYTES),
    PROFILE_SAMPLE = WIRE_TAG(2, WIRE_BYTES),
    PROFILE_MAPPING = WIRE_TAG(3, WIRE_BYTES),
    PROFILE_LOCATION = WIRE_TAG(4, WIRE_BYTES),
    PROFILE_FUNCTION = WIRE_TAG(5, WIRE_BYTES),
    PROFILE_STRING = WIRE_TAG(6, WIRE_BYTES),
    PROFILE_DROP_FRAMES = WIRE_TAG(7, WIRE_VARINT),
    PROFILE_KEEP_FRAMES = WIRE_TAG(8, WIRE_VARINT),
    PROFILE_TIME = WIRE_TAG(9, WIRE_VARINT),
    PROFILE_DURATION = WIRE_TAG(10, WIRE_VARINT),
    PROFILE_PERIOD_TYPE = WIRE_TAG(11, WIRE_BYTES),
    PROFILE_PERIOD = WIRE_TAG(12, WIRE_VARINT),
    PROFILE_DEFAULT_TYPE = WIRE_TAG(14, WIRE_VARINT),
    PROFILE_LAST_CHECKED_FIELD = 12,
    ENTRY_ID = WIRE_TAG(1, WIRE_VARINT),
};

static bool note_field(struct arena *arena, struct pprof_index *index,
                       const struct wire_field *field, struct err *err)
{
    pprof_spans *list;
    switch (field->tag) {
    case PROFILE_SAMPLE:
        index->sample_bytes += field->bytes.size;
        list = &index->samples;
        break;
    case PROFILE_LOCATION:
        list = &index->locations.entries;
        break;
    case PROFILE_FUNCTION:
        list = &index->functions.entries;
        break;
    case PROFILE_STRING:
        list = &index->strings;
        break;
    case PROFILE_MAPPING:
        list = &index->mappings.entries;
        break;
    case PROFILE_SAMPLE_TYPE:
        list = &index->sample_types;
        break;
    case PROFILE_TIME:
        index->time_ns = (int64_t)field->value;
        return true;
    case PROFILE_DURATION:
        index->duration_ns = (int64_t)field->value;
        return true;
    case PROFILE_PERIOD_TYPE:
        index->period_type = field->bytes;
        return true;
    case PROFILE_PERIOD:
        index->period = (int64_t)field->value;
        return true;
    case PROFILE_DROP_FRAMES:
    case PROFILE_KEEP_FRAMES:
    case PROFILE_DEFAULT_TYPE:
        index->last_header_string = MAX(index->last_header_string, field->value);
        return true;
    default:
        return field->number > PROFILE_LAST_CHECKED_FIELD ||
               err_set(err, ERR_INVALID, "this is not pprof: field %u has the wrong wire type",
                       field->number);
    }
    struct pprof_span span = {(uint32_t)(field->bytes.data - index->file.data),
                              (uint32_t)field->bytes.size};
    return VEC_PUSH(arena, list, span) || arena_error(arena, err);
}

/* 0 if it has none. */
static uint64_t entry_id(const struct pprof_index *index, const struct pprof_table *table, size_t i)
{
    struct wire wire = wire_of(pprof_entry(index, table->entries.items[i]));
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.tag == ENTRY_ID)
            return field.value;
    return 0;
}

/* The ID's slot, or the free one where it belongs. */
static uint32_t *probe(const struct pprof_table *table, uint64_t id)
{
    size_t mask = table->slot_count - 1;
    for (size_t i = hash_pair(id, 0) & mask;; i = (i + 1) & mask)
        if (!table->slots[i] || table->ids[table->slots[i] - 1] == id)
            return &table->slots[i];
}

size_t pprof_table_search(const struct pprof_table *table, uint64_t id)
{
    return (size_t)*probe(table, id) - 1;
}

static bool number_entries(struct arena *arena, const struct pprof_index *index,
                           struct pprof_table *table, const char *what, struct err *err)
{
    size_t count = table->entries.count;
    size_t in_order = 0;
    while (in_order < count && entry_id(index, table, in_order) == in_order + 1)
        in_order++;
    if (in_order == count)
        return true;

    for (table->slot_count = 2; table->slot_count < 2 * count;)
        table->slot_count *= 2;
    table->ids = ARENA_ARRAY(arena, uint64_t, count);
    table->slots = ARENA_ARRAY(arena, uint32_t, table->slot_count);
    if (!table->ids || !table->slots)
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++) {
        uint64_t id = table->ids[i] = entry_id(index, table, i);
        uint32_t *slot = probe(table, id);
        if (id == 0)
            return err_set(err, ERR_INVALID, "pprof %s number %zu has no ID", what, i + 1);
        if (*slot)
            return err_set(err, ERR_INVALID, "two pprof %ss have the ID %" PRIu64, what, id);
        *slot = (uint32_t)i + 1;
    }
    return true;
}

/* Old .NET profilers gave their functions no IDs, and wrote one for each location. */
static bool number_functions(struct arena *arena, struct pprof_index *index, struct err *err)
{
    struct pprof_table *functions = &index->functions;
    for (size_t i = 0; i < functions->entries.count; i++)
        if (entry_id(index, functions, i))
            return number_entries(arena, index, functions, "function", err);

    if (functions->entries.count == index->locations.entries.count) {
        pprof_spans entries = functions->entries;
        *functions = index->locations;
        functions->entries = entries;
    }
    return true;
}

bool pprof_index_build(struct arena *arena, struct bytes file, struct pprof_index *out,
                       struct err *err)
{
    if (file.size > UINT32_MAX)
        return err_set(err, ERR_LIMIT, "a pprof file may hold at most 4 GiB");
    *out = (struct pprof_index){.file = file};
    struct wire wire = wire_of(file);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (!note_field(arena, out, &field, err))
            return false;
    if (wire.failed)
        return err_set(err, ERR_INVALID,
                       "this is not pprof, or it is truncated: it breaks off at byte %zu of %zu",
                       (size_t)(wire.reader.at - file.data), file.size);
    if (out->strings.count == 0)
        return err_set(err, ERR_INVALID,
                       "this is not pprof, or it is truncated: it has no strings");
    if (out->strings.items[0].size)
        return err_set(err, ERR_INVALID, "the first string of a pprof file must be empty");
    return number_entries(arena, out, &out->mappings, "mapping", err) &&
           number_entries(arena, out, &out->locations, "location", err) &&
           number_functions(arena, out, err);
}
