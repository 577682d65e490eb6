/* native.h: steps from a frame of compiled code to its caller. It is a function of the sample's
 * registers and bytes and of the binary's tables, and touches no process.
 *
 * It goes by the first of these that knows the address:
 *
 *     Go's table             frame sizes, and frame pointers across stacks
 *     .eh_frame, then .debug_frame
 *     what has no table      PLT stubs, signal returns, entry points and clone()
 *     the frame pointer      only where that provably skips no caller
 */
#pragma once

#include "bpf-agent/unwind/frame_table.h"
#include "common/symbols/go_table.h"

/* One thread at a time may use it. */
struct native_code {
    const struct elf_file *file;
    uint64_t serial;
    struct frame_table eh_frame;
    struct frame_table debug_frame;
    struct go_table *go; /* NULL unless it is a Go program. */
};

/* Borrows `file`. `serial` is not 0, and differs from that of all other code that shares a cache.
 * Fails only when the arena refuses. */
bool native_open(struct arena *arena, const struct elf_file *file, uint64_t serial,
                 struct native_code *out) MUST_USE;

/* Remembers the rules of recent addresses, in about 1 MiB. */
struct native_cache;
struct native_cache *native_cache_new(struct arena *arena) MUST_USE;

/* For one walk. */
struct native_context {
    struct native_cache *cache;                    /* May be NULL. */
    bool (*is_code)(void *data, uint64_t address); /* In the process's own addresses. */
    void *data;
    size_t work; /* Starts at 0. A table cannot make one walk take long. */
};

/* The walk stands in `code`, which is loaded with that bias. */
enum walk_result native_step(struct native_context *context, struct native_code *code,
                             uint64_t bias, struct walk *walk);

/* The walk stands in code that has no file, and is trusted to keep a frame pointer. */
enum walk_result native_step_generated(const struct native_context *context, struct walk *walk);
