#include "services/query-frontend/regress/search.h"

#include <math.h>

#include "common/base/sort.h"
#include "common/profile/grid.h"
#include "services/query-frontend/regress/onsets.h"
#include "services/query-frontend/regress/regress.h"
#include "services/query-frontend/regress/wording.h"
#include "services/query-frontend/v1/summary.h"
#include "services/query-frontend/v1/type_names.h"

#define MAX_RELEASES 20
#define LEAST_CELLS 3
#define FEW_MOMENTS 6
#define HANDOVER_NS (2 * NS_PER_MINUTE)

#define SCAN_WINDOWS 96
#define LEAST_SCAN_WINDOWS 4
#define LEAST_HEAD_NS (30 * NS_PER_MINUTE)
/* Choosing the best of many moments is like making this many comparisons. */
#define SCAN_COMPARISONS 10

static bool add_note(struct search *s, char *text, struct err *err)
{
    for (size_t i = 0; text && i < s->notes.count; i++)
        if (strcmp(s->notes.items[i], text) == 0)
            return true;
    return (text && VEC_PUSH(s->call->arena, &s->notes, text)) || arena_error(s->call->arena, err);
}

static bool open_subject(struct search *s, const Api__Selection *selection, struct bytes type,
                         const char *version_label, struct subject *out, struct err *err)
{
    out->selection = *selection;
    if (!(out->selection.type = arena_string(s->call->arena, type)))
        return arena_error(s->call->arena, err);
    out->releases = (struct releases){0};
    return source_open(s->call, &out->selection, &out->source, err) &&
           (out->source.type.kind != TYPE_DELTA ||
            releases_load(&out->source, version_label, &out->releases, err));
}

bool search_subjects(struct search *s, const Api__Selection *selection, const char *version_label,
                     struct subject out[SEARCH_MAX_SUBJECTS], size_t *count, struct err *err)
{
    struct source any;
    if (!source_open(s->call, selection, &any, err) ||
        !source_check_stored(&any, "finding regressions", err))
        return false;
    if (!source_service(&any).size)
        return err_set(err, ERR_INVALID, "regressions are found in one service; name it");
    struct bytes types[SEARCH_MAX_SUBJECTS] = {any.type_unknown ? BYTES("")
                                                                : any.selection.type_id};
    if (!*selection->type) {
        types[0] = type_name_choose(BYTES("cpu"), any.type_ids);
        types[1] = type_name_choose(BYTES("alloc_space"), any.type_ids);
        if (!types[0].size && !types[1].size && !any.type_unknown)
            types[0] = any.selection.type_id;
    }
    *count = 0;
    for (const struct bytes *type = types; type < types + SEARCH_MAX_SUBJECTS; type++) {
        struct subject *subject = &out[*count];
        if (!type->size)
            continue;
        bool opened = open_subject(s, selection, *type, version_label, subject, err);
        /* Allocations from both Parca and an SDK do not add up, but CPU can still be compared. */
        if (!opened && (!*count || err->code != ERR_INVALID))
            return false;
        if (opened && subject->source.type.kind == TYPE_DELTA)
            *count += subject->releases.range.to_ns > 0;
        else if (!add_note(s,
                           arena_printf(s->call->arena, "%.*s was not compared: %s.",
                                        BYTES_ARG(*type),
                                        opened ? "it does not add up over time" : err->message),
                           err))
            return false;
    }
    return true;
}

static struct trial trial_of(const struct search *s, const struct subject *subject)
{
    return (struct trial){
        s->call,
        .versions = {"", ""},
        .requests = s->requests,
        .min_increase = s->min_increase,
        .false_rate = s->false_rate,
        .least_cells = LEAST_CELLS,
        .everything = &subject->selection,
    };
}

static bool select_side(struct search *s, const struct subject *subject, struct bytes version,
                        struct time_range range, const Api__Selection **out, struct err *err)
{
    Api__Selection *selection = trial_select_version(s->call->arena, &subject->selection,
                                                     subject->releases.label, version, err);
    if (!selection)
        return false;
    selection->from_ns = range.from_ns;
    selection->to_ns = range.to_ns;
    *out = selection;
    return true;
}

/* The newest that was still running when this one began, or else the last to end. So a canary that
 * was taken back is not what the next release is held to. */
static const struct release *predecessor(const struct releases *all, size_t index)
{
    const struct release *last = all->items;
    int64_t begun_ns = all->items[index].range.from_ns - MAX(HANDOVER_NS, 2 * all->step_ns);
    for (size_t i = index; i-- > 0;) {
        if (all->items[i].range.to_ns >= begun_ns)
            return &all->items[i];
        last = all->items[i].range.to_ns > last->range.to_ns ? &all->items[i] : last;
    }
    return last;
}

/* Versions that ran side by side are compared over the same time, since they then met the same
 * traffic. Otherwise the time of the rollout is left out. Returns whether they did. */
static bool choose_ranges(const struct search *s, const struct release *base,
                          const struct release *head, int64_t step_ns, struct time_range out[SIDES])
{
    struct time_range shared = time_range_intersect(base->range, head->range);
    double head_cost = release_cost(head, head->range), base_shared = release_cost(base, shared);
    double base_before = release_cost(base, (struct time_range){0, head->range.from_ns});
    if (shared.from_ns < shared.to_ns &&
        (base_before < base_shared / 4 || (release_cost(head, shared) >= head_cost / 2 &&
                                           base_shared >= fmin(head_cost, base_before) / 4))) {
        shared.from_ns = MAX(shared.from_ns, shared.to_ns - SEARCH_SIDE_NS);
        out[BASE] = out[HEAD] = shared;
        /* Of a few runs that took turns, the first and the last lie just outside. */
        size_t moments = MAX(release_moments(head, shared), (size_t)1);
        if (moments < FEW_MOMENTS) {
            shared = time_range_widen(shared, (shared.to_ns - shared.from_ns) / (int64_t)moments);
            out[BASE] = time_range_intersect(shared, base->range);
            out[HEAD] = time_range_intersect(shared, head->range);
        }
        return true;
    }
    /* A step that holds both is no rollout, and the matcher on the version tells them apart. */
    bool is_rollout = shared.to_ns - shared.from_ns > step_ns;
    out[BASE] = base->range;
    out[HEAD] = head->range;
    if (is_rollout)
        out[BASE].to_ns = head->range.from_ns;
    if (is_rollout && release_cost(head, shared) < head_cost / 2)
        out[HEAD].from_ns = shared.to_ns;
    out[BASE].from_ns = MAX(out[BASE].from_ns, out[BASE].to_ns - s->longest_base_ns);
    out[HEAD].to_ns = MIN(out[HEAD].to_ns, out[HEAD].from_ns + SEARCH_SIDE_NS);
    return false;
}

static bool keep(struct search *s, const struct outcome *outcome, struct err *err)
{
    VEC_EACH(finding, &outcome->findings)
        if (!VEC_PUSH(s->call->arena, &s->findings, *finding))
            return arena_error(s->call->arena, err);
    return VEC_PUSH(s->call->arena, &s->comparisons, outcome->comparison) ||
           arena_error(s->call->arena, err);
}

bool search_release(struct search *s, const struct subject *subject, size_t index, struct err *err)
{
    const struct releases *all = &subject->releases;
    const struct release *pair[SIDES] = {predecessor(all, index), &all->items[index]};
    struct time_range ranges[SIDES];
    struct trial trial = trial_of(s, subject);
    struct outcome outcome;
    bool side_by_side = choose_ranges(s, pair[BASE], pair[HEAD], all->step_ns, ranges);
    trial.time_ns = pair[HEAD]->range.from_ns;
    for (int side = 0; side < SIDES; side++) {
        trial.versions[side] = api_text(pair[side]->version);
        /* Counts that the caller gives are of all that a version served. */
        if (requests_are_given(s->requests) || ranges[side].from_ns >= ranges[side].to_ns)
            ranges[side] = pair[side]->range;
        if (!select_side(s, subject, pair[side]->version, ranges[side], &trial.sides[side], err))
            return false;
    }
    return trial_run(&trial, &outcome, err) && keep(s, &outcome, err) &&
           (!side_by_side ||
            add_note(s,
                     arena_printf(s->call->arena,
                                  "Versions %.*s and %.*s ran side by side, and were compared over "
                                  "the time that they share.",
                                  BYTES_ARG(pair[BASE]->version), BYTES_ARG(pair[HEAD]->version)),
                     err));
}

struct scan {
    struct search *search;
    struct source source;
    struct activity activity;
    struct outline outline;
    struct onset_options options;
};

/* The moments of the steps in `activity`, best first. */
static bool scan_windows(struct scan *scan, struct activity activity, struct onset_list *onsets,
                         struct windows *windows, struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, scan->source.call);
    struct source source = scan->source;
    struct onset_options options = scan->options;
    struct panel panel;
    double requests[PANEL_MAX_WINDOWS] = {0};
    struct err ignored; /* The comparison asks again, and says what is wrong. */
    source.call = &inner.call;
    source.selection.range = activity.range;
    *windows = activity_windows(activity, SCAN_WINDOWS);
    struct counted_side side = {&source, source_version(&source), activity, *windows};
    if (requests_are_wanted(&source, scan->search->requests) &&
        requests_by_window(&side, scan->search->requests, requests, &ignored))
        options.requests = requests;
    return source_keep_profiler(&source, source.profilers, err) &&
           trial_panel(&source, &scan->outline, *windows, 1, &panel, err) &&
           onsets_find(&inner.scratch, &scan->outline, &panel, &options, onsets, err);
}

/* Looks again at the windows around a step, more finely. */
static bool refine(struct scan *scan, struct windows windows, struct onset onset, int64_t *time_ns,
                   struct err *err)
{
    *time_ns = windows.origin_ns + onset.window * windows.length_ns;
    if (windows.length_ns <= scan->activity.gap_ns)
        return true;
    struct scan near = *scan;
    struct onset_list finer;
    near.options.only = &onset.name;
    near.options.least_windows = 1;
    near.source.selection.range = time_range_intersect(
        time_range_widen((struct time_range){*time_ns, *time_ns}, 2 * windows.length_ns),
        scan->activity.range);
    if (!activity_load(&near.source, &near.activity, err) ||
        (near.activity.moments && !scan_windows(&near, near.activity, &finer, &windows, err)))
        return false;
    if (near.activity.moments && finer.count)
        *time_ns = windows.origin_ns + finer.items[0].window * windows.length_ns;
    return true;
}

static bool note_young_step(struct search *s, const struct outline *outline, uint32_t name,
                            int64_t time_ns, struct err *err)
{
    char time[CLOCK_TEXT_BYTES];
    struct bytes what = name ? outline->names[name] : BYTES("A request");
    return add_note(s,
                    arena_printf(s->call->arena,
                                 "%.*s may have cost more since %.19sZ, which is too recent to "
                                 "tell from a spike.",
                                 BYTES_ARG(what), clock_format(time_ns, time)),
                    err);
}

static bool find_moments(struct search *s, const struct subject *subject, struct time_range *range,
                         int64_t *moments, size_t *count, struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, s->call);
    struct scan scan = {s, subject->source};
    scan.source.call = &inner.call;
    scan.source.selection.range = *range;
    *count = 0;
    if (!activity_load(&scan.source, &scan.activity, err))
        return false;
    *range = scan.activity.range;
    if (scan.activity.moments < 2 * LEAST_SCAN_WINDOWS)
        return true;
    int64_t length_ns = range->to_ns - range->from_ns;
    struct source halves[SIDES] = {scan.source, scan.source};
    halves[BASE].selection.range =
        (struct time_range){range->from_ns, range->from_ns + length_ns / 2};
    halves[HEAD].selection.range =
        (struct time_range){range->from_ns + length_ns / 2, range->to_ns};
    scan.options =
        (struct onset_options){arena_string(&inner.scratch, scan.source.type.sample_unit),
                               s->min_increase, LEAST_SCAN_WINDOWS};
    if (!scan.options.unit)
        return arena_error(&inner.scratch, err);
    struct onset_list onsets;
    struct windows windows;
    if (!trial_outline(halves, &scan.outline, err) ||
        !scan_windows(&scan, scan.activity, &onsets, &windows, err))
        return false;
    int64_t least_head_ns = s->least_head_ns ? s->least_head_ns : MIN(length_ns / 8, LEAST_HEAD_NS);
    for (size_t i = 0; i < onsets.count; i++) {
        if (!refine(&scan, windows, onsets.items[i], &moments[*count], err))
            return false;
        if (range->to_ns - moments[*count] >= least_head_ns)
            ++*count;
        else if (!note_young_step(s, &scan.outline, onsets.items[i].name, moments[*count], err))
            return false;
    }
    return true;
}

static bool compare_at(struct search *s, const struct subject *subject, struct time_range range,
                       int64_t time_ns, struct outcome *out, struct err *err)
{
    struct trial trial = trial_of(s, subject);
    struct time_range base = {MAX(range.from_ns, time_ns - s->longest_base_ns), time_ns};
    struct time_range head = {time_ns, MIN(range.to_ns, time_ns + SEARCH_SIDE_NS)};
    trial.false_rate /= SCAN_COMPARISONS;
    return select_side(s, subject, BYTES(""), base, &trial.sides[BASE], err) &&
           select_side(s, subject, BYTES(""), head, &trial.sides[HEAD], err) &&
           trial_run(&trial, out, err);
}

bool search_change_points(struct search *s, const struct subject *subject, struct time_range range,
                          struct err *err)
{
    int64_t moments[ONSETS_MAX];
    size_t count, first_finding = s->findings.count;
    if (!find_moments(s, subject, &range, moments, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct outcome outcome;
        if (!compare_at(s, subject, range, moments[i], &outcome, err))
            return false;
        size_t kept = 0;
        VEC_EACH(finding, &outcome.findings) {
            bool is_known = false;
            for (size_t k = first_finding; k < s->findings.count; k++)
                is_known |= findings_share_path(s->findings.items[k], *finding);
            if (!is_known)
                outcome.findings.items[kept++] = *finding;
        }
        outcome.findings.count = kept;
        if ((kept || i == 0) && !keep(s, &outcome, err))
            return false;
    }
    return true;
}

/* With no step to look at, the halves of the range still say what size could have been seen. */
static bool search_without_releases(struct search *s, const struct subject *subject,
                                    struct err *err)
{
    struct time_range range = subject->releases.range;
    size_t before = s->comparisons.count;
    const struct release *only = subject->releases.count ? subject->releases.items : NULL;
    if (requests_are_given(s->requests))
        return err_set(err, ERR_INVALID, "counts of requests need two versions in the range");
    if (!add_note(s,
                  only ? arena_printf(s->call->arena,
                                      "There is only one version in the range, %.*s, so change "
                                      "points in time were looked for.",
                                      BYTES_ARG(only->version))
                       : "The profiles have no version label, so change points in time were "
                         "looked for.",
                  err) ||
        !search_change_points(s, subject, range, err))
        return false;
    if (s->comparisons.count > before)
        return true;
    struct outcome outcome;
    range.to_ns = MAX(range.to_ns, range.from_ns + 2);
    if (!compare_at(s, subject, range, range.from_ns + (range.to_ns - range.from_ns) / 2, &outcome,
                    err))
        return false;
    if (outcome.findings.count) {
        outcome.comparison->verdict = API__VERDICT__VERDICT_TOO_LITTLE_DATA;
        if (!add_note(s,
                      arena_printf(s->call->arena,
                                   "%s cost more in the second half of the range, but there is too "
                                   "little data to find a lasting step.",
                                   outcome.findings.items[0]->function),
                      err))
            return false;
    }
    outcome.findings.count = 0;
    return keep(s, &outcome, err);
}

static bool search_subject(struct search *s, struct subject *subject, struct err *err)
{
    size_t count = subject->releases.count;
    if (count < 2)
        return search_without_releases(s, subject, err);
    if (count > 2 && requests_are_given(s->requests))
        return err_set(err, ERR_INVALID,
                       "counts of requests are for two versions, and the range has %zu; shorten "
                       "it, or name a counter",
                       count);
    if (count > MAX_RELEASES + 1 &&
        !add_note(s,
                  arena_printf(s->call->arena,
                               "The range has %zu versions. Only the last %d were compared.", count,
                               MAX_RELEASES),
                  err))
        return false;
    if (!releases_look_back(&subject->source, &subject->releases, err))
        return false;
    for (size_t i = count - MIN(count - 1, (size_t)MAX_RELEASES); i < count; i++)
        if (!search_release(s, subject, i, err))
            return false;
    return true;
}

static bool explain_nothing(struct search *s, const Api__Selection *selection, struct err *err)
{
    struct source source;
    Api__Summary *summary;
    return s->notes.count || (source_open(s->call, selection, &source, err) &&
                              summary_make(&source, 0, true, &summary, err) &&
                              add_note(s, summary->no_match->message, err));
}

static int compare_findings(const void *left, const void *right)
{
    const Api__Finding *a = *(Api__Finding *const *)left, *b = *(Api__Finding *const *)right;
    return COMPARE(b->increase, a->increase);
}

bool api_find_regressions(struct api_call *call, const Api__FindRegressionsRequest *in,
                          Api__FindRegressionsResponse *out, struct err *err)
{
    Api__Selection selection = API__SELECTION__INIT;
    selection = in->selection ? *in->selection : selection;
    if (!selection.from_ns && !selection.to_ns)
        selection.from_ns = call->now_ns - NS_PER_DAY;
    if (!(in->min_increase >= 0 && in->min_increase <= 100))
        return err_set(err, ERR_INVALID, "min_increase is a share, from 0 to 100");
    struct search s = {call, in->requests,
                       in->min_increase > 0 ? in->min_increase
                                            : call->frontend->regress->min_increase,
                       COMPARE_FALSE_RATE, .longest_base_ns = SEARCH_SIDE_NS};
    struct subject subjects[SEARCH_MAX_SUBJECTS];
    size_t count;
    if (!requests_check(in->requests, err) ||
        !search_subjects(&s, &selection, in->version_label, subjects, &count, err) ||
        (!count && !explain_nothing(&s, &selection, err)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!search_subject(&s, &subjects[i], err))
            return false;
    SORT(s.findings.items, s.findings.count, compare_findings);
    out->regressions = s.findings.items;
    out->n_regressions = s.findings.count;
    out->comparisons = s.comparisons.items;
    out->n_comparisons = s.comparisons.count;
    out->notes = s.notes.items;
    out->n_notes = s.notes.count;
    return true;
}
