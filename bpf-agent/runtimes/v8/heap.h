/* heap.h: reads V8's objects from a process that goes on running.
 *
 * Small reads are kept until v8_heap_forget(), so a text is read from the very bytes that its print
 * was checked on. */
#pragma once

#include "bpf-agent/runtimes/v8/capture.h"
#include "common/base/bytes.h"

#define V8_BLOCK_BYTES 512
#define V8_BLOCKS 32
/* What a read costs besides its bytes, in the same unit. */
#define V8_READ_COST 2048

struct v8_heap {
    const struct v8_shapes *shapes;
    bool (*read)(void *data, uint64_t address, void *out, size_t size);
    void *data;
    int64_t *credit; /* Reads take from it, and fail when it has run out. */

    size_t block_count;
    uint64_t block_addresses[V8_BLOCKS];
    uint8_t blocks[V8_BLOCKS][V8_BLOCK_BYTES];
};

static inline void v8_heap_forget(struct v8_heap *heap)
{
    heap->block_count = 0;
}

bool v8_read(struct v8_heap *heap, uint64_t address, void *out, size_t size) MUST_USE;

/* For many bytes. They are not kept. */
bool v8_read_afresh(struct v8_heap *heap, uint64_t address, void *out, size_t size) MUST_USE;

/* Characters, of Latin-1 or else of UTF-16 in the machine's order. False stops the reading. */
typedef bool v8_take_characters(void *data, struct bytes characters, bool one_byte);

/* Passes on the characters [from, to) of a string in any of its forms, piece by piece. */
bool v8_string_each(struct v8_heap *heap, uint64_t string, uint32_t from, uint32_t to,
                    v8_take_characters *take, void *data) MUST_USE;

/* A string as UTF-8 in `space`, cut to fit. What is not a string is empty. */
bool v8_string_text(struct v8_heap *heap, uint64_t string, uint8_t *space, size_t space_bytes,
                    struct bytes *out) MUST_USE;

/* The map that all streams begin with, found from any live object. 0 if that fails. */
uint64_t v8_find_stream_map(struct v8_heap *heap, uint64_t object);

#include "bpf-agent/runtimes/v8/print.h"
