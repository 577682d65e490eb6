#include "bpf-agent/sampler.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bpf-agent/perf_event.h"
#include "common/base/log.h"
#include "common/base/vec.h"

extern const struct bytes sampler_bpf;

static const char *const shared_maps[] = {"fs_scratch", "fs_settings", "fs_processes",
                                          "fs_cgroup",  "fs_on_event", "fs_on_trace"};

struct sampler {
    struct arena arena;
    struct sampler_options options;
    struct bpf_object *object;
    VEC(struct bpf_object *) objects;
    VEC(struct bpf_link *) links;
    VEC(int) timers;
    int processes_fd;
    const uint64_t *lost;
    size_t scratch_bytes;

    struct ring_buffer *ring;
    void (*take)(void *data, struct bytes record);
    void *data;
    size_t drained_bytes;
};

/* libbpf's warnings include the verifier's whole log, whose end says what it refused. */
static int log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    char *text;
    if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
        return 0;
    struct bytes rest = bytes_of(text);
    for (rest = bytes_slice(rest, rest.size - MIN(rest.size, 4096), SIZE_MAX); rest.size;) {
        struct bytes line = bytes_split(&rest, '\n');
        log_debug("libbpf", "%.*s", (int)line.size, (const char *)line.data);
    }
    free(text);
    return 0;
}

static bool bpf_error(struct err *err, const char *what)
{
    return err_set(err, errno == EPERM ? ERR_DENIED : ERR_PRECONDITION,
                   "cannot %s: %s; see --check, and --log-level debug", what, strerror(errno));
}

static struct bpf_map *map_of(const struct sampler *sampler, const char *name)
{
    return bpf_object__find_map_by_name(sampler->object, name);
}

static bool set_entry(struct sampler *sampler, const char *map, uint32_t key, const void *value)
{
    return bpf_map_update_elem(bpf_map__fd(map_of(sampler, map)), &key, value, BPF_ANY) == 0;
}

static bool open_object(struct sampler *sampler, const char *name, struct bytes image,
                        struct bpf_object **out, struct err *err)
{
    if (!VEC_RESERVE(&sampler->arena, &sampler->objects, 1))
        return arena_error(&sampler->arena, err);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name);
    *out = bpf_object__open_mem(image.data, image.size, &options);
    if (!*out)
        return bpf_error(err, "read a BPF object");
    sampler->objects.items[sampler->objects.count++] = *out;
    struct bpf_program *program;
    bpf_object__for_each_program(program, *out)
    {
        if (bytes_has_suffix(bytes_of(bpf_program__name(program)), BYTES("_on_trace")))
            bpf_program__set_autoload(program, sampler->options.tracepoints);
    }
    return true;
}

/* Puts the pair that FOR_BOTH_ORIGINS(name) defined into a slot, if the object has it. */
static bool fill_slot(struct sampler *sampler, struct bpf_object *object, const char *name,
                      uint32_t slot)
{
    static const char *const origins[] = {"on_event", "on_trace"};
    for (size_t i = 0; i < COUNT_OF(origins); i++) {
        char full_name[64], map[16];
        snprintf(full_name, sizeof full_name, "%s_%s", name, origins[i]);
        snprintf(map, sizeof map, "fs_%s", origins[i]);
        struct bpf_program *program = bpf_object__find_program_by_name(object, full_name);
        int fd = program && bpf_program__autoload(program) ? bpf_program__fd(program) : -1;
        if (fd >= 0 && !set_entry(sampler, map, slot, &fd))
            return false;
    }
    return true;
}

static bool size_maps(struct sampler *sampler)
{
    const struct sampler_options *options = &sampler->options;
    uint64_t stack_bytes = options->stack_bytes;
    size_t value_bytes = sizeof(struct sample_scratch) + SCRATCH_TAIL_BYTES(stack_bytes);
    size_t count = perf_event_cpu_count() * (options->tracepoints ? 2 : 1);
    sampler->scratch_bytes = count * value_bytes;
    return !bpf_map__set_initial_value(map_of(sampler, ".rodata"), &stack_bytes,
                                       sizeof stack_bytes) &&
           !bpf_map__set_value_size(map_of(sampler, "fs_scratch"), value_bytes) &&
           !bpf_map__set_max_entries(map_of(sampler, "fs_scratch"), count) &&
           !bpf_map__set_max_entries(map_of(sampler, "samples"), options->ring_bytes);
}

static int program_fd(const struct sampler *sampler, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(sampler->object, name));
}

static bool write_settings(struct sampler *sampler)
{
    const struct target *target = sampler->options.target;
    struct stat namespace;
    LIBBPF_OPTS(bpf_test_run_opts, run);
    if (stat("/proc/self/ns/pid", &namespace) != 0 ||
        bpf_prog_test_run_opts(program_fd(sampler, "own_level"), &run) != 0)
        return false;
    struct sampler_settings settings = {
        .period_ns = (uint64_t)sampler->options.period_ns,
        .wake_bytes = sampler->options.ring_bytes / 4,
        .pid_namespace = (uint32_t) namespace.st_ino,
        .pid_level = run.retval,
        .target = target->kind,
        .target_pid = target->kind == TARGET_CHILDREN ? (uint32_t)getpid() : target->pid,
        .cpu_count = perf_event_cpu_count(),
    };
    return (target->kind != TARGET_CGROUP ||
            set_entry(sampler, "fs_cgroup", 0, &target->cgroup_fd)) &&
           set_entry(sampler, "fs_settings", 0, &settings);
}

static int on_record(void *data, void *record, size_t size)
{
    struct sampler *sampler = data;
    sampler->take(sampler->data, (struct bytes){record, size});
    sampler->drained_bytes += size;
    return sampler->drained_bytes < sampler->options.ring_bytes ? 0 : -EAGAIN;
}

static bool load(struct sampler *sampler, struct err *err)
{
    libbpf_set_print(log_libbpf);
    if (!open_object(sampler, "sampler", sampler_bpf, &sampler->object, err))
        return false;
    if (!size_maps(sampler) || bpf_object__load(sampler->object) != 0)
        return bpf_error(err, "load the BPF programs");
    if (!fill_slot(sampler, sampler->object, "begin", SLOT_BEGIN) ||
        !fill_slot(sampler, sampler->object, "finish", SLOT_FINISH) || !write_settings(sampler))
        return bpf_error(err, "set up the BPF programs");
    sampler->processes_fd = bpf_map__fd(map_of(sampler, "fs_processes"));
    void *lost = mmap(NULL, RECORD_PAGE_BYTES, PROT_READ, MAP_SHARED,
                      bpf_map__fd(map_of(sampler, ".bss")), 0);
    if (lost == MAP_FAILED)
        return bpf_error(err, "map the BPF counters");
    sampler->lost = lost;
    sampler->ring =
        ring_buffer__new(bpf_map__fd(map_of(sampler, "samples")), on_record, sampler, NULL);
    return sampler->ring || bpf_error(err, "map the BPF ring");
}

bool sampler_new(const struct sampler_options *options, struct sampler **out, struct err *err)
{
    struct sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    sampler->arena = arena_with_limit(MIB);
    sampler->options = *options;
    if (!load(sampler, err)) {
        sampler_free(sampler);
        return false;
    }
    *out = sampler;
    return true;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    sampler_stop(sampler);
    ring_buffer__free(sampler->ring);
    if (sampler->lost)
        munmap((void *)sampler->lost, RECORD_PAGE_BYTES);
    for (size_t i = 0; i < sampler->objects.count; i++)
        bpf_object__close(sampler->objects.items[i]);
    arena_release(&sampler->arena);
    free(sampler);
}

bool sampler_open_object(struct sampler *sampler, const char *name, struct bytes image,
                         struct bpf_object **out, struct err *err)
{
    if (!open_object(sampler, name, image, out, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(shared_maps); i++) {
        struct bpf_map *map = bpf_object__find_map_by_name(*out, shared_maps[i]);
        if (map && bpf_map__reuse_fd(map, bpf_map__fd(map_of(sampler, shared_maps[i]))) != 0)
            return bpf_error(err, "share a BPF map");
    }
    return true;
}

bool sampler_load_object(struct sampler *sampler, struct bpf_object *object, uint32_t slot,
                         struct err *err)
{
    return (bpf_object__load(object) == 0 && fill_slot(sampler, object, "runtime", slot)) ||
           bpf_error(err, "load its BPF programs");
}

bool sampler_attach_object(struct sampler *sampler, struct bpf_object *object, struct err *err)
{
    struct bpf_program *program;
    bpf_object__for_each_program(program, object)
    {
        if (!bpf_program__autoload(program) || !strchr(bpf_program__section_name(program), '/'))
            continue;
        if (!VEC_RESERVE(&sampler->arena, &sampler->links, 1))
            return arena_error(&sampler->arena, err);
        struct bpf_link *link = bpf_program__attach(program);
        if (!link)
            return bpf_error(err, "attach its BPF programs");
        sampler->links.items[sampler->links.count++] = link;
    }
    return true;
}

bool sampler_start(struct sampler *sampler, struct err *err)
{
    /* It is opened running. One that is enabled afterwards stays stopped on some kernels, if a
     * cgroup's event is on the same CPU. */
    struct perf_event_attr timer = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof timer,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = (uint64_t)sampler->options.period_ns,
    };
    size_t cpu_count = perf_event_cpu_count();
    if (!VEC_RESERVE(&sampler->arena, &sampler->timers, cpu_count))
        return arena_error(&sampler->arena, err);
    for (size_t cpu = 0; cpu < cpu_count; cpu++) {
        int fd = perf_event_open(&timer, -1, (int)cpu, 0);
        if (fd < 0 && errno == ENODEV)
            continue;
        if (fd < 0)
            return perf_event_error(err);
        sampler->timers.items[sampler->timers.count++] = fd;
        if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd(sampler, "tick")) != 0)
            return bpf_error(err, "start a CPU's timer");
    }
    return true;
}

void sampler_stop(struct sampler *sampler)
{
    while (sampler->timers.count)
        close(sampler->timers.items[--sampler->timers.count]);
    while (sampler->links.count)
        bpf_link__destroy(sampler->links.items[--sampler->links.count]);
}

int sampler_fd(const struct sampler *sampler)
{
    return bpf_map__fd(map_of(sampler, "samples"));
}

bool sampler_drain(struct sampler *sampler, void (*take)(void *data, struct bytes record),
                   void *data)
{
    sampler->take = take;
    sampler->data = data;
    sampler->drained_bytes = 0;
    return ring_buffer__consume(sampler->ring) >= 0;
}

uint64_t sampler_lost(const struct sampler *sampler)
{
    return __atomic_load_n(sampler->lost, __ATOMIC_RELAXED);
}

size_t sampler_memory_bytes(const struct sampler *sampler)
{
    /* The ring is mapped twice in a row, and the resident size counts both. */
    return 2 * sampler->options.ring_bytes + sampler->scratch_bytes +
           PROCESS_MAX_ENTRIES * sizeof(struct process_entry);
}

bool sampler_set_process(struct sampler *sampler, uint32_t pid, const struct process_entry *entry)
{
    return entry ? bpf_map_update_elem(sampler->processes_fd, &pid, entry, BPF_ANY) == 0
                 : bpf_map_delete_elem(sampler->processes_fd, &pid) == 0;
}

bool sampler_maps_usable(const struct sampler *sampler)
{
    uint32_t nobody = 0;
    return bpf_map_delete_elem(sampler->processes_fd, &nobody) == -ENOENT;
}
