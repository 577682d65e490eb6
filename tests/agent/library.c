/* A library that works in a function called NAME. */
#include "tests/agent/work.h"

#ifndef NAME
#define NAME unnamed
#endif

KEPT static void NAME(double until)
{
    while (cpu_seconds() < until)
        spin(100000);
}

void run(double until)
{
    NAME(until);
    NO_TAIL_CALL();
}
