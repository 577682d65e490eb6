/* work.h: what the C and C++ programs that the agent's tests profile have in common. They work for
 * an amount of CPU time, so that a busy machine changes no count. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Keeps a function, and its place on the stack, whatever the optimiser thinks. */
#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noinline, noclone))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static inline double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void spin(uint64_t rounds)
{
    for (uint64_t x = 1; rounds; rounds--) {
        x = x * 6364136223846793005u + 1442695040888963407u;
        __asm__ volatile("" : "+r"(x));
    }
}
