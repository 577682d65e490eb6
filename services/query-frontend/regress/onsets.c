#include "services/query-frontend/regress/onsets.h"

#include <math.h>

#include "common/base/sort.h"
#include "services/query-frontend/regress/classes.h"

/* In standard errors, as if windows were independent. The comparison will ask for more. */
#define LEAST_SCORE 4.5

/* The split with the largest two-sample t, by least squares weighted with the reference. */
static struct onset best_step(const struct model *m, uint32_t name,
                              const struct onset_options *options)
{
    const double *cost = m->cost, *reference = m->reference;
    double all_cost = 0, all_reference = 0, squares = 0, present = 0;
    for (uint32_t w = 0; w < m->cell_count; w++) {
        all_cost += cost[w];
        all_reference += reference[w];
        squares += reference[w] > 0 ? cost[w] * cost[w] / reference[w] : 0;
        present += reference[w] > 0;
    }
    double least =
        options->only ? 0 : options->min_increase * (m->sides[BASE].total + m->sides[HEAD].total);
    struct onset best = {.name = name};
    double cost_before = 0, reference_before = 0, before = 0;
    for (uint32_t w = 0; w < m->cell_count; w++) {
        double reference_after = all_reference - reference_before;
        if (reference[w] > 0 && before >= options->least_windows &&
            present - before >= options->least_windows) {
            double step =
                (all_cost - cost_before) / reference_after - cost_before / reference_before;
            double explained = step * step * reference_before * reference_after / all_reference;
            double rest = squares - all_cost * all_cost / all_reference - explained;
            double score = sqrt(explained / fmax(rest / fmax(present - 2, 1), 1));
            if (step * all_reference > least && score > best.score)
                best = (struct onset){w, name, score};
        }
        cost_before += cost[w];
        reference_before += reference[w];
        before += reference[w] > 0;
    }
    return best;
}

static void gather_requests(struct model *m, const double *requests)
{
    double cost = 0, count = 0;
    for (uint32_t w = 0; w < m->cell_count; w++) {
        m->cost[w] = requests[w] > 0 && w + 1 < m->cell_count ? m->all_steady_cells[w] : 0;
        cost += m->cost[w];
        count += m->cost[w] > 0 ? requests[w] : 0;
    }
    for (uint32_t w = 0; w < m->cell_count; w++)
        m->reference[w] = m->cost[w] > 0 ? requests[w] * cost / count : 0;
}

static int compare_scores(const void *a, const void *b)
{
    return COMPARE(((const struct onset *)b)->score, ((const struct onset *)a)->score);
}

static bool is_near_another(const struct onset_list *list, uint32_t window)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].window <= window + 1 && window <= list->items[i].window + 1)
            return true;
    return false;
}

bool onsets_find(struct arena *arena, const struct outline *outline, const struct panel *panel,
                 const struct onset_options *options, struct onset_list *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    *out = (struct onset_list){0};
    if (!panel->pod_count || panel->window_count < 2)
        return true;
    /* As two sides of one pod each, so that the model's cells are the windows in order. */
    struct panel halves[SIDES] = {*panel, *panel};
    halves[BASE].window_count /= 2;
    halves[HEAD].window_count -= halves[BASE].window_count;
    halves[HEAD].pods[0].cells = panel_cell(panel, 0, halves[BASE].window_count);
    struct model model;
    struct onset *steps = ARENA_ARRAY(&scratch, struct onset, outline->name_count);
    if (!steps || !model_init(&model, &scratch, outline, halves, options->unit) ||
        !classes_find(&model, &scratch))
        return arena_error(&scratch, err);

    for (uint32_t name = 1; name < outline->name_count; name++) {
        if (options->only && name != *options->only)
            continue;
        struct contrast_side sides[SIDES];
        model_gather(&model, model.slots_of_name[name], false, sides);
        steps[name] = best_step(&model, name, options);
    }
    if (options->requests && (!options->only || !*options->only)) {
        gather_requests(&model, options->requests);
        steps[0] = best_step(&model, 0, options);
    }
    SORT(steps, outline->name_count, compare_scores);
    for (uint32_t i = 0; i < outline->name_count && out->count < ONSETS_MAX; i++)
        if (steps[i].score > (options->only ? 0 : LEAST_SCORE) &&
            !is_near_another(out, steps[i].window))
            out->items[out->count++] = steps[i];
    return true;
}
