#include "common/base/vec.h"

bool vec_grow(struct arena *arena, void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    /* Small vectors double. Large ones grow in place, and their slack counts against limits. */
    size_t old_size = *capacity * item_size;
    size_t grown = *capacity + (old_size < 256 * KIB ? *capacity : *capacity / 4);
    grown = MAX(MAX(grown, wanted), (size_t)8);
    size_t new_size;
    if (__builtin_mul_overflow(grown, item_size, &new_size))
        new_size = SIZE_MAX;

    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = arena_grow(arena, memory, old_size, new_size);
    if (!memory)
        return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = grown;
    return true;
}
