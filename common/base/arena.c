#include "common/base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Small allocations share blocks. A large one has a block of its own, so that it can be
 * grown in place and given back early. */
#define LARGE_BYTES (8 * KIB)
#define FIRST_BLOCK_BYTES (8 * KIB)
#define LAST_BLOCK_BYTES (64 * KIB)
#define ALIGNMENT ((size_t)16)

struct arena_block {
    struct arena_block *next;
    struct arena_block *previous;
    size_t size_bytes; /* This header included. */
    _Alignas(ALIGNMENT) uint8_t data[];
};

static _Thread_local long fault_countdown = -1;

long arena_fail_after(long count)
{
    long left = fault_countdown;
    fault_countdown = count;
    return left;
}

struct arena arena_with_limit(size_t limit_bytes)
{
    return arena_with_budget(NULL, limit_bytes);
}

struct arena arena_with_budget(struct budget *budget, size_t limit_bytes)
{
    if (budget)
        limit_bytes = MIN(limit_bytes, budget->limit_bytes);
    return (struct arena){.limit_bytes = MIN(limit_bytes, SIZE_MAX / 4), .budget = budget};
}

struct arena arena_child(struct arena *parent)
{
    return (struct arena){
        .limit_bytes = parent->limit_bytes, .budget = parent->budget, .parent = parent};
}

static void *refuse(struct arena *arena, enum err_code why)
{
    for (; arena; arena = arena->parent)
        arena->failure = why;
    return NULL;
}

static bool charge(struct arena *arena, size_t size)
{
    for (const struct arena *a = arena; a; a = a->parent)
        if (a->held_bytes + size > a->limit_bytes)
            return refuse(arena, ERR_LIMIT);
    if (!budget_take(arena->budget, size))
        return refuse(arena, ERR_OVERLOADED);
    for (; arena; arena = arena->parent)
        arena->held_bytes += size;
    return true;
}

static void refund(struct arena *arena, size_t size)
{
    budget_give(arena->budget, size);
    for (; arena; arena = arena->parent)
        arena->held_bytes -= size;
}

/* Makes a block, or enlarges `old`, and points its neighbours at it. */
static void *block_resize(struct arena *arena, struct arena_block *old, size_t data_bytes)
{
    if (data_bytes > arena->limit_bytes)
        return refuse(arena, ERR_LIMIT);
    size_t size = sizeof *old + data_bytes;
    size_t added = size - (old ? old->size_bytes : 0);
    if (!charge(arena, added))
        return NULL;
    bool fresh = !old;
    struct arena_block *block = realloc(old, size);
    if (!block) {
        refund(arena, added);
        return refuse(arena, ERR_OVERLOADED);
    }
    if (fresh)
        *block = (struct arena_block){.next = arena->blocks};
    block->size_bytes = size;
    *(block->previous ? &block->previous->next : &arena->blocks) = block;
    if (block->next)
        block->next->previous = block;
    return block->data;
}

static void block_free(struct arena *arena, struct arena_block *block)
{
    refund(arena, block->size_bytes);
    free(block);
}

void arena_release(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        block_free(arena, block);
    }
    arena->next = NULL;
    arena->room_bytes = 0;
}

static bool fault_is_due(void)
{
    return UNLIKELY(fault_countdown >= 0) && fault_countdown-- == 0;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (fault_is_due())
        return refuse(arena, ERR_OVERLOADED);
    if (size >= LARGE_BYTES)
        return block_resize(arena, NULL, size);

    size_t padded = (MAX(size, 1) + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
    if (padded > arena->room_bytes) {
        size_t block_bytes = MIN(MAX(arena->held_bytes / 4, FIRST_BLOCK_BYTES), LAST_BLOCK_BYTES);
        uint8_t *data = block_resize(arena, NULL, block_bytes);
        if (!data)
            return NULL;
        ASAN_POISON_MEMORY_REGION(data, block_bytes);
        arena->next = data;
        arena->room_bytes = block_bytes;
    }
    void *memory = arena->next;
    arena->next += padded;
    arena->room_bytes -= padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return refuse(arena, ERR_LIMIT);
    void *memory = arena_alloc(arena, total);
    return memory ? memset(memory, 0, total) : NULL;
}

void *arena_grow(struct arena *arena, void *old, size_t old_size, size_t new_size)
{
    if (old && new_size <= old_size)
        return old;
    if (old && old_size >= LARGE_BYTES) {
        if (fault_is_due())
            return refuse(arena, ERR_OVERLOADED);
        return block_resize(arena, CONTAINER_OF(old, struct arena_block, data), new_size);
    }
    void *memory = arena_alloc(arena, new_size);
    return memory && old ? memcpy(memory, old, old_size) : memory;
}

void arena_discard(struct arena *arena, void *memory, size_t size)
{
    if (!memory || size < LARGE_BYTES)
        return;
    struct arena_block *block = CONTAINER_OF(memory, struct arena_block, data);
    *(block->previous ? &block->previous->next : &arena->blocks) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    block_free(arena, block);
}

char *arena_string(struct arena *arena, struct bytes from)
{
    char *copy = arena_alloc(arena, from.size + 1);
    if (!copy)
        return NULL;
    if (from.size)
        memcpy(copy, from.data, from.size);
    copy[from.size] = '\0';
    return copy;
}

bool arena_copy(struct arena *arena, struct bytes from, struct bytes *out)
{
    const char *copy = arena_string(arena, from);
    if (copy)
        *out = (struct bytes){(const uint8_t *)copy, from.size};
    return copy != NULL;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = size < 0 ? refuse(arena, ERR_LIMIT) : arena_alloc(arena, (size_t)size + 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)size + 1, format, arguments);
    va_end(arguments);
    return text;
}

void arena_describe_failure(const struct arena *arena, struct err *err)
{
    if (arena->failure == ERR_OVERLOADED)
        err_format(err, ERR_OVERLOADED,
                   "memory is in use by other work; retry, or raise --memory-limit");
    else
        err_format(err, ERR_LIMIT,
                   "this needs more than the %.1f MiB of memory that it may use; "
                   "raise --memory-limit",
                   (double)arena->limit_bytes / (double)MIB);
}
