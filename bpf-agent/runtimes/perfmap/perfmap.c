/* The runtime for any compiler that lists its code in a perf map or a jitdump. The process controls
 * the file, so how much of it is read is bounded by the number of its samples. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "bpf-agent/runtimes/perfmap/history.h"
#include "bpf-agent/runtimes/runtime.h"
#include "common/base/clock.h"

#define READ_BYTES (32 * KIB)
#define BYTES_PER_SAMPLE (64 * KIB)
#define MAX_SAVED_BYTES (16 * MIB)
#define MAX_LINES_BYTES (16 * KIB)
#define LINES_BYTES_PER_SAMPLE (256 * KIB)
#define TAIL_BYTES 256
/* A process's start and a file's time are both known only to a tick. */
#define START_SLACK_NS (20 * NS_PER_MS)
#define RETURN_INSTRUCTION 0xc3

struct perfmap {
    struct process *process;
    int fd;
    struct listing listing;
    struct history history;
    int64_t read_ns;   /* All that was listed before then has been read. */
    int64_t looked_ns; /* When the file was last looked at. */
    size_t allowed_bytes;
    uint64_t
        tail_end; /* The end of what has been read, to notice that the file was written anew. */
    uint32_t tail_hash;

    int64_t sample_ns;
    size_t allowed_lines_bytes;
};

/* Some compilers map their code twice, and so through a file. */
static bool is_generated(const struct mapping *mapping)
{
    struct bytes path = bytes_of(mapping->path);
    return mapping->start <= INT64_MAX &&
           (!path.size || bytes_has_prefix(path, BYTES("/memfd:")) ||
            bytes_has_prefix(path, BYTES("/SYSV")) || bytes_has_prefix(path, BYTES("/dev/")) ||
            bytes_equal(path, BYTES("/anon_hugepage")));
}

/* A compiler maps its jitdump, so that profilers find it. */
static int open_dump(const struct process *process)
{
    for (size_t i = 0; i < process->mapping_count; i++) {
        const struct mapping *mapping = &process->mappings[i];
        const char *name = strrchr(mapping->path, '/');
        if (!bytes_has_prefix(bytes_of(name), BYTES("/jit-")) ||
            !bytes_has_suffix(bytes_of(name), BYTES(".dump")))
            continue;
        /* A forked child has its parent's too, which goes on to list the parent's code. */
        char own[32];
        snprintf(own, sizeof own, "/jit-%" PRIu32 ".dump", process_inner_pid(process));
        struct mapped_file file = {
            process->live_id, 0, mapping->start, mapping->end, mapping->device, mapping->inode,
            mapping->path};
        if (strcmp(name, own) != 0)
            continue;
        struct stat status;
        int root_fd = -1, fd = mapped_file_open(&file, &status, &root_fd);
        if (root_fd >= 0)
            close(root_fd);
        return fd;
    }
    return -1;
}

static int64_t ns_of(struct timespec time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* Since the Unix epoch, or INT64_MAX. */
static int64_t start_ns(const struct process *process)
{
    uint8_t space[1024];
    struct bytes rest = proc_read(process->facts.pid, "stat", space, sizeof space), field = {0};
    const uint8_t *name_end = memrchr(rest.data, ')', rest.size);
    rest = bytes_slice(rest, name_end ? (size_t)(name_end - space) : SIZE_MAX, SIZE_MAX);
    for (int number = 2; number <= 22; number++)
        field = bytes_split(&rest, ' ');
    int64_t ticks;
    struct timespec since_boot;
    if (!bytes_to_i64(field, &ticks) || clock_gettime(CLOCK_BOOTTIME, &since_boot) != 0)
        return INT64_MAX;
    return clock_now_ns() - ns_of(since_boot) + ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

/* Anyone can write to /tmp, and an earlier process may have had the same PID. */
static int open_map(const struct process *process)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%" PRIu32 ".map", process_inner_pid(process));
    int fd = process_open_file(process, path);
    struct stat status;
    if (fd < 0 ||
        (fstat(fd, &status) == 0 && status.st_uid == proc_status_number(process->live_id, "Uid:") &&
         ns_of(status.st_ctim) >= start_ns(process) - START_SLACK_NS))
        return fd;
    close(fd);
    return -1;
}

static enum runtime_verdict attach(const struct runtime_host *host, struct process *process,
                                   void **state, struct err *err)
{
    bool generates = false;
    for (size_t i = 0; i < process->mapping_count && !generates; i++)
        generates = is_generated(&process->mappings[i]);
    if (!generates)
        return RUNTIME_NOT_YET;
    int fd = open_dump(process);
    bool is_dump = fd >= 0;
    if (!is_dump && (fd = open_map(process)) < 0)
        return RUNTIME_NOT_YET;
    struct perfmap *map = malloc(sizeof *map);
    if (!map || !budget_take(host->budget, sizeof *map)) {
        free(map);
        close(fd);
        return RUNTIME_NOT_YET;
    }
    *map =
        (struct perfmap){process, fd, {is_dump}, {host->budget}, .allowed_bytes = MAX_SAVED_BYTES};
    *state = map;
    return RUNTIME_ATTACHED;
}

static void detach(void *state)
{
    struct perfmap *map = state;
    history_clear(&map->history, 0);
    budget_give(map->history.budget, sizeof *map);
    close(map->fd);
    free(map);
}

static struct bytes read_at(const struct perfmap *map, uint64_t offset, uint8_t *space, size_t size)
{
    ssize_t got = pread(map->fd, space, size, (off_t)offset);
    return (struct bytes){space, got > 0 ? (size_t)got : 0};
}

static uint32_t hash_of_tail(const struct perfmap *map)
{
    uint8_t space[TAIL_BYTES];
    size_t size = MIN(map->tail_end, sizeof space);
    return history_hash(read_at(map, map->tail_end - size, space, size));
}

/* Some programs write their map anew on request, in place or under its name. */
static bool was_rewritten(struct perfmap *map)
{
    struct stat status;
    int fd = !map->listing.is_dump && fstat(map->fd, &status) == 0 && !status.st_nlink
                 ? open_map(map->process)
                 : -1;
    if (fd < 0)
        return map->tail_end && hash_of_tail(map) != map->tail_hash;
    close(map->fd);
    map->fd = fd;
    return true;
}

/* False if there is more to read than is allowed. */
static bool read_on(struct perfmap *map)
{
    struct listing *listing = &map->listing;
    uint8_t space[READ_BYTES];
    for (bool moved = true; moved;) {
        if (map->allowed_bytes < sizeof space)
            return false;
        uint64_t start = listing->offset;
        struct bytes in = read_at(map, start, space, sizeof space);
        int64_t now_ns = clock_monotonic_ns();
        map->allowed_bytes -= in.size;
        struct listed_code code;
        while (listing_next(listing, bytes_slice(in, listing->offset - start, SIZE_MAX), &code)) {
            bool is_timed = code.time_ns && code.time_ns <= (uint64_t)now_ns;
            history_add(&map->history, &code, is_timed ? (int64_t)code.time_ns : map->read_ns,
                        is_timed ? (int64_t)code.time_ns : now_ns);
        }
        moved = listing->offset != start;
        if (moved) {
            map->tail_end = MIN(listing->offset, start + in.size);
            map->tail_hash = hash_of_tail(map);
        }
    }
    return true;
}

/* Once for each batch of samples. A line that has not been read may replace any that has. */
static bool is_up_to_date(struct perfmap *map)
{
    if (map->sample_ns > map->looked_ns) {
        map->looked_ns = clock_monotonic_ns();
        if (was_rewritten(map)) {
            history_clear(&map->history, clock_monotonic_ns());
            map->listing = (struct listing){map->listing.is_dump};
            map->tail_end = 0;
        }
        if (read_on(map) && !map->listing.damaged)
            map->read_ns = map->looked_ns;
    }
    return map->sample_ns <= map->read_ns;
}

static void begin(void *state, struct trace *trace, const struct raw_sample *sample,
                  struct bytes payload)
{
    struct perfmap *map = state;
    map->sample_ns = (int64_t)sample->record.time_ns;
    map->allowed_bytes = MIN(map->allowed_bytes + BYTES_PER_SAMPLE, MAX_SAVED_BYTES);
    map->allowed_lines_bytes = LINES_BYTES_PER_SAMPLE;
}

/* Names and lines stay in the file, which may have changed since. */
static bool push_function(struct perfmap *map, struct trace *trace,
                          const struct history_function *function, uint64_t address)
{
    uint8_t name[LISTING_MAX_NAME_BYTES], lines[MAX_LINES_BYTES];
    struct runtime_frame frame = {read_at(map, function->name_offset, name, function->name_bytes),
                                  .kind = "jit"};
    if (!frame.function.size || history_hash(frame.function) != function->name_hash)
        return false;
    struct bytes file;
    uint32_t line;
    if (function->lines_bytes &&
        function->lines_bytes <= MIN(sizeof lines, map->allowed_lines_bytes)) {
        map->allowed_lines_bytes -= function->lines_bytes;
        if (listing_find_line(read_at(map, function->lines_offset, lines, function->lines_bytes),
                              address - function->start + function->lines_start, &file, &line)) {
            frame.file = file;
            frame.line = line;
        }
    }
    trace_push(trace, &frame);
    return true;
}

/* On its first instruction and its last, BP is the caller's, and following it would skip that.
 * Returns how far above SP the return address is, or -1 if the frame is taken to be linked. */
static int unlinked_bytes(struct perfmap *map, const struct walk *walk, uint64_t start)
{
    uint64_t ip = walk->registers[REGISTER_IP], top;
    uint8_t instruction;
    if (!walk->interrupted)
        return -1;
    if (ip == start ||
        (process_read(map->process, ip, &instruction, 1) && instruction == RETURN_INSTRUCTION))
        return 0;
    bool has_pushed = ip == start + 1 && walk_word(walk, walk->registers[REGISTER_SP], &top) &&
                      top == walk->registers[REGISTER_BP];
    return has_pushed ? 8 : -1;
}

static enum runtime_step step(void *state, struct trace *trace, struct walk *walk,
                              struct mapping *mapping, enum walk_result *result)
{
    struct perfmap *map = state;
    if (!mapping || !is_generated(mapping) || !is_up_to_date(map))
        return STEP_PASS;
    uint64_t address = walk_address(walk), caller;
    const struct history_function *function = history_find(&map->history, address, map->sample_ns);
    if (!function || !push_function(map, trace, function, address))
        return STEP_PASS;
    int above = unlinked_bytes(map, walk, function->start);
    uint64_t slot = walk->registers[REGISTER_SP] + (uint64_t)above;
    if (above < 0 || !walk_word(walk, slot, &caller) || !process_mapping(map->process, caller))
        return STEP_NAMED;
    *result = walk_return(walk, slot);
    return STEP_WALKED;
}

const struct runtime perfmap_runtime = {
    .name = "perfmap",
    .last = true,
    .attach = attach,
    .detach = detach,
    .begin = begin,
    .step = step,
};
