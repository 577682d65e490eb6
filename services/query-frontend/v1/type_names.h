/* type_names.h: short names for profile types. What one means depends on the types at hand: `cpu`
 * is Go's process_cpu:cpu:... in one service, and Node's wall:cpu:... in another.
 *
 * A name is, best first: the beginning of an ID (`mutex:delay`), a sample type (`inuse_space`), a
 * profile's name (`mutex`), or one of the words `heap`, `memory`, `alloc` and `goroutines`. */
#pragma once

#include "services/query-frontend/engine/engine.h"

/* Whether it has the five parts of an ID. */
bool type_name_is_id(struct bytes name);

/* The one of `ids` that `name` means, or empty. An empty name means CPU, or else any. */
struct bytes type_name_choose(struct bytes name, struct text_list ids);

/* Another of `ids` that `name` means nearly as well as it does `chosen`, or empty. */
struct bytes type_name_rival(struct bytes name, struct text_list ids, struct bytes chosen);

/* The shortest name that means `id` among `ids`. It is a part of `id`. */
struct bytes type_name_shortest(struct bytes id, struct text_list ids);
