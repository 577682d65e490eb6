#include "services/metastore/record_file.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "common/base/hash.h"
#include "common/base/reader.h"
#include "common/net/message.h"
#include "services/metastore/steady_read.h"

#define MAGIC "FSRECORD"
#define VERSION 1
#define HEAD_BYTES 20
#define VALUE_PREFIX "value-"
#define NAME_HASH_BYTES ((size_t)16)
#define VALUE_EPOCH_AT (sizeof VALUE_PREFIX + 2 * NAME_HASH_BYTES)

bool record_file_encode(struct arena *arena, const void *message, struct bytes *out,
                        struct err *err)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *file = arena_alloc(arena, HEAD_BYTES + size);
    if (!file)
        return arena_error(arena, err);
    protobuf_c_message_pack(message, file + HEAD_BYTES);
    uint32_t version = htole32(VERSION);
    uint64_t checksum = htole64(hash_bytes((struct bytes){file + HEAD_BYTES, size}, 0));
    memcpy(file, MAGIC, sizeof MAGIC - 1);
    memcpy(file + 8, &version, sizeof version);
    memcpy(file + 12, &checksum, sizeof checksum);
    *out = (struct bytes){file, HEAD_BYTES + size};
    return true;
}

static bool check_head(struct bytes file, struct err *err)
{
    struct reader reader = reader_of(file);
    struct bytes magic;
    uint32_t version;
    uint64_t checksum;
    if (!reader_take(&reader, 8, &magic) || !bytes_equal(magic, BYTES(MAGIC)) ||
        !reader_u32(&reader, &version) || !reader_u64(&reader, &checksum))
        return err_set(err, ERR_CORRUPT, "it is not a record");
    if (hash_bytes(bytes_slice(file, HEAD_BYTES, file.size), 0) != checksum)
        return err_set(err, ERR_CORRUPT, "the record's checksum does not match");
    if (version != VERSION)
        return err_set(err, ERR_UNIMPLEMENTED, "the record has version %u, and this build reads %d",
                       version, VERSION);
    return true;
}

void *record_file_decode(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                         struct bytes file, struct err *err)
{
    if (!check_head(file, err))
        return NULL;
    void *message =
        message_unpack(arena, descriptor, bytes_slice(file, HEAD_BYTES, file.size), err);
    if (!message && err->code == ERR_INVALID)
        err->code = ERR_CORRUPT;
    return message;
}

bool record_file_put(struct bucket *bucket, struct arena *arena, const char *key,
                     const void *message, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct bytes file;
    return record_file_encode(&scratch, message, &file, err) &&
           bucket_put(bucket, key, file, 0, err);
}

void *record_file_get(struct bucket *bucket, struct arena *arena, const char *key,
                      const ProtobufCMessageDescriptor *descriptor, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct bytes file;
    if (!bucket_get(bucket, key, &scratch, &file, 0, err) ||
        !(check_head(file, err) || steady_read_file(bucket, key, &scratch, &file, err)))
        return NULL;
    void *message = record_file_decode(arena, descriptor, file, err);
    if (!message)
        err_prefix(err, "%s", key);
    return message;
}

bool record_file_delete_all(struct bucket *bucket, struct arena *arena, const char *prefix,
                            const char *before, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct bucket_page page = {0};
    do {
        if (!bucket_list(bucket, prefix, page.next, &scratch, &page, 0, err))
            return false;
        for (size_t i = 0; i < page.count; i++)
            if ((!before || strcmp(page.entries[i].key, before) < 0) &&
                !bucket_delete(bucket, page.entries[i].key, 0, err))
                return false;
    } while (page.next);
    return true;
}

bool key_of_cutoff(const State__Cutoff *cutoff, struct key *out, struct err *err)
{
    char name[32];
    snprintf(name, sizeof name, "cutoff-%016" PRIx64, (uint64_t)MAX(cutoff->time, 0));
    return key_record(cutoff->tenant, name, out, err);
}

bool key_prefix_of_cutoffs(const char *tenant, struct key *out, struct err *err)
{
    return key_record(tenant, "cutoff-", out, err);
}

bool key_of_deletion(const Stored__Deletion *deletion, struct key *out, struct err *err)
{
    char name[32];
    snprintf(name, sizeof name, "deletion-%016" PRIx64, deletion->id);
    return key_record(deletion->tenant, name, out, err);
}

/* Users choose names, so the hash is one that they cannot make collide. */
static bool key_of_version(const Meta__Record *record, const char *suffix, struct key *out,
                           struct err *err)
{
    char text[1024];
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char hash[2 * NAME_HASH_BYTES + 1];
    snprintf(text, sizeof text, "%s/%s", record->kind, record->name);
    SHA256((const uint8_t *)text, strlen(text), digest);
    bytes_to_hex((struct bytes){digest, NAME_HASH_BYTES}, hash);
    snprintf(text, sizeof text, VALUE_PREFIX "%s-%s", hash, suffix);
    return key_record(record->tenant, text, out, err);
}

bool key_of_new_version(const Meta__Record *record, uint64_t epoch, struct key *out,
                        struct err *err)
{
    char unique[KEY_SET_BYTES];
    key_new_set(epoch, unique);
    return key_of_version(record, unique, out, err);
}

bool key_prefix_of_versions(const Meta__Record *record, struct key *out, struct err *err)
{
    return key_of_version(record, "", out, err);
}

bool collectable_key_epoch(const char *key, uint64_t *epoch)
{
    struct key_parts parts;
    if (!key_parse(key, &parts) || parts.kind == KEY_KIND_CLUSTER)
        return false;
    if (parts.kind != KEY_KIND_RECORD) {
        *epoch = parts.epoch;
        return true;
    }
    struct bytes name = bytes_of(parts.name);
    uint8_t big_endian[sizeof *epoch];
    if (!bytes_has_prefix(name, BYTES(VALUE_PREFIX)) ||
        !bytes_from_hex(bytes_slice(name, VALUE_EPOCH_AT, VALUE_EPOCH_AT + 2 * sizeof *epoch),
                        big_endian, sizeof big_endian))
        return false;
    memcpy(epoch, big_endian, sizeof *epoch);
    *epoch = be64toh(*epoch);
    return true;
}
