#include "common/profile/amount.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct scale {
    double size;
    const char *suffix;
};

/* Each ends with a size of 0. */
static const struct scale times[] = {
    {1, " ns"},     {1e3, " us"},  {1e6, " ms"},   {1e9, " s"},
    {6e10, " min"}, {36e11, " h"}, {864e11, " d"}, {0},
};
static const struct scale sizes[] = {
    {1, " B"},        {0x1p10, " KiB"}, {0x1p20, " MiB"}, {0x1p30, " GiB"},
    {0x1p40, " TiB"}, {0x1p50, " PiB"}, {0x1p60, " EiB"}, {0},
};
static const struct scale counts[] = {
    {1, ""}, {1e3, "k"}, {1e6, "M"}, {1e9, "G"}, {1e12, "T"}, {1e15, "P"}, {1e18, "E"}, {0},
};

static char *format(double value, const char *suffix, const char *end, bool whole, char *out)
{
    double size = fabs(value);
    int decimals = whole || size >= 99.95 ? 0 : size >= 9.995 ? 1 : size >= 0.09995 ? 2 : 3;
    if (size > 0 && size < 0.0005)
        snprintf(out, AMOUNT_TEXT_BYTES, "%s<0.001%s%s", value < 0 ? "-" : "", suffix, end);
    else
        snprintf(out, AMOUNT_TEXT_BYTES, "%.*f%s%s", decimals, value, suffix, end);
    return out;
}

static char *format_scaled(double value, const char *unit, const char *end, char *out)
{
    const struct scale *first = strcmp(unit, "nanoseconds") == 0 ? times
                                : strcmp(unit, "bytes") == 0     ? sizes
                                                                 : counts;
    const struct scale *scale = first;
    /* What would round up to the next unit is written in that one. */
    while (scale[1].size > 0 && fabs(value) >= scale[1].size * 0.9995)
        scale++;
    bool whole = scale == first && !islessgreater(value, trunc(value));
    return format(value / scale->size, fpclassify(value) == FP_ZERO ? "" : scale->suffix, end,
                  whole, out);
}

char *amount_format(double value, const char *unit, char out[AMOUNT_TEXT_BYTES])
{
    return format_scaled(value, unit, "", out);
}

char *amount_format_rate(double rate, const char *unit, bool in_cores, char out[AMOUNT_TEXT_BYTES])
{
    if (in_cores)
        return format(rate, " cores", "", fpclassify(rate) == FP_ZERO, out);
    return format_scaled(strcmp(unit, "nanoseconds") == 0 ? rate * 1e9 : rate, unit, "/s", out);
}

bool amount_is_cpu(const char *type_id)
{
    return strstr(type_id, ":cpu:nanoseconds:") == strchr(type_id, ':') && strchr(type_id, ':');
}
