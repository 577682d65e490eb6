/* stack_filter.h: what a query's filters on stacks make of each node of a dataset's tree.
 * Each distinct name is matched once for the whole unit, however many datasets have it. */
#pragma once

#include "services/query-backend/query.h"

enum node_mark {
    NODE_KEPT = 1,         /* The stack that ends here passes call_site, focus and ignore. */
    NODE_HIDDEN = 2,       /* This frame matches `hide`. */
    NODE_SOUGHT = 4,       /* This frame matches `search`. */
    NODE_IN_FUNCTION = 8,  /* Of the stack's frames that are not hidden, one is the function, */
    NODE_AT_FUNCTION = 16, /* and the last one is. */
};

struct stack_filter {
    const struct query *query;
    struct intern names;
    VEC(uint8_t) name_marks;
};

/* Whether the query looks at names at all. If not, every stack is kept whole. */
bool stack_filter_is_needed(const struct query *query);

static inline struct stack_filter stack_filter_of(const struct query *query, struct arena *arena)
{
    return (struct stack_filter){.query = query, .names.arena = arena};
}

/* Gives each node's marks, in `scratch`. Bits beyond those above mean nothing to the caller. */
bool stack_filter_mark(struct stack_filter *filter, const struct stack_table *table,
                       struct arena *scratch, uint8_t **marks, struct err *err) MUST_USE;
