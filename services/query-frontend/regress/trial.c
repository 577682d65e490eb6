#include "services/query-frontend/regress/trial.h"

#include <math.h>

#include "common/profile/costs.h"
#include "common/profile/grid.h"
#include "services/query-frontend/engine/panels.h"
#include "services/query-frontend/regress/regress.h"
#include "services/query-frontend/regress/wording.h"
#include "services/query-frontend/v1/diff.h"
#include "services/query-frontend/v1/summary.h"

#define WINDOWS 12
#define MAX_NODES 4096
/* A node takes about 5 KB in two full panels and the model, and others need memory too. */
#define BUDGET_BYTES_PER_NODE (24 * KIB)
/* The outline only needs to know the paths, so it is made of each side's last hours. */
#define OUTLINE_SPAN_NS (2 * NS_PER_HOUR)
/* Beyond this, a pass would mean too little. */
#define LARGEST_USEFUL_INCREASE 0.05
#define NOTABLY_LONGER 1.1

void inner_call_begin(struct inner_call *inner, struct api_call *outer)
{
    *inner = (struct inner_call){*outer, outer, arena_child(outer->arena)};
    inner->call.arena = inner->call.context.arena = &inner->scratch;
}

void inner_call_end(struct inner_call *inner)
{
    inner->outer->context.stats = inner->call.context.stats;
    arena_release(&inner->scratch);
}

Api__Selection *trial_select_version(struct arena *arena, const Api__Selection *selection,
                                     struct bytes label, struct bytes version, struct err *err)
{
    struct selector selector = {0};
    struct bytes written = bytes_trim(bytes_of(selection->selector)), text;
    struct buffer printed = {.arena = arena};
    Api__Selection *out = ARENA_NEW(arena, Api__Selection);
    if (!out) {
        arena_describe_failure(arena, err);
        return NULL;
    }
    *out = *selection;
    if (!version.size)
        return out;
    if ((written.size && !selector_parse(arena, written, &selector, err)) ||
        !selector_add(arena, &selector, label, MATCH_EQUAL, version, err))
        return NULL;
    selector_print(&printed, selector);
    buffer_byte(&printed, '\0');
    if (!buffer_finish(&printed, &text, err))
        return NULL;
    out->selector = api_text(text);
    return out;
}

bool trial_outline(struct source sources[SIDES], struct outline *out, struct err *err)
{
    struct api_call *call = sources->call;
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, call);
    struct tree trees[SIDES];
    for (int side = 0; side < SIDES; side++) {
        struct source recent = sources[side];
        struct time_range *range = &recent.selection.range;
        recent.call = &inner.call;
        if (!recent.file)
            range->from_ns = MAX(range->from_ns, range->to_ns - OUTLINE_SPAN_NS);
        if (!source_tree(&recent, NULL, &trees[side], err))
            return false;
    }
    size_t room = call->frontend ? call->frontend->context->budget->limit_bytes : SIZE_MAX;
    return outline_make(call->arena, &trees[BASE], &trees[HEAD],
                        MIN(room / BUDGET_BYTES_PER_NODE, (size_t)MAX_NODES), out, err);
}

bool trial_panel(struct source *source, const struct outline *outline, struct windows windows,
                 uint32_t max_pods, struct panel *out, struct err *err)
{
    struct api_call *call = source->call;
    if (!source->file) {
        struct panel_options options = {outline, windows.origin_ns, windows.length_ns, max_pods,
                                        call->frontend->regress->instance_labels};
        return engine_panel(call->frontend->engine, &call->context, &source->selection, &options,
                            out, err);
    }
    struct tree tree;
    *out = (struct panel){call->arena, outline->node_count, 1, 1};
    double *cell = panel_cell_for(out, 0, 0);
    if (!cell)
        return arena_error(call->arena, err);
    cell[outline->node_count] = 1;
    return source_tree(source, NULL, &tree, err) &&
           outline_count(call->arena, outline, &tree, cell, err);
}

struct hearing {
    const struct trial *trial;
    struct arena *arena; /* The outcome's. */
    struct source sources[SIDES];
    struct counted_side sides[SIDES];
    struct outline outline;
    struct panel panels[SIDES];
    struct compare_options options;
    struct comparison result;
    VEC(char *) notes;
};

static bool add_note(struct hearing *h, char *text, struct err *err)
{
    return (text && VEC_PUSH(h->arena, &h->notes, text)) || arena_error(h->arena, err);
}

static bool narrow_side(struct hearing *h, int side, struct err *err)
{
    struct source *source = &h->sources[side];
    struct counted_side *counted = &h->sides[side];
    *counted = (struct counted_side){source, bytes_of(h->trial->versions[side])};
    if (source->file)
        return true;
    if (!activity_load(source, &counted->activity, err))
        return false;
    if (!counted->version.size)
        counted->version = source_version(source);
    if (counted->activity.moments) {
        source->selection.range = counted->activity.range;
        counted->windows = activity_windows(counted->activity, WINDOWS);
    }
    return true;
}

static bool has_profiles(const struct hearing *h, int side)
{
    return h->sources[side].file || h->sides[side].activity.moments;
}

static bool explain_absence(struct hearing *h, int side, struct err *err)
{
    Api__Summary *summary;
    const char *name = side == BASE ? "base" : "head";
    if (!summary_make(&h->sources[side], 0, true, &summary, err))
        return false;
    const Api__NoMatch *why = summary->no_match;
    if (h->sources[side].file && h->sources[side].type_ids.count && strcmp(why->part, "type") == 0)
        return err_set(err, ERR_INVALID, "%s: %s", name, why->message);
    return add_note(h, arena_printf(h->arena, "The %s is empty. %s", name, why->message), err);
}

static bool count_requests(struct hearing *h, struct err *err)
{
    const struct trial *trial = h->trial;
    if (!requests_are_wanted(&h->sources[HEAD], trial->requests) ||
        requests_count(h->sides, trial->requests, h->options.requests, err))
        return true;
    return !trial->needs_requests && err->code != ERR_CANCELED && err->code != ERR_OVERLOADED &&
           add_note(h, arena_printf(h->arena, "Requests were not counted: %s.", err->message), err);
}

static bool read_and_compare(struct hearing *h, struct api_call *call, struct err *err)
{
    const struct trial *trial = h->trial;
    struct source *base = &h->sources[BASE], *head = &h->sources[HEAD];
    if (!diff_open(call, trial->sides[BASE], trial->sides[HEAD], base, head, err) ||
        !narrow_side(h, BASE, err) || !narrow_side(h, HEAD, err))
        return false;
    for (const struct source *source = base; source <= head; source++)
        if (!source->file && source->type.kind != TYPE_DELTA)
            return err_set(err, ERR_INVALID,
                           "%.*s does not add up over time; compare CPU or allocations",
                           BYTES_ARG(source->selection.type_id));
    if (!has_profiles(h, BASE) || !has_profiles(h, HEAD))
        return explain_absence(h, has_profiles(h, BASE) ? HEAD : BASE, err);

    h->options = (struct compare_options){arena_string(call->arena, head->type.sample_unit),
                                          trial->min_increase,
                                          trial->false_rate,
                                          .consecutive = !base->file && !head->file &&
                                                         base->selection.range.to_ns <=
                                                             head->selection.range.from_ns,
                                          .fixed_workload = base->file && head->file,
                                          .has_file = base->file || head->file};
    if (!h->options.unit)
        return arena_error(call->arena, err);
    unsigned shared = base->file || head->file ? base->profilers | head->profilers
                                               : source_profilers(base) & source_profilers(head);
    if (!shared && !base->file && !head->file)
        return add_note(h, "The sides come from different profilers, and cannot be compared.", err);
    shared = shared == PROFILER_BOTH ? head->profilers : shared;
    if (!count_requests(h, err) || !source_keep_profiler(base, shared, err) ||
        !source_keep_profiler(head, shared, err) || !trial_outline(h->sources, &h->outline, err))
        return false;
    for (int side = 0; side < SIDES; side++) {
        if (!trial_panel(&h->sources[side], &h->outline, h->sides[side].windows, PANEL_MAX_PODS,
                         &h->panels[side], err))
            return false;
        if (h->panels[side].window_count != h->sides[side].windows.count)
            h->options.requests[side].windows = NULL;
    }
    if (!compare_panels(call->arena, &h->outline, h->panels, &h->options, &h->result, err))
        return false;
    return (h->result.totals[BASE] > 0 && h->result.totals[HEAD] > 0) ||
           explain_absence(h, h->result.totals[BASE] > 0 ? HEAD : BASE, err);
}

/* Each growth's share in one side's hours of the day before. False in *known without profiles. */
static bool shares_a_day_earlier(struct hearing *h, int side, double *shares, bool *known,
                                 struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, h->sources[side].call);
    Api__Selection earlier = *h->trial->everything;
    earlier.from_ns = h->sources[side].selection.range.from_ns - NS_PER_DAY;
    earlier.to_ns = h->sources[side].selection.range.to_ns - NS_PER_DAY;
    struct source source;
    struct tree tree;
    struct cost *costs;
    *known = false;
    if (earlier.from_ns <= 0)
        return true;
    if (!source_open(&inner.call, &earlier, &source, err) ||
        !source_tree(&source, NULL, &tree, err))
        return false;
    if (!tree_costs(&inner.scratch, &tree, &costs))
        return arena_error(&inner.scratch, err);
    *known = tree.nodes->total > 0;
    for (size_t i = 0; *known && i < h->result.growths.count; i++) {
        uint32_t node = h->result.growths.items[i].node;
        uint32_t name = tree_find_name(&tree, h->outline.names[h->outline.nodes[node].name]);
        shares[i] = name ? (double)costs[name].total / (double)tree.nodes->total : 0;
    }
    return true;
}

/* A function that rose as far in the same hours of the day before only keeps its hours. */
static bool drop_daily(struct hearing *h, struct err *err)
{
    double before[SIDES][COMPARE_MAX_FINDINGS + 1];
    bool known[SIDES];
    if (!h->trial->everything || !h->options.consecutive || !h->result.growths.count)
        return true;
    if (!shares_a_day_earlier(h, HEAD, before[HEAD], &known[HEAD], err))
        return false;
    if (!known[HEAD])
        return true;
    if (!shares_a_day_earlier(h, BASE, before[BASE], &known[BASE], err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < h->result.growths.count; i++) {
        struct growth growth = h->result.growths.items[i];
        double half = (growth.shares[HEAD] - growth.shares[BASE]) / 2;
        double low = known[BASE] ? before[BASE][i] : growth.shares[BASE];
        bool is_daily = growth.node && half > growth.excess.value / h->result.totals[HEAD] / 4 &&
                        before[HEAD][i] - low > half &&
                        growth.shares[HEAD] - before[HEAD][i] < half;
        if (!is_daily)
            h->result.growths.items[kept++] = growth;
        else if (!add_note(
                     h,
                     arena_printf(h->arena, "%.*s rose in the same way a day earlier.",
                                  BYTES_ARG(h->outline.names[h->outline.nodes[growth.node].name])),
                     err))
            return false;
    }
    h->result.growths.count = kept;
    return true;
}

static Api__ComparedSide *describe_side(const struct hearing *h, int side)
{
    Api__ComparedSide *out = api_message(h->arena, &api__compared_side__descriptor);
    Api__Selection *selection = ARENA_NEW(h->arena, Api__Selection);
    const struct source *source = &h->sources[side];
    if (!out || !selection)
        return NULL;
    *selection = *source->asked;
    selection->file = (ProtobufCBinaryData){0};
    selection->from_ns = source->selection.range.from_ns;
    selection->to_ns = source->selection.range.to_ns;
    if (!source->type_unknown)
        selection->type = arena_string(h->arena, source->selection.type_id);
    out->selection = selection;
    out->version = arena_string(h->arena, h->sides[side].version);
    const struct panel *panel = &h->panels[side];
    double total = 0;
    for (uint32_t cell = 0; cell < panel->pod_count * panel->window_count; cell++)
        for (uint32_t slot = 0; slot < panel->slot_count; slot++)
            total +=
                panel_cell(panel, cell / panel->window_count, cell % panel->window_count)[slot];
    out->total = (int64_t)fmax(fmin(total, 9e18), -9e18);
    out->pods = panel->pod_count;
    out->windows = h->result.filled_cells[side];
    out->requests = h->options.requests[side].total;
    return selection->type && out->version ? out : NULL;
}

static bool note_too_few(struct hearing *h, struct err *err)
{
    const struct growth *most = h->result.growths.count ? h->result.growths.items : NULL;
    return add_note(h,
                    arena_printf(h->arena,
                                 "To measure noise, each side needs at least %u profiles, from "
                                 "different pods or times.",
                                 h->trial->least_cells),
                    err) &&
           (!most || !most->node ||
            add_note(h,
                     arena_printf(h->arena,
                                  "%.*s went from %.1f%% to %.1f%%, which may be a spike. "
                                  "`flarestack check` judges it by the usual noise.",
                                  BYTES_ARG(h->outline.names[h->outline.nodes[most->node].name]),
                                  100 * most->shares[BASE], 100 * most->shares[HEAD]),
                     err));
}

/* Whoever profiled the same work twice must not take a pass for equal totals. */
static bool note_longer_file(struct hearing *h, struct err *err)
{
    double rest = h->result.totals[HEAD];
    VEC_EACH(growth, &h->result.growths)
        rest -= growth->excess.value;
    if (!h->options.fixed_workload || h->options.requests[HEAD].total > 0 ||
        !(h->result.totals[BASE] > 0 && rest > NOTABLY_LONGER * h->result.totals[BASE]))
        return true;
    return add_note(h,
                    arena_printf(h->arena,
                                 "The head's total is %.0f%% larger, which is taken for a longer "
                                 "run. If both did the same work, give --base-requests 1 "
                                 "--head-requests 1.",
                                 100 * (h->result.totals[HEAD] / h->result.totals[BASE] - 1)),
                    err);
}

static bool describe(struct hearing *h, Api__Comparison **result, struct err *err)
{
    Api__Comparison *out = *result = api_message(h->arena, &api__comparison__descriptor);
    if (!out || !(out->baseline = describe_side(h, BASE)) || !(out->head = describe_side(h, HEAD)))
        return arena_error(h->arena, err);
    const struct source *typed = &h->sources[h->sources[HEAD].type_unknown ? BASE : HEAD];
    if (!typed->type_unknown && !(out->type = wording_type(h->arena, typed)))
        return arena_error(h->arena, err);

    uint32_t cells = MIN(h->result.filled_cells[BASE], h->result.filled_cells[HEAD]);
    if (cells < h->trial->least_cells) {
        if (cells && !note_too_few(h, err))
            return false;
        h->result = (struct comparison){.upper_bound = INFINITY};
    }
    if (!note_longer_file(h, err))
        return false;
    VEC_EACH(note, &h->result.notes)
        if (!add_note(h, arena_string(h->arena, bytes_of(*note)), err))
            return false;
    out->detectable = h->result.detectable;
    out->functions = h->result.function_count;
    out->per_request_change = h->result.per_request.value;
    out->per_request_change_low = h->result.per_request.low;
    out->per_request_change_high = h->result.per_request.high;
    out->verdict = h->result.growths.count ? API__VERDICT__VERDICT_REGRESSION
                   : out->detectable > 0 &&
                           out->detectable <= fmax(LARGEST_USEFUL_INCREASE, h->trial->min_increase)
                       ? API__VERDICT__VERDICT_PASS
                       : API__VERDICT__VERDICT_TOO_LITTLE_DATA;
    out->notes = h->notes.items;
    out->n_notes = h->notes.count;
    return true;
}

static bool set_path(const struct hearing *h, uint32_t node, Api__Finding *out)
{
    const struct outline *outline = &h->outline;
    for (uint32_t at = node; at; at = outline->nodes[at].parent)
        out->n_path++;
    if (!(out->path = ARENA_ARRAY(h->arena, char *, out->n_path)))
        return false;
    for (size_t i = out->n_path; i-- > 0; node = outline->nodes[node].parent)
        if (!(out->path[i] = arena_string(h->arena, outline->names[outline->nodes[node].name])))
            return false;
    out->function = out->n_path ? out->path[out->n_path - 1] : WORDING_EVERYTHING;
    return true;
}

static Api__Finding *make_finding(const struct hearing *h, const Api__Comparison *comparison,
                                  const struct growth *growth)
{
    const struct source *head = &h->sources[HEAD];
    const struct activity *activity = &h->sides[HEAD].activity;
    Api__Finding *out = api_message(h->arena, &api__finding__descriptor);
    if (!out || !set_path(h, growth->node, out) ||
        !(out->service = arena_string(h->arena, source_service(head))))
        return NULL;
    out->type = comparison->type;
    out->base_version = *h->trial->versions[HEAD] ? comparison->baseline->version : "";
    out->version = *h->trial->versions[HEAD] ? comparison->head->version : "";
    out->time_ns = h->trial->time_ns ? h->trial->time_ns : head->selection.range.from_ns;
    out->baseline = comparison->baseline->selection;
    out->head = comparison->head->selection;
    out->base_share = growth->shares[BASE];
    out->head_share = growth->shares[HEAD];
    out->q_value = growth->q_value;

    struct source covered = *head;
    if (!head->file)
        covered.selection.range.to_ns =
            activity->range.from_ns + activity->moments * activity->gap_ns;
    double requests = comparison->head->requests;
    double scales[] = {comparison_increase(&h->result, growth, 1), summary_rate_scale(&covered),
                       requests > 0 ? 1 / requests : 0};
    double *fields[][3] = {{&out->increase, &out->increase_low, &out->increase_high},
                           {&out->rate, &out->rate_low, &out->rate_high},
                           {&out->per_request, &out->per_request_low, &out->per_request_high}};
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        *fields[i][0] = scales[i] * growth->excess.value;
        *fields[i][1] = scales[i] * growth->excess.low;
        *fields[i][2] = scales[i] * growth->excess.high;
    }
    const struct api_call *call = h->trial->call;
    out->id = wording_id(h->arena, call->frontend ? call->context.tenants[0] : "", out);
    out->message = wording_message(h->arena, out);
    return out->id && out->message ? out : NULL;
}

bool trial_run(const struct trial *trial, struct outcome *out, struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, trial->call);
    struct hearing h = {trial, trial->call->arena, .result.upper_bound = INFINITY};
    *out = (struct outcome){0};
    if (!read_and_compare(&h, &inner.call, err) || !drop_daily(&h, err) ||
        !describe(&h, &out->comparison, err))
        return false;
    VEC_EACH(growth, &h.result.growths) {
        Api__Finding *finding = make_finding(&h, out->comparison, growth);
        if (!finding || !VEC_PUSH(h.arena, &out->findings, finding))
            return arena_error(h.arena, err);
    }
    out->undecided = h.result.undecided;
    out->upper_bound = h.result.upper_bound;
    return true;
}
