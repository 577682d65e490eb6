#include "bpf-agent/runtimes/hotspot/memory.h"

void hotspot_memory_begin(struct hotspot_memory *memory)
{
    memory->failed = false;
    memory->filled_count = 0;
}

static const uint8_t *line_at(struct hotspot_memory *memory, uint64_t address)
{
    if (memory->failed)
        return NULL;
    for (size_t i = 0; i < MIN(memory->filled_count, HOTSPOT_LINE_COUNT); i++)
        if (memory->addresses[i] == address)
            return memory->lines[i];
    size_t oldest = memory->filled_count++ % HOTSPOT_LINE_COUNT;
    memory->addresses[oldest] = address;
    memory->failed =
        !memory->allowed_reads ||
        !memory->read(memory->data, address, memory->lines[oldest], HOTSPOT_LINE_BYTES);
    memory->allowed_reads -= memory->allowed_reads > 0;
    return memory->failed ? NULL : memory->lines[oldest];
}

void hotspot_copy(struct hotspot_memory *memory, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t within = (address + done) % HOTSPOT_LINE_BYTES;
        const uint8_t *line = line_at(memory, address + done - within);
        if (!line) {
            memset(out, 0, size);
            return;
        }
        size_t piece = MIN(size - done, HOTSPOT_LINE_BYTES - within);
        memcpy((uint8_t *)out + done, line + within, piece);
        done += piece;
    }
}

uint64_t hotspot_number(struct hotspot_memory *memory, uint64_t address, size_t size)
{
    uint64_t value = 0;
    hotspot_copy(memory, address, &value, MIN(size, sizeof value));
    return value;
}

struct bytes hotspot_text(struct hotspot_memory *memory, uint64_t address, uint8_t *space,
                          size_t space_bytes)
{
    size_t size = 0;
    while (size < space_bytes && (space[size] = hotspot_number(memory, address + size, 1)))
        size++;
    return (struct bytes){space, memory->failed ? 0 : size};
}
