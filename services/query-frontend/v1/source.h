/* source.h: a request's Selection, made ready to read: checked, with its type resolved and its
 * aggregation chosen. Handlers read through it, and need not care whether it is stored profiles
 * or a file.
 *
 *     struct source source;
 *     struct tree tree;
 *     return source_open(call, in->selection, &source, err) &&
 *            source_tree(&source, in->view, &tree, err) &&
 *            summary_of_tree(&source, &tree, &out->summary, err);
 */
#pragma once

#include "services/query-frontend/v1/catalog.h"
#include "services/query-frontend/v1/overlap.h"

struct profile_file;

struct source {
    struct api_call *call;
    const Api__Selection *asked; /* Never NULL. */
    struct selector selector;    /* With the service's matcher first. */
    struct selection selection;
    struct profile_file *file; /* NULL for stored profiles. */

    struct profile_type type;     /* Its kind is a guess until something has been read. */
    struct text_list type_ids;    /* Those that it was chosen from. */
    bool type_unknown;            /* None fitted, and one that matches nothing stands in. */
    enum aggregation aggregation; /* It follows the kind, unless one was asked for. */
    bool range_cut;               /* By the tenant's lookback. */

    struct overlap overlap;
    unsigned profilers; /* Of enum profiler: whose profiles the latest answer was made from. */
};

bool source_open(struct api_call *call, const Api__Selection *asked, struct source *out,
                 struct err *err) MUST_USE;

/* For listings: the same, except that an empty type stays empty, and means every type. */
bool source_open_any_type(struct api_call *call, const Api__Selection *asked, struct source *out,
                          struct err *err) MUST_USE;

/* Sets the type to the one of `ids` that `name` means. */
bool source_choose_type(struct source *source, struct bytes name, struct text_list ids,
                        struct err *err) MUST_USE;

/* Replaces the selector. The list of texts is new, so copies of the source keep theirs. */
bool source_select(struct source *source, struct selector selector, struct err *err) MUST_USE;

/* Fails with ERR_INVALID if the source is a file, saying that `what` needs stored profiles. */
bool source_check_stored(const struct source *source, const char *what, struct err *err) MUST_USE;

/* The whole tree under the view's grouping, root labels and folding; the view may be NULL. It has
 * passed tree_check_magnitude(). Inverting and zooming are the caller's. */
bool source_tree(struct source *source, const Api__View *view, struct tree *out, struct err *err)
    MUST_USE;

/* Stored profiles only: the tree of GROUP_BY_UNNAMED, below a frame for each service. */
bool source_unnamed(struct source *source, struct tree *out, struct err *err) MUST_USE;

bool source_stacks(struct source *source, struct stack_set *out, struct err *err) MUST_USE;

/* Of a file, only totals by label value. The options' aggregation is the source's to set. */
bool source_series(struct source *source, struct series_options options, struct series_result *out,
                   struct err *err) MUST_USE;

/* Stored profiles only. */
bool source_search(struct source *source, struct bytes expression, struct search_result *out,
                   struct err *err) MUST_USE;

/* Stored profiles only. */
bool source_spans(struct source *source, struct event_result *out, struct err *err) MUST_USE;

/* The total of all that is selected. */
bool source_total(struct source *source, int64_t *total, bool *empty, struct err *err) MUST_USE;

/* As in the engine's listings. */
bool source_label_names(struct source *source, struct text_list *out, struct err *err) MUST_USE;
bool source_label_values(struct source *source, struct bytes name, struct text_list *out,
                         struct err *err) MUST_USE;
