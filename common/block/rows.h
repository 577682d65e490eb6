/* rows.h: a chunk's rows without their samples, as one page of columns. A time series, and the
 * search for duplicates, need nothing else. */
#pragma once

#include "common/block/page.h"

/* Sets the chunk's CHUNK_ROWS, which lives in `arena`; the rest of the chunk must be filled in. */
bool rows_write(struct arena *arena, const struct dataset *dataset, struct chunk *chunk,
                const struct row *rows, enum effort effort, struct err *err);

/* Gives chunk->row_count rows, which live wholly in `arena`. */
bool rows_read(struct arena *arena, const struct dataset *dataset, const struct chunk *chunk,
               struct bytes page, struct row **out, struct err *err);
