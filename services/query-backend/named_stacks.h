/* named_stacks.h: one dataset's stacks as a query sees them once symbols have named them: another
 * table, in the canonical order again, and its pieces renumbered to match. */
#pragma once

#include "common/block/scan.h"
#include "common/service/naming.h"

struct named_stacks {
    struct symbol_reader *reader;
    struct arena *scratch; /* The scan's, for this dataset. */
    bool reads_detail;     /* Pieces come with variants. */
    bool keeps_detail;     /* The query wants them. */

    bool is_loaded;
    struct stack_table table;
    const uint32_t *old_first_variant;
    struct stack_place *places; /* By old node or variant. NULL if nothing was renamed. */
    VEC(uint32_t) nodes;
    VEC(uint32_t) variants;
};

/* Loads the table with the first piece. The piece's nodes may no longer ascend. */
bool named_stacks_translate(struct named_stacks *self, struct scan_piece *piece, struct err *err)
    MUST_USE;
