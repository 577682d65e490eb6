/* split SECONDS: spends three quarters of that much CPU time below heavy(), and one below light(),
 * on the first thread and on another. Each prints how many rounds it did. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/agent/work.h"

#define ROUNDS 37000

static double seconds;

KEPT static void burn(uint64_t rounds)
{
    spin(rounds);
}

KEPT static void heavy(uint64_t rounds)
{
    burn(3 * rounds);
    NO_TAIL_CALL();
}

KEPT static void light(uint64_t rounds)
{
    burn(rounds);
    NO_TAIL_CALL();
}

KEPT static void *work(void *unused)
{
    long count = 0;
    for (; cpu_seconds() < seconds; count++) {
        /* Turns of one length could fall in step with the samples. */
        uint64_t rounds = ROUNDS / 2 + (uint64_t)count * 7919 % ROUNDS;
        heavy(rounds);
        light(rounds);
    }
    printf("%ld\n", count);
    return NULL;
}

int main(int argc, char **argv)
{
    seconds = argc > 1 ? atof(argv[1]) : 1;
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, NULL) != 0)
        return 1;
    work(NULL);
    return pthread_join(thread, NULL);
}
