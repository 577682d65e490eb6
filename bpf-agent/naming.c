#include "bpf-agent/naming.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "bpf-agent/dwarf_child.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/sort.h"
#include "common/symbols/debug_file.h"
#include "common/symbols/namer.h"

/* Names hold their binary open, and so keep its file system from being unmounted. */
#define KEEP_NAMES_NS NS_PER_MINUTE
#define MAX_SAMPLING_FRAMES 16
#define KERNEL_REREAD_NS (10 * NS_PER_MINUTE)

struct binary_names {
    struct keyed_entry entry;
    struct binary *binary;
    struct arena arena;
    struct elf_file debug; /* fd is -1 if there is none. */
    struct namer *namer;   /* NULL if its symbols do not fit. */
    int64_t used_ns;
};

/* The frames of one place, outermost first, in run.frames. */
struct span {
    uint32_t first;
    uint32_t count;
};

struct run {
    struct naming *naming;
    struct interval *interval;
    struct symbols *symbols;
    struct arena *scratch;
    struct span *spans; /* By place. */
    VEC(uint32_t) frames;
};

struct numbered_place {
    struct place place;
    uint32_t id;
};

static void names_free(struct naming *naming, struct binary_names *names)
{
    keyed_remove(&naming->binaries, &names->entry);
    if (names->debug.fd >= 0)
        close(names->debug.fd);
    binary_drop(names->binary);
    arena_release(&names->arena);
    free(names);
}

static int open_in_root(void *data, const char *path)
{
    const struct binary *binary = data;
    return mapped_file_open_in(binary->root_fd, path);
}

static bool names_load(struct binary_names *names, struct err *err)
{
    struct binary *binary = names->binary;
    if (names->debug.fd >= 0)
        close(names->debug.fd);
    arena_release(&names->arena);
    if (!debug_file_find(&names->arena, &binary->elf, binary->path, open_in_root, binary,
                         &names->debug, err))
        names->debug.fd = -1;
    return namer_open(&names->arena, &binary->elf, names->debug.fd >= 0 ? &names->debug : NULL,
                      &names->namer, err);
}

static struct binary_names *names_of(struct naming *naming, struct binary *binary)
{
    uint64_t key = (uintptr_t)binary;
    struct binary_names *names = keyed_find(&naming->binaries, key);
    if (names) {
        keyed_move_last(&naming->binaries, &names->entry, key);
        return names;
    }
    names = calloc(1, sizeof *names);
    if (!names || !keyed_add(&naming->binaries, &names->entry, key)) {
        free(names);
        return NULL;
    }
    names->binary = binary_hold(binary);
    names->arena = arena_with_budget(naming->budget, naming->budget->limit_bytes);
    names->debug.fd = -1;
    struct err err;
    bool loaded = names_load(names, &err);
    if (!loaded && err.code == ERR_OVERLOADED) {
        /* Those that did not fit are remembered, or two of them would do this in every interval. */
        KEYED_EACH(struct binary_names, other, &naming->binaries) {
            if (other != names && other->namer)
                names_free(naming, other);
        }
        loaded = names_load(names, &err);
    }
    if (!loaded) {
        log_debug("agent", "%s stays unnamed: %s", binary->path, err.message);
        names->namer = NULL;
        arena_release(&names->arena);
    }
    return names;
}

static bool add_frame(struct run *run, uint32_t place, struct frame frame)
{
    struct span *span = &run->spans[place];
    if (!span->count++)
        span->first = (uint32_t)run->frames.count;
    uint32_t id;
    return symbols_frame(run->symbols, frame, &id) && VEC_PUSH(run->scratch, &run->frames, id);
}

static bool add_named_frames(struct run *run, uint32_t place, struct frame common,
                             const struct named_frames *found)
{
    for (size_t i = found->count; i-- > 0;) {
        const struct named_frame *named = &found->items[i];
        struct frame frame = common;
        frame.line = named->line;
        frame.start_line = named->start_line;
        frame.inlined = i + 1 < found->count;
        if (!symbols_string(run->symbols, named->function, &frame.name) ||
            !symbols_string(run->symbols, named->system_name, &frame.system_name) ||
            !symbols_string(run->symbols, named->file, &frame.file) ||
            !add_frame(run, place, frame))
            return false;
    }
    return found->count || add_frame(run, place, common);
}

static bool read_dwarf(struct arena *arena, const struct binary_names *names,
                       const struct numbered_place *places, size_t count,
                       struct address_table *table, struct bytes *whole)
{
    const struct elf_file *debug = names->debug.fd >= 0 ? &names->debug : NULL;
    uint64_t *addresses = ARENA_ARRAY(arena, uint64_t, count);
    if (!addresses || !elf_find_section(debug ?: &names->binary->elf, ".debug_info"))
        return false;
    for (size_t i = 0; i < count; i++)
        addresses[i] = places[i].place.address;
    struct address_table_input input = {&names->binary->elf, debug, NULL, addresses, count};
    struct err err;
    if (dwarf_child_run(arena, &input, names->binary->root_fd, whole, &err) &&
        address_table_open(arena, *whole, table, &err))
        return true;
    log_warn("agent", "%s has names, but no lines: %s", names->binary->path, err.message);
    return false;
}

/* The places are of one binary, by address. */
static bool name_binary(struct run *run, const struct numbered_place *places, size_t count)
{
    struct binary *binary = run->interval->binaries.items[places->place.binary];
    struct frame common = {.address_kind = ADDRESS_ELF_VIRTUAL};
    if (!symbols_string(run->symbols, bytes_of(binary->path), &common.binary) ||
        !symbols_string(run->symbols, bytes_of(binary_build_id(binary)), &common.build_id) ||
        !symbols_string(run->symbols, BYTES("native"), &common.kind))
        return false;
    struct binary_names *names = names_of(run->naming, binary);
    if (names)
        names->used_ns = clock_monotonic_ns();

    SCOPED_ARENA struct arena arena = arena_with_budget(run->naming->budget, SIZE_MAX);
    struct address_table table;
    struct address_cursor cursor = {&table, .pages = arena_child(&arena)};
    bool has_table = names && run->naming->reads_dwarf &&
                     read_dwarf(&arena, names, places, count, &table, &cursor.whole);
    bool added = true;
    for (size_t i = 0; added && i < count; i++) {
        SCOPED_ARENA struct arena texts = arena_with_limit(MIB);
        struct named_frames found;
        struct err err;
        common.address = places[i].place.address;
        if (!has_table || !address_cursor_lookup(&cursor, common.address, &found, &err))
            found.count = 0;
        if (!found.count && names && names->namer &&
            !namer_lookup(names->namer, &texts, common.address, &found, &err))
            found.count = 0;
        added = add_named_frames(run, places[i].id, common, &found);
    }
    arena_release(&cursor.pages);
    return added;
}

static void read_kernel_symbols(struct naming *naming)
{
    int64_t now_ns = clock_monotonic_ns();
    bool first = !naming->kernel_read_ns;
    if (!first &&
        (!naming->kernel_is_outdated || now_ns - naming->kernel_read_ns < KERNEL_REREAD_NS))
        return;
    naming->kernel_read_ns = now_ns;
    naming->kernel_is_outdated = false;
    arena_release(&naming->kernel_arena);
    naming->kernel_arena = arena_with_budget(naming->budget, naming->budget->limit_bytes);
    int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
    struct err err;
    if (!kallsyms_read(&naming->kernel_arena, fd, &naming->kernel, &err)) {
        log_write(first ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "agent",
                  "the kernel's frames stay unnamed: %s", err.message);
        naming->kernel = NULL;
        arena_release(&naming->kernel_arena);
    }
    if (fd >= 0)
        close(fd);
}

/* The kernel's addresses differ from boot to boot and are its secret, so they are not sent. */
static bool name_kernel_place(struct run *run, const struct numbered_place *place)
{
    struct naming *naming = run->naming;
    struct kernel_symbol symbol;
    if (!naming->kernel || !kallsyms_lookup(naming->kernel, place->place.address, &symbol)) {
        symbol = (struct kernel_symbol){BYTES("[kernel]")};
        naming->kernel_is_outdated = true; /* A module may have been loaded. */
    }
    struct frame frame = {0};
    return symbols_string(run->symbols, symbol.name, &frame.name) &&
           symbols_string(run->symbols, symbol.module.size ? symbol.module : BYTES("vmlinux"),
                          &frame.binary) &&
           symbols_string(run->symbols, BYTES("kernel"), &frame.kind) &&
           add_frame(run, place->id, frame);
}

static int compare_places(const void *a, const void *b)
{
    const struct place *x = a, *y = b;
    return COMPARE(x->kind, y->kind) ?: COMPARE(x->binary, y->binary) ?: COMPARE(x->address, y->address);
}

static bool name_places(struct run *run)
{
    size_t count = run->interval->places.keys.count;
    struct numbered_place *places = ARENA_ARRAY(run->scratch, struct numbered_place, count);
    if (!places || !VEC_RESERVE(run->scratch, &run->frames, count + 1) ||
        !(run->spans = ARENA_ARRAY(run->scratch, struct span, count)))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        memcpy(&places[i].place, intern_key(&run->interval->places, i).data, sizeof(struct place));
        places[i].id = i;
    }
    SORT(places, count, compare_places);
    for (size_t i = 0, end; i < count; i = end) {
        const struct place *place = &places[i].place;
        end = i + 1;
        bool named;
        if (place->kind == PLACE_NAMED) {
            run->spans[places[i].id] = (struct span){(uint32_t)run->frames.count, 1};
            named = VEC_PUSH(run->scratch, &run->frames, (uint32_t)place->address);
        } else if (place->kind == PLACE_KERNEL) {
            if (i == 0 || places[i - 1].place.kind != PLACE_KERNEL)
                read_kernel_symbols(run->naming);
            named = name_kernel_place(run, &places[i]);
        } else {
            while (end < count && places[end].place.binary == place->binary)
                end++;
            named = name_binary(run, places + i, end - i);
        }
        if (!named)
            return false;
    }
    return true;
}

/* Gives the stack of frames for each stack of places. */
static uint32_t *build_stacks(struct run *run)
{
    const struct trie *stacks = &run->interval->stacks;
    assert(run->frames.items);
    uint32_t *built = ARENA_ARRAY(run->scratch, uint32_t, stacks->nodes.count);
    for (size_t i = 1; built && i < stacks->nodes.count; i++) {
        struct span span = run->spans[stacks->nodes.items[i].key];
        built[i] = built[stacks->nodes.items[i].parent];
        for (uint32_t f = span.first; f < span.first + span.count; f++)
            if (!trie_child(&run->symbols->stacks, built[i], run->frames.items[f], &built[i]))
                return NULL;
    }
    return built;
}

static struct profile *profile_of(struct interval *interval, const struct interval_key *key)
{
    struct interval_process *process = &interval->processes.items[key->process];
    if (process->profiles[key->kind])
        return process->profiles[key->kind];
    struct profile *profile = batch_add_profile(&interval->batch, 1);
    const char *source = arena_printf(&interval->arena, "%" PRIu32, process->facts.pid);
    if (!profile || !source)
        return NULL;
    profile->types[0] = interval_type(key->kind);
    profile->source = bytes_of(source);
    profile->time_ns = interval->time_ns;
    profile->duration_ns = interval->duration_ns;
    profile->period = key->kind == SAMPLE_ON_CPU ? interval->period_ns : 0;
    profile->has_subsecond_clock = true;
    return process->profiles[key->kind] = profile;
}

/* An off-CPU sample is taken as the thread leaves the scheduler. The frames beyond that took it. */
static uint32_t where_it_waited(const struct symbols *symbols, uint32_t stack)
{
    uint32_t at = stack;
    for (int depth = 0; depth < MAX_SAMPLING_FRAMES && at != TRIE_ROOT; depth++) {
        const struct frame *frame = &symbols->frames.items[symbols->stacks.nodes.items[at].key];
        if (bytes_equal(symbols_text(symbols, frame->name), BYTES("__schedule")))
            return at;
        at = symbols->stacks.nodes.items[at].parent;
    }
    return stack;
}

static bool add_samples(struct interval *interval, const uint32_t *stacks)
{
    for (uint32_t i = 0; i < interval->weights_ns.count; i++) {
        struct interval_key key;
        memcpy(&key, intern_key(&interval->keys, i).data, sizeof key);
        struct sample_extra extra = {0};
        memcpy(extra.trace_id, key.trace_id, sizeof extra.trace_id);
        memcpy(extra.span_id, key.span_id, sizeof extra.span_id);
        struct sample sample = {stacks[key.stack], key.label_set};
        if (key.kind == SAMPLE_OFF_CPU)
            sample.stack = where_it_waited(&interval->batch.symbols, sample.stack);
        struct profile *profile = profile_of(interval, &key);
        if (!profile || !batch_add_extra(&interval->batch, &extra, &sample.extra) ||
            !batch_add_sample(&interval->batch, profile, sample, &interval->weights_ns.items[i]))
            return false;
    }
    return true;
}

bool naming_run(struct naming *naming, struct interval *interval, struct err *err)
{
    int64_t now_ns = clock_monotonic_ns();
    KEYED_EACH(struct binary_names, names, &naming->binaries) {
        if (now_ns - names->used_ns > KEEP_NAMES_NS + interval->duration_ns)
            names_free(naming, names);
    }
    SCOPED_ARENA struct arena scratch = arena_child(&interval->arena);
    struct run run = {naming, interval, &interval->batch.symbols, &scratch};
    const uint32_t *stacks = name_places(&run) ? build_stacks(&run) : NULL;
    return (stacks && add_samples(interval, stacks)) ||
           arena_error(scratch.failure ? &scratch : &interval->arena, err);
}

void naming_release(struct naming *naming)
{
    KEYED_EACH(struct binary_names, names, &naming->binaries) {
        names_free(naming, names);
    }
    arena_release(&naming->kernel_arena);
}
