#include "cli/backup_file.h"

#include "common/base/hash.h"
#include "common/base/reader.h"
#include "common/net/message.h"

#define MAGIC "FSBACKUP"
#define VERSION 1

void backup_file_append(struct buffer *file, const Ops__BackupResponse *part)
{
    SCOPED_ARENA struct arena scratch = arena_child(file->arena);
    struct bytes packed;
    struct err ignored;
    if (!message_pack(&scratch, part, &packed, &ignored)) {
        file->arena->failure = scratch.failure;
        file->failed = true;
        return;
    }
    if (!file->size) {
        buffer_text(file, MAGIC);
        buffer_u32(file, VERSION);
    }
    buffer_u32(file, (uint32_t)packed.size);
    buffer_append(file, packed);
    if (part->done)
        buffer_u64(file, hash_bytes(buffer_bytes(file), 0));
}

static bool read_frame(struct bytes file, struct reader *parts, struct err *err)
{
    struct bytes body = bytes_slice(file, 0, file.size - MIN(file.size, sizeof(uint64_t)));
    struct reader end = reader_of(bytes_slice(file, body.size, file.size));
    struct bytes magic;
    uint32_t version;
    uint64_t checksum;
    *parts = reader_of(body);
    if (!reader_take(parts, strlen(MAGIC), &magic) || !bytes_equal(magic, BYTES(MAGIC)) ||
        !reader_u32(parts, &version))
        return err_set(err, ERR_CORRUPT, "it is not a backup");
    if (!reader_u64(&end, &checksum) || checksum != hash_bytes(body, 0))
        return err_set(err, ERR_CORRUPT, "it is damaged or cut short");
    return version == VERSION ||
           err_set(err, ERR_UNIMPLEMENTED, "it has version %u, and this build reads %d", version,
                   VERSION);
}

bool backup_file_parse(struct arena *arena, struct bytes file, struct backup_parts *out,
                       struct err *err)
{
    struct reader reader;
    *out = (struct backup_parts){0};
    if (!read_frame(file, &reader, err))
        return false;
    for (bool done = false; !done;) {
        uint32_t size;
        struct bytes packed;
        if (!reader_u32(&reader, &size) || !reader_take(&reader, size, &packed))
            return err_set(err, ERR_CORRUPT, "it lacks its last part");
        Ops__BackupResponse *part =
            message_unpack(arena, &ops__backup_response__descriptor, packed, err);
        if (!part)
            return false;
        if (!VEC_PUSH(arena, out, part))
            return arena_error(arena, err);
        done = part->done;
    }
    return true;
}
