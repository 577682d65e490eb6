/* library.h: what the file that holds V8 says about it: `node` itself, or libnode. */
#pragma once

#include "bpf-agent/runtimes/v8/capture.h"
#include "bpf-agent/unwind/frame_table.h"

#define V8_MAX_BYTECODES 256

struct v8_library {
    struct v8_shapes shapes;
    uint64_t builtins_start; /* Addresses in the file. */
    uint64_t builtins_end;
    uint8_t bytecode_sizes[3 * V8_MAX_BYTECODES];
    size_t bytecode_sizes_bytes; /* 0 if they were not found. */
};

/* Fails with ERR_NOT_FOUND if the file has no V8, and with ERR_UNIMPLEMENTED if it has one that
 * cannot be read. It needs only the dynamic symbols, so the file may be stripped. */
bool v8_library_read(const struct frame_table *eh_frame, struct v8_library *out, struct err *err)
    MUST_USE;
