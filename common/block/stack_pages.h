/* stack_pages.h: a stack table as four pages: names, tree, frames and variants.
 * dataset_load_stacks() reads them back. */
#pragma once

#include "common/block/page.h"

/* Sets the dataset's four pages, which live in `arena`, and its counts of nodes and variants. */
bool stack_pages_write(struct arena *arena, const struct stack_table *table, enum effort effort,
                       struct dataset *dataset, struct err *err);
