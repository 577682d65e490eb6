/* The metastore's files, with a checksum that is right or not; their keys; and --raft-peers. */
#include <assert.h>

#include "common/base/buffer.h"
#include "common/base/hash.h"
#include "services/metastore/raft_flags.h"
#include "services/metastore/record_file.h"
#include "services/metastore/tenant_records.h"

static void check_file(struct arena *arena, struct bytes bytes)
{
    struct err err;
    struct key key;
    uint64_t epoch;
    const State__RecordFile *file =
        record_file_decode(arena, &state__record_file__descriptor, bytes, &err);
    if (!file)
        return;
    if (file->kind_case == STATE__RECORD_FILE__KIND_RECORD &&
        tenant_records_check(file->record, &err))
        assert(key_of_new_version(file->record, 7, &key, &err) &&
               collectable_key_epoch(key.text, &epoch) && epoch == 7);
    if (file->kind_case == STATE__RECORD_FILE__KIND_DELETION &&
        deletions_check(arena, file->deletion, &err))
        assert(key_of_deletion(file->deletion, &key, &err) &&
               !collectable_key_epoch(key.text, &epoch));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct bytes input = {data, size};
    check_file(&arena, input);

    struct buffer framed = {.arena = &arena};
    buffer_text(&framed, "FSRECORD");
    buffer_u32(&framed, 1);
    buffer_u64(&framed, hash_bytes(input, 0));
    buffer_append(&framed, input);
    check_file(&arena, buffer_bytes(&framed));

    const char *peers[] = {"1=a:1", arena_string(&arena, input)};
    struct err err;
    (void)!collectable_key_epoch(peers[1], &(uint64_t){0});
    (void)!raft_flags_read(&(struct raft_flags){1, NULL, {peers, 2}}, &(uint16_t){0},
                           &(struct consensus_config){0}, &err);
    return 0;
}
