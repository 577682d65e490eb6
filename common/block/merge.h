/* merge.h: turns one service's datasets into as few as fit in memory, usually one.
 *
 * The first pass unites their stacks; the second streams their rows in order, counting equal
 * identities once and leaving out what was deleted, with every string that only it used. Work
 * that passes the arena's limit or the size cap is done again in halves: by time, which never
 * separates equal timestamps, or where that cannot help by sources. The outputs then overlap, and
 * may share profiles, which a scan counts once. */
#pragma once

#include "common/block/deletion.h"
#include "common/block/writer.h"

struct merge_options {
    struct writer_options writer;
    struct time_range range; /* Rows outside it are left out. */
    const struct deletion *deletions;
    size_t deletion_count;
    size_t max_dataset_bytes;
    bool may_copy; /* A lone, sound source that would lose nothing is passed on as it is. */

    void *context;
    /* Takes `arena`, a child of the merge's that holds the dataset, even when it fails. */
    bool (*emit)(void *context, struct arena arena, const struct encoded_dataset *dataset,
                 struct err *err);
    /* Optional, and called often. Failing it ends the merge. */
    bool (*proceed)(void *context, struct err *err);
    /* Optional. Does the work of stack_table_import() with better names and sets *renamed, or
     * else leaves it undone. A profile that fits only without them is merged without. */
    bool (*rename)(void *context, struct arena *arena, const struct dataset *dataset,
                   const struct stack_table *table, bool *used, struct symbols *symbols,
                   uint32_t *stacks, bool *renamed, struct err *err);
    void *rename_context;
};

/* Emits nothing when no row is left. `refs` is reordered. */
bool merge_run(struct arena *arena, struct dataset_ref *refs, size_t ref_count,
               const struct merge_options *options, struct err *err);
