/* Waits in known ways, and prints how long each took by its own clock, less the CPU time.
 *
 *     waits known                sleeps, a lock and a pipe
 *     waits brief COUNT          so many sleeps of 100 us from one caller, and 300 us from another
 *     waits busy SECONDS         never blocks
 *     waits switch SECONDS WORK  two threads on one CPU take turns at so much work; prints the
 *                                turns and the blocks of each second, and the share of the time
 *                                that went into the work and not between the turns */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define SHOWN __attribute__((noinline))
#define TIMED(total_ns, call)       \
    do {                            \
        (total_ns) -= off_cpu_ns(); \
        call;                       \
        (total_ns) += off_cpu_ns(); \
    } while (0)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t turns[2];
static int ends[2];
static volatile uint64_t sink;

static int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int64_t off_cpu_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* The empty statement keeps the call from becoming a jump. */
#define WAIT(name, call)  \
    SHOWN void name(void) \
    {                     \
        call;             \
        asm volatile(""); \
    }

WAIT(long_sleep, usleep(600000))
WAIT(short_sleep, usleep(20000))
WAIT(sleep_100us, usleep(100))
WAIT(sleep_300us, usleep(300))
WAIT(take_lock, pthread_mutex_lock(&lock))
WAIT(read_pipe, sink = read(ends[0], &(char){0}, 1))

static void *keep_waiting(void *unused)
{
    for (int i = 0; i < 5; i++) {
        pthread_mutex_lock(&lock);
        sem_post(&turns[0]);
        usleep(100000);
        pthread_mutex_unlock(&lock);
        sem_wait(&turns[1]);
    }
    usleep(400000);
    sink = write(ends[1], "x", 1);
    return NULL;
}

static int known(void)
{
    int64_t long_ns = 0, short_ns = 0, lock_ns = 0, pipe_ns = 0;
    TIMED(long_ns, long_sleep());
    for (int i = 0; i < 25; i++)
        TIMED(short_ns, short_sleep());
    pthread_t other;
    if (pipe(ends) != 0 || pthread_create(&other, NULL, keep_waiting, NULL) != 0)
        return 1;
    for (int i = 0; i < 5; i++) {
        sem_wait(&turns[0]);
        TIMED(lock_ns, take_lock());
        pthread_mutex_unlock(&lock);
        sem_post(&turns[1]);
    }
    TIMED(pipe_ns, read_pipe());
    printf("long_sleep %ld\nshort_sleep %ld\ntake_lock %ld\nread_pipe %ld\n", long_ns, short_ns,
           lock_ns, pipe_ns);
    return 0;
}

static int brief(int count)
{
    int64_t first_ns = 0, second_ns = 0;
    for (int i = 0; i < count; i++) {
        TIMED(first_ns, sleep_100us());
        TIMED(second_ns, sleep_300us());
    }
    printf("sleep_100us %ld\nsleep_300us %ld\n", first_ns, second_ns);
    return 0;
}

SHOWN void work(int64_t rounds)
{
    uint64_t x = sink;
    for (int64_t i = 0; i < rounds; i++)
        x = x * x + 1;
    sink = x;
}

static int64_t turn_rounds, worked_ns;

static void take_turn(void)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    work(turn_rounds);
    worked_ns += clock_ns(CLOCK_MONOTONIC) - start_ns;
}

static void *take_turns(void *unused)
{
    for (;;) {
        sem_wait(&turns[1]);
        take_turn();
        sem_post(&turns[0]);
    }
    return NULL;
}

/* As batch threads, neither preempts the other, so every switch is a block. */
static int switch_often(double seconds, int64_t rounds)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    turn_rounds = rounds;
    pthread_t other;
    if (sched_setaffinity(0, sizeof one, &one) != 0 ||
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) != 0 ||
        pthread_create(&other, NULL, take_turns, NULL) != 0)
        return 1;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC), count = 0;
    double took = 0;
    for (; took < seconds;
         took = (double)(clock_ns(CLOCK_MONOTONIC) - start_ns) / 1e9, count += 2) {
        take_turn();
        sem_post(&turns[1]);
        sem_wait(&turns[0]);
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%f %f %f\n", (double)count / took, (double)usage.ru_nvcsw / took,
           (double)worked_ns / 1e9 / took);
    return 0;
}

int main(int argc, char **argv)
{
    sem_init(&turns[0], 0, 0);
    sem_init(&turns[1], 0, 0);
    if (argc == 2 && strcmp(argv[1], "known") == 0)
        return known();
    if (argc == 3 && strcmp(argv[1], "brief") == 0)
        return brief((int)strtol(argv[2], NULL, 10));
    if (argc == 4 && strcmp(argv[1], "switch") == 0)
        return switch_often(strtod(argv[2], NULL), strtol(argv[3], NULL, 10));
    if (argc != 3 || strcmp(argv[1], "busy") != 0)
        return 2;
    while ((double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) < strtod(argv[2], NULL) * 1e9)
        work(100000);
    return 0;
}
