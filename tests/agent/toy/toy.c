/* A runtime for the interpreter of toy.h, which uses every part of the interface. The tests link
 * it into an agent of their own. */
#include "tests/agent/toy/toy.h"

#include <stdlib.h>

#include "bpf-agent/runtimes.h"
#include "common/base/intern.h"
#include "common/symbols/elf_symbols.h"

extern const struct bytes toy_bpf;

struct config {
    bool traces;
};

static const struct flag flags[] = {
    {"toy-traces", FLAG_BOOL(struct config, traces), "false", "Sample calls of getppid()."},
};

struct toy {
    struct process *process;
    uint64_t evaluate_start;
    uint64_t evaluate_bytes;
    const struct toy_frame *frames; /* Those of this sample that are not shown yet. */
    size_t frame_count;
};

static bool is_source(const void *config)
{
    return ((const struct config *)config)->traces;
}

static enum runtime_verdict attach(const struct runtime_host *host, struct process *process,
                                   void **state, struct err *err)
{
    for (size_t i = 0; i < process->mapping_count; i++) {
        struct mapping *mapping = &process->mappings[i];
        struct binary *binary = process_binary(process, mapping);
        struct elf_symbol machine, evaluate;
        if (!binary || !elf_symbol_find(&binary->elf, "toy_machine", &machine, err) ||
            !elf_symbol_find(&binary->elf, "toy_evaluate", &evaluate, err))
            continue;
        struct toy_layout layout = {machine.address + mapping->bias};
        uint64_t version;
        if (!process_read(process, layout.machine, &version, sizeof version) || !version)
            return RUNTIME_NOT_YET;
        if (version != TOY_VERSION) {
            err_format(err, ERR_UNIMPLEMENTED, "version %d is unknown", (int)version);
            return RUNTIME_UNSUPPORTED;
        }
        struct toy *toy = malloc(sizeof *toy);
        if (!toy || !runtime_capture(host, process, INTERN_KEY(layout))) {
            free(toy);
            return RUNTIME_NOT_YET;
        }
        *toy = (struct toy){process, evaluate.address + mapping->bias, evaluate.size_bytes};
        *state = toy;
        return RUNTIME_ATTACHED;
    }
    return RUNTIME_NOT_MINE;
}

static void begin(void *state, struct trace *trace, const struct raw_sample *sample,
                  struct bytes payload)
{
    struct toy *toy = state;
    toy->frames = (const void *)payload.data;
    toy->frame_count = payload.size / sizeof *toy->frames;
    if (toy->frame_count) {
        trace_label(trace, BYTES("thread"), bytes_of(sample->record.thread_name));
        trace_span(trace, NULL, (const uint8_t[8]){1, 2, 3, 4, 5, 6, 7, 8});
    }
}

static enum runtime_step step(void *state, struct trace *trace, struct walk *walk,
                              struct mapping *mapping, enum walk_result *result)
{
    struct toy *toy = state;
    if (walk_address(walk) - toy->evaluate_start >= toy->evaluate_bytes || !toy->frame_count)
        return STEP_PASS;
    const struct toy_frame *frame = &toy->frames[--toy->frame_count];
    char name[17] = "";
    if (!process_read(toy->process, frame->name, name, sizeof name - 1) || !*name)
        return STEP_PASS;
    trace_push(trace, &(struct runtime_frame){bytes_of(name), BYTES("main.toy"),
                                              (uint32_t)frame->line, .kind = "toy"});
    return STEP_NAMED;
}

static const struct runtime toy_runtime = {
    .name = "toy",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .bpf = &toy_bpf,
    .is_source = is_source,
    .attach = attach,
    .detach = free,
    .begin = begin,
    .step = step,
};

/* It takes the place of the table that the build makes. */
const struct runtime *const runtime_table[] = {&toy_runtime, NULL};
