/* contrast.h: how much one quantity grew against a reference between two sides, and how sure that
 * is, given how the two vary between pods and between windows.
 *
 * Costs are counted in samples. A side is a grid of cells, pod by pod and then window by window,
 * and a cell with neither cost nor reference is absent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    BASE,
    HEAD,
    SIDES
};

struct contrast_side {
    uint32_t pods;    /* At most PANEL_MAX_PODS. */
    uint32_t windows; /* At most PANEL_MAX_WINDOWS. */
    const double *cost;
    const double *reference;
    double reference_variance; /* What sampling alone gives the sum of the reference. */
};

struct contrast_options {
    double pod_noise; /* How far the ratio usually differs between pods, relative to itself. */
    double bias;      /* The same between sides, for causes that no amount of data averages out. */
    double whim;      /* The same, relative to the head, for causes that can multiply a cost. */
    double correlation; /* The usual one of neighbouring windows. */
    bool consecutive;   /* The head begins where the base ends. */
};

struct contrast {
    double excess; /* The head's cost, less what it would be at the base's ratio. */
    double error;  /* Its standard error. */
    double freedom;
    double expected; /* The mean of both sides' costs, at the head's reference. */

    bool odd_pod;    /* The head has a pod far above the others, which was left out. */
    bool odd_window; /* The same for a window. */
    bool faded;      /* The growth is gone by the head's end. */
    bool gradual;    /* It did not come at the boundary of consecutive sides. */

    /* What was measured, for judging other quantities by. The last two are negative where the grid
     * cannot tell. */
    double correlation;
    double pod_variance; /* As pod_noise, squared. */
    double dispersion;   /* The variance of cells, over what sampling alone would give. */
};

/* False if a side has no reference. */
bool contrast_measure(const struct contrast_side sides[SIDES],
                      const struct contrast_options *options, struct contrast *out);

/* It reorders the values. 0 for none. */
double median_of(double *values, uint32_t count);
