/* graph.h: graphs and functions as messages. */
#pragma once

#include "common/profile/costs.h"
#include "services/query-frontend/v1/call.h"
#include "services/query-frontend/v1/unfold.h"

/* The direction and the zoom of a view, which may be NULL. */
struct unfold_options graph_options(const Api__View *view, size_t max_nodes);

/* Unfolds the trees, as tree_unfold() does, into a message with only the names that it uses. */
bool graph_make(struct arena *arena, const struct tree *head, const struct tree *base,
                const struct unfold_options *options, Api__Graph **out, struct err *err) MUST_USE;

/* Leaves the stacks that pass through the view's zoom. */
bool graph_restrict(struct arena *arena, const Api__View *view, struct tree *tree, struct err *err)
    MUST_USE;

static inline void graph_set_function(Api__Function *function, struct bytes name, struct cost cost)
{
    function->name = api_text(name);
    function->self = cost.self;
    function->total = cost.total;
}
