#include "bpf-agent/trace.h"

#include "bpf-agent/process_table.h"
#include "bpf-agent/runtimes.h"
#include "common/symbols/frame.h"

#define MAX_LABEL_BYTES 256
/* Frames that are not shown count too. */
#define MAX_STEPS (4 * TRACE_MAX_FRAMES)

struct trace {
    struct interval *interval;
    struct process *process;
    struct native_context native;
    struct interval_key key;
    bool failed; /* The interval's arena refused. */
    bool too_deep;
    struct label labels[TRACE_MAX_LABELS];
    size_t label_count;
    size_t count;
    struct place places[TRACE_MAX_FRAMES + 1]; /* The last is for the mark. */
};

static bool push(struct trace *trace, struct place place)
{
    trace->too_deep |= trace->count >= TRACE_MAX_FRAMES;
    if (!trace->too_deep)
        trace->places[trace->count++] = place;
    return !trace->too_deep && !trace->failed;
}

static uint32_t string_of(struct trace *trace, struct bytes text)
{
    uint32_t id = 0;
    trace->failed |= !symbols_string(&trace->interval->batch.symbols,
                                     bytes_slice(text, 0, FRAME_MAX_NAME_BYTES), &id);
    return id;
}

static struct place place_of(struct trace *trace, struct frame frame)
{
    uint32_t id = 0;
    trace->failed |= !symbols_frame(&trace->interval->batch.symbols, frame, &id);
    return (struct place){id, PLACE_NAMED};
}

static struct place place_called(struct trace *trace, struct bytes name)
{
    return place_of(trace, (struct frame){.name = string_of(trace, name)});
}

bool trace_push(struct trace *trace, const struct runtime_frame *frame)
{
    struct frame named = {
        .name = string_of(trace, frame->function),
        .file = string_of(trace, frame->file),
        .kind = string_of(trace, bytes_of(frame->kind)),
        .line = frame->line,
        .start_line = frame->start_line,
        .inlined = frame->inlined,
    };
    return push(trace, place_of(trace, named));
}

void trace_label(struct trace *trace, struct bytes name, struct bytes value)
{
    if (trace->label_count == TRACE_MAX_LABELS || !name.size)
        return;
    const struct symbols *symbols = &trace->interval->batch.symbols;
    uint32_t name_id = string_of(trace, bytes_slice(name, 0, MAX_LABEL_BYTES));
    uint32_t value_id = string_of(trace, bytes_slice(value, 0, MAX_LABEL_BYTES));
    trace->labels[trace->label_count++] =
        (struct label){symbols_text(symbols, name_id), symbols_text(symbols, value_id)};
}

void trace_span(struct trace *trace, const uint8_t trace_id[16], const uint8_t span_id[8])
{
    if (trace_id)
        memcpy(trace->key.trace_id, trace_id, sizeof trace->key.trace_id);
    memcpy(trace->key.span_id, span_id, sizeof trace->key.span_id);
}

static void push_kernel_frames(struct trace *trace, const struct raw_sample *sample)
{
    for (size_t i = 0; i < sample->record.kernel_count; i++) {
        uint64_t address;
        memcpy(&address, sample->kernel_frames.data + i * sizeof address, sizeof address);
        push(trace, (struct place){address - (i > 0), PLACE_KERNEL});
    }
}

static bool is_code(void *data, uint64_t address)
{
    return process_mapping(data, address) != NULL;
}

/* Some compilers map their code twice, and so through a file. */
static bool is_generated(const struct mapping *mapping)
{
    struct bytes path = bytes_of(mapping->path);
    return !path.size || bytes_has_prefix(path, BYTES("/memfd:")) ||
           bytes_has_prefix(path, BYTES("/SYSV")) || bytes_equal(path, BYTES("/dev/zero"));
}

static void push_native(struct trace *trace, const struct mapping *mapping, struct binary *binary,
                        uint64_t address)
{
    struct place place = {address - mapping->bias, PLACE_BINARY};
    if (binary) {
        trace->failed |= !interval_binary(trace->interval, binary, &place.binary);
    } else if (is_generated(mapping)) {
        place = place_called(trace, BYTES("[generated code]"));
    } else {
        struct frame unnamed = {
            .address = address - mapping->start + mapping->offset,
            .address_kind = ADDRESS_FILE_OFFSET,
            .binary = string_of(trace, bytes_of(mapping->path)),
            .kind = string_of(trace, BYTES("native")),
        };
        place = place_of(trace, unnamed);
    }
    push(trace, place);
}

void trace_push_native(struct trace *trace, struct mapping *mapping, uint64_t address)
{
    push_native(trace, mapping, process_binary(trace->process, mapping), address);
}

static enum walk_result step_native(struct trace *trace, struct walk *walk, struct mapping *mapping,
                                    bool shown)
{
    struct binary *binary = process_binary(trace->process, mapping);
    uint64_t address = walk_address(walk), ip = walk->registers[REGISTER_IP];
    enum walk_result result = WALK_NO_FILE;
    if (walk->sample->record.flags & RECORD_32_BIT)
        result = WALK_32_BIT;
    else if (binary)
        result = native_step(&trace->native, &binary->code, mapping->bias, walk);
    else if (is_generated(mapping))
        result = native_step_generated(&trace->native, walk);
    /* Nothing called the code that a signal handler returns to. */
    bool was_signal = result == WALK_STEPPED && walk->interrupted;
    if (shown)
        push_native(trace, mapping, binary, was_signal ? ip : address);
    return result;
}

enum walk_result trace_skip(struct trace *trace, struct walk *walk)
{
    struct mapping *mapping = process_mapping(trace->process, walk_address(walk));
    return mapping ? step_native(trace, walk, mapping, false) : WALK_NO_MAPPING;
}

static enum walk_result step(struct trace *trace, struct walk *walk)
{
    struct process *process = trace->process;
    struct mapping *mapping = process_mapping(process, walk_address(walk));
    if (!mapping && process_table_reread(process, (int64_t)walk->sample->record.time_ns))
        mapping = process_mapping(process, walk_address(walk));

    enum runtime_step taken = STEP_PASS;
    for (size_t i = 0; i < process->runtime_count && taken == STEP_PASS; i++) {
        const struct runtime *runtime = runtime_in(process->runtimes[i].slot);
        enum walk_result result = WALK_RUNTIME;
        if (runtime->step)
            taken = runtime->step(process->runtimes[i].state, trace, walk, mapping, &result);
        if (taken == STEP_WALKED)
            return result;
    }
    return mapping ? step_native(trace, walk, mapping, taken == STEP_PASS) : WALK_NO_MAPPING;
}

static enum walk_result step_or_resume(struct trace *trace, struct walk *walk)
{
    struct process *process = trace->process;
    enum walk_result result = step(trace, walk);
    for (size_t i = 0; i < process->runtime_count && result > WALK_COMPLETE; i++) {
        const struct runtime *runtime = runtime_in(process->runtimes[i].slot);
        if (runtime->resume && runtime->resume(process->runtimes[i].state, trace, walk))
            result = WALK_STEPPED;
    }
    return result;
}

static enum walk_result walk_user_stack(struct trace *trace, const struct raw_sample *sample)
{
    struct process *process = trace->process;
    for (size_t i = 0; i < process->runtime_count; i++) {
        const struct runtime_use *use = &process->runtimes[i];
        if (runtime_in(use->slot)->begin)
            runtime_in(use->slot)->begin(use->state, trace, sample,
                                         sample->record.runtime == use->slot ? sample->payload
                                                                             : (struct bytes){0});
    }
    struct walk walk = walk_start(sample);
    enum walk_result result = WALK_STEPPED;
    for (size_t steps = 0; result == WALK_STEPPED; steps++) {
        if (steps == MAX_STEPS || trace->too_deep || trace->failed)
            result = WALK_TOO_DEEP;
        else if (steps && !walk.interrupted && !walk.registers[REGISTER_IP])
            result = WALK_COMPLETE; /* How coroutines and some threads mark their entry. */
        else
            result = step_or_resume(trace, &walk);
    }
    for (size_t i = 0; i < process->runtime_count; i++) {
        const struct runtime_use *use = &process->runtimes[i];
        if (runtime_in(use->slot)->end)
            runtime_in(use->slot)->end(use->state, trace, &result);
    }
    return trace->too_deep ? WALK_TOO_DEEP : result;
}

bool trace_add(struct interval *interval, struct native_cache *cache, struct process *process,
               const struct raw_sample *sample, enum walk_result *result)
{
    struct trace trace;
    memset(&trace, 0, offsetof(struct trace, places));
    trace.interval = interval;
    trace.process = process;
    trace.native = (struct native_context){cache, is_code, process};
    trace.key.kind = sample->record.kind;
    if (!interval_process(interval, process, &trace.key.process))
        return false;
    if (process->runtime_count && !runtime_in(process->runtimes[0].slot)->labels_only)
        interval->processes.items[trace.key.process].runtime =
            runtime_in(process->runtimes[0].slot)->name;

    push_kernel_frames(&trace, sample);
    *result =
        sample->record.flags & RECORD_KERNEL_ONLY ? WALK_COMPLETE : walk_user_stack(&trace, sample);
    if (*result != WALK_COMPLETE)
        trace.places[trace.count++] = place_called(&trace, BYTES(TRACE_CUT_NAME));
    return !trace.failed &&
           (!trace.label_count || label_sets_add(&interval->batch.label_sets,
                                                 labels_normalize(trace.labels, trace.label_count),
                                                 &trace.key.label_set)) &&
           interval_add(interval, trace.key, trace.places, trace.count,
                        (int64_t)sample->record.weight_ns);
}
