/* memory.h: reads a running VM. Neighbouring fields cost one system call together, and a failure
 * is remembered, so a structure is read whole and checked once:
 *
 *     hotspot_memory_begin(memory);
 *     uint64_t name = hotspot_word(memory, hotspot_word(memory, pool + 24) + 24);
 *     if (memory->failed)
 *         return false;
 */
#pragma once

#include "common/base/bytes.h"

#define HOTSPOT_LINE_BYTES 512
#define HOTSPOT_LINE_COUNT 16

struct hotspot_memory {
    bool (*read)(void *data, uint64_t address, void *out, size_t size);
    void *data;
    size_t allowed_reads; /* The owner tops it up. A process cannot make the agent read more. */
    bool failed;

    size_t filled_count;
    uint64_t addresses[HOTSPOT_LINE_COUNT];
    uint8_t lines[HOTSPOT_LINE_COUNT][HOTSPOT_LINE_BYTES];
};

/* Forgets the failure, and all that has been read. */
void hotspot_memory_begin(struct hotspot_memory *memory);

/* After a failure, these give zeros. */
void hotspot_copy(struct hotspot_memory *memory, uint64_t address, void *out, size_t size);
/* Unsigned, and of at most 8 bytes. */
uint64_t hotspot_number(struct hotspot_memory *memory, uint64_t address, size_t size);
/* Up to its NUL, and cut to the space. */
struct bytes hotspot_text(struct hotspot_memory *memory, uint64_t address, uint8_t *space,
                          size_t space_bytes);

static inline uint64_t hotspot_word(struct hotspot_memory *memory, uint64_t address)
{
    return hotspot_number(memory, address, 8);
}

static inline int32_t hotspot_int(struct hotspot_memory *memory, uint64_t address)
{
    return (int32_t)hotspot_number(memory, address, 4);
}
