#include "bpf-agent/runtimes/v8/frames.h"

#include <stdio.h>

#include "common/base/reader.h"

#define KIND "v8js"
#define MAX_FRAME_MARKER 128
/* How far below a frame its return address may lie, among what a builtin has pushed. */
#define MAX_LOOSE_BYTES 1024

void v8_sample_start(struct v8_sample *sample, struct bytes payload)
{
    sample->searched_end = sample->frame_count = sample->code_count = sample->some_function = 0;
    sample->after_javascript = sample->any_javascript = false;
    struct reader r = reader_of(payload);
    uint64_t searched_end, count;
    struct bytes frames, code, prints;
    if (!reader_u64(&r, &searched_end) || !reader_u64(&r, &count) || count > V8_MAX_FRAMES ||
        !reader_take(&r, count * sizeof *sample->frames, &frames))
        return;
    sample->searched_end = searched_end;
    sample->frames = (const void *)frames.data;
    sample->frame_count = count;
    while (sample->code_count < V8_MAX_CODES && reader_take(&r, sizeof(struct v8_code), &code) &&
           reader_take(&r, ((const struct v8_code *)code.data)->inlined_count * 8u, &prints))
        sample->codes[sample->code_count++] = (const void *)code.data;
}

static const struct v8_frame *frame_at(const struct v8_sample *sample, uint64_t address)
{
    size_t low = 0, high = sample->frame_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sample->frames[middle].address == address)
            return &sample->frames[middle];
        if (sample->frames[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static const struct v8_code *code_at(const struct v8_sample *sample, uint64_t address)
{
    for (size_t i = 0; i < sample->code_count; i++)
        if (address - sample->codes[i]->start < sample->codes[i]->size_bytes)
            return sample->codes[i];
    return NULL;
}

static void push_called(struct v8_sample *sample, const char *name, bool inlined)
{
    sample->push(sample->data,
                 &(struct runtime_frame){bytes_of(name), .kind = KIND, .inlined = inlined});
}

static void push_function(struct v8_sample *sample, const struct v8_function *function,
                          uint32_t place, bool inlined)
{
    if (!function) {
        push_called(sample, V8_UNKNOWN_NAME, inlined);
        return;
    }
    struct runtime_frame frame = {
        .function = function->name,
        .file = function->script ? function->script->file : (struct bytes){0},
        .line = v8_function_line(function, place),
        .start_line = v8_function_line(function, function->start),
        .kind = KIND,
        .inlined = inlined,
    };
    /* Stacks are merged by name, so each anonymous function needs one of its own. */
    char name[256];
    if (!frame.function.size && function->script) {
        size_t base = frame.file.size;
        while (base && frame.file.data[base - 1] != '/')
            base--;
        struct bytes file = bytes_slice(frame.file, base, SIZE_MAX);
        snprintf(name, sizeof name, "(anonymous %.*s:%u)", BYTES_ARG(file), frame.start_line);
        frame.function = bytes_of(name);
    }
    if (frame.function.size)
        sample->push(sample->data, &frame);
}

/* `code` may be NULL if the site is. */
static void push_site(struct v8_sample *sample, const struct v8_function *function,
                      const struct v8_code *code, const struct v8_site *site)
{
    if (!site)
        push_function(sample, function, V8_NO_PLACE, false);
    for (uint32_t i = 0; site && i < site->count; i++) {
        uint32_t index = site->calls[i].function;
        const struct v8_function *called = index == V8_NOT_INLINED ? function : NULL;
        if (code && index < code->inlined_count)
            called = v8_function_inlined(&sample->names, code, index,
                                         ((const __u64 *)(code + 1))[index]);
        push_function(sample, called, site->calls[i].place, i + 1 < site->count);
    }
    sample->after_javascript = sample->any_javascript = true;
}

static void push_compiled(struct v8_sample *sample, const struct v8_function *function,
                          const struct v8_code *code, uint64_t address, bool is_call)
{
    push_site(sample, function, code,
              function ? v8_site_in_code(&sample->names, function, code, address, is_call) : NULL);
}

/* Whether the frame is of the function that the code was compiled from. */
static bool runs(const struct walk *walk, const struct v8_frame *frame, const struct v8_code *code)
{
    uint64_t bytecode;
    if (!frame || !code || code->kind == V8_CODE_OTHER)
        return false;
    if (code->kind != V8_CODE_BASELINE)
        return !code->owner || code->owner_print == frame->print;
    return !walk_word(walk, frame->address + V8_FRAME_BYTECODE_AT, &bytecode) ||
           bytecode == code->data;
}

static const struct v8_site *interpreted_site(struct v8_sample *sample, const struct walk *walk,
                                              const struct v8_frame *frame,
                                              const struct v8_function *function)
{
    uint64_t bytecode, saved;
    if (!function || !function->script ||
        !walk_word(walk, frame->address + V8_FRAME_BYTECODE_AT, &bytecode) ||
        !walk_word(walk, frame->address + V8_FRAME_BYTECODE_OFFSET_AT, &saved) ||
        !v8_is_object(bytecode) || (uint32_t)saved)
        return NULL;
    /* Offsets count from the tagged pointer. The frame's is written only before a call. */
    int64_t first = sample->names.heap->shapes->bytecode_data_at - V8_HEAP_TAG;
    const struct v8_site *site = NULL;
    if (walk->interrupted && walk_knows(walk, REGISTER_R9) && walk_knows(walk, REGISTER_R12) &&
        walk->registers[REGISTER_R12] == bytecode && walk->registers[REGISTER_R9] <= INT32_MAX)
        site = v8_site_in_bytecode(&sample->names, function, bytecode,
                                   (int64_t)walk->registers[REGISTER_R9] - first);
    return site ? site
                : v8_site_in_bytecode(&sample->names, function, bytecode,
                                      (int64_t)(saved >> V8_SMI_SHIFT) - first);
}

/* `code` is where the walk stands, if that is the frame's own. */
static void push_frame(struct v8_sample *sample, const struct walk *walk,
                       const struct v8_frame *frame, const struct v8_code *code)
{
    const struct v8_function *function =
        v8_function_named(&sample->names, frame->shared, frame->print);
    if (code) {
        push_compiled(sample, function, code, walk_address(walk), !walk->interrupted);
        return;
    }
    const struct v8_site *site = interpreted_site(sample, walk, frame, function);
    /* The innermost frame may have called a builtin that makes no frame. */
    uint64_t sp = walk->registers[REGISTER_SP], word;
    bool may_be_compiled = !site && !sample->any_javascript && function && function->script;
    for (uint64_t at = sp; may_be_compiled && at < frame->address && at - sp < MAX_LOOSE_BYTES &&
                           walk_word(walk, at, &word);
         at += 8) {
        code = code_at(sample, word - 1);
        if (runs(walk, frame, code)) {
            push_compiled(sample, function, code, word - 1, true);
            return;
        }
    }
    push_site(sample, function, NULL, site);
}

static enum walk_result leave_frame(struct walk *walk, uint64_t bp)
{
    return bp % 8 || bp < walk->registers[REGISTER_SP] ? WALK_RUNTIME : walk_follow_link(walk, bp);
}

/* Compiled code that was stopped before its frame was whole, or after it was taken down. */
static bool step_outside_frame(struct v8_sample *sample, struct walk *walk,
                               const struct v8_code *code, enum walk_result *result)
{
    uint64_t sp = walk->registers[REGISTER_SP], bp = walk->registers[REGISTER_BP], top;
    if (code->owner)
        push_site(sample, v8_function_named(&sample->names, code->owner, code->owner_print), NULL,
                  NULL);
    if (!walk_word(walk, sp, &top))
        *result = WALK_STACK_LIMIT;
    else if (top == bp)
        *result = walk_follow_link(walk, sp);
    else if (bp - sp >= V8_FRAME_FIXED_BYTES && sample->is_code(sample->data, top))
        *result = walk_return(walk, sp);
    else
        return false;
    return true;
}

bool v8_sample_step(struct v8_sample *sample, struct walk *walk, bool in_builtin,
                    enum walk_result *result)
{
    const struct v8_shapes *shapes = sample->names.heap->shapes;
    uint64_t sp = walk->registers[REGISTER_SP], bp = walk->registers[REGISTER_BP], marker = 0;
    if (!walk_knows(walk, REGISTER_BP))
        return false;
    const struct v8_frame *frame = frame_at(sample, bp);
    const struct v8_code *code = in_builtin ? NULL : code_at(sample, walk_address(walk));
    bool is_whole = bp - sp >= V8_FRAME_FIXED_BYTES;
    bool has_marker = bp > sp && walk_word(walk, bp + V8_FRAME_CONTEXT_AT, &marker);
    bool is_typed = has_marker && marker && marker % 2 == 0 && marker < MAX_FRAME_MARKER;
    bool is_javascript = frame || (has_marker && is_whole && v8_is_object(marker));
    if (!in_builtin && !code && !is_typed && !is_javascript && is_whole)
        return false;

    if (frame)
        sample->some_function = frame->shared;
    else if (is_javascript && !walk_word(walk, bp + V8_FRAME_FUNCTION_AT, &sample->some_function))
        sample->some_function = 0;

    if (in_builtin) {
        /* Between two JavaScript frames they are plumbing, and differ with the caller's tier. */
        if (walk->interrupted || (!is_javascript && !sample->after_javascript))
            sample->push_builtin(sample->data, walk_address(walk));
    } else if (code && code->kind != V8_CODE_OTHER) {
        bool is_own = walk->interrupted ? runs(walk, frame, code) : frame != NULL;
        if (!is_own && walk->interrupted && step_outside_frame(sample, walk, code, result))
            return true;
        code = is_own ? code : NULL;
    } else {
        if (is_typed && marker == 2u * shapes->wasm_frame)
            push_called(sample, "[wasm]", false);
        else if (is_typed && marker == 2u * shapes->regexp_frame)
            push_called(sample, "[regexp]", false);
        code = NULL;
    }

    if (frame) {
        push_frame(sample, walk, frame, code);
    } else if (is_javascript) {
        push_site(sample, NULL, NULL, NULL);
    } else if (is_whole && !has_marker && bp >= sample->searched_end) {
        *result = WALK_STACK_LIMIT; /* There is no telling what this frame is. */
        return true;
    }
    *result = leave_frame(walk, bp);
    return true;
}
