/* CPython. Python's frames take the place of the native calls of the interpreter's loop:
 *
 *     native stack                 captured frames          shown
 *     list_sort                                             list_sort
 *     _PyEval_EvalFrameDefault <-+ rank                     rank
 *                                + main, with a mark        main
 *     PyEval_EvalCode                                       PyEval_EvalCode
 *
 * A run of frames ends with a mark, which is an address in the native frame that runs them. They
 * are pushed once the walk has passed it. */
#include <stdlib.h>

#include "bpf-agent/runtimes/cpython/interpreter.h"
#include "bpf-agent/runtimes/cpython/line_table.h"
#include "bpf-agent/runtimes/cpython/objects.h"
#include "bpf-agent/runtimes/runtime.h"
#include "common/symbols/elf_symbols.h"

#define UNKNOWN_NAME "[unknown Python function]"
#define MAX_CACHE_BYTES (8 * MIB)
/* One sample's work on line tables, and what reading one in vain counts as. */
#define MAX_TABLE_BYTES_PER_SAMPLE MIB
#define FREED_TABLE_BYTES (64 * KIB)
#define MAX_LOOK_AHEAD 1024
/* A mark further than this below the stack pointer is on another stack. */
#define LARGEST_STEP_BYTES (64 * MIB)

extern const struct bytes cpython_bpf;

/* What all processes share. It stands in the place of flags, of which there are none. */
struct shared {
    size_t process_count;
    struct cpython_objects objects;

    /* The sample in hand. */
    bool loop_is_shown;
    size_t next;    /* The first frame that has not been pushed. */
    size_t run_end; /* The first marked frame from there on, or the count. */
    size_t table_bytes;
    struct cpython_stack stack;
};

struct cpython {
    struct shared *shared;
    struct budget *budget;
    struct cpython_interpreter interpreter; /* With the process's addresses. */
    struct cpython_memory memory;
};

static bool read_memory(void *data, uint64_t address, void *out, size_t size)
{
    return process_read(data, address, out, size);
}

/* Every process is asked about, so symbols are read only where something suggests Python. From
 * 3.10 on, a section does. */
static struct binary *candidate(struct process *process, struct mapping *mapping)
{
    const char *slash = strrchr(mapping->path, '/');
    struct bytes name = bytes_of(slash ? slash + 1 : "");
    if (bytes_has_prefix(name, BYTES("libpython")))
        return process_binary(process, mapping);
    if (!mapping->inode || strcmp(mapping->path, process->facts.executable) != 0)
        return NULL;
    struct binary *binary = process_binary(process, mapping);
    return binary && (bytes_find(name, BYTES("python")) != SIZE_MAX ||
                      bytes_has_prefix(name, BYTES("uwsgi")) ||
                      elf_find_section(&binary->elf, ".PyRuntime"))
               ? binary
               : NULL;
}

/* A variable of a library lives in the executable, if that refers to it directly. */
static uint64_t variable_address(struct process *process, const struct mapping *home,
                                 const char *name, uint64_t address)
{
    struct binary *executable = process_executable(process);
    struct elf_symbol copy;
    struct err err;
    if (executable && executable != home->binary &&
        elf_symbol_find(&executable->elf, name, &copy, &err))
        for (size_t i = 0; i < process->mapping_count; i++)
            if (process->mappings[i].binary == executable &&
                process_binary(process, &process->mappings[i]))
                return copy.address + process->mappings[i].bias;
    return address + home->bias;
}

static void relocate(struct cpython *cpython, struct process *process, const struct mapping *home)
{
    struct cpython_interpreter *interpreter = &cpython->interpreter;
    struct cpython_layout *layout = &interpreter->layout;
    layout->interpreters +=
        variable_address(process, home, "_PyRuntime", interpreter->runtime) - interpreter->runtime;
    layout->code_type = variable_address(process, home, "PyCode_Type", layout->code_type);
    for (size_t i = 0; i < COUNT_OF(interpreter->loop); i++)
        interpreter->loop[i].start += home->bias;

    uint64_t start = UINT64_MAX, end = 0;
    const struct elf_file *file = &home->binary->elf;
    for (const struct elf_segment *s = file->segments; s < file->segments + file->segment_count;
         s++) {
        if (s->type == PT_LOAD) {
            start = MIN(start, s->address);
            end = MAX(end, s->address + s->file_bytes);
        }
    }
    cpython->memory = (struct cpython_memory){process->serial, layout,      start + home->bias,
                                              end - start,     read_memory, process};
}

static enum runtime_verdict attach_to(const struct runtime_host *host, struct process *process,
                                      const struct mapping *home,
                                      const struct cpython_interpreter *interpreter, void **state)
{
    if (!budget_take(host->budget, sizeof(struct cpython)))
        return RUNTIME_NOT_YET;
    struct shared *shared = host->config;
    struct cpython *cpython = malloc(sizeof *cpython);
    if (cpython) {
        *cpython = (struct cpython){shared, host->budget, *interpreter};
        relocate(cpython, process, home);
    }
    if (!cpython || !runtime_capture(host, process, INTERN_KEY(cpython->interpreter.layout))) {
        budget_give(host->budget, sizeof *cpython);
        free(cpython);
        return RUNTIME_NOT_YET;
    }
    if (!shared->process_count++)
        shared->objects = (struct cpython_objects){
            arena_with_budget(host->budget, MIN(host->budget->limit_bytes / 4, MAX_CACHE_BYTES))};
    *state = cpython;
    return RUNTIME_ATTACHED;
}

static enum runtime_verdict attach(const struct runtime_host *host, struct process *process,
                                   void **state, struct err *err)
{
    for (size_t i = 0; i < process->mapping_count; i++) {
        struct binary *binary = candidate(process, &process->mappings[i]);
        struct cpython_interpreter interpreter;
        if (!binary)
            continue;
        if (cpython_interpreter_read(&binary->elf, &binary->code.eh_frame, &interpreter, err))
            return attach_to(host, process, &process->mappings[i], &interpreter, state);
        if (err->code != ERR_NOT_FOUND)
            return RUNTIME_UNSUPPORTED;
    }
    return RUNTIME_NOT_MINE;
}

static void detach(void *state)
{
    struct cpython *cpython = state;
    if (!--cpython->shared->process_count)
        cpython_objects_release(&cpython->shared->objects);
    budget_give(cpython->budget, sizeof *cpython);
    free(cpython);
}

static bool is_in_loop(const struct cpython *cpython, const struct walk *walk)
{
    const struct cpython_interpreter *interpreter = &cpython->interpreter;
    for (size_t i = 0; i < COUNT_OF(interpreter->loop); i++)
        if (walk_address(walk) - interpreter->loop[i].start < interpreter->loop[i].size_bytes)
            return true;
    return false;
}

/* Up to 3.10, frames and calls of the loop are paired by counting. Only the innermost call can be
 * without a frame, as it begins or ends. A generator that is being thrown into has no call. */
static void make_marks(const struct cpython *cpython, struct trace *trace,
                       const struct raw_sample *sample, struct cpython_stack *stack)
{
    uint32_t marks[CPYTHON_MAX_FRAMES + 2];
    size_t calls = 0;
    struct walk walk = walk_start(sample);
    enum walk_result result = WALK_STEPPED;
    for (size_t steps = 0;
         result == WALK_STEPPED && steps < MAX_LOOK_AHEAD && calls < COUNT_OF(marks); steps++) {
        if (is_in_loop(cpython, &walk))
            marks[calls++] = (uint32_t)walk.registers[REGISTER_SP] | 1;
        result = trace_skip(trace, &walk);
    }
    bool is_whole = result == WALK_COMPLETE && stack->ending == CPYTHON_COMPLETE;
    size_t call = is_whole && calls == stack->count + 1;
    size_t frame = is_whole && calls < stack->count ? stack->count - calls : 0;
    while (call < calls && frame < stack->count)
        stack->frames[frame++].mark = marks[call++];
}

static void find_run_end(struct shared *shared)
{
    shared->run_end = shared->next;
    while (shared->run_end < shared->stack.count && !shared->stack.frames[shared->run_end].mark)
        shared->run_end++;
}

static void begin(void *state, struct trace *trace, const struct raw_sample *sample,
                  struct bytes payload)
{
    const struct cpython *cpython = state;
    struct shared *shared = cpython->shared;
    struct cpython_stack *stack = &shared->stack;
    const size_t head_bytes = offsetof(struct cpython_stack, frames);
    shared->loop_is_shown = false;
    shared->next = shared->table_bytes = stack->count = 0;
    if (payload.size >= head_bytes && payload.size <= sizeof *stack) {
        memcpy(stack, payload.data, payload.size);
        stack->count = (payload.size - head_bytes) / sizeof *stack->frames;
    }
    if (stack->count && cpython->interpreter.layout.marks == CPYTHON_MARKS_NONE)
        make_marks(cpython, trace, sample, stack);
    find_run_end(shared);
}

static void push_frame(const struct cpython *cpython, struct trace *trace,
                       const struct cpython_frame *frame)
{
    /* From 3.13, a frame of no source stands below an __init__ to check what it returns. */
    if (!frame->first_line && frame->objects[CPYTHON_NAME] == frame->objects[CPYTHON_FILE])
        return;
    struct shared *shared = cpython->shared;
    struct cpython_objects *objects = &shared->objects;
    const struct cpython_memory *memory = &cpython->memory;
    struct runtime_frame named = {.start_line = frame->first_line, .kind = "cpython"};
    struct bytes table;
    cpython_objects_make_room(objects);
    if (!cpython_objects_find(objects, memory, frame, CPYTHON_NAME, &named.function) ||
        !named.function.size)
        named.function = BYTES(UNKNOWN_NAME);
    if (!cpython_objects_find(objects, memory, frame, CPYTHON_FILE, &named.file))
        named.file = (struct bytes){0};
    if (shared->table_bytes < MAX_TABLE_BYTES_PER_SAMPLE) {
        bool found = cpython_objects_find(objects, memory, frame, CPYTHON_LINES, &table);
        shared->table_bytes += found ? table.size : FREED_TABLE_BYTES;
        if (found)
            named.line = cpython_line_at(cpython->interpreter.minor, table, frame->first_line,
                                         frame->instruction);
    }
    trace_push(trace, &named);
}

static void push_until(const struct cpython *cpython, struct trace *trace, size_t end)
{
    struct shared *shared = cpython->shared;
    while (shared->next < end)
        push_frame(cpython, trace, &shared->stack.frames[shared->next++]);
    find_run_end(shared);
}

static enum walk_result why_cut(const struct cpython_stack *stack)
{
    return stack->ending == CPYTHON_TOO_DEEP ? WALK_TOO_DEEP : WALK_RUNTIME;
}

static enum runtime_step step(void *state, struct trace *trace, struct walk *walk,
                              struct mapping *mapping, enum walk_result *result)
{
    const struct cpython *cpython = state;
    struct shared *shared = cpython->shared;
    const struct cpython_stack *stack = &shared->stack;
    uint32_t sp = (uint32_t)walk->registers[REGISTER_SP];
    while (shared->run_end < stack->count &&
           sp - stack->frames[shared->run_end].mark < LARGEST_STEP_BYTES)
        push_until(cpython, trace, shared->run_end + 1);
    if (!is_in_loop(cpython, walk))
        return STEP_PASS;
    if (!stack->count) {
        shared->loop_is_shown = true;
        return STEP_PASS;
    }
    if (shared->run_end < stack->count)
        return STEP_HIDE;
    /* The callers of what was captured are missing. */
    push_until(cpython, trace, stack->count);
    *result = why_cut(stack);
    return STEP_WALKED;
}

/* Where the native stack is cut, Python's frames go on without it. */
static void end(void *state, struct trace *trace, enum walk_result *result)
{
    const struct cpython *cpython = state;
    const struct shared *shared = cpython->shared;
    if (*result == WALK_COMPLETE && (shared->loop_is_shown || shared->next < shared->stack.count))
        *result = WALK_RUNTIME;
    push_until(cpython, trace, shared->stack.count);
}

const struct runtime cpython_runtime = {
    .name = "cpython",
    .config_size = sizeof(struct shared),
    .bpf = &cpython_bpf,
    .attach = attach,
    .detach = detach,
    .begin = begin,
    .step = step,
    .end = end,
};
