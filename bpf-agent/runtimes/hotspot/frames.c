/* At a call that the VM could stop at, the shape of a frame is certain. Anywhere else, shapes are
 * tried from the likeliest on, and one is taken only if it leads to callers that make sense. */
#include "bpf-agent/runtimes/hotspot/frames.h"

#include "bpf-agent/runtimes/hotspot/code.h"

/* How many callers have to make sense. A stack is littered with old return addresses. */
#define CHECKED_CALLERS 3
/* Compiled code saves up to this much below its frame, around a call that it seldom makes. */
#define MAX_SAVED_BYTES 512
/* The frame in which native code calls Java has its JavaCallWrapper's address this far down. */
#define WRAPPER_BELOW 48

#define IP(walk) ((walk)->registers[REGISTER_IP])
#define SP(walk) ((walk)->registers[REGISTER_SP])
#define BP(walk) ((walk)->registers[REGISTER_BP])

void hotspot_frames_begin(struct hotspot_vm *vm, const struct raw_sample *sample,
                          struct bytes payload)
{
    const size_t head_bytes = offsetof(struct hotspot_capture, witnesses);
    vm->sample_ns = (int64_t)sample->record.time_ns;
    vm->witness_count = vm->witness_at = vm->work = 0;
    vm->anchor = (struct hotspot_anchor){0};
    if (payload.size < head_bytes)
        return;
    memcpy(&vm->anchor, payload.data, sizeof vm->anchor);
    vm->witnesses = (const void *)(payload.data + head_bytes);
    vm->witness_count = (payload.size - head_bytes) / sizeof *vm->witnesses;
}

static void push_name(const struct hotspot_frames *f, const char *name, const char *kind)
{
    f->push(f->data, &(struct runtime_frame){bytes_of(name), .kind = kind});
}

static void push_method(const struct hotspot_frames *f, const struct hotspot_method *method,
                        uint32_t line, bool inlined)
{
    if (method)
        f->push(f->data, &(struct runtime_frame){method->name, method->file, line, .kind = "jvm",
                                                 .inlined = inlined});
    else
        push_name(f, HOTSPOT_UNKNOWN_NAME, "jvm");
}

/* The walk, moved to a caller that has kept its BP. */
static struct walk caller_at(const struct walk *walk, uint64_t ip, uint64_t sp)
{
    struct walk caller = *walk;
    caller.known &= 1u << REGISTER_BP;
    walk_set(&caller, REGISTER_IP, ip);
    walk_set(&caller, REGISTER_SP, sp);
    caller.interrupted = false;
    return caller;
}

static enum walk_result leave(struct walk *walk, enum hotspot_shape shape, uint64_t frame_bytes)
{
    switch (shape) {
    case SHAPE_BARE:
        return walk_return(walk, SP(walk));
    case SHAPE_PUSHED:
        return walk_follow_link(walk, SP(walk));
    case SHAPE_UNSAVED:
        return frame_bytes ? walk_return(walk, SP(walk) + frame_bytes - 8) : WALK_RUNTIME;
    case SHAPE_WHOLE:
        return frame_bytes ? walk_follow_link(walk, SP(walk) + frame_bytes - 16) : WALK_RUNTIME;
    case SHAPE_LINKED:
        return walk_knows(walk, REGISTER_BP) && BP(walk) >= SP(walk) && BP(walk) % 8 == 0
                   ? walk_follow_link(walk, BP(walk))
                   : WALK_RUNTIME;
    default:
        return WALK_RUNTIME;
    }
}

/* The callee takes its arguments off the stack, so the caller's SP is stored apart. */
static enum walk_result leave_interpreted(const struct hotspot_vm *vm, struct walk *walk)
{
    uint64_t bp = BP(walk), caller_sp;
    if (!walk_knows(walk, REGISTER_BP) || bp - SP(walk) > RECORD_MAX_STACK_BYTES)
        return WALK_RUNTIME;
    if (!walk_word(walk, bp - HOTSPOT_CALLER_SP_BELOW, &caller_sp))
        return WALK_STACK_LIMIT;
    struct walk caller = *walk;
    enum walk_result result = leave(&caller, SHAPE_LINKED, 0);
    if (result != WALK_STEPPED)
        return result;
    if (caller_sp <= bp || caller_sp - bp > HOTSPOT_MAX_LOCALS_BYTES ||
        !hotspot_is_code(vm, IP(&caller)))
        return WALK_RUNTIME;
    *walk = caller_at(&caller, IP(&caller), caller_sp);
    return WALK_STEPPED;
}

static bool is_native_return(const struct hotspot_frames *f, uint64_t address)
{
    uint8_t code[8];
    if (hotspot_is_code(f->vm, address) || !f->is_native_code(f->data, address))
        return false;
    hotspot_memory_begin(f->vm->memory);
    hotspot_copy(f->vm->memory, address - sizeof code, code, sizeof code);
    return hotspot_ends_in_call((struct bytes){code, sizeof code});
}

/* Whether the walk stands on a frame that has made a call, and so do its next callers. */
static bool makes_sense(const struct hotspot_frames *f, struct walk walk)
{
    struct hotspot_vm *vm = f->vm;
    for (int i = 0; i < CHECKED_CALLERS; i++) {
        struct hotspot_site site;
        enum walk_result result;
        if (IP(&walk) == vm->layout.entry_return) {
            result = leave(&walk, SHAPE_LINKED, 0);
            return result == WALK_STEPPED
                       ? !hotspot_is_code(vm, IP(&walk)) && f->is_native_code(f->data, IP(&walk))
                       : i > 0 && result == WALK_STACK_LIMIT;
        }
        if (hotspot_is_interpreter(vm, IP(&walk))) {
            result = leave_interpreted(vm, &walk);
        } else if (!hotspot_is_code(vm, IP(&walk)) || !hotspot_site(vm, IP(&walk), false, &site)) {
            return false;
        } else if (!site.is_return || !site.is_exact) {
            return site.is_return;
        } else {
            result = leave(&walk, SHAPE_WHOLE, site.frame_bytes);
        }
        if (result != WALK_STEPPED)
            return result == WALK_STACK_LIMIT;
    }
    return true;
}

static bool try_caller(const struct hotspot_frames *f, struct walk *walk, struct walk caller)
{
    if (SP(&caller) < SP(walk) || !makes_sense(f, caller))
        return false;
    *walk = caller;
    return true;
}

/* Code that has no frame has the return address on the stack, or has popped it into AX. */
static bool try_slot(const struct hotspot_frames *f, struct walk *walk, uint64_t slot,
                     uint64_t caller_sp)
{
    uint64_t ip;
    return walk_word(walk, slot, &ip) && try_caller(f, walk, caller_at(walk, ip, caller_sp));
}

static bool try_popped(const struct hotspot_frames *f, struct walk *walk, uint64_t caller_sp)
{
    return try_caller(f, walk, caller_at(walk, walk->registers[REGISTER_AX], caller_sp));
}

/* Compiled code may leave an older frame's BP in place. Following that would skip its callers. */
static bool bp_is_interpreted(struct hotspot_vm *vm, const struct walk *walk)
{
    struct walk copy = *walk;
    uint64_t method;
    return leave_interpreted(vm, &copy) == WALK_STEPPED &&
           BP(walk) - SP(walk) >= HOTSPOT_FIXED_FRAME_BYTES &&
           walk_word(walk, BP(walk) - HOTSPOT_METHOD_BELOW, &method) &&
           hotspot_method_witness(vm, method);
}

static bool try_shape(const struct hotspot_frames *f, struct walk *walk,
                      const struct hotspot_site *site, enum hotspot_shape shape,
                      uint64_t saved_bytes)
{
    struct walk caller = *walk;
    if (leave(&caller, shape, site->frame_bytes + saved_bytes) != WALK_STEPPED ||
        (shape == SHAPE_LINKED && site->shape != shape && bp_is_interpreted(f->vm, walk)))
        return false;
    /* The VM calls some stubs itself. */
    if (site->kind == CODE_STUB && (shape == site->shape || shape == SHAPE_LINKED) &&
        is_native_return(f, IP(&caller))) {
        *walk = caller;
        return true;
    }
    return try_caller(f, walk, caller);
}

static bool try_all(const struct hotspot_frames *f, struct walk *walk,
                    const struct hotspot_site *site)
{
    if (try_shape(f, walk, site, site->shape, 0))
        return true;
    uint64_t sp = SP(walk), r13 = walk->registers[REGISTER_R13];
    if (site->kind == CODE_LATE_ADAPTER)
        return try_popped(f, walk, r13) || try_slot(f, walk, sp, r13);
    if (site->kind == CODE_ADAPTER && walk->interrupted)
        return try_slot(f, walk, sp, sp + 8) || try_popped(f, walk, sp) ||
               try_shape(f, walk, site, SHAPE_LINKED, 0);
    if (walk->interrupted &&
        (try_shape(f, walk, site, SHAPE_BARE, 0) || try_shape(f, walk, site, SHAPE_PUSHED, 0)))
        return true;
    /* A stub without a frame may align the stack for a call. */
    if (site->kind != CODE_METHOD)
        return try_shape(f, walk, site, SHAPE_LINKED, 0) ||
               try_shape(f, walk, site, SHAPE_WHOLE, 0) || try_slot(f, walk, sp, sp + 8) ||
               try_slot(f, walk, sp + 8, sp + 16);
    for (uint64_t saved_bytes = 0; saved_bytes <= MAX_SAVED_BYTES; saved_bytes += 8)
        if (try_shape(f, walk, site, SHAPE_WHOLE, saved_bytes))
            return true;
    return false;
}

static enum walk_result step_generated(const struct hotspot_frames *f, struct walk *walk)
{
    struct hotspot_site site, original;
    uint64_t word;
    if (!hotspot_site(f->vm, IP(walk), walk->interrupted, &site)) {
        push_method(f, NULL, 0, false);
        return WALK_RUNTIME;
    }
    const struct hotspot_scope *scope = site.scope;
    if (site.deoptimized && walk_word(walk, SP(walk) + site.original_ip_at, &word) &&
        hotspot_site(f->vm, word, false, &original) && original.is_exact)
        scope = original.scope;
    if (!scope)
        push_name(f, site.kind == CODE_BARRIER ? "[frames in the heap]" : site.name, "native");
    for (; scope; scope = scope->caller)
        push_method(f, scope->method, scope->line, scope->caller != NULL);

    struct walk caller = *walk;
    enum walk_result result = leave(&caller, site.shape, site.frame_bytes);
    if (result == WALK_STEPPED && site.is_exact && hotspot_is_code(f->vm, IP(&caller))) {
        *walk = caller;
        return WALK_STEPPED;
    }
    if (result == WALK_STACK_LIMIT && site.scope)
        return result;
    return try_all(f, walk, &site) ? WALK_STEPPED : WALK_RUNTIME;
}

static const struct hotspot_entry *entry_at(const struct hotspot_vm *vm, uint64_t address)
{
    for (size_t i = 0; i < vm->entry_count; i++)
        if (address >= vm->entries[i].start && address < vm->entries[i].end)
            return &vm->entries[i];
    return NULL;
}

/* Until its frame is whole, the method is in BX. The caller's SP is in R13 until it is pushed. */
static enum walk_result step_entering(const struct hotspot_frames *f, struct walk *walk,
                                      bool is_linked)
{
    const struct hotspot_method *method =
        hotspot_sampled_method(f->vm, walk->registers[REGISTER_BX]);
    if (method)
        push_method(f, method, hotspot_line(method->lines, f->vm->layout.version, 0), false);
    else
        push_name(f, "Interpreter", "native");
    uint64_t caller_sp = walk->registers[REGISTER_R13];
    if (!is_linked)
        return try_slot(f, walk, SP(walk), caller_sp) || try_popped(f, walk, caller_sp)
                   ? WALK_STEPPED
                   : WALK_RUNTIME;
    if (SP(walk) < BP(walk))
        return leave_interpreted(f->vm, walk);
    struct walk caller = *walk;
    return leave(&caller, SHAPE_LINKED, 0) == WALK_STEPPED &&
                   try_caller(f, walk, caller_at(&caller, IP(&caller), caller_sp))
               ? WALK_STEPPED
               : WALK_RUNTIME;
}

/* A method returns by leaving its frame, popping the return address into R13, and setting SP from
 * BX. To an interpreted caller, that needs no care: BP is the caller's frame already. */
static bool try_leaving(const struct hotspot_frames *f, struct walk *walk)
{
    uint64_t caller_sp = walk->registers[REGISTER_BX], ips[2] = {walk->registers[REGISTER_R13]};
    if (caller_sp - SP(walk) > HOTSPOT_MAX_LOCALS_BYTES || !walk_word(walk, SP(walk), &ips[1]))
        return false;
    for (size_t i = 0; i < COUNT_OF(ips); i++)
        if (!hotspot_is_interpreter(f->vm, ips[i]) &&
            try_caller(f, walk, caller_at(walk, ips[i], caller_sp)))
            return true;
    return false;
}

/* The interpreter's own stack holds no return address of compiled code. */
static bool would_skip_callers(struct hotspot_vm *vm, const struct walk *walk)
{
    uint64_t word;
    for (uint64_t at = SP(walk); at < BP(walk) && walk_word(walk, at, &word); at += 8) {
        struct hotspot_site site;
        if (hotspot_is_code(vm, word) && !hotspot_is_interpreter(vm, word) &&
            hotspot_site(vm, word, false, &site) && site.is_exact)
            return true;
    }
    return false;
}

static enum walk_result step_interpreted(const struct hotspot_frames *f, struct walk *walk)
{
    struct hotspot_vm *vm = f->vm;
    const struct hotspot_entry *entry = walk->interrupted ? entry_at(vm, IP(walk)) : NULL;
    if (entry && (IP(walk) < entry->linked || BP(walk) - SP(walk) < HOTSPOT_FIXED_FRAME_BYTES))
        return step_entering(f, walk, IP(walk) >= entry->linked);
    if (walk->interrupted && try_leaving(f, walk)) {
        push_name(f, "Interpreter", "native");
        return WALK_STEPPED;
    }

    struct walk caller = *walk;
    uint64_t address, bytecode;
    enum walk_result result = leave_interpreted(vm, &caller);
    if (result == WALK_STEPPED && (!walk_word(walk, BP(walk) - HOTSPOT_METHOD_BELOW, &address) ||
                                   !walk_word(walk, BP(walk) - HOTSPOT_BYTECODE_BELOW, &bytecode)))
        result = WALK_STACK_LIMIT;
    if (result == WALK_STEPPED && walk->interrupted && !entry && would_skip_callers(vm, walk))
        result = WALK_RUNTIME;
    if (result != WALK_STEPPED) {
        push_name(f, "Interpreter", "native");
        return result;
    }

    const struct hotspot_method *method = hotspot_sampled_method(vm, address);
    uint32_t line = 0;
    /* The frame's copy is brought up to date only before a call. */
    if (method && walk->interrupted &&
        walk->registers[REGISTER_R13] - method->bytecodes < method->bytecode_count)
        bytecode = walk->registers[REGISTER_R13];
    if (method && bytecode - method->bytecodes < method->bytecode_count &&
        hotspot_may_work(vm, method->lines.size))
        line = hotspot_line(method->lines, vm->layout.version, bytecode - method->bytecodes);
    push_method(f, method, line, false);
    *walk = caller;
    return WALK_STEPPED;
}

/* Native code called Java here. It kept the anchor of any Java frames that lie beyond it. */
static enum walk_result step_entry(struct hotspot_vm *vm, struct walk *walk)
{
    uint64_t wrapper;
    if (!walk_word(walk, BP(walk) - WRAPPER_BELOW, &wrapper) ||
        !raw_sample_read(walk->sample, wrapper + vm->layout.wrapper_anchor, &vm->anchor,
                         sizeof vm->anchor))
        vm->anchor.sp = 0;
    return leave(walk, SHAPE_LINKED, 0);
}

enum walk_result hotspot_frames_step(const struct hotspot_frames *frames, struct walk *walk)
{
    if (IP(walk) == frames->vm->layout.entry_return)
        return step_entry(frames->vm, walk);
    return hotspot_is_interpreter(frames->vm, IP(walk)) ? step_interpreted(frames, walk)
                                                        : step_generated(frames, walk);
}

bool hotspot_frames_leave_leaf(const struct hotspot_frames *frames, struct walk *walk)
{
    uint64_t top;
    if (!walk->interrupted || !walk_word(walk, SP(walk), &top) || !is_native_return(frames, top))
        return false;
    /* It may have left alone a register by which its caller is found. */
    walk_set(walk, REGISTER_IP, top);
    walk_set(walk, REGISTER_SP, SP(walk) + 8);
    walk->interrupted = false;
    return true;
}

bool hotspot_frames_resume(const struct hotspot_frames *frames, struct walk *walk)
{
    struct hotspot_anchor anchor = frames->vm->anchor;
    frames->vm->anchor.sp = 0;
    if (anchor.sp <= SP(walk) ||
        (!anchor.ip && !raw_sample_read(walk->sample, anchor.sp - 8, &anchor.ip, sizeof anchor.ip)))
        return false;
    struct walk caller = caller_at(walk, anchor.ip, anchor.sp);
    walk_set(&caller, REGISTER_BP, anchor.bp);
    /* A wrapper's anchor points into it, but not after a call. */
    struct hotspot_site site;
    if (hotspot_is_interpreter(frames->vm, anchor.ip)
            ? !makes_sense(frames, caller)
            : !hotspot_site(frames->vm, anchor.ip, false, &site))
        return false;
    push_name(frames, "[native code]", "native");
    *walk = caller;
    return true;
}
