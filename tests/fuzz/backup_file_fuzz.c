/* A backup, with a checksum that is right or not, as far as the check of its entries. */
#include <assert.h>

#include "cli/backup_file.h"
#include "common/base/hash.h"
#include "common/net/message.h"
#include "services/metastore/apply.h"

static void check_file(struct arena *arena, struct bytes file)
{
    struct backup_parts parts;
    struct err err;
    if (!backup_file_parse(arena, file, &parts, &err))
        return;
    struct buffer again = {.arena = arena};
    VEC_EACH(part, &parts) {
        backup_file_append(&again, *part);
        const Meta__ListObjectsResponse *page =
            message_unpack(arena, &meta__list_objects_response__descriptor,
                           (struct bytes){(*part)->part.data, (*part)->part.len}, &err);
        for (size_t i = 0; page && i < page->n_objects; i++)
            (void)!apply_check_object(page->objects[i], &err);
    }
    size_t count = parts.count;
    assert(again.failed || !backup_file_parse(arena, buffer_bytes(&again), &parts, &err)
               ? arena->failure != ERR_NONE
               : parts.count == count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    check_file(&arena, (struct bytes){data, size});

    struct buffer framed = {.arena = &arena};
    buffer_text(&framed, "FSBACKUP");
    buffer_u32(&framed, 1);
    buffer_append(&framed, (struct bytes){data, size});
    buffer_u64(&framed, hash_bytes(buffer_bytes(&framed), 0));
    check_file(&arena, buffer_bytes(&framed));
    return 0;
}
