/* program.h: where a Go program keeps its goroutines' labels. It reads only what stripping leaves
 * of the file, and no process. */
#pragma once

#include "bpf-agent/runtimes/go/capture.h"
#include "common/symbols/elf_file.h"

/* `code_start` is the address of its first Go function. ERR_UNIMPLEMENTED for a version or a build
 * that is not known. */
bool go_program_offsets(const struct elf_file *file, uint64_t code_start, struct go_offsets *out,
                        struct err *err) MUST_USE;
