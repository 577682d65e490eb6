/* cases NAME SECONDS [ARGUMENT...]: spends that much CPU time in one of the situations that an
 * unwinder finds hard. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/agent/toy/toy.h"
#include "tests/agent/work.h"

#define ROUNDS 100000

static double seconds;
static char **arguments;

KEPT static void burn_until(double until)
{
    while (cpu_seconds() < until)
        spin(ROUNDS);
}

KEPT static void burn(void)
{
    burn_until(seconds);
    NO_TAIL_CALL();
}

KEPT static void in_vdso(void)
{
    struct timespec now;
    while (cpu_seconds() < seconds)
        for (int i = 0; i < 1000; i++)
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

KEPT static void in_kernel(void)
{
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    while (cpu_seconds() < seconds && read(fd, zeros, sizeof zeros) > 0)
        continue;
}

static void leave(int signal)
{
    _exit(0);
}

/* On some processors hardly a tick lands on a stub's one jump. So this stub is made to jump to
 * itself, until a timer ends the program. */
KEPT static void in_stub(void)
{
    const uint8_t *stub;
    asm("lea pthread_testcancel@PLT(%%rip), %0" : "=r"(stub));
    const uint8_t *jump = memmem(stub, 16, "\xff\x25", 2);
    int32_t distance;
    memcpy(&distance, jump + 2, sizeof distance);
    const void **target = (const void **)(jump + 6 + distance);
    mprotect((void *)((uintptr_t)target & -(uintptr_t)4096), 4096, PROT_READ | PROT_WRITE);
    *target = stub;
    signal(SIGVTALRM, leave);
    long microseconds = (long)(seconds * 1e6);
    setitimer(ITIMER_VIRTUAL,
              &(struct itimerval){.it_value = {microseconds / 1000000, microseconds % 1000000}},
              NULL);
    pthread_testcancel();
    NO_TAIL_CALL();
}

KEPT static void handler(int signal)
{
    burn();
    NO_TAIL_CALL();
}

KEPT static void in_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    NO_TAIL_CALL();
}

static void on_alternate_stack(void)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    in_handler();
}

/* Most of its frame is never touched, and so has no pages. */
KEPT static void below_gap(void)
{
    char gap[40000];
    __asm__ volatile("" : : "r"(gap) : "memory");
    burn();
    NO_TAIL_CALL();
}

KEPT static void descend(int depth)
{
    char frame[200];
    __asm__ volatile("" : : "r"(frame) : "memory");
    if (depth)
        descend(depth - 1);
    else
        burn();
    NO_TAIL_CALL();
}

static void deep(void)
{
    descend(atoi(arguments[0]));
}

static void wait_for_input(void)
{
    puts("waiting");
    fflush(stdout);
    getchar();
}

static void after_input(void)
{
    wait_for_input();
    burn();
}

/* Each library is unloaded before the next, which then gets its addresses. */
KEPT static void in_libraries(void)
{
    for (; *arguments; arguments++) {
        void *library = dlopen(*arguments, RTLD_NOW);
        void (*run)(double) = library ? dlsym(library, "run") : NULL;
        if (!run)
            exit(1);
        if (getenv("WAIT"))
            wait_for_input();
        run(cpu_seconds() + seconds);
        dlclose(library);
    }
}

static void then_exec(void)
{
    burn();
    execv(arguments[0], arguments);
    exit(1);
}

/* Runs a number of processes one after the other, each for the given time. */
static void in_children(void)
{
    for (int left = atoi(arguments[0]); left > 0; left--) {
        if (fork() == 0) {
            if (arguments[1])
                execv(arguments[1], arguments + 1);
            burn();
            _exit(0);
        }
        wait(NULL);
    }
}

static void in_orphan(void)
{
    int ends[2];
    char nothing;
    if (pipe(ends) != 0)
        exit(1);
    if (fork() == 0) {
        if (fork() == 0)
            burn();
        _exit(0);
    }
    close(ends[1]);
    exit((int)read(ends[0], &nothing, 1));
}

KEPT static void *survivor(void *unused)
{
    wait_for_input();
    burn();
    exit(0);
}

static void without_first_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, survivor, NULL);
    pthread_exit(NULL);
}

KEPT static void *nothing(void *unused)
{
    return NULL;
}

KEPT static void making_threads(void)
{
    for (pthread_t thread; cpu_seconds() < seconds; pthread_join(thread, NULL))
        pthread_create(&thread, NULL, nothing, NULL);
}

/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret. Without a frame pointer, it clears %rbp. */
KEPT static void through_generated_code(void)
{
    uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    if (*arguments)
        memcpy(code + 1, (uint8_t[]){0x48, 0x31, 0xed}, 3);
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))page)(burn);
    NO_TAIL_CALL();
}

/* Maps any file as code, and calls what is at an offset, which must call its argument. */
KEPT static void through_file(void)
{
    int fd = open(arguments[0], O_RDONLY);
    long offset = atol(arguments[1]);
    char *code = mmap(NULL, offset + 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    ((void (*)(void (*)(void)))(code + offset))(burn);
    NO_TAIL_CALL();
}

volatile struct toy_machine toy_machine;

KEPT void toy_evaluate(const char name[16], void (*body)(void))
{
    toy_machine.frames[toy_machine.depth].name = (uintptr_t)name;
    toy_machine.frames[toy_machine.depth].line = 10 + toy_machine.depth;
    toy_machine.depth++;
    body();
    toy_machine.depth--;
}

KEPT static void toy_leaf(void)
{
    burn();
    for (int i = 0; i < 20; i++)
        getppid();
    burn_until(2 * seconds);
    NO_TAIL_CALL();
}

KEPT static void toy_builtin(void)
{
    static const char name[16] = "inner";
    toy_evaluate(name, toy_leaf);
    NO_TAIL_CALL();
}

/* It takes a while to start, and afterwards waits for its names to be read. */
static void toy(void)
{
    static const char name[16] = "outer";
    burn_until(seconds / 10);
    toy_machine.version = atoi(arguments[0]);
    toy_evaluate(name, toy_builtin);
    wait_for_input();
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

KEPT static void ignore(int signal)
{
}

/* For a debugger to step through, between two breakpoints. */
KEPT static void stepped(void)
{
    const char *words[] = {"pear", "fig", "apple", "quince", "lime"};
    signal(SIGUSR1, ignore);
    __asm__ volatile("int3");
    qsort((void *)words, sizeof words / sizeof *words, sizeof *words, compare);
    char *text = alloca(strlen(words[0]) * 20);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    snprintf(text, 40, "%s %f", words[0], seconds);
    raise(SIGUSR1);
    free(strdup(text));
    __asm__ volatile("int3");
}

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    {"burn", burn},
    {"waiting", after_input},
    {"vdso", in_vdso},
    {"kernel", in_kernel},
    {"stub", in_stub},
    {"signal", in_handler},
    {"alternate-stack", on_alternate_stack},
    {"gap", below_gap},
    {"deep", deep},
    {"libraries", in_libraries},
    {"exec", then_exec},
    {"children", in_children},
    {"orphan", in_orphan},
    {"survivor", without_first_thread},
    {"threads", making_threads},
    {"generated", through_generated_code},
    {"file", through_file},
    {"toy", toy},
    {"stepped", stepped},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            seconds = atof(argv[2]);
            arguments = argv + 3;
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
