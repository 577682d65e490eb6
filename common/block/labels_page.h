/* labels_page.h: a dataset's series, sample label sets and sources as one page. It is read with
 * the directory, and is all that a listing of labels needs. */
#pragma once

#include "common/block/page.h"

/* Sets the dataset's PAGE_LABELS, which lives in `arena`. */
bool labels_page_write(struct arena *arena, struct dataset *dataset, enum effort effort,
                       struct err *err);

/* Needs the dataset's groups and range. What it fills in may borrow `page`. */
bool labels_page_read(struct arena *arena, struct bytes page, struct dataset *dataset,
                      struct err *err);
