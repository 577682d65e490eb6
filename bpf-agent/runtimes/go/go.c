/* Go's pprof labels, and the trace and span that they name. Its frames are native ones. */
#include "bpf-agent/runtimes/go/labels.h"
#include "bpf-agent/runtimes/go/program.h"
#include "bpf-agent/runtimes/runtime.h"
#include "common/base/intern.h"

extern const struct bytes go_bpf;

static enum runtime_verdict attach(const struct runtime_host *host, struct process *process,
                                   void **state, struct err *err)
{
    struct binary *executable = process_executable(process);
    if (!executable || !executable->code.go)
        return RUNTIME_NOT_MINE;
    uint64_t start, end;
    go_table_span(executable->code.go, &start, &end);
    struct go_offsets offsets;
    if (!go_program_offsets(&executable->elf, start, &offsets, err))
        return RUNTIME_UNSUPPORTED;
    return runtime_capture(host, process, INTERN_KEY(offsets)) ? RUNTIME_ATTACHED : RUNTIME_NOT_YET;
}

static void begin(void *state, struct trace *trace, const struct raw_sample *sample,
                  struct bytes payload)
{
    if (!payload.size)
        return;
    struct go_labels labels;
    go_labels_read(payload, &labels);
    trace_span(trace, labels.trace_id, labels.span_id);
    for (size_t i = 0; i < labels.count; i++)
        trace_label(trace, labels.items[i].name, labels.items[i].value);
}

const struct runtime go_runtime = {
    .name = "go",
    .last = true, /* An interpreter that the program embeds has more to show. */
    .labels_only = true,
    .bpf = &go_bpf,
    .attach = attach,
    .begin = begin,
};
