#include "services/query-backend/symbol_lookup.h"

#include <inttypes.h>
#include <stdio.h>

#include "services/query-backend/debuginfod.h"

#define METASTORE_PATIENCE_NS (20 * NS_PER_SECOND)

struct place_key {
    char text[KEY_TENANT_MAX_BYTES + SYMBOL_ID_MAX_BYTES + 2];
};

/* False for an ID that can have no symbols. */
static bool place_key(const struct symbol_lookup *self, struct bytes id, struct place_key *out)
{
    struct symbol_id spelled;
    if (!self->generation || !symbol_id_of(id, &spelled))
        return false;
    snprintf(out->text, sizeof out->text, "%s %s", self->tenant, spelled.text);
    return true;
}

static bool ask(const struct symbol_lookup *self, struct arena *arena, const struct bytes *ids,
                size_t count, struct symbol_place *out, struct err *err)
{
    return symbol_records_find(
        self->directory->metastore, arena, self->tenant, ids, count,
        MIN(self->reads->deadline_ns, clock_monotonic_ns() + METASTORE_PATIENCE_NS), out, err);
}

static bool find(void *context, struct arena *arena, const struct bytes *ids, size_t count,
                 struct symbol_place *out, struct err *err)
{
    const struct symbol_lookup *self = context;
    struct page_cache *cache = self->directory->places;
    struct bytes *unknown = ARENA_ARRAY(arena, struct bytes, count);
    size_t *positions = ARENA_ARRAY(arena, size_t, count);
    struct symbol_place *found = ARENA_ARRAY(arena, struct symbol_place, count);
    if (!unknown || !positions || !found)
        return arena_error(arena, err);
    struct place_key key;
    size_t unknown_count = 0;
    for (size_t i = 0; i < count; i++) {
        out[i] = (struct symbol_place){0};
        if (place_key(self, ids[i], &key) &&
            !page_cache_get(cache, key.text, self->generation, 0, sizeof *out, &out[i])) {
            positions[unknown_count] = i;
            unknown[unknown_count++] = ids[i];
        }
    }
    if (!ask(self, arena, unknown, unknown_count, found, err))
        return false;
    for (size_t i = 0; i < unknown_count; i++) {
        out[positions[i]] = found[i];
        if (place_key(self, unknown[i], &key))
            page_cache_put(cache, key.text, self->generation, INTERN_KEY(found[i]));
    }
    for (size_t i = 0; self->directory->debuginfod && i < count; i++)
        if (!out[i].blob.text[0])
            debuginfod_want(self->directory->debuginfod, self->tenant, ids[i]);
    return true;
}

static bool read_table(void *context, struct arena *arena, const struct symbol_place *place,
                       uint64_t offset, size_t size, uint8_t *out, struct err *err)
{
    struct symbol_lookup *self = context;
    for (size_t done = 0, step; done < size; done += step) {
        SCOPED_ARENA struct arena scratch = arena_child(arena);
        uint64_t part = (offset + done) / SYMBOL_PART_BYTES;
        uint64_t within = (offset + done) % SYMBOL_PART_BYTES;
        Stored__Dataset extent = STORED__DATASET__INIT;
        struct object_source source;
        struct bytes data;
        step = MIN(size - done, SYMBOL_PART_BYTES - within);
        extent.size = MIN(SYMBOL_PART_BYTES, place->size_bytes - part * SYMBOL_PART_BYTES);
        if (!symbol_blob_key(self->tenant, place->blob.text, part, &self->gone, err))
            return false;
        if (!reads_source(self->reads, &scratch, self->gone.text, &extent, &source))
            return arena_error(&scratch, err);
        if (!source.read(source.context, &scratch, within, step, &data, err))
            return false;
        memcpy(out + done, data.data, step);
    }
    return true;
}

/* A query never does without symbols that are recorded. If they were replaced or deleted since it
 * was planned, the missing key has it planned again. */
static bool excuse(void *context, struct arena *arena, struct bytes id,
                   const struct symbol_place *place, struct err *err)
{
    struct symbol_lookup *self = context;
    struct symbol_place now;
    if (err->code == ERR_NOT_FOUND) {
        struct err cause = *err;
        if (!ask(self, arena, &id, 1, &now, err) || strcmp(now.blob.text, place->blob.text) != 0)
            return false;
        self->reads->missing_key = NULL;
        *err = cause;
    } else if (err->code != ERR_CORRUPT) {
        return false;
    }
    struct key key;
    for (uint64_t part = 0; self->reads->cache && part * SYMBOL_PART_BYTES < place->size_bytes &&
                            symbol_blob_key(self->tenant, place->blob.text, part, &key, err);
         part++)
        page_cache_forget(self->reads->cache, key.text);
    return err_set(err, ERR_CORRUPT,
                   "the stored symbols of build ID %.*s are damaged; upload them again, or use "
                   "flarestack symbols delete (%.250s)",
                   BYTES_ARG(id), err->message);
}

struct symbol_source symbol_lookup_source(struct symbol_lookup *lookup)
{
    return (struct symbol_source){lookup, find, read_table, excuse};
}
