/* runtime.h: the one interface for language runtimes, and for other sources of samples.
 *
 * A folder runtimes/NAME/ defines `const struct runtime NAME_runtime`, and the build finds it.
 * A file FILE.bpf.c in it is compiled for BPF and becomes `const struct bytes FILE_bpf`; see
 * bpf/runtime.bpf.h. Nothing outside the folder changes.
 *
 *     first sample of a process   attach()    recognise it, learn its layout, runtime_capture()
 *     each later sample, in BPF   capture     copy what will have changed soon into the payload
 *     each sample, some ms later  begin()     read the payload; add labels and a span
 *                                 step()      for each frame, leaf first: name it and step over it,
 *                                             or put interpreted frames before a native one
 *                                 end()
 *     exit or exec                detach()
 *
 * All of it runs on the sampling thread, and must not block. The process goes on running, and may
 * lie: bound every length and walk, and check what process_read() gives. */
#pragma once

#include "bpf-agent/process.h"
#include "bpf-agent/unwind/walk.h"
#include "common/base/flags.h"

struct bpf_object;
struct runtimes;
struct trace;

enum runtime_verdict {
    RUNTIME_NOT_MINE, /* Asked again when the process has mapped another file. */
    RUNTIME_NOT_YET,  /* Asked again soon, then ever less often, down to every 5 seconds. */
    RUNTIME_ATTACHED,
    RUNTIME_UNSUPPORTED, /* `err` says why. It is logged once, and counted. */
};

enum runtime_step {
    STEP_PASS,   /* Not its frame, though it may have pushed frames that this one called. */
    STEP_HIDE,   /* The same, and the native frame is stepped over without being shown. */
    STEP_NAMED,  /* It pushed this frame's names. The agent finds the caller. */
    STEP_WALKED, /* It pushed the frame, if it is to be shown, and set *result. */
};

/* What attach() is given. It and the process stay valid until detach() has returned. */
struct runtime_host {
    void *config;          /* The runtime's flags, parsed. */
    struct budget *budget; /* For its arenas and caches. */
    struct runtimes *runtimes;
    uint32_t slot;
};

/* Every function is optional. */
struct runtime {
    const char *name; /* "cpython": for --runtimes, logs and metrics. */
    /* Asked after the others, for a fallback such as perf maps. */
    bool last;
    /* It adds labels to native frames. The executable is then the program, not its interpreter. */
    bool labels_only;

    const struct flag *flags; /* They join the agent's own. */
    size_t flag_count;
    size_t config_size;

    const struct bytes *bpf; /* Or NULL. */

    /* For a source of samples: whether its flags switch it on. Its object is then loaded, and
     * every runtime's programs for raw tracepoints are too. */
    bool (*is_source)(const void *config);
    /* Between opening the object and loading it, to set its constants. */
    bool (*configure)(const void *config, struct bpf_object *object, struct err *err);
    /* After loading, while the agent still has its privileges. Programs of a source whose section
     * names a tracepoint are attached for it. */
    bool (*start)(const void *config, struct bpf_object *object, struct err *err);

    enum runtime_verdict (*attach)(const struct runtime_host *host, struct process *process,
                                   void **state, struct err *err);
    void (*detach)(void *state);

    /* `payload` is empty unless this runtime's BPF program wrote it. It is aligned to 8 bytes,
     * and lasts until end() has returned. */
    void (*begin)(void *state, struct trace *trace, const struct raw_sample *sample,
                  struct bytes payload);
    /* `mapping` holds walk_address(), and may be NULL. For STEP_WALKED, it moves the walk to the
     * caller and sets *result to WALK_STEPPED, or to why it cannot. */
    enum runtime_step (*step)(void *state, struct trace *trace, struct walk *walk,
                              struct mapping *mapping, enum walk_result *result);
    /* A step has failed. If it knows of a caller further up, it pushes a mark for the gap, moves
     * the walk there and returns true. */
    bool (*resume)(void *state, struct trace *trace, struct walk *walk);
    /* May push frames that were left over, and change how the walk ended. */
    void (*end)(void *state, struct trace *trace, enum walk_result *result);
};

/* From now on, the runtime's BPF program runs for each sample of the process, and is given a copy
 * of `layout`, which is at most PROCESS_LAYOUT_BYTES. May be called again with another. False if
 * the table is full, or another runtime captures this process: an interpreter has precedence over
 * a runtime that is `last`. In that case RUNTIME_NOT_YET counts as RUNTIME_UNSUPPORTED. */
bool runtime_capture(const struct runtime_host *host, struct process *process, struct bytes layout);

/* The texts are copied, and may be any bytes. */
struct runtime_frame {
    struct bytes function; /* Not empty. */
    struct bytes file;
    uint32_t line;
    uint32_t start_line;
    const char *kind; /* OpenTelemetry's frame type: "cpython", "jvm", "v8js". */
    bool inlined;     /* Into the frame that is pushed next. */
};

/* Adds the caller of what has been pushed so far. False once the stack is too deep or memory is
 * short; the agent then cuts the stack or counts the sample as lost. */
bool trace_push(struct trace *trace, const struct runtime_frame *frame);

/* Shows a frame as the agent would, for native code that only the runtime can step over. */
void trace_push_native(struct trace *trace, struct mapping *mapping, uint64_t address);

/* To look ahead: moves a walk of the runtime's own from a native frame to its caller. */
enum walk_result trace_skip(struct trace *trace, struct walk *walk);

#define TRACE_MAX_LABELS 16

/* A label of this sample. The texts are copied. */
void trace_label(struct trace *trace, struct bytes name, struct bytes value);

/* `trace_id` may be NULL. */
void trace_span(struct trace *trace, const uint8_t trace_id[16], const uint8_t span_id[8]);
