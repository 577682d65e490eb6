/* objects.h: the strings and line tables of code objects, read from processes and remembered.
 * One is given out only if it still holds what it held when the sample was taken. */
#pragma once

#include "bpf-agent/runtimes/cpython/capture.h"
#include "common/base/intern.h"

/* Of a longer string, the end is kept. A longer table is not read. */
#define CPYTHON_MAX_TEXT_BYTES 1024
#define CPYTHON_MAX_TABLE_BYTES (256 * KIB)

/* Start with {.arena}. All processes share it. */
struct cpython_objects {
    struct arena arena;
    struct intern keys;
    VEC(struct bytes) values;
};

/* One process. */
struct cpython_memory {
    uint64_t serial; /* No other has it. */
    const struct cpython_layout *layout;
    /* The interpreter's own file. Objects in it are never freed, and need no check. */
    uint64_t image_start;
    uint64_t image_bytes;
    bool (*read)(void *data, uint64_t address, void *out, size_t size);
    void *data;
};

/* A name or file in UTF-8, or a line table. It lasts until the next of the two calls below. False
 * if it has been freed, the process has ended, or memory is short. */
bool cpython_objects_find(struct cpython_objects *objects, const struct cpython_memory *memory,
                          const struct cpython_frame *frame, enum cpython_part part,
                          struct bytes *out) MUST_USE;

/* Forgets everything if it is nearly full. */
void cpython_objects_make_room(struct cpython_objects *objects);

/* It can be used again. */
void cpython_objects_release(struct cpython_objects *objects);
