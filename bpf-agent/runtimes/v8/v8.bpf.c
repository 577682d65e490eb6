/* Notes what V8's collector may change before user space sees the sample: the function of each
 * JavaScript frame, and the compiled code that the frames return to, with what is inlined there.
 *
 * Libraries below the JavaScript need not keep frame pointers, so frames are not followed but
 * searched for in the used stack. That finds leftovers too. The unwinder asks only for real ones.
 *
 * The functions that are not static are verified once, whatever loop calls them. They can take only
 * numbers, so each looks up the work space by the sample's origin. A chain of them shares 512
 * bytes of stack, which Linux 5.10 counts in steps of 32. */
#include "bpf-agent/bpf/runtime.bpf.h"
#include "bpf-agent/bpf/stack.bpf.h"
#include "bpf-agent/runtimes/v8/capture.h"

struct v8_heap {
    const struct v8_shapes *shapes;
};

static __always_inline bool v8_read(struct v8_heap *heap, __u64 address, void *out, __u64 size)
{
    return user_read(out, size, address);
}

#include "bpf-agent/runtimes/v8/print.h"

#define CHUNK_BYTES 1024
#define CHUNK_WORDS (CHUNK_BYTES / 8)
#define MAX_ARGUMENTS 0x20000
/* How far before an address its code may begin: for one address, and for all of a sample's. */
#define MAX_CODE_CHUNKS 256
#define MAX_SAMPLE_CHUNKS 2048
#define MAX_RETURNS 256
/* Code that has no frame, or keeps no frame pointer, leaves its return address loose among other
 * words. Only the innermost frames can have called such code. */
#define LOOSE_FRAMES 4
#define LOOSE_RETURNS 8
#define MEMO_SLOTS 8192
#define MEMO_LIFE_SHIFT 33 /* About nine seconds. */

struct work {
    struct v8_layout layout;
    __u64 salt;
    __u64 sp, stack_end;
    __u64 linked_frame; /* The latest whose return address is known to lead to compiled code. */
    __u64 last_frame;
    __u64 loose_frames, loose_returns, chunks_left;
    __u64 frame_count, return_count, code_count;
    __u64 returns[MAX_RETURNS];
    struct {
        __u64 start, size_bytes;
    } codes[V8_MAX_CODES];
    __u64 stack[CHUNK_WORDS];
    __u64 chunk[CHUNK_WORDS];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct work));
    __uint(max_entries, 2);
} v8_work SEC(".maps");

/* Recent prints of functions. CPUs share it without a lock: a torn slot matches no key. */
struct memo {
    __u64 key_xor_print;
    __u64 print;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct memo));
    __uint(max_entries, MEMO_SLOTS);
} v8_memo SEC(".maps");

static __always_inline struct work *work_get(__u32 origin)
{
    return bpf_map_lookup_elem(&v8_work, &origin);
}

/* Appends to the payload, or gives NULL. */
static __always_inline void *payload_take(__u32 origin, __u32 size)
{
    struct sample_scratch *sample = scratch_get(origin);
    if (!sample)
        return NULL;
    __u64 used = sample->record.payload_bytes;
    OPAQUE(used);
    if (used > RECORD_MAX_PAYLOAD_BYTES - size)
        return NULL;
    sample->record.payload_bytes = used + size;
    return sample->payload + used;
}

__noinline __u64 take_print(__u32 origin, __u64 shared)
{
    struct work *work = work_get(origin);
    if (!work)
        return 0;
    struct v8_parts parts;
    return v8_function_print(&(struct v8_heap){&work->layout.shapes}, shared, &parts);
}

/* A script's ID is never used again in its isolate, nor a function's in its script. */
__noinline __u64 function_print(__u32 origin, __u64 shared)
{
    struct work *work = work_get(origin);
    if (!work || !v8_is_object(shared))
        return 0;
    struct v8_heap heap = {&work->layout.shapes};
    __u64 script = v8_word(&heap, shared, heap.shapes->shared_script_at);
    __u64 key = v8_mix(v8_mix(work->salt, shared), script);
    key = v8_mix(key, v8_word(&heap, script, V8_SCRIPT_NAME_AT));
    key = v8_mix(key, v8_word(&heap, script, V8_SCRIPT_ID_AT));
    key = v8_mix(key, v8_u32(&heap, shared, heap.shapes->shared_flags_at + 4));

    __u32 slot = key % MEMO_SLOTS;
    struct memo *memo = bpf_map_lookup_elem(&v8_memo, &slot);
    if (!memo)
        return 0;
    struct memo seen = *memo;
    if ((seen.key_xor_print ^ seen.print) == key)
        return seen.print;
    __u64 print = take_print(origin, shared);
    if (print && v8_type(&heap, script) == heap.shapes->script_type)
        *memo = (struct memo){key ^ print, print};
    return print;
}

__noinline int is_in_span(__u32 origin, __u64 address)
{
    struct work *work = work_get(origin);
    if (!work)
        return false;
    __u64 page = address >> V8_PAGE_SHIFT;
#pragma nounroll
    for (__u64 i = 0; i < V8_MAX_SPANS && i < work->layout.span_count; i++)
        if (page < work->layout.spans[i].end)
            return page >= work->layout.spans[i].first;
    return false;
}

static __always_inline void add_return(struct work *work, __u64 address)
{
    __u64 count = work->return_count;
    OPAQUE(count);
    if (count >= MAX_RETURNS)
        return;
    work->returns[count] = address;
    work->return_count = count + 1;
}

__noinline int try_loose_word(__u32 origin, __u64 word)
{
    struct work *work = work_get(origin);
    if (work && work->loose_returns && is_in_span(origin, word)) {
        work->loose_returns--;
        add_return(work, word - 1);
    }
    return 0;
}

__noinline int search_below_frame(__u32 origin, __u64 frame)
{
    struct work *work = work_get(origin);
    if (!work || !work->loose_frames)
        return 0;
    work->loose_frames--;
    __u64 size = frame - work->last_frame;
    OPAQUE(size);
    if (size > CHUNK_BYTES)
        size = CHUNK_BYTES;
    if (!user_read(work->chunk, size, frame - size))
        return 0;
    size /= 8;
    OPAQUE(size);
#pragma nounroll
    for (__u64 i = 0; i < CHUNK_WORDS && i < size; i++)
        try_loose_word(origin, work->chunk[i]);
    return 0;
}

/* The words around a frame pointer. */
struct frame_words {
    __u64 argument_count, function, context, caller, return_address;
};

static __always_inline bool read_frame(__u64 frame, struct frame_words *out)
{
    return user_read(out, sizeof *out, frame - V8_FRAME_FIXED_BYTES);
}

static __always_inline bool is_javascript(const struct frame_words *words)
{
    return v8_is_object(words->context) && v8_is_object(words->function) &&
           words->argument_count < MAX_ARGUMENTS;
}

/* The word at `frame` points further up the stack. Returns false when no more frames fit. */
__noinline int try_frame(__u32 origin, __u64 frame)
{
    struct work *work = work_get(origin);
    struct frame_words words, caller;
    if (!work || !read_frame(frame, &words))
        return true;
    if (frame - work->sp >= V8_FRAME_FIXED_BYTES && is_javascript(&words)) {
        struct v8_frame *out =
            work->frame_count < V8_MAX_FRAMES ? payload_take(origin, sizeof *out) : NULL;
        if (!out)
            return false;
        work->frame_count++;
        struct v8_heap heap = {&work->layout.shapes};
        __u64 shared = v8_word(&heap, words.function, heap.shapes->function_shared_at);
        *out = (struct v8_frame){frame, shared, function_print(origin, shared)};
        if (frame != work->linked_frame)
            search_below_frame(origin, frame);
        work->last_frame = frame;
    }
    if (is_in_span(origin, words.return_address) && read_frame(words.caller, &caller) &&
        is_javascript(&caller)) {
        work->linked_frame = words.caller;
        add_return(work, words.return_address - 1);
    }
    return true;
}

/* Returns the address up to which it has searched. */
__noinline __u64 search_stack(__u32 origin, __u64 start)
{
    struct work *work = work_get(origin);
    if (!work)
        return start;
    if (!user_read(work->stack, CHUNK_BYTES, start))
        return start + CHUNK_BYTES; /* Never touched, so it holds no frame. */
#pragma nounroll
    for (__u64 i = 0; i < CHUNK_WORDS; i++) {
        __u64 at = start + 8 * i, word = work->stack[i];
        /* One test, in place of three that the verifier would follow apart. */
        __u64 is_link = ((at - word) & (word - work->stack_end) & ~(at - work->sp)) >> 63;
        OPAQUE(is_link);
        if (is_link && !try_frame(origin, at))
            return at;
    }
    return start + CHUNK_BYTES;
}

/* The last start of code in a chunk that is not beyond `address`: 0 if none, 1 if unreadable. */
__noinline __u64 search_code(__u32 origin, __u64 chunk, __u64 address)
{
    struct work *work = work_get(origin);
    if (!work || !work->chunks_left || !user_read(work->chunk, CHUNK_BYTES, chunk))
        return 1;
    work->chunks_left--;
    __u64 header = V8_CODE_ALIGNMENT / 8 - work->layout.shapes.stream_header_bytes / 8u;
    OPAQUE(header);
    const __u64 *words = work->chunk + header % (V8_CODE_ALIGNMENT / 8);
#pragma unroll
    for (int at = CHUNK_BYTES - V8_CODE_ALIGNMENT; at >= 0; at -= V8_CODE_ALIGNMENT)
        if (words[at / 8] == work->layout.stream_map && chunk + at + V8_CODE_ALIGNMENT <= address)
            return chunk + at + V8_CODE_ALIGNMENT;
    return 0;
}

__noinline __u64 find_code_start(__u32 origin, __u64 address)
{
    __u64 chunk = address & ~(CHUNK_BYTES - 1ull);
#pragma nounroll
    for (int i = 0; i < MAX_CODE_CHUNKS; i++, chunk -= CHUNK_BYTES) {
        __u64 start = search_code(origin, chunk, address);
        if (start)
            return start & ~1ull;
    }
    return 0;
}

__noinline int is_noted(__u32 origin, __u64 address)
{
    struct work *work = work_get(origin);
    if (!work)
        return true;
#pragma nounroll
    for (__u64 i = 0; i < V8_MAX_CODES && i < work->code_count; i++)
        if (address - work->codes[i].start < work->codes[i].size_bytes)
            return true;
    return false;
}

__noinline int note_inlined(__u32 origin, __u64 literals, __u64 index)
{
    __u64 *out = payload_take(origin, sizeof *out);
    if (out)
        *out = function_print(origin, v8_element(NULL, literals, index) & ~(__u64)V8_WEAK_BIT);
    return out != NULL;
}

/* Returns how many fitted. */
__noinline __u64 note_all_inlined(__u32 origin, __u64 literals, __u64 count)
{
#pragma nounroll
    for (__u64 i = 0; i < V8_MAX_INLINED; i++)
        if (i >= count || !note_inlined(origin, literals, i))
            return i;
    return V8_MAX_INLINED;
}

__noinline int note_code(__u32 origin, __u64 index)
{
    struct work *work = work_get(origin);
    OPAQUE(index);
    if (!work || index >= MAX_RETURNS || index >= work->return_count)
        return false;
    __u64 address = work->returns[index];
    __u64 start = is_noted(origin, address) ? 0 : find_code_start(origin, address);
    if (!start)
        return true;
    const struct v8_shapes *shapes = &work->layout.shapes;
    struct v8_heap heap = {shapes};
    __u64 stream = start - shapes->stream_header_bytes + V8_HEAP_TAG;
    __u64 code = v8_word(&heap, stream, V8_STREAM_CODE_AT);
    __u32 size_bytes = v8_u32(&heap, code, shapes->code_size_at);
    if (address - start >= size_bytes)
        return true;

    __u64 count = work->code_count;
    OPAQUE(count);
    if (count >= V8_MAX_CODES)
        return false;
    work->codes[count].start = start;
    work->codes[count].size_bytes = size_bytes;
    work->code_count = count + 1;
    struct v8_code *out = payload_take(origin, sizeof *out);
    if (!out)
        return false;
    __u32 kind = v8_u32(&heap, code, shapes->code_flags_at) & V8_CODE_KIND_MASK;
    *out = (struct v8_code){start, size_bytes, V8_CODE_OTHER};
    if (kind - shapes->baseline_kind > V8_CODE_TURBOFAN - V8_CODE_BASELINE)
        return true;
    out->kind = V8_CODE_BASELINE + kind - shapes->baseline_kind;
    out->data = v8_word(&heap, code, shapes->code_data_at);
    out->table = out->kind == V8_CODE_MAGLEV ? v8_word(&heap, stream, shapes->stream_relocations_at)
                                             : v8_word(&heap, code, shapes->code_table_at);
    out->print = v8_code_print(&heap, out);
    if (!v8_has_deoptimisation_data(&heap, out))
        return true;
    out->owner = v8_element(&heap, out->data, shapes->owner_index);
    if (shapes->owner_is_wrapped)
        out->owner = v8_word(&heap, out->owner, V8_WRAPPER_SHARED_AT);
    out->owner_print = function_print(origin, out->owner);
    out->inlined_count =
        note_all_inlined(origin, v8_element(&heap, out->data, shapes->literals_index),
                         v8_element(&heap, out->data, shapes->inlined_count_index) >> V8_SMI_SHIFT);
    return true;
}

__noinline __u64 note_frames(__u32 origin, __u64 sp, __u64 end)
{
    __u64 at = sp & ~(CHUNK_BYTES - 1ull);
#pragma nounroll
    for (int i = 0; i <= RECORD_MAX_STACK_BYTES / CHUNK_BYTES && at < end; i++) {
        __u64 next = at + CHUNK_BYTES;
        at = search_stack(origin, at);
        if (at != next)
            break;
    }
    return at;
}

static __always_inline bool capture(struct sample_scratch *sample, const struct v8_layout *layout)
{
    __u32 origin = sample == scratch_get(ORIGIN_PERF_EVENT) ? ORIGIN_PERF_EVENT : ORIGIN_TRACEPOINT;
    struct work *work = work_get(origin);
    if (!work || bpf_probe_read_kernel(&work->layout, sizeof work->layout, layout))
        return false;
    const struct sample_record *record = &sample->record;
    work->salt = v8_mix(v8_mix(record->image, record->tid), record->time_ns >> MEMO_LIFE_SHIFT);
    work->sp = work->last_frame = record->registers[REGISTER_SP];
    work->stack_end = work->sp + used_stack_bytes(sample, (void *)bpf_get_current_task(), work->sp);
    work->linked_frame = work->frame_count = work->return_count = work->code_count = 0;
    work->loose_frames = LOOSE_FRAMES;
    work->loose_returns = LOOSE_RETURNS;
    work->chunks_left = work->layout.stream_map ? MAX_SAMPLE_CHUNKS : 0;

    /* WebAssembly's code has no header, and searching for one would be slow. */
    __u64 marker;
    user_read(&marker, sizeof marker, record->registers[REGISTER_BP] + V8_FRAME_CONTEXT_AT);
    if (marker != 2ull * work->layout.shapes.wasm_frame &&
        is_in_span(origin, record->registers[REGISTER_IP]))
        add_return(work, record->registers[REGISTER_IP]);

    struct v8_payload *head = (void *)sample->payload;
    sample->record.payload_bytes = sizeof *head;
    head->searched_end = note_frames(origin, work->sp, work->stack_end);
    head->frame_count = work->frame_count;
#pragma nounroll
    for (__u64 i = 0; i < MAX_RETURNS && note_code(origin, i); i++)
        continue;
    return false;
}

RUNTIME_PROGRAM(capture)
