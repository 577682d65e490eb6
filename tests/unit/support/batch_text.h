/* batch_text.h: profiles and labels as text, so that tests can state them in a line. */
#pragma once

#include "common/profile/batch.h"

/* "a=1,b=2". The result borrows `text`. */
struct labels labels_from_text(struct arena *arena, const char *text);
const char *labels_to_text(struct arena *arena, struct labels labels);

/* Adds a sample to a profile of one or two types. `stack` is "main;work", root first. */
void profile_add_text(struct batch *batch, struct profile *profile, const char *stack,
                      const char *labels, int64_t value);

/* "main;work{a=1} 5 | main 2", with a value for each type. */
const char *profile_to_text(struct batch *batch, const struct profile *profile);
