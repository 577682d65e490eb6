/* Node.js. library.h reads the layout from its file, v8.bpf.c notes the frames, frames.h steps over
 * them, and names.h names them. This file joins those to the agent. */
#include <stdlib.h>

#include "bpf-agent/runtimes/v8/frames.h"
#include "bpf-agent/runtimes/v8/library.h"

/* Smaller code cannot hold V8, and its symbols are not read. */
#define MIN_CODE_BYTES (8 * MIB)
#define CACHE_BYTES (8 * MIB)
#define KNOWN_FILES 16
/* For reading one process, in about a nanosecond of CPU each. */
#define SAMPLE_CREDIT ((int64_t)MIB)
#define MAX_CREDIT (96 * SAMPLE_CREDIT)
/* V8 reserves a range for code and maps its pages upwards. BPF is told of this much in advance. */
#define SPAN_GROWTH_BYTES (16 * MIB)
#define PAGE_BYTES (1ull << V8_PAGE_SHIFT)

_Static_assert(sizeof(struct v8_layout) <= PROCESS_LAYOUT_BYTES, "the layout must fit");

extern const struct bytes v8_bpf;

struct known_file {
    uint64_t serial;
    bool is_readable;
    struct err err;
    struct v8_library library;
};

/* One sample is unwound at a time, so all processes share this. */
static struct {
    size_t process_count;
    struct v8_cache cache;
    struct v8_heap heap;
    struct v8_sample sample;
    struct trace *trace;
    struct mapping *mapping;
    struct known_file files[KNOWN_FILES];
    size_t next_file;
} shared;

struct node {
    const struct runtime_host *host;
    struct process *process;
    struct v8_library library;
    uint64_t device, inode; /* Of the library. */
    struct v8_layout layout;
    uint64_t mappings_seen;
    bool missed_span;
    int64_t credit;
};

static const struct known_file *read_file(struct binary *binary)
{
    for (size_t i = 0; i < KNOWN_FILES; i++)
        if (shared.files[i].serial == binary->code.serial)
            return &shared.files[i];
    struct known_file *file = &shared.files[shared.next_file++ % KNOWN_FILES];
    file->serial = binary->code.serial;
    file->is_readable = v8_library_read(&binary->code.eh_frame, &file->library, &file->err);
    return file;
}

static bool is_anonymous(const struct mapping *mapping)
{
    return !mapping->inode && !*mapping->path;
}

static uint32_t page_of(uint64_t address)
{
    return (uint32_t)MIN(address >> V8_PAGE_SHIFT, UINT32_MAX);
}

/* An isolate may map the builtins again at the end of its range, and no span may cover those. */
static void find_spans(const struct process *process, struct v8_layout *layout)
{
    memset(layout->spans, 0, sizeof layout->spans);
    layout->span_count = 0;
    struct v8_span *last = NULL;
    for (size_t i = 0; i < process->mapping_count; i++) {
        const struct mapping *mapping = &process->mappings[i];
        if (!is_anonymous(mapping)) {
            if (last)
                last->end = MAX(last->first, MIN(last->end, page_of(mapping->start)));
            continue;
        }
        if (!last || page_of(mapping->start) > last->end) {
            if (layout->span_count == V8_MAX_SPANS)
                continue;
            last = &layout->spans[layout->span_count++];
            last->first = page_of(mapping->start);
        }
        uint64_t end = MAX(mapping->end, mapping->start + SPAN_GROWTH_BYTES);
        last->end = page_of(end + PAGE_BYTES - 1);
    }
}

static bool is_in_span(const struct v8_layout *layout, uint64_t address)
{
    for (size_t i = 0; i < layout->span_count; i++)
        if (page_of(address) < layout->spans[i].end)
            return page_of(address) >= layout->spans[i].first;
    return false;
}

static bool read_process(void *data, uint64_t address, void *out, size_t size)
{
    return process_read(data, address, out, size);
}

static enum runtime_verdict attach(const struct runtime_host *host, struct process *process,
                                   void **state, struct err *err)
{
    for (size_t i = 0; i < process->mapping_count; i++) {
        struct mapping *mapping = &process->mappings[i];
        struct binary *binary = mapping->inode && mapping->end - mapping->start >= MIN_CODE_BYTES
                                    ? process_binary(process, mapping)
                                    : NULL;
        const struct known_file *file = binary ? read_file(binary) : NULL;
        if (!file || (!file->is_readable && file->err.code == ERR_NOT_FOUND))
            continue;
        if (!file->is_readable) {
            *err = file->err;
            return RUNTIME_UNSUPPORTED;
        }
        struct node fresh = {host,
                             process,
                             file->library,
                             mapping->device,
                             mapping->inode,
                             {file->library.shapes},
                             .credit = MAX_CREDIT};
        find_spans(process, &fresh.layout);
        if (!budget_take(host->budget, sizeof fresh))
            return RUNTIME_NOT_YET;
        struct node *node = malloc(sizeof *node);
        if (!node || !runtime_capture(host, process, INTERN_KEY(fresh.layout))) {
            budget_give(host->budget, sizeof fresh);
            free(node);
            return RUNTIME_NOT_YET;
        }
        if (!shared.process_count++)
            v8_cache_init(&shared.cache, host->budget,
                          MIN(CACHE_BYTES, host->budget->limit_bytes / 3));
        *node = fresh;
        *state = node;
        return RUNTIME_ATTACHED;
    }
    return RUNTIME_NOT_MINE;
}

static void detach(void *state)
{
    struct node *node = state;
    budget_give(node->host->budget, sizeof *node);
    free(node);
    if (!--shared.process_count)
        v8_cache_release(&shared.cache);
}

static void push(void *data, const struct runtime_frame *frame)
{
    trace_push(shared.trace, frame);
}

static void push_builtin(void *data, uint64_t address)
{
    trace_push_native(shared.trace, shared.mapping, address);
}

static bool is_code(void *data, uint64_t address)
{
    return process_mapping(data, address) != NULL;
}

static void begin(void *state, struct trace *trace, const struct raw_sample *raw,
                  struct bytes payload)
{
    struct node *node = state;
    node->credit = MIN(node->credit + SAMPLE_CREDIT, MAX_CREDIT);
    v8_cache_tidy(&shared.cache);
    struct v8_heap *heap = &shared.heap;
    heap->shapes = &node->library.shapes;
    heap->read = read_process;
    heap->data = node->process;
    heap->credit = &node->credit;

    struct v8_sample *sample = &shared.sample;
    /* Node.js runs each isolate on one thread. */
    sample->names = (struct v8_names){
        &shared.cache,
        heap,
        {node->library.bytecode_sizes, node->library.bytecode_sizes_bytes},
        v8_mix(v8_mix(0, raw->record.image), raw->record.tid),
    };
    sample->push = push;
    sample->push_builtin = push_builtin;
    sample->is_code = is_code;
    sample->data = node->process;
    shared.trace = trace;
    v8_sample_start(sample, payload);
}

static bool is_builtin(struct node *node, struct mapping *mapping, uint64_t address)
{
    if (mapping->inode != node->inode || mapping->device != node->device ||
        !process_binary(node->process, mapping))
        return false;
    address -= mapping->bias;
    return address >= node->library.builtins_start && address < node->library.builtins_end;
}

static enum runtime_step step(void *state, struct trace *trace, struct walk *walk,
                              struct mapping *mapping, enum walk_result *result)
{
    struct node *node = state;
    uint64_t address = walk_address(walk);
    bool in_builtin = mapping && is_builtin(node, mapping, address);
    bool is_generated = mapping && is_anonymous(mapping);
    node->missed_span |= is_generated && !is_in_span(&node->layout, address);
    shared.mapping = mapping;
    if ((in_builtin || is_generated) && v8_sample_step(&shared.sample, walk, in_builtin, result))
        return STEP_WALKED;
    v8_sample_pass(&shared.sample);
    return STEP_PASS;
}

/* Tells BPF what this sample has shown about the process. */
static void end(void *state, struct trace *trace, enum walk_result *result)
{
    struct node *node = state;
    struct process *process = node->process;
    struct v8_layout layout = node->layout;
    if (!layout.stream_map && v8_is_object(shared.sample.some_function)) {
        v8_heap_forget(&shared.heap);
        layout.stream_map = v8_find_stream_map(&shared.heap, shared.sample.some_function);
    }
    uint64_t mappings = v8_mix(v8_mix(0, process->mapped_files), process->mapping_count);
    if (node->missed_span || mappings != node->mappings_seen)
        find_spans(process, &layout);
    if (memcmp(&layout, &node->layout, sizeof layout) != 0 &&
        !runtime_capture(node->host, process, INTERN_KEY(layout)))
        return;
    node->layout = layout;
    node->mappings_seen = mappings;
    node->missed_span = false;
}

const struct runtime v8_runtime = {
    .name = "v8",
    .bpf = &v8_bpf,
    .attach = attach,
    .detach = detach,
    .begin = begin,
    .step = step,
    .end = end,
};
