/* vec.h: a typed array that grows in an arena. Zero is the empty vector, and growing moves
 * the items. Always pass the same arena.
 *
 *     VEC(struct row) rows = {0};
 *     if (!VEC_PUSH(arena, &rows, row))
 *         return arena_error(arena, err);
 */
#pragma once

#include "common/base/arena.h"

#define VEC(type)            \
    struct {                 \
        typeof(type) *items; \
        size_t count;        \
        size_t capacity;     \
    }

/* Makes room for `extra` more items. False when the arena refuses. */
#define VEC_RESERVE(arena, vec, extra)                                        \
    (LIKELY((vec)->capacity - (vec)->count >= (extra)) ||                     \
     vec_grow(arena, &(vec)->items, &(vec)->capacity, (vec)->count + (extra), \
              sizeof(typeof(*(vec)->items))))

#define VEC_PUSH(arena, vec, ...) \
    (VEC_RESERVE(arena, vec, 1) && ((vec)->items[(vec)->count] = (__VA_ARGS__), ++(vec)->count))

/* Declares `item` as a pointer to each item in turn. */
#define VEC_EACH(item, vec) \
    for (__auto_type(item) = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; (item)++)

/* `items` is the address of the vector's pointer. */
bool vec_grow(struct arena *arena, void *items, size_t *capacity, size_t wanted, size_t item_size);
