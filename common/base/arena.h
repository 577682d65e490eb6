/* arena.h: capped memory that is freed all at once. One thread at a time may use an arena.
 *
 * An allocation returns NULL when it would pass the arena's limit or its budget, and
 * arena_error() then says which:
 *
 *     SCOPED_ARENA struct arena scratch = arena_child(arena);
 *     uint32_t *ranks = ARENA_ARRAY(&scratch, uint32_t, count);
 *     if (!ranks)
 *         return arena_error(&scratch, err);
 *
 * An arena may be moved by assignment for as long as nothing points at it. */
#pragma once

#include "common/base/budget.h"
#include "common/base/bytes.h"
#include "common/base/err.h"

struct arena_block;

struct arena {
    uint8_t *next; /* The free part of the newest shared block. */
    size_t room_bytes;
    struct arena_block *blocks;
    size_t held_bytes; /* Its children's included. */
    size_t limit_bytes;
    struct budget *budget;
    struct arena *parent;
    enum err_code failure; /* Why the latest refused allocation was refused. */
};

#define SCOPED_ARENA __attribute__((cleanup(arena_release)))

struct arena arena_with_limit(size_t limit_bytes);

/* Draws on `budget` too, which may be NULL and outlives the arena. */
struct arena arena_with_budget(struct budget *budget, size_t limit_bytes);

/* Scratch space that counts towards the parent's limit and budget. Release it first. */
struct arena arena_child(struct arena *parent);

/* Frees everything. The arena can be used again. */
void arena_release(struct arena *arena);

/* Aligned to 16 bytes and not zeroed. A size of 0 gives a pointer too. */
void *arena_alloc(struct arena *arena, size_t size) MUST_USE;

/* Zeroed, with the multiplication checked. */
void *arena_array(struct arena *arena, size_t count, size_t size) MUST_USE;
#define ARENA_NEW(arena, type) ((type *)arena_array(arena, 1, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_array(arena, count, sizeof(type)))

/* As realloc, for growing. `old_size` is the size that `old` was allocated with. */
void *arena_grow(struct arena *arena, void *old, size_t old_size, size_t new_size) MUST_USE;

/* Gives a large allocation back early; a small one stays until the release. */
void arena_discard(struct arena *arena, void *memory, size_t size);

/* The copy is followed by a NUL, so out->data also serves as a C string. */
bool arena_copy(struct arena *arena, struct bytes from, struct bytes *out) MUST_USE;
char *arena_string(struct arena *arena, struct bytes from) MUST_USE;
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2) MUST_USE;

void arena_describe_failure(const struct arena *arena, struct err *err);

/* After a refused allocation: ERR_LIMIT if this work alone is too large, ERR_OVERLOADED if
 * others hold the memory. Returns false. */
static inline bool arena_error(const struct arena *arena, struct err *err)
{
    arena_describe_failure(arena, err);
    return false;
}

/* Fault injection: of this thread's next allocations in any arena, `count` succeed and the
 * one after fails. Negative switches it off. Returns what was left of the previous count. */
long arena_fail_after(long count);
