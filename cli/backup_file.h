/* backup_file.h: the file of `flarestack admin backup`. Little-endian:
 *
 *     "FSBACKUP" | u32 version | (u32 size | BackupResponse)... | u64 XXH3 of all before it
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/vec.h"
#include "proto/flarestack/v1/operations.pb-c.h"

struct backup_parts {
    Ops__BackupResponse **items;
    size_t count;
    size_t capacity;
};

/* Start with an empty buffer. The part that says `done` ends the file. */
void backup_file_append(struct buffer *file, const Ops__BackupResponse *part);

/* Gives at least one part. Fails with ERR_CORRUPT, or ERR_UNIMPLEMENTED for a newer version. */
bool backup_file_parse(struct arena *arena, struct bytes file, struct backup_parts *out,
                       struct err *err) MUST_USE;
