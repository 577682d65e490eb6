/* Leaves the witnesses of capture.h. Each call scans one page of the stack, and completes some of
 * what has been found. Until it is complete, a witness holds its place on the stack in `method`. */
#include "bpf-agent/bpf/runtime.bpf.h"
#include "bpf-agent/runtimes/hotspot/capture.h"

#define WITNESSES_PER_CALL 16
#define MAX_HOPS 12
/* A return address that has just been popped is still there. */
#define POPPED_BYTES 16
#define LARGEST_STACK_BYTES (64ull << 20)
/* Places on the stack are even, so this tells a Method from one. */
#define IS_METHOD 1

#define SHARED(member) (*(volatile typeof(member) *)&(member))

_Static_assert(sizeof(struct hotspot_capture) <= RECORD_MAX_PAYLOAD_BYTES, "it fits the payload");

static __always_inline __u64 number_at(__u64 address, __u32 size)
{
    __u64 value = 0;
    user_read(&value, size, address);
    return value;
}

static __always_inline void add(struct hotspot_capture *out, __u64 address, __u64 place)
{
    __u64 count = SHARED(out->found_count);
    OPAQUE(count);
    if (count >= HOTSPOT_MAX_WITNESSES)
        return;
    out->witnesses[count].address = address;
    out->witnesses[count].method = place;
    SHARED(out->found_count) = count + 1;
}

static __always_inline void add_if_code(struct hotspot_capture *out,
                                        const struct hotspot_plan *plan, __u64 address, __u64 place)
{
    if (address - plan->code_start < plan->code_bytes)
        add(out, address, place);
}

static __always_inline void start(struct hotspot_capture *out, const struct hotspot_plan *plan,
                                  const struct sample_record *record)
{
    __u64 sp = record->registers[REGISTER_SP], ip = record->registers[REGISTER_IP];
    out->found_count = out->done_count = 0;
    out->scan_at = (sp - POPPED_BYTES) & ~7ull;
    out->scan_end = record->thread_pointer - sp < LARGEST_STACK_BYTES ? record->thread_pointer
                                                                      : sp + LARGEST_STACK_BYTES;
    __u64 thread = plan->thread_slot ? number_at(record->thread_pointer + plan->thread_slot, 8) : 0;
    if (thread)
        user_read(&out->anchor, sizeof out->anchor, thread + plan->thread_anchor);
    else
        out->anchor = (struct hotspot_anchor){0};
    add_if_code(out, plan, out->anchor.ip, 0);
    if (ip - plan->code_start >= plan->code_bytes)
        return;
    /* Between two frames, the method is in BX, and the return address in AX or R13. */
    bool interprets = ip - plan->interpreter_start < plan->interpreter_bytes;
    add(out, ip, interprets ? record->registers[REGISTER_BX] | IS_METHOD : 0);
    add_if_code(out, plan, record->registers[REGISTER_AX], 0);
    add_if_code(out, plan, record->registers[REGISTER_R13], 0);
}

static __always_inline void scan(struct hotspot_capture *out, const struct hotspot_plan *plan)
{
    __u64 at = out->scan_at, skipped = at % RECORD_PAGE_BYTES;
    OPAQUE(skipped);
    skipped &= RECORD_PAGE_BYTES - 8;
    out->scan_at = at - skipped + RECORD_PAGE_BYTES;
    /* A large native frame may leave pages untouched. */
    if (!user_read(out->page, RECORD_PAGE_BYTES, at - skipped))
        return;
    __u64 code_start = plan->code_start, code_bytes = plan->code_bytes;
#pragma nounroll
    for (__u64 i = 0; i < HOTSPOT_PAGE_WORDS; i++) {
        if (out->page[i] - code_start >= code_bytes)
            continue;
        __u64 place = SHARED(out->scan_at) - RECORD_PAGE_BYTES + 8 * i;
        if (place >= at)
            add(out, out->page[i], place);
    }
}

static __always_inline void mark_blob(struct hotspot_witness *witness,
                                      const struct hotspot_plan *plan)
{
    __u64 address = witness->address;
    if (address - plan->interpreter_start < plan->interpreter_bytes)
        return;
    __u64 start = 0, map = 0;
#pragma unroll
    for (int i = 0; i < HOTSPOT_MAX_HEAPS; i++) {
        /* All ones if it is outside. The verifier would follow each branch. */
        __u64 offset = address - plan->heaps[i].start;
        __u64 outside = (__s64)(offset | (plan->heaps[i].size_bytes - 1 - offset)) >> 63;
        OPAQUE(outside);
        start |= plan->heaps[i].start & ~outside;
        map |= plan->heaps[i].map & ~outside;
    }
    __u64 segment = (address - start) >> (plan->segment_shift & 63), back = HOTSPOT_FREE_SEGMENT;
#pragma nounroll
    for (int hop = 0; hop < MAX_HOPS; hop++) {
        __u8 byte;
        if (!user_read(&byte, 1, map + segment))
            return;
        back = byte;
        if (!back || back == HOTSPOT_FREE_SEGMENT)
            break;
        segment -= back;
    }
    if (back)
        return;
    __u64 blob = start + (segment << (plan->segment_shift & 63)) + plan->block_bytes;
    SHARED(witness->blob_distance) = address - blob;
    witness->blob_mark = number_at(blob + plan->blob_header_size, 2) == plan->compiled_bytes
                             ? number_at(blob + plan->compiled_id, 4)
                             : hotspot_stub_mark(number_at(blob + plan->blob_name, 8));
}

static __always_inline __u32 mark_of(const struct hotspot_plan *plan, __u64 symbol)
{
    return hotspot_symbol_mark(symbol, number_at(symbol, 8) & plan->symbol_mask);
}

static __always_inline void mark_method(struct hotspot_witness *witness,
                                        const struct hotspot_plan *plan)
{
    __u64 place = SHARED(witness->method), method = place & ~IS_METHOD;
    witness->method = 0;
    if (!place)
        return;
    if (!(place & IS_METHOD)) {
        /* An interpreted frame's pointer is just below its return address. */
        __u64 below[HOTSPOT_METHOD_BELOW / 8], bp = place - 8;
        if (!user_read(below, sizeof below, bp - sizeof below) ||
            below[(HOTSPOT_METHOD_BELOW - HOTSPOT_CALLER_SP_BELOW) / 8] - bp >
                HOTSPOT_MAX_LOCALS_BYTES)
            return;
        method = below[0];
    }
    __u64 constants, pool, class, class_name, name;
    __u16 index;
    if (!user_read(&constants, 8, method + plan->method_constants) ||
        !user_read(&pool, 8, constants + plan->constants_pool) ||
        !user_read(&index, 2, constants + plan->constants_name_index) ||
        !user_read(&class, 8, pool + plan->pool_class) ||
        !user_read(&class_name, 8, class + plan->class_name) ||
        !user_read(&name, 8, pool + plan->pool_bytes + 8 * (__u64)index))
        return;
    witness->method = method;
    witness->class_mark = mark_of(plan, class_name);
    witness->name_mark = mark_of(plan, name);
}

static __always_inline bool capture(struct sample_scratch *sample, const struct hotspot_plan *plan)
{
    struct hotspot_capture *out = (void *)sample->payload;
    if (!sample->calls)
        start(out, plan, &sample->record);
    if (SHARED(out->scan_at) < SHARED(out->scan_end))
        scan(out, plan);
#pragma nounroll
    for (int i = 0; i < WITNESSES_PER_CALL; i++) {
        __u64 done = SHARED(out->done_count);
        if (done >= SHARED(out->found_count))
            break;
        OPAQUE(done);
        if (done >= HOTSPOT_MAX_WITNESSES)
            break;
        struct hotspot_witness *witness = &out->witnesses[done];
        witness->blob_distance = witness->blob_mark = witness->class_mark = witness->name_mark = 0;
        mark_blob(witness, plan);
        mark_method(witness, plan);
        SHARED(out->done_count) += 1;
    }
    __u64 done = SHARED(out->done_count);
    sample->record.payload_bytes =
        offsetof(struct hotspot_capture, witnesses) + done * sizeof *out->witnesses;
    return done < HOTSPOT_MAX_WITNESSES &&
           (done < SHARED(out->found_count) || SHARED(out->scan_at) < SHARED(out->scan_end));
}

RUNTIME_PROGRAM(capture)
