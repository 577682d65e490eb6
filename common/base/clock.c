#include "common/base/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_now_ns(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

char *clock_format(int64_t time_ns, char out[CLOCK_TEXT_BYTES])
{
    int64_t fraction_ns = time_ns % NS_PER_SECOND;
    time_t seconds = time_ns / NS_PER_SECOND - (fraction_ns < 0);
    if (fraction_ns < 0)
        fraction_ns += NS_PER_SECOND;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    size_t size = strftime(out, CLOCK_TEXT_BYTES, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out + size, CLOCK_TEXT_BYTES - size, ".%03dZ", (int)(fraction_ns / NS_PER_MS));
    return out;
}
