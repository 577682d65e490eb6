/* interpreter.h: what a file that holds CPython says about itself. It reads no process, and needs
 * only the symbols that CPython exports. */
#pragma once

#include "bpf-agent/runtimes/cpython/capture.h"
#include "bpf-agent/unwind/frame_table.h"

#define CPYTHON_MAX_LOOP_PARTS 4

/* Its addresses are the file's. */
struct cpython_interpreter {
    unsigned minor;
    struct cpython_layout layout;
    uint64_t runtime; /* _PyRuntime */
    /* _PyEval_EvalFrameDefault, and the parts of it that a compiler has moved away. */
    struct {
        uint64_t start;
        uint64_t size_bytes;
    } loop[CPYTHON_MAX_LOOP_PARTS];
};

/* ERR_NOT_FOUND if it is not CPython. ERR_UNIMPLEMENTED for a version or a build that is not
 * known. */
bool cpython_interpreter_read(const struct elf_file *file, const struct frame_table *eh_frame,
                              struct cpython_interpreter *out, struct err *err) MUST_USE;
