/* spill.h: export requests that wait on disk, a file each. Calls block.
 *
 * A file is named  <id, 16 hex digits>.<profiles>.<tenant>.otlp  and holds a little-endian u64, the
 * XXH3 of the rest, then the request in protobuf, perhaps gzipped. Files are not synced: they
 * outlive the process, and one that a power cut has torn fails its checksum. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/err.h"

struct spill_file {
    uint64_t id; /* Rises with time. */
    const char *tenant;
    size_t profiles;
    size_t size_bytes; /* Of the request. */
};

/* Creates the folder if need be, and locks it against other processes. Close *folder when done. */
bool spill_open(const char *path, int *folder, struct err *err) MUST_USE;

/* Calls `found` for each file, oldest first. Files of other names are left alone. */
void spill_list(int folder, void (*found)(void *data, const struct spill_file *file), void *data);

bool spill_write(int folder, const struct spill_file *file, const uint8_t *request, struct err *err)
    MUST_USE;

/* Fills file->size_bytes of `request`. Fails with ERR_CORRUPT, or ERR_IO if it may work later. */
bool spill_read(int folder, const struct spill_file *file, uint8_t *request, struct err *err)
    MUST_USE;

void spill_remove(int folder, const struct spill_file *file);
