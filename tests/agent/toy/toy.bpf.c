/* Captures one frame in each call, so that calling again is exercised. As a source, it takes a
 * sample that weighs a millisecond whenever the target calls getppid(). */
#include "tests/agent/toy/toy.h"
#include "bpf-agent/bpf/runtime.bpf.h"
#include "bpf-agent/bpf/source.bpf.h"

#define SYSTEM_CALL_GETPPID 110

static __always_inline bool capture(struct sample_scratch *sample, const struct toy_layout *layout)
{
    const struct toy_machine *machine = (const void *)layout->machine;
    struct toy_frame *frames = (void *)sample->payload;
    __u64 depth, at = sample->calls;
    if (!user_read(&depth, sizeof depth, (__u64)&machine->depth) || at >= depth)
        return false;
    OPAQUE(at);
    if (at >= TOY_MAX_DEPTH || !user_read(&frames[at], sizeof *frames, (__u64)&machine->frames[at]))
        return false;
    sample->record.payload_bytes += sizeof *frames;
    return true;
}

RUNTIME_PROGRAM(capture)

SEC("raw_tp/sys_enter") int on_system_call(struct bpf_raw_tracepoint_args *context)
{
    if (context->args[1] == SYSTEM_CALL_GETPPID && target_holds_current())
        sample_take(context, ORIGIN_TRACEPOINT, SAMPLE_OFF_CPU, 1000000);
    return 0;
}
