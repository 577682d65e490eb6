/* otlp_stacks.h: the stacks, locations, functions and mappings of an OTLP dictionary. Calls fail
 * as those of otlp_dictionary.h do. */
#pragma once

#include "common/formats/otlp_dictionary.h"

/* Called by otlp_dictionary_open(). */
bool otlp_stacks_open(struct otlp_dictionary *d) MUST_USE;

/* An entry of the stack table. */
bool otlp_stack(struct otlp_dictionary *d, uint64_t index, struct otlp_stack *out) MUST_USE;

/* Revision 1.7 has no such table, but lists of locations, leaf first. */
bool otlp_stack_of_locations(struct otlp_dictionary *d, const uint64_t *locations, size_t count,
                             struct otlp_stack *out) MUST_USE;
