/* adder.h: adds up the rows that a sum stands for. It builds sums, and checks stored ones. */
#pragma once

#include "common/block/cursor.h"

struct adder;

/* It lives in `arena`. NULL when the arena refuses. */
struct adder *adder_new(struct arena *arena, const struct dataset *dataset);

/* Takes the group, the series and the two flags from *sum, and with `whole` unset the hour from
 * the start of its range; fills in the rest but the page. *samples lasts until the next call.
 * Sets *fits to false, and stops, if there would be more than `max_samples` or a value would
 * overflow. */
bool adder_run(struct adder *adder, struct sum *sum, size_t max_samples, struct samples *samples,
               bool *fits, struct err *err);

/* What cursor.h calls the parts that a sum of this group stores. */
unsigned sum_parts(const struct column_group *group);

/* The chunks [*from, *to) of one hour. */
void dataset_hour_chunks(const struct dataset *dataset, int64_t hour, size_t *from, size_t *to);
