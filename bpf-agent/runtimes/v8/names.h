/* names.h: the names, files and lines of what BPF has noted. What is not cached is read from the
 * process, and believed only if its print is still the one from the sample. */
#pragma once

#include "bpf-agent/runtimes/v8/heap.h"
#include "bpf-agent/runtimes/v8/positions.h"
#include "common/base/intern.h"

/* One serves every process. When it is full, it starts afresh. */
struct v8_cache {
    struct arena arena;
    struct intern keys;
    VEC(void *) values;
    bool full;
};

void v8_cache_init(struct v8_cache *cache, struct budget *budget, size_t limit_bytes);
void v8_cache_release(struct v8_cache *cache);

/* Call it between samples. What the functions below return lasts until then. */
void v8_cache_tidy(struct v8_cache *cache);

struct v8_names {
    struct v8_cache *cache;
    struct v8_heap *heap;
    struct bytes bytecode_sizes;
    uint64_t salt; /* Differs between isolates. */
};

struct v8_script {
    struct bytes file;
    struct v8_lines lines;
    bool has_lines;
    uint8_t tries;
    int32_t line_offset;
};

struct v8_function {
    struct bytes name;
    const struct v8_script *script; /* NULL for a builtin. */
    uint64_t print;
    uint32_t start, end;
};

#define V8_MAX_INLINE_DEPTH 32

/* What one frame stands for, innermost first. The last is the frame's own function. */
struct v8_site {
    uint32_t count;
    struct v8_call {
        uint32_t function; /* Among the code's inlined functions, or V8_NOT_INLINED. */
        uint32_t place;
    } calls[];
};

/* Each of these gives NULL if the answer is gone, or memory or credit is short. */
const struct v8_function *v8_function_named(struct v8_names *names, uint64_t shared,
                                            uint64_t print);

/* The inlined function of that index, whose print the caller has from the payload. */
const struct v8_function *v8_function_inlined(struct v8_names *names, const struct v8_code *code,
                                              uint32_t index, uint64_t print);

const struct v8_site *v8_site_in_bytecode(struct v8_names *names,
                                          const struct v8_function *function, uint64_t bytecode,
                                          int64_t offset);

/* `address` is in the code. With `is_call`, it is the last byte of a call. */
const struct v8_site *v8_site_in_code(struct v8_names *names, const struct v8_function *function,
                                      const struct v8_code *code, uint64_t address, bool is_call);

/* 0 if it is unknown, or the place is not in the function. */
uint32_t v8_function_line(const struct v8_function *function, uint32_t place);
