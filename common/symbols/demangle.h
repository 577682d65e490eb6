/* demangle.h: C++ and Rust names as people write them. */
#pragma once

#include "common/base/arena.h"
#include "common/symbols/frame.h"

/* Sets frame->function and frame->system_name, in `arena`, from a symbol's untrusted name, which
 * is not empty. C++ loses its parameters, Rust its hash, and every name its version ("@GLIBC_2.2")
 * and the suffixes that compilers give to a function's pieces and copies (".cold", ".isra.0"), so
 * that a function has one name in every build. False when the arena refuses. */
bool demangle_symbol(struct arena *arena, struct bytes symbol, struct named_frame *frame) MUST_USE;

/* A copy that is fit for a frame: cut to length, with '?' for each NUL and invalid byte. */
bool demangle_copy_text(struct arena *arena, struct bytes text, struct bytes *out) MUST_USE;
