#include "common/service/symbol_blob.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define FOLDER "symbols/"
#define TIME_DIGITS 16
#define HEX_DIGITS "0123456789abcdef"

struct blob_name symbol_blob_new(void)
{
    struct blob_name name;
    key_new_set((uint64_t)clock_now_ns(), name.text);
    return name;
}

bool symbol_blob_time(const char *name, int64_t *time_ns, struct err *err)
{
    if (strlen(name) != KEY_SET_BYTES - 1 || strspn(name, HEX_DIGITS) != TIME_DIGITS ||
        name[TIME_DIGITS] != '-' ||
        strspn(name + TIME_DIGITS + 1, HEX_DIGITS) != KEY_SET_BYTES - TIME_DIGITS - 2)
        return err_set(err, ERR_INVALID, "\"%.64s\" does not name stored symbols", name);
    *time_ns = (int64_t)MIN(strtoull(name, NULL, 16), (uint64_t)INT64_MAX);
    return true;
}

static bool make_key(const char *tenant, const char *name, const char *part, struct key *out,
                     struct err *err)
{
    int64_t time_ns;
    if (!symbol_blob_time(name, &time_ns, err) || !key_tenant_prefix(tenant, out, err))
        return false;
    size_t size = strlen(out->text);
    snprintf(out->text + size, sizeof out->text - size, FOLDER "%s-%s", name, part);
    return true;
}

bool symbol_blob_key(const char *tenant, const char *name, uint64_t part, struct key *out,
                     struct err *err)
{
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, part);
    return make_key(tenant, name, number, out, err);
}

bool symbol_blob_parse_key(const char *key, struct blob_name *name)
{
    const char *file = strrchr(key, '/');
    if (!file++ || !bytes_has_prefix(bytes_of(key), BYTES(KEY_TENANTS_PREFIX)) ||
        !bytes_has_suffix((struct bytes){(const uint8_t *)key, (size_t)(file - key)},
                          BYTES("/" FOLDER)) ||
        strlen(file) <= KEY_SET_BYTES || file[KEY_SET_BYTES - 1] != '-' ||
        file[KEY_SET_BYTES + strspn(file + KEY_SET_BYTES, "0123456789")])
        return false;
    *name = (struct blob_name){0};
    memcpy(name->text, file, KEY_SET_BYTES - 1);
    return symbol_blob_time(name->text, &(int64_t){0}, &(struct err){0});
}

bool symbol_blob_put(struct bucket *bucket, const char *tenant, const char *name, uint64_t part,
                     struct bytes data, struct err *err)
{
    struct key key;
    return symbol_blob_key(tenant, name, part, &key, err) &&
           bucket_put(bucket, key.text, data, 0, err);
}

bool symbol_blob_read(struct bucket *bucket, const char *tenant, const char *name, uint64_t offset,
                      size_t size, uint8_t *out, struct err *err)
{
    for (size_t done = 0, step; done < size; done += step) {
        struct key key;
        uint64_t within = (offset + done) % SYMBOL_PART_BYTES;
        step = MIN(size - done, SYMBOL_PART_BYTES - within);
        if (!symbol_blob_key(tenant, name, (offset + done) / SYMBOL_PART_BYTES, &key, err) ||
            !bucket_read(bucket, key.text, within, step, out + done, 0, err))
            return false;
    }
    return true;
}

bool symbol_blob_delete(struct bucket *bucket, struct arena *arena, const char *tenant,
                        const char *name, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct key prefix;
    struct bucket_page page = {0};
    if (!make_key(tenant, name, "", &prefix, err))
        return false;
    do {
        if (!bucket_list(bucket, prefix.text, page.next, &scratch, &page, 0, err))
            return false;
        for (size_t i = 0; i < page.count; i++)
            if (!bucket_delete(bucket, page.entries[i].key, 0, err))
                return false;
    } while (page.next);
    return true;
}
