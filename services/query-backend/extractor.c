#include "services/query-backend/extractor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/units.h"
#include "common/service/symbol_blob.h"
#include "common/symbols/address_table_build.h"
#include "services/query-backend/confine.h"

#define CHILD_NAME "flarestack-extractor"
#define POLL_MS 100

enum {
    ARG_SIZE = 1,
    ARG_MEMORY,
    ARG_SECONDS,
    ARG_SKIPS_DWARF,
    ARG_COUNT
};

/* The child */

static bool hide_dwarf(struct arena *arena, struct elf_file *file)
{
    struct elf_section *sections = ARENA_ARRAY(arena, struct elf_section, file->section_count);
    for (size_t i = 0; sections && i < file->section_count; i++) {
        sections[i] = file->sections[i];
        if (strncmp(sections[i].name, ".debug_", 7) == 0 ||
            strncmp(sections[i].name, ".zdebug_", 8) == 0)
            sections[i].name = "";
    }
    file->sections = sections;
    return sections;
}

static bool extract(struct arena *arena, uint64_t size_bytes, bool skips_dwarf, struct bytes *table,
                    struct err *err)
{
    struct elf_file file = {.fd = STDIN_FILENO, .size_bytes = size_bytes};
    uint8_t prefix[ADDRESS_TABLE_PREFIX_BYTES];
    size_t head_bytes;
    if (elf_read(&file, 0, prefix, sizeof prefix, err) &&
        address_table_head_size((struct bytes){prefix, sizeof prefix}, &head_bytes, err)) {
        uint8_t *whole = arena_alloc(arena, size_bytes);
        *table = (struct bytes){whole, size_bytes};
        return whole ? elf_read(&file, 0, whole, size_bytes, err) &&
                           address_table_verify(arena, *table, err)
                     : arena_error(arena, err);
    }
    return elf_open_sized(arena, STDIN_FILENO, size_bytes, &file, err) &&
           (!skips_dwarf || hide_dwarf(arena, &file) || arena_error(arena, err)) &&
           address_table_build(arena, &(struct address_table_input){&file}, table, err);
}

static void send_all(struct bytes data)
{
    if (!file_write_all(STDOUT_FILENO, data))
        _exit(EXIT_FAILURE);
}

void extractor_become_if_asked(int argc, char **argv)
{
    if (argc != ARG_COUNT || strcmp(argv[0], CHILD_NAME) != 0)
        return;
    size_t memory_bytes = strtoull(argv[ARG_MEMORY], NULL, 10);
    struct arena arena = arena_with_limit(memory_bytes);
    struct bytes table;
    struct err err;
    prctl(PR_SET_NAME, "extractor", 0, 0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    mallopt(M_MMAP_THRESHOLD, (int)(128 * KIB));
    bool ok = confine(memory_bytes, (unsigned)strtoul(argv[ARG_SECONDS], NULL, 10), &err) &&
              extract(&arena, strtoull(argv[ARG_SIZE], NULL, 10), argv[ARG_SKIPS_DWARF][0] == '1',
                      &table, &err);
    send_all((struct bytes){&(uint8_t){ok ? ERR_NONE : (uint8_t)err.code}, 1});
    send_all(ok ? table : bytes_of(err.message));
    _exit(EXIT_SUCCESS);
}

/* The parent */

struct child {
    const struct extraction *extraction;
    pid_t pid;
    int output;
    int64_t deadline_ns;
};

static bool spawn(struct child *child, struct err *err)
{
    const struct extraction *e = child->extraction;
    char texts[ARG_COUNT][24] = {CHILD_NAME};
    char *argv[ARG_COUNT + 1] = {0};
    snprintf(texts[ARG_SIZE], sizeof *texts, "%" PRIu64, e->size_bytes);
    snprintf(texts[ARG_MEMORY], sizeof *texts, "%zu", e->memory_bytes);
    snprintf(texts[ARG_SECONDS], sizeof *texts, "%" PRId64, e->timeout_ns / NS_PER_SECOND + 1);
    snprintf(texts[ARG_SKIPS_DWARF], sizeof *texts, "%d", e->skips_dwarf);
    for (size_t i = 0; i < ARG_COUNT; i++)
        argv[i] = texts[i];
    /* The rest may hold the bucket's keys. */
    char *environment[2] = {0};
    for (char **entry = environ; *entry; entry++)
        if (bytes_has_prefix(bytes_of(*entry), BYTES("LD_LIBRARY_PATH=")))
            environment[0] = *entry;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return err_set(err, ERR_OVERLOADED, "cannot make a pipe: %s", strerror(errno));
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (!failure) {
        failure = posix_spawn_file_actions_adddup2(&actions, e->fd, STDIN_FILENO);
        failure = failure ?: posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        failure =
            failure
                ?: posix_spawn(&child->pid, "/proc/self/exe", &actions, NULL, argv, environment);
        posix_spawn_file_actions_destroy(&actions);
    }
    close(ends[1]);
    child->output = ends[0];
    if (failure)
        close(ends[0]);
    return !failure ||
           err_set(err, ERR_UNAVAILABLE, "cannot start the parser: %s", strerror(failure));
}

/* Fills `room` unless the output ends first. */
static bool receive(const struct child *child, uint8_t *room, size_t capacity, size_t *size,
                    struct err *err)
{
    for (*size = 0; *size < capacity;) {
        if (atomic_load(child->extraction->stopping))
            return err_set(err, ERR_UNAVAILABLE, "this process is shutting down");
        if (clock_monotonic_ns() >= child->deadline_ns)
            return err_set(err, ERR_LIMIT, "reading it takes more than %s; see --symbols-timeout",
                           DURATION_TEXT(child->extraction->timeout_ns));
        if (poll(&(struct pollfd){child->output, POLLIN}, 1, POLL_MS) <= 0)
            continue;
        ssize_t more = read(child->output, room + *size, capacity - *size);
        if (more == 0)
            break;
        if (more < 0 && errno != EINTR)
            return err_set(err, ERR_IO, "cannot hear the parser: %s", strerror(errno));
        *size += more > 0 ? (size_t)more : 0;
    }
    return true;
}

static bool out_of_memory(const struct extraction *e, const char *or_else, struct err *err)
{
    return err_set(err, ERR_LIMIT, "reading it takes more than %s of memory%s",
                   SIZE_TEXT(e->memory_bytes), or_else);
}

static bool pass_on_failure(const struct extraction *e, uint8_t code, struct bytes message,
                            struct err *err)
{
    if (code == ERR_LIMIT || code == ERR_OVERLOADED)
        return out_of_memory(e, "", err);
    message = bytes_slice(message, 0, sizeof err->message / 2);
    return err_set(err, code == ERR_PRECONDITION ? ERR_PRECONDITION : ERR_INVALID, "%.*s",
                   (int)bytes_utf8_prefix(message), (const char *)message.data);
}

static bool listen_to(struct child *child, uint8_t *room, struct err *err)
{
    const struct extraction *e = child->extraction;
    uint8_t code;
    size_t size;
    if (!receive(child, &code, 1, &size, err))
        return false;
    if (!size)
        return out_of_memory(e, ", or it is damaged", err);
    for (size_t total = 0;;) {
        if (!receive(child, room, SYMBOL_PART_BYTES, &size, err))
            return false;
        if (code != ERR_NONE)
            return pass_on_failure(e, code, (struct bytes){room, size}, err);
        if ((total += size) > e->memory_bytes)
            return out_of_memory(e, "", err);
        /* A slow bucket is not the file's fault. */
        int64_t began_ns = clock_monotonic_ns();
        if (size && !e->take(e->context, (struct bytes){room, size}, err))
            return false;
        child->deadline_ns += clock_monotonic_ns() - began_ns;
        if (size < SYMBOL_PART_BYTES)
            return true;
    }
}

bool extractor_run(const struct extraction *extraction, struct arena *arena, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint8_t *room = arena_alloc(&scratch, SYMBOL_PART_BYTES);
    struct child child = {extraction, .deadline_ns = clock_monotonic_ns() + extraction->timeout_ns};
    if (!room)
        return arena_error(&scratch, err);
    if (!spawn(&child, err))
        return false;
    bool ok = listen_to(&child, room, err);
    kill(child.pid, SIGKILL);
    close(child.output);
    while (waitpid(child.pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return ok;
}
