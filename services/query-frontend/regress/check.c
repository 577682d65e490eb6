/* The handler of Check. */
#include <math.h>

#include "services/query-frontend/regress/regress.h"
#include "services/query-frontend/regress/trial.h"

#define DEFAULT_MAX_INCREASE 0.02

static bool select_side(struct api_call *call, const Api__Selection *asked, const char *version,
                        const char *label, const Api__Selection **out, struct err *err)
{
    static const Api__Selection everything = API__SELECTION__INIT;
    struct source source;
    struct releases releases = {bytes_of(label)};
    *out = asked ? asked : &everything;
    if (!*version)
        return true;
    if (!source_open(call, asked, &source, err) || !source_check_stored(&source, "a version", err))
        return false;
    if (!source_service(&source).size)
        return err_set(err, ERR_INVALID, "\"%.*s\" is taken for a version, which needs a service",
                       BYTES_ARG(bytes_of(version)));
    if (!*label && !releases_load(&source, "", &releases, err))
        return false;
    *out = trial_select_version(call->arena, *out,
                                releases.label.size ? releases.label : BYTES("version"),
                                bytes_of(version), err);
    return *out;
}

/* A pass needs a reason to believe that a regression over the limit would have shown. */
static char *judge(struct arena *arena, const struct outcome *outcome, double limit,
                   Api__Verdict *verdict)
{
    const Api__Comparison *comparison = outcome->comparison;
    double added = 0;
    VEC_EACH(finding, &outcome->findings)
        added += (*finding)->increase / (1 + (*finding)->increase);
    added /= fmax(1 - added, 0.001);

    *verdict = API__VERDICT__VERDICT_REGRESSION;
    if (added > limit)
        return arena_printf(arena, "The cost rose by %.2f%%, and the limit is %g%%.", 100 * added,
                            100 * limit);
    *verdict = API__VERDICT__VERDICT_TOO_LITTLE_DATA;
    if (!(comparison->detectable > 0))
        return "There is too little data to see any increase.";
    if (comparison->detectable > limit && outcome->upper_bound > limit)
        return arena_printf(arena,
                            "There is too little data: it could show an increase of %.2f%%, and "
                            "the limit is %g%%.",
                            100 * comparison->detectable, 100 * limit);
    if (outcome->undecided > limit)
        return arena_printf(arena,
                            "There is too little data: a cost rose by %.2f%%, which is over "
                            "the limit of %g%% but cannot be called a regression.",
                            100 * outcome->undecided, 100 * limit);
    *verdict = API__VERDICT__VERDICT_PASS;
    return outcome->findings.count
               ? arena_printf(arena, "The cost rose by %.2f%%, within the limit of %g%%.",
                              100 * added, 100 * limit)
               : arena_printf(arena, "No function got costlier. The limit is %g%%.", 100 * limit);
}

bool api_check(struct api_call *call, const Api__CheckRequest *in, Api__CheckResponse *out,
               struct err *err)
{
    if (!(in->max_increase >= 0 && in->max_increase <= 100))
        return err_set(err, ERR_INVALID, "max_increase is a share, from 0 to 100");
    double limit = in->max_increase > 0 ? in->max_increase : DEFAULT_MAX_INCREASE;
    double least =
        call->frontend ? call->frontend->regress->min_increase : REGRESS_DEFAULT_MIN_INCREASE;
    struct trial trial = {
        call,
        .versions = {in->base_version, in->head_version},
        .requests = in->requests,
        .needs_requests = in->requests && *in->requests->counter,
        .min_increase = fmin(least, limit / 2),
        /* One type is tested, where a search tests two. */
        .false_rate = 2 * COMPARE_FALSE_RATE,
        .least_cells = 1,
    };
    struct outcome outcome;
    if (!requests_check(in->requests, err))
        return false;
    if (!select_side(call, in->baseline, in->base_version, in->version_label, &trial.sides[BASE],
                     err))
        return err_wrap(err, "base");
    if (!select_side(call, in->head, in->head_version, in->version_label, &trial.sides[HEAD], err))
        return err_wrap(err, "head");
    if (!trial_run(&trial, &outcome, err))
        return false;
    if (!(out->message = judge(call->arena, &outcome, limit, &out->verdict)))
        return arena_error(call->arena, err);
    out->comparison = outcome.comparison;
    out->comparison->verdict = out->verdict;
    out->regressions = outcome.findings.items;
    out->n_regressions = outcome.findings.count;
    return true;
}
