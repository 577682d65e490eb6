#include "services/query-frontend/v1/diff.h"

#include <float.h>
#include <math.h>

#include "services/query-frontend/regress/requests.h"
#include "services/query-frontend/v1/graph.h"
#include "services/query-frontend/v1/summary.h"
#include "services/query-frontend/v1/type_names.h"

/* Gives a side without a type that of the other: its ID if this side has it, and otherwise its
 * sample type, since a file's ID may differ from the one that a service's profiles have. */
static bool open_like(struct api_call *call, const Api__Selection *asked,
                      const struct source *other, struct source *out, struct err *err)
{
    if (!source_open(call, asked, out, err))
        return false;
    if (out->asked->type[0] || other->type_unknown)
        return true;
    struct bytes name = other->selection.type_id;
    if (!type_name_choose(name, out->type_ids).size &&
        type_name_choose(other->type.sample_type, out->type_ids).size)
        name = other->type.sample_type;
    return source_choose_type(out, name, out->type_ids, err);
}

static bool read_side(struct diff_side *side, const Api__View *view, struct err *err)
{
    if (!source_tree(&side->source, view, &side->tree, err) ||
        !summary_of_tree(&side->source, &side->tree, &side->summary, err))
        return false;
    /* A service may not have sent a type yet. A file without it is the wrong file. */
    const Api__NoMatch *why = side->summary->no_match;
    return !side->source.file || !why || strcmp(why->part, "type") != 0 ||
           err_set(err, ERR_INVALID, "%s", why->message);
}

/* A difference between two profilers is not a change in the service. So a side that had the choice
 * follows the other. */
static bool match_profilers(struct diff_side *side, const struct diff_side *other,
                            const Api__View *view, struct err *err)
{
    struct source *source = &side->source;
    unsigned wanted = other->source.profilers;
    if (!source->overlap.service_count || !wanted || wanted == PROFILER_BOTH ||
        source->overlap.chosen == wanted)
        return true;
    source->overlap = (struct overlap){.preferred = wanted};
    return read_side(side, view, err);
}

bool diff_open(struct api_call *call, const Api__Selection *base_selection,
               const Api__Selection *head_selection, struct source *base, struct source *head,
               struct err *err)
{
    bool base_leads = base_selection && base_selection->type[0];
    struct source *first = base_leads ? base : head;
    struct source *second = base_leads ? head : base;
    if (!source_open(call, base_leads ? base_selection : head_selection, first, err))
        return err_wrap(err, base_leads ? "base" : "head");
    if (!open_like(call, base_leads ? head_selection : base_selection, first, second, err))
        return err_wrap(err, base_leads ? "head" : "base");
    return first->type_unknown || second->type_unknown ||
           bytes_equal(first->type.sample_unit, second->type.sample_unit) ||
           err_set(err, ERR_INVALID, "the base, %.*s, and the head, %.*s, differ in unit",
                   BYTES_ARG(base->selection.type_id), BYTES_ARG(head->selection.type_id));
}

bool diff_read(struct api_call *call, const Api__Selection *base_selection,
               const Api__Selection *head_selection, const Api__View *view, struct diff_side *base,
               struct diff_side *head, struct err *err)
{
    return diff_open(call, base_selection, head_selection, &base->source, &head->source, err) &&
           (read_side(base, view, err) || err_wrap(err, "base")) &&
           (read_side(head, view, err) || err_wrap(err, "head")) &&
           match_profilers(head, base, view, err) && match_profilers(base, head, view, err);
}

/* What a side's values are multiplied by to give shares of its total. */
static double diff_share_scale(const struct diff_side *side)
{
    return side->summary->total ? 1 / fabs((double)side->summary->total) : 0;
}

static bool scale_side(const struct diff_side *side, Api__Normalization normalization, double *out,
                       struct err *err)
{
    *out = 1;
    if (normalization == API__NORMALIZATION__NORMALIZATION_SHARE)
        *out = diff_share_scale(side);
    if (normalization != API__NORMALIZATION__NORMALIZATION_PER_SECOND ||
        side->source.type.kind != TYPE_DELTA)
        return true;
    *out = summary_rate_scale(&side->source);
    return *out > 0 || side->summary->no_match ||
           err_set(err, ERR_INVALID,
                   "a file does not say how long it covers; compare it by share or as it is");
}

bool diff_scales(struct diff_side *base, struct diff_side *head, Api__Normalization normalization,
                 const Api__Requests *requests, double *base_scale, double *head_scale,
                 struct err *err)
{
    if (normalization != API__NORMALIZATION__NORMALIZATION_PER_REQUEST)
        return scale_side(base, normalization, base_scale, err) &&
               scale_side(head, normalization, head_scale, err);
    double counts[SIDES];
    if (!requests_of_diff(&base->source, &head->source, requests, counts, err))
        return false;
    *base_scale = 1 / counts[BASE];
    *head_scale = 1 / counts[HEAD];
    return true;
}

/* Equal scales subtract exactly, so that a small change to a large value is not lost. */
static double change(const Api__DiffResponse *scales, int64_t base, int64_t head)
{
    if (!islessgreater(scales->base_scale, scales->head_scale))
        return (double)((__int128)head - base) * scales->head_scale;
    double before = (double)base * scales->base_scale, after = (double)head * scales->head_scale;
    /* Equal shares of different totals differ by rounding alone. */
    return fabs(after - before) <= fabs(after) * 4 * DBL_EPSILON ? 0 : after - before;
}

/* Doubles that are not negative are ordered as their bits are. */
static uint64_t weight_of(double value)
{
    uint64_t bits;
    value = fabs(value);
    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

static bool put_table(struct arena *arena, const struct tree_diff *both, const Api__DiffRequest *in,
                      Api__DiffResponse *out, struct err *err)
{
    const struct tree *tree = &both->right;
    bool *matches;
    if (!tree_match_names(arena, tree, bytes_of(in->search), &matches, err))
        return err_wrap(err, "search");
    struct cost *base, *head;
    struct ranked *ranks = ARENA_ARRAY(arena, struct ranked, tree->name_count);
    if (!ranks || !tree_costs(arena, &both->left, &base) || !tree_costs(arena, tree, &head))
        return arena_error(arena, err);
    for (uint32_t i = 1; i < tree->name_count; i++) {
        if (!matches[i] || !(base[i].self || base[i].total || head[i].self || head[i].total))
            continue;
        double by = in->sort == API__SORT__SORT_TOTAL ? change(out, base[i].total, head[i].total)
                                                      : change(out, base[i].self, head[i].self);
        ranks[out->function_count++] = (struct ranked){weight_of(by), i};
    }
    ranked_sort(ranks, out->function_count);

    out->n_functions = api_limit(in->limit, API_DEFAULT_ROWS, out->function_count);
    out->functions = api_messages(arena, &api__function_change__descriptor, out->n_functions);
    if (!out->functions)
        return arena_error(arena, err);
    for (size_t i = 0; i < out->n_functions; i++) {
        Api__FunctionChange *row = out->functions[i];
        uint32_t name = ranks[i].id;
        row->name = api_text(tree->names[name]);
        row->base_self = base[name].self;
        row->base_total = base[name].total;
        row->head_self = head[name].self;
        row->head_total = head[name].total;
        row->self_change = change(out, row->base_self, row->head_self);
        row->total_change = change(out, row->base_total, row->head_total);
    }
    return true;
}

bool api_diff(struct api_call *call, const Api__DiffRequest *in, Api__DiffResponse *out,
              struct err *err)
{
    struct arena *arena = call->arena;
    struct diff_side base, head;
    struct tree_diff both;
    size_t max_nodes;
    if (!api_check_enum(&api__normalization__descriptor, in->normalization, err) ||
        !api_check_enum(&api__sort__descriptor, in->sort, err) ||
        !api_max_nodes(call, in->max_nodes, &max_nodes, err) ||
        !diff_read(call, in->baseline, in->head, in->view, &base, &head, err) ||
        !diff_scales(&base, &head, in->normalization, in->requests, &out->base_scale,
                     &out->head_scale, err) ||
        !tree_diff(arena, &base.tree, &head.tree, 0, TREE_TIES_CUT, &both, err))
        return false;
    out->baseline = base.summary;
    out->head = head.summary;

    struct unfold_options options = graph_options(in->view, max_nodes);
    options.base_scale = out->base_scale;
    options.head_scale = out->head_scale;
    if (!graph_make(arena, &both.right, &both.left, &options, &out->graph, err))
        return false;
    if (options.zoom_count &&
        (!graph_restrict(arena, in->view, &base.tree, err) ||
         !graph_restrict(arena, in->view, &head.tree, err) ||
         !tree_diff(arena, &base.tree, &head.tree, 0, TREE_TIES_CUT, &both, err)))
        return false;
    return put_table(arena, &both, in, out, err);
}
