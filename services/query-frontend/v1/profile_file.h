/* profile_file.h: answers from one file, in memory, what the engine answers from stored profiles.
 * A selection's range is not looked at, and all the file's profiles of a type are added up. */
#pragma once

#include "services/query-frontend/engine/engine.h"

struct profile_file;

/* The file, and every result of it, lives in `arena` and borrows `data`. */
bool profile_file_read(struct arena *arena, struct bytes data, struct profile_file **out,
                       struct err *err) MUST_USE;

const char *profile_file_format(const struct profile_file *file);

/* What its reader had to say about it, or "". */
char *profile_file_note(struct profile_file *file);

/* Sorted IDs. */
struct text_list profile_file_types(const struct profile_file *file);

/* One for each of those. */
const enum type_kind *profile_file_kinds(const struct profile_file *file);

enum type_kind profile_file_kind(const struct profile_file *file, struct bytes type_id);

/* From the start of its first profile of that type to the end of the last. It may be empty. */
struct time_range profile_file_range(const struct profile_file *file, struct bytes type_id);

bool profile_file_tree(const struct profile_file *file, const struct selection *selection,
                       const struct tree_options *options, struct tree *out, struct err *err)
    MUST_USE;

bool profile_file_stacks(const struct profile_file *file, const struct selection *selection,
                         struct stack_set *out, struct err *err) MUST_USE;

/* A series of one point for each group, in no order. */
bool profile_file_totals(const struct profile_file *file, const struct selection *selection,
                         struct text_list group_by, struct series_result *out, struct err *err)
    MUST_USE;

/* The values of the label `name`, or with NULL the names of labels. Sorted and distinct. */
bool profile_file_labels(const struct profile_file *file, const struct selection *selection,
                         const struct bytes *name, struct text_list *out, struct err *err) MUST_USE;
