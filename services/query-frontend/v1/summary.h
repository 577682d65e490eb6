/* summary.h: what every answer says about its selection. */
#pragma once

#include "services/query-frontend/v1/source.h"

/* The message for a source's type. NULL when the arena refuses. */
Api__ProfileType *summary_type(const struct source *source) MUST_USE;

/* A message for each of `ids`, with the one that an empty type means moved to the front. */
bool summary_types(struct arena *arena, struct text_list ids, const enum type_kind *kinds,
                   Api__ProfileType ***out, struct err *err) MUST_USE;

/* What a value is multiplied by to give a rate: cores, or units a second. 0 if there is none. */
double summary_rate_scale(const struct source *source);

/* With `empty`, it also finds out which part of the selection is to blame. */
bool summary_make(struct source *source, int64_t total, bool empty, Api__Summary **out,
                  struct err *err) MUST_USE;

bool summary_of_tree(struct source *source, const struct tree *tree, Api__Summary **out,
                     struct err *err) MUST_USE;

/* Asks for the total itself. */
bool summary_of_total(struct source *source, Api__Summary **out, struct err *err) MUST_USE;

/* Adds a note. `text` is NULL if the arena refused to make it. */
bool summary_note(struct arena *arena, Api__Summary *summary, char *text, struct err *err) MUST_USE;
