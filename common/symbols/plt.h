/* plt.h: the stubs through which a binary calls into others, on x86-64 and arm64. They have no
 * symbols, so each is decoded to find the slot that it jumps through, and the relocation that fills
 * the slot says where it leads. */
#pragma once

#include "common/base/vec.h"
#include "common/symbols/elf_file.h"

struct plt_stub {
    uint64_t address;
    uint64_t slot;
    uint64_t resolver; /* For an indirect function of the file itself, its address. Else 0. */
    uint32_t symbol;   /* Else its index in .dynsym, not checked. 0 if unknown. */
    uint32_t size_bytes;
};

struct plt_stubs {
    VEC(struct plt_stub) list;
};

/* What cannot be read is left out. False when the arena refuses. */
bool plt_read(struct arena *arena, const struct elf_file *file, struct plt_stubs *out) MUST_USE;
