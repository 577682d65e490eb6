/* explain.h: why an answer is empty. It asks again with one part of the selection after another,
 * until a part leaves nothing. Only empty answers pay for that. */
#pragma once

#include "services/query-frontend/v1/near.h"
#include "services/query-frontend/v1/source.h"

bool explain_selection(const struct source *source, Api__NoMatch **out, struct err *err) MUST_USE;

/* For a selection that holds something, but no function that `word` names or matches. `part` is
 * "function" for a name, and otherwise the field that holds the expression. Near names are
 * taken from `tree`, which is read if it is NULL. */
bool explain_function(struct source *source, const struct tree *tree, const char *part,
                      const char *word, Api__NoMatch **out, struct err *err) MUST_USE;

/* For a selection that holds something, but no label of that name. */
bool explain_label(struct source *source, struct bytes name, Api__NoMatch **out, struct err *err)
    MUST_USE;

/* For names of which none has the prefix. */
bool explain_prefix(struct arena *arena, const char *prefix, struct text_list names,
                    Api__NoMatch **out, struct err *err) MUST_USE;

/* `message` is NULL if the arena refused to make it. The texts of `near` are copied. */
bool explain_as(struct arena *arena, const char *part, char *message, struct near near,
                Api__NoMatch **out, struct err *err) MUST_USE;
