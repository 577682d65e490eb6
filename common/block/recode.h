/* recode.h: the last step of writing a dataset that will be kept. Only when all rows are there is
 * it known which stacks are common, so chunks are first written cheaply, and here once more. */
#pragma once

#include "common/block/dataset.h"

/* Gives a ranking to each group that gains by one, and compresses every chunk's samples hard. The
 * pages, old and new, are `arena`'s. `first_variant` is that of the dataset's stack table. */
bool recode_chunks(struct arena *arena, struct dataset *dataset, const uint32_t *first_variant,
                   bool may_rank, struct err *err);
