/* The runtime for Java and the other languages of HotSpot. vm.h lists its parts. */
#include <stdlib.h>

#include "bpf-agent/runtimes/hotspot/code.h"
#include "bpf-agent/runtimes/hotspot/frames.h"
#include "common/symbols/elf_symbols.h"

#define CACHE_BYTES (12 * MIB)
/* A read takes about a microsecond. Known code needs a few for a sample, and new code thousands. */
#define READS_PER_SAMPLE 256
#define MAX_SAVED_READS (1 << 17)
/* glibc and musl keep a thread's keyed values within this much of its thread pointer. */
#define THREAD_BLOCK_BYTES 2048
#define MAX_SLOT_SEARCHES 64

extern const struct bytes hotspot_bpf;

struct hotspot {
    struct hotspot_vm vm;
    struct hotspot_memory memory;
    const struct runtime_host *host;
    struct process *process;
    struct trace *trace;
    unsigned slot_searches;
    bool was_method; /* The frame of the last step. */
};

static struct hotspot_cache cache;
static size_t cache_users;

struct library {
    const struct elf_file *elf;
    uint64_t bias;
};

static uint64_t find_symbol(void *data, const char *name)
{
    const struct library *library = data;
    struct elf_symbol symbol;
    struct err err;
    return elf_symbol_find(library->elf, name, &symbol, &err) ? symbol.address + library->bias : 0;
}

static bool is_the_vm(const struct mapping *mapping)
{
    return mapping && bytes_has_suffix(bytes_of(mapping->path), BYTES("/libjvm.so"));
}

static bool find_library(struct process *process, struct library *out)
{
    for (size_t i = 0; i < process->mapping_count; i++) {
        struct mapping *mapping = &process->mappings[i];
        struct binary *binary = is_the_vm(mapping) ? process_binary(process, mapping) : NULL;
        if (!binary)
            continue;
        *out = (struct library){&binary->elf, mapping->bias};
        return find_symbol(out, "gHotSpotVMStructs");
    }
    return false;
}

/* The VM's tables are filled in as it is loaded, which is over before it maps room for code. */
static bool has_code_cache(const struct process *process)
{
    for (size_t i = 0; i < process->mapping_count; i++) {
        const struct mapping *mapping = &process->mappings[i];
        if (mapping->end - mapping->start > RECORD_PAGE_BYTES &&
            (!*mapping->path || strcmp(mapping->path, "/anon_hugepage") == 0))
            return true;
    }
    return false;
}

static bool read_process(void *data, uint64_t address, void *out, size_t size)
{
    return process_read(data, address, out, size);
}

static enum runtime_verdict learn(struct hotspot *h, struct library *library, struct err *err)
{
    struct hotspot_vm *vm = &h->vm;
    if (!hotspot_layout_read(&h->memory, find_symbol, library, &vm->layout, err))
        return err->code == ERR_UNIMPLEMENTED ? RUNTIME_UNSUPPORTED : RUNTIME_NOT_YET;
    if (!hotspot_layout_locate(&h->memory, &vm->layout) || !hotspot_read_entries(vm))
        return RUNTIME_NOT_YET;
    /* If another runtime captures the process, code is named from the second time it is seen. */
    runtime_capture(h->host, h->process, INTERN_KEY(vm->layout.plan));
    vm->stubs_at = find_symbol(library, "_ZN12StubCodeDesc5_listE");
    return RUNTIME_ATTACHED;
}

static enum runtime_verdict attach(const struct runtime_host *host, struct process *process,
                                   void **state, struct err *err)
{
    struct library library;
    if (!find_library(process, &library))
        return RUNTIME_NOT_MINE;
    if (!has_code_cache(process) || !budget_take(host->budget, sizeof(struct hotspot)))
        return RUNTIME_NOT_YET;
    struct hotspot *h = malloc(sizeof *h);
    if (h)
        *h = (struct hotspot){
            .vm = {.memory = &h->memory, .cache = &cache, .serial = process->serial},
            .memory = {read_process, process, MAX_SAVED_READS},
            .host = host,
            .process = process,
        };
    enum runtime_verdict verdict = h ? learn(h, &library, err) : RUNTIME_NOT_YET;
    if (verdict != RUNTIME_ATTACHED) {
        free(h);
        budget_give(host->budget, sizeof *h);
        return verdict;
    }
    if (!cache_users++) {
        cache.arena =
            arena_with_budget(host->budget, MIN(CACHE_BYTES, host->budget->limit_bytes / 4));
        hotspot_cache_clear(&cache);
    }
    *state = h;
    return verdict;
}

static void detach(void *state)
{
    struct hotspot *h = state;
    if (!--cache_users)
        hotspot_cache_clear(&cache);
    budget_give(h->host->budget, sizeof *h);
    free(h);
}

static void begin(void *state, struct trace *trace, const struct raw_sample *sample,
                  struct bytes payload)
{
    struct hotspot *h = state;
    /* It is cleared between samples and before it is full, so that none loses its names. */
    if (cache.arena.failure || cache.arena.held_bytes > cache.arena.limit_bytes / 4 * 3)
        hotspot_cache_clear(&cache);
    h->memory.allowed_reads = MIN(h->memory.allowed_reads + READS_PER_SAMPLE, MAX_SAVED_READS);
    h->trace = trace;
    hotspot_frames_begin(&h->vm, sample, payload);
}

/* The C library has each thread's JavaThread as the value of a key. */
static void find_thread_slot(struct hotspot *h, uint64_t thread, uint64_t block)
{
    struct hotspot_plan *plan = &h->vm.layout.plan;
    if (plan->thread_slot || !thread || h->slot_searches == MAX_SLOT_SEARCHES)
        return;
    h->slot_searches++;
    hotspot_memory_begin(&h->memory);
    for (uint64_t slot = 8; slot < THREAD_BLOCK_BYTES && !plan->thread_slot; slot += 8)
        if (hotspot_word(&h->memory, block + slot) == thread)
            plan->thread_slot = slot;
    if (plan->thread_slot)
        runtime_capture(h->host, h->process, INTERN_KEY(*plan));
}

static void push(void *data, const struct runtime_frame *frame)
{
    struct hotspot *h = data;
    h->was_method = strcmp(frame->kind, "jvm") == 0;
    trace_push(h->trace, frame);
}

static bool is_native_code(void *data, uint64_t address)
{
    return process_mapping(((struct hotspot *)data)->process, address) != NULL;
}

static enum runtime_step step(void *state, struct trace *trace, struct walk *walk,
                              struct mapping *mapping, enum walk_result *result)
{
    struct hotspot *h = state;
    if (!hotspot_is_code(&h->vm, walk->registers[REGISTER_IP]))
        return STEP_PASS;
    uint64_t r15 = walk_knows(walk, REGISTER_R15) ? walk->registers[REGISTER_R15] : 0;
    h->was_method = false;
    *result = hotspot_frames_step(&(struct hotspot_frames){&h->vm, push, is_native_code, h}, walk);
    /* A method has its JavaThread in R15. A stub that the VM itself has called has anything. */
    if (h->was_method && *result == WALK_STEPPED)
        find_thread_slot(h, r15, walk->sample->record.thread_pointer);
    return STEP_WALKED;
}

static bool resume(void *state, struct trace *trace, struct walk *walk)
{
    struct hotspot *h = state;
    struct hotspot_frames frames = {&h->vm, push, is_native_code, h};
    return (is_the_vm(process_mapping(h->process, walk_address(walk))) &&
            hotspot_frames_leave_leaf(&frames, walk)) ||
           hotspot_frames_resume(&frames, walk);
}

const struct runtime hotspot_runtime = {
    .name = "hotspot",
    .bpf = &hotspot_bpf,
    .attach = attach,
    .detach = detach,
    .begin = begin,
    .step = step,
    .resume = resume,
};
