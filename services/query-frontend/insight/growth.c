#include "services/query-frontend/insight/growth.h"

#include <math.h>

#include "common/base/hash.h"
#include "common/base/sort.h"

#define MOST_PAIRS (GROWTH_MOST_READINGS * (GROWTH_MOST_READINGS - 1) / 2)
/* Of Mann and Kendall's statistic, for a life and for its second half. Eight readings that all rise
 * just reach both. */
#define LEAST_DEVIATIONS 3.4
#define LEAST_DEVIATIONS_IN_HALF 2.0
/* Rising pairs less falling ones, of all that differ. */
#define LEAST_AGREEMENT 0.7
#define LEAST_AGREEMENT_IN_HALF 0.5
/* A leak follows the load, which may be this low at the end. A filling cache slows far more. */
#define LEAST_TAIL_SPEED 0.4

size_t growth_choose(size_t available, size_t chosen[GROWTH_MOST_READINGS])
{
    size_t count = MIN(available, (size_t)GROWTH_MOST_READINGS);
    for (size_t i = 0; i < count; i++) {
        size_t from = i * available / count, to = (i + 1) * available / count;
        chosen[i] = i + 1 == count ? to - 1 : from + hash_u64(i, available) % (to - from);
    }
    return count;
}

static double lowest(struct readings r, size_t from, size_t to)
{
    int64_t found = INT64_MAX;
    for (size_t i = from; i < to; i++)
        found = MIN(found, r.values[i]);
    return (double)found;
}

static double rise(struct readings r, size_t from, size_t to)
{
    return (double)r.values[to] - (double)r.values[from];
}

static double span(struct readings r, size_t from, size_t to)
{
    return (double)(r.times_ns[to] - r.times_ns[from]);
}

bool growth_is_possible(struct readings r, size_t each, int64_t least)
{
    double floor_at_end = lowest(r, r.count - each, r.count);
    for (size_t i = 0; i < each; i++)
        if ((double)r.values[i] >= floor_at_end)
            return false;
    return rise(r, 0, r.count - 1) >= (double)least;
}

static int compare_numbers(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double median(double *numbers, size_t count)
{
    SORT(numbers, count, compare_numbers);
    return (numbers[(count - 1) / 2] + numbers[count / 2]) / 2;
}

/* Theil and Sen's, from that reading on. */
static double slope_from(struct readings r, size_t first)
{
    double slopes[MOST_PAIRS] = {0};
    size_t count = 0;
    for (size_t i = first; i < r.count; i++)
        for (size_t k = i + 1; k < r.count; k++)
            slopes[count++] = rise(r, i, k) / span(r, i, k);
    return count ? median(slopes, count) : 0;
}

static bool keeps_rising(struct readings r, size_t first, double deviations, double agreement)
{
    double n = (double)(r.count - first), rising = 0, falling = 0;
    for (size_t i = first; i < r.count; i++)
        for (size_t k = i + 1; k < r.count; k++) {
            rising += r.values[k] > r.values[i];
            falling += r.values[k] < r.values[i];
        }
    return rising - falling >= deviations * sqrt(n * (n - 1) * (2 * n + 5) / 18) &&
           rising - falling >= agreement * (rising + falling);
}

/* The first quarter may be flat, or a process warming up. */
static bool floors_rise(struct readings r)
{
    size_t n = r.count;
    double second = lowest(r, n / 4, n / 2), third = lowest(r, n / 2, n - n / 4);
    return second < third && third < lowest(r, n - n / 4, n);
}

/* How far a reading usually falls short of the one before it, which growth alone never does. */
static double noise_of(struct readings r)
{
    double sum = 0;
    for (size_t i = 1; i < r.count; i++)
        sum += fmax(-rise(r, i - 1, i), 0);
    return 2 * sum / (double)(r.count - 1);
}

bool growth_is_steady(struct readings r, int64_t least, double *per_ns)
{
    if (!growth_is_possible(r, r.count / 4, least) || !floors_rise(r) ||
        !keeps_rising(r, 0, LEAST_DEVIATIONS, LEAST_AGREEMENT) ||
        !keeps_rising(r, r.count / 2, LEAST_DEVIATIONS_IN_HALF, LEAST_AGREEMENT_IN_HALF))
        return false;
    size_t tail = r.count - MAX(r.count / 4, (size_t)3);
    double speed = slope_from(r, r.count / 4), length = span(r, tail, r.count - 1);
    *per_ns = speed;
    return speed * span(r, 0, r.count - 1) >= (double)least &&
           slope_from(r, tail) * length + noise_of(r) >= LEAST_TAIL_SPEED * speed * length;
}
