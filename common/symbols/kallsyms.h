/* kallsyms.h: the running kernel's functions, from the text of /proc/kallsyms. About 30 bytes for
 * each. Any thread may look up. */
#pragma once

#include "common/base/arena.h"

struct kallsyms;

struct kernel_symbol {
    struct bytes name;
    struct bytes module;   /* Empty in the kernel itself; "bpf" for BPF programs. */
    uint64_t start;        /* Of the function. */
    uint64_t module_start; /* The lowest function of its module, or of the kernel. */
};

/* Reads `fd` to its end. Fails with ERR_DENIED if the kernel hides the addresses from this
 * process, ERR_IO, or the arena's error. */
bool kallsyms_read(struct arena *arena, int fd, struct kallsyms **out, struct err *err) MUST_USE;

/* The kernel gives no sizes, so a function reaches to the next symbol, within reason. */
bool kallsyms_lookup(const struct kallsyms *symbols, uint64_t address, struct kernel_symbol *out);
