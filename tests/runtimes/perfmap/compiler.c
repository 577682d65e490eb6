/* compiler map|dump|rewrite|silent SECONDS: a pretend compiler that puts each new function where
 * the last one was. The function `made_N` is called by via_N() alone, where N is 0, 1 or 2.
 * With WAIT set, it prints "waiting" and goes on when its standard input is closed. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/agent/work.h"

#define TURN_SECONDS 0.04

/* push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret */
static const char loop[11] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

static void (*made)(uint64_t rounds);

#define VIA(n)                                                                \
    KEPT static void via_##n(void)                                            \
    {                                                                         \
        for (double end = cpu_seconds() + TURN_SECONDS; cpu_seconds() < end;) \
            made(300000 + (n));                                               \
    }
VIA(0)
VIA(1)
VIA(2)

static void put(FILE *file, uint64_t value, size_t size)
{
    fwrite(&value, size, 1, file);
}

static void put_record(FILE *file, uint32_t kind, uint32_t body_bytes)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    put(file, kind, 4);
    put(file, 16 + body_bytes, 4);
    put(file, (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec, 8);
}

static FILE *open_dump(void)
{
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE *file = fopen(path, "w+");
    const uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, (uint32_t)getpid()};
    if (!file || !fwrite(header, sizeof header, 1, file) || fflush(file) != 0 ||
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED)
        abort();
    return file;
}

/* Its prologue is at line 10 of made.src, and its loop at line 20 + N. */
static void dump(FILE *file, uint64_t start, int n)
{
    put_record(file, 2, 16 + 16 + sizeof "made.src" + 16 + sizeof "\xff");
    put(file, start, 8);
    put(file, 2, 8);
    put(file, start, 8);
    put(file, 10, 8);
    fwrite("made.src", sizeof "made.src", 1, file);
    put(file, start + 4, 8);
    put(file, 20 + (uint64_t)n, 8);
    fwrite("\xff", sizeof "\xff", 1, file);

    put_record(file, 0, 40 + sizeof "made_N" + sizeof loop);
    const uint64_t fields[] = {0, start, start, sizeof loop, 0};
    fwrite(fields, sizeof fields, 1, file);
    fprintf(file, "made_%d%c", n, 0);
    fwrite(loop, sizeof loop, 1, file);
}

int main(int argc, char **argv)
{
    void *code =
        mmap(NULL, 65536, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc != 3 || code == MAP_FAILED)
        return 2;
    made = (typeof(made))memcpy(code, loop, sizeof loop);
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    const char *mode = argv[1];
    FILE *file = *mode == 'd' ? open_dump() : *mode == 's' ? NULL : fopen(path, "w");
    if (getenv("WAIT")) {
        printf("waiting\n%p\n", code);
        fflush(stdout);
        getchar();
    }
    void (*const callers[])(void) = {via_0, via_1, via_2};
    for (int turn = 0; turn < strtod(argv[2], NULL) / TURN_SECONDS; turn++) {
        if (*mode == 'r')
            file = freopen(path, "w", file);
        if (file && *mode == 'd')
            dump(file, (uintptr_t)code, turn % 3);
        else if (file)
            fprintf(file, "%lx %zx made_%d\n", (uintptr_t)code, sizeof loop, turn % 3);
        fflush(NULL);
        callers[turn % 3]();
    }
    if (file)
        fclose(file);
    return 0;
}
