/* disk.h: the metastore's folder. One process at a time may have it. Any thread may call.
 *
 * Beside Raft's files it holds "member", and "reserve", which only takes up room. Freeing space
 * needs a few small writes first, and on a full disk the reserve makes way for them. */
#pragma once

#include <sys/types.h>

#include "common/base/arena.h"

struct disk;

/* Makes <data_dir>/metastore if need be. */
bool disk_open(const char *data_dir, struct disk **out, struct err *err) MUST_USE;
void disk_free(struct disk *disk);

const char *disk_directory(const struct disk *disk);

/* For small files. Fails with ERR_NOT_FOUND if there is none. */
bool disk_read(struct disk *disk, struct arena *arena, const char *name, struct bytes *out,
               struct err *err) MUST_USE;
/* Durable, and whole or not at all. */
bool disk_write(struct disk *disk, const char *name, struct bytes content, struct err *err)
    MUST_USE;

/* Deletes Raft's files. Only while Raft is not running. */
bool disk_delete_log(struct disk *disk, struct err *err) MUST_USE;

off_t disk_free_bytes(const struct disk *disk);

/* If the disk is full, gives back a part of the reserve and returns true. */
bool disk_make_room(struct disk *disk);
/* Takes the reserve again, if there is plenty of room. */
void disk_refill_reserve(struct disk *disk);
