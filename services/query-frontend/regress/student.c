#include "services/query-frontend/regress/student.h"

#include <math.h>

#define MAX_TERMS 500
#define BISECTIONS 48
/* Beyond this it is the normal distribution to three digits. */
#define MAX_FREEDOM 1e4

static double log_gamma(double x)
{
    int sign;
    return lgamma_r(x, &sign);
}

static double away_from_zero(double value)
{
    return fabs(value) < 1e-300 ? 1e-300 : value;
}

/* The regularised incomplete beta function by its continued fraction, which converges quickly
 * for x below (a + 1) / (a + b + 2). */
static double beta_fraction(double x, double a, double b)
{
    double value = 1, up = 1, down = 0;
    for (int term = 1; term < MAX_TERMS; term++) {
        int m = term / 2;
        double step = term % 2 ? -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
                               : m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m));
        down = 1 / away_from_zero(1 + step * down);
        up = away_from_zero(1 + step / up);
        value *= up * down;
        if (fabs(up * down - 1) < 1e-12)
            break;
    }
    return exp(log_gamma(a + b) - log_gamma(a) - log_gamma(b) + a * log(x) + b * log1p(-x)) /
           (a * value);
}

double student_tail(double t, double freedom)
{
    freedom = fmin(freedom, MAX_FREEDOM);
    double a = freedom / 2, x = freedom / (freedom + t * t);
    double both =
        x < (a + 1) / (a + 2.5) ? beta_fraction(x, a, 0.5) : 1 - beta_fraction(1 - x, 0.5, a);
    return t > 0 ? both / 2 : 1 - both / 2;
}

double student_quantile(double tail, double freedom)
{
    double low = 0, high = 2;
    while (high < 1e12 && student_tail(high, freedom) > tail)
        high *= 2;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        *(student_tail(middle, freedom) > tail ? &low : &high) = middle;
    }
    return high;
}
