/* extras.h: the optional columns of samples: span link, time, thread and CPU. Each row says
 * which of them it has. A link's 24 bytes are stored once in a page. */
#pragma once

#include "common/block/samples.h"

/* Returns whether the row has any. `links` belongs to the page. */
bool extras_write(struct page_builder *page, struct intern *links, const struct samples *samples,
                  int64_t time_ns);

/* Fills out->extras, or sets it to NULL if the row has none. False on damage. */
bool extras_read(struct reader streams[EXTRA_STREAMS], int64_t time_ns, struct samples *out);

bool extras_skip(struct reader streams[EXTRA_STREAMS], size_t count);
