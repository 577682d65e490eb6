#include "services/query-frontend/regress/contrast.h"

#include <math.h>

#include "common/base/sort.h"
#include "common/profile/panel.h"

/* A pod or a window this many standard deviations from the median is left out. */
#define OUTLIER_DEVIATIONS 5.0
#define MAD_TO_DEVIATION 1.4826
/* How many pods' worth of evidence the usual variation between pods counts for. */
#define POD_PRIOR_FREEDOM 6.0
#define WINDOW_PRIOR_FREEDOM 3.0
/* The variance of cells has a floor from theory, and so is known at least this well. */
#define CELL_FREEDOM 40.0
#define CHANCE_CORRELATION 0.35
#define DRIFT_CORRELATION 0.25
#define MAX_CORRELATION 0.9

/* The cells of one pod or one window, added up. */
struct margin {
    double cost;
    double reference;
    bool is_odd;
};

struct estimate {
    const struct contrast_side *side;
    struct margin pods[PANEL_MAX_PODS];
    struct margin windows[PANEL_MAX_WINDOWS]; /* An odd one keeps its sums. */
    double cost;
    double reference;
    double whole_reference;
    double ratio;
    double window_variance; /* Of the ratio, as are the next two. */
    double variance;
    double doubt; /* Satterthwaite's sum of squared variances over their degrees of freedom. */
    double pod_variance;
    double dispersion;
};

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

double median_of(double *values, uint32_t count)
{
    SORT(values, count, compare_doubles);
    return count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : 0;
}

static double square(double value)
{
    return value * value;
}

static bool counts(const struct margin *margin)
{
    return margin->reference > 0 && !margin->is_odd;
}

static void add_up(struct estimate *e)
{
    const struct contrast_side *side = e->side;
    e->cost = e->reference = e->whole_reference = 0;
    for (uint32_t w = 0; w < side->windows; w++)
        e->windows[w].cost = e->windows[w].reference = 0;
    for (uint32_t p = 0; p < side->pods; p++) {
        struct margin *pod = &e->pods[p];
        pod->cost = pod->reference = 0;
        for (uint32_t w = 0; w < side->windows; w++) {
            double cost = side->cost[p * side->windows + w];
            double reference = side->reference[p * side->windows + w];
            e->whole_reference += reference;
            e->windows[w].cost += pod->is_odd ? 0 : cost;
            e->windows[w].reference += pod->is_odd ? 0 : reference;
            pod->cost += e->windows[w].is_odd ? 0 : cost;
            pod->reference += e->windows[w].is_odd ? 0 : reference;
        }
        e->cost += pod->is_odd ? 0 : pod->cost;
        e->reference += pod->is_odd ? 0 : pod->reference;
    }
    e->ratio = e->reference > 0 ? e->cost / e->reference : 0;
}

/* Of a ratio over so much of the reference. Even a cost of 0 is uncertain by a sample. */
static double sampling_variance(const struct estimate *e, double ratio, double reference)
{
    double of_reference = e->side->reference_variance * reference / e->whole_reference;
    return (ratio * reference + 1 + square(ratio) * of_reference) / square(reference);
}

/* Returns whether one was above the rest. Only a minority can be odd. */
static bool mark_odd(const struct estimate *e, struct margin *margins, uint32_t count,
                     uint32_t least, double noise)
{
    double ratios[PANEL_MAX_WINDOWS];
    uint32_t present = 0;
    for (uint32_t i = 0; i < count; i++)
        if (counts(&margins[i]))
            ratios[present++] = margins[i].cost / margins[i].reference;
    if (present < least)
        return false;
    double middle = median_of(ratios, present);
    for (uint32_t i = 0; i < present; i++)
        ratios[i] = fabs(ratios[i] - middle);
    double spread = MAD_TO_DEVIATION * median_of(ratios, present);
    bool is_above = false;
    for (struct margin *m = margins; m < margins + count; m++) {
        if (!counts(m))
            continue;
        double sampling = sampling_variance(e, middle, m->reference);
        double off = m->cost / m->reference - middle;
        m->is_odd = square(off / OUTLIER_DEVIATIONS) >
                    fmax(square(spread), sampling + square(noise * middle));
        is_above |= m->is_odd && off > 0;
    }
    return is_above;
}

/* How the margins scatter about the side's ratio. */
struct scatter {
    double count;
    double variance; /* Of the ratio, were they independent. */
    double share;    /* The sum of their squared weights: 1 / count if they are equal. */
    double correlation;
};

static struct scatter scatter_of(const struct estimate *e, const struct margin *margins,
                                 uint32_t count)
{
    struct scatter out = {0};
    double squares = 0, products = 0, previous = 0;
    for (const struct margin *m = margins; m < margins + count; m++) {
        if (!counts(m))
            continue;
        double residual = (m->cost - e->ratio * m->reference) / e->reference;
        out.count++;
        out.share += square(m->reference / e->reference);
        squares += square(residual);
        products += residual * previous;
        previous = residual;
    }
    if (out.count > 1 && squares > 0) {
        out.variance = squares / fmax(1 - out.share, 0.05);
        out.correlation = products / squares;
    }
    return out;
}

/* What is left when each pod's and each window's own ratio is taken out. Negative if nothing is. */
static double cell_variance(const struct estimate *e, double margin_count)
{
    const struct contrast_side *side = e->side;
    double squares = 0, count = 0;
    for (uint32_t p = 0; p < side->pods; p++) {
        for (uint32_t w = 0; counts(&e->pods[p]) && w < side->windows; w++) {
            double reference = side->reference[p * side->windows + w];
            if (!counts(&e->windows[w]) || reference <= 0)
                continue;
            double fitted = e->pods[p].cost / e->pods[p].reference +
                            e->windows[w].cost / e->windows[w].reference - e->ratio;
            squares += square(side->cost[p * side->windows + w] - fitted * reference);
            count++;
        }
    }
    double freedom = count - margin_count + 1;
    return freedom >= 4 ? squares / square(e->reference) * count / freedom : -1;
}

/* A short series understates its own correlation. */
static double correlation_of(struct scatter windows)
{
    return windows.count < 4 ? 1.0 / 3
                             : windows.correlation + (1 + 3 * windows.correlation) / windows.count;
}

/* Neighbouring windows that are alike say less than their number. Two dozen tell their correlation
 * so roughly that it is believed over the usual one only as far as it is beyond chance. */
static double inflation_of(double own, double usual)
{
    double trust = fmin(fmax((own - CHANCE_CORRELATION) / 0.3, 0), 1);
    double correlation = fmin(fmax(fmax(trust * own, usual), 0), MAX_CORRELATION);
    return (1 + correlation) / (1 - correlation);
}

static void measure_noise(struct estimate *e, double pod_noise, double inflation)
{
    struct scatter pods = scatter_of(e, e->pods, e->side->pods);
    struct scatter windows = scatter_of(e, e->windows, e->side->windows);
    double sampling = sampling_variance(e, e->ratio, e->reference);
    double measured = cell_variance(e, pods.count + windows.count);
    double cell = fmax(measured, sampling);

    double own = fmax(pods.variance - cell, 0), usual = square(pod_noise * e->ratio) * pods.share;
    double pod_freedom = pods.count - 1 + POD_PRIOR_FREEDOM;
    double pod = (POD_PRIOR_FREEDOM * usual + (pods.count - 1) * own) / pod_freedom;
    /* Pods that differ by more than chance would make them are believed outright. */
    if (own > (cell + usual) * (1 + 4 / sqrt(fmax(pods.count - 1, 1))))
        pod = own;

    double window = fmax(windows.variance - cell, 0) * inflation;
    double window_freedom = (windows.count - 1) / sqrt(inflation) + WINDOW_PRIOR_FREEDOM;

    e->window_variance = fmax(windows.variance, cell) * windows.count;
    e->variance = cell + pod + window;
    e->doubt =
        square(cell) / CELL_FREEDOM + square(pod) / pod_freedom + square(window) / window_freedom;
    e->pod_variance = pods.count > 1 && e->ratio > 0 ? own / pods.share / square(e->ratio) : -1;
    e->dispersion = measured >= 0        ? measured / sampling
                    : windows.count >= 4 ? windows.variance / sampling
                                         : -1;
}

/* The ratio of the first or the last `count` windows that there are, odd or not. */
static double edge_ratio(const struct estimate *e, bool last, uint32_t count)
{
    double cost = 0, reference = 0;
    for (uint32_t i = 0; count && i < e->side->windows; i++) {
        const struct margin *window = &e->windows[last ? e->side->windows - 1 - i : i];
        count -= window->reference > 0;
        cost += window->cost;
        reference += window->reference;
    }
    return reference > 0 ? cost / reference : e->ratio;
}

/* Whether a part of the data shows less than half of the growth, and not by chance. */
static bool falls_short(double seen, double growth, double variance, double deviations)
{
    return seen < growth / 2 && growth - seen > deviations * sqrt(variance);
}

static void judge_shape(const struct estimate e[SIDES], bool consecutive, struct contrast *out)
{
    const struct estimate *base = &e[BASE], *head = &e[HEAD];
    double growth = head->ratio - base->ratio;
    /* A spike widens its own side's scatter, which must not excuse it. */
    double quiet = fmin(head->window_variance, 2 * base->window_variance + square(growth / 4));
    out->faded = falls_short(edge_ratio(head, true, 3) - base->ratio, growth, quiet / 3, 1.5) ||
                 falls_short(edge_ratio(head, true, 1) - base->ratio, growth, quiet, 3);
    out->gradual = consecutive && out->correlation > DRIFT_CORRELATION &&
                   falls_short(edge_ratio(head, false, 2) - edge_ratio(base, true, 2), growth,
                               (base->window_variance + head->window_variance) / 2, 1.25) &&
                   !base->windows[base->side->windows - 1].is_odd && !head->windows[0].is_odd;
}

static double mean_of_known(double a, double b)
{
    return a < 0 || b < 0 ? fmax(a, b) : (a + b) / 2;
}

bool contrast_measure(const struct contrast_side sides[SIDES],
                      const struct contrast_options *options, struct contrast *out)
{
    struct estimate both[SIDES] = {{&sides[BASE]}, {&sides[HEAD]}};
    *out = (struct contrast){0};
    for (struct estimate *e = both; e < both + SIDES; e++) {
        add_up(e);
        out->odd_pod = mark_odd(e, e->pods, e->side->pods, 3, options->pod_noise);
        add_up(e);
        out->odd_window = mark_odd(e, e->windows, e->side->windows, 5, options->pod_noise);
        add_up(e);
        if (!(e->reference > 0))
            return false;
        out->correlation += correlation_of(scatter_of(e, e->windows, e->side->windows)) / SIDES;
    }
    for (struct estimate *e = both; e < both + SIDES; e++)
        measure_noise(e, options->pod_noise, inflation_of(out->correlation, options->correlation));
    const struct estimate *base = &both[BASE], *head = &both[HEAD];
    double variance = base->variance + head->variance + square(options->bias * base->ratio) +
                      square(options->whim * head->ratio);
    out->excess = (head->ratio - base->ratio) * head->whole_reference;
    out->error = sqrt(variance) * head->whole_reference;
    out->freedom = square(variance) / (base->doubt + head->doubt);
    out->expected = (head->ratio + base->ratio) / 2 * head->whole_reference;

    out->pod_variance = mean_of_known(base->pod_variance, head->pod_variance);
    out->dispersion = mean_of_known(base->dispersion, head->dispersion);
    if (out->excess > 0)
        judge_shape(both, options->consecutive, out);
    return true;
}
