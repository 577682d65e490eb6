/* directory.h: lays a dataset's pages out and says where they are. dataset_open() reads it back.
 *
 *     u32 size | directory | labels | names | tree | sums | frames | variants
 *              | every chunk's rows | their samples | their variants | their extras
 *
 * The order puts what one query reads together: a flame graph over sums takes the front. */
#pragma once

#include "common/block/page.h"

/* Every page must be in memory. The result lives wholly in `arena`. */
bool directory_assemble(struct arena *arena, struct dataset *dataset, const char *tenant,
                        enum effort effort, struct encoded_dataset *out, struct err *err);
