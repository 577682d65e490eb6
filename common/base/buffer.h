/* buffer.h: bytes appended in an arena. A refused allocation drops the append and is
 * remembered, so a writer checks once, with buffer_finish(). Start with {.arena = arena}. */
#pragma once

#include "common/base/arena.h"

#define VARINT_MAX_BYTES 10

struct buffer {
    struct arena *arena;
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

bool buffer_grow(struct buffer *buffer, size_t extra);

/* Makes room for `extra` bytes at data + size, for a caller that writes them itself. */
static inline bool buffer_reserve(struct buffer *buffer, size_t extra)
{
    return LIKELY(buffer->capacity - buffer->size >= extra) || buffer_grow(buffer, extra);
}

static inline void buffer_append(struct buffer *buffer, struct bytes b)
{
    if (b.size && buffer_reserve(buffer, b.size)) {
        memcpy(buffer->data + buffer->size, b.data, b.size);
        buffer->size += b.size;
    }
}

static inline void buffer_byte(struct buffer *buffer, uint8_t byte)
{
    if (buffer_reserve(buffer, 1))
        buffer->data[buffer->size++] = byte;
}

/* LEB128, as in protobuf. Writes at most VARINT_MAX_BYTES and returns the end. */
static inline uint8_t *varint_put(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline void buffer_varint(struct buffer *buffer, uint64_t value)
{
    if (buffer_reserve(buffer, VARINT_MAX_BYTES))
        buffer->size = (size_t)(varint_put(buffer->data + buffer->size, value) - buffer->data);
}

static inline uint64_t zigzag_encode(int64_t value)
{
    return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

static inline void buffer_zigzag(struct buffer *buffer, int64_t value)
{
    buffer_varint(buffer, zigzag_encode(value));
}

/* A varint size, then the bytes. */
static inline void buffer_sized(struct buffer *buffer, struct bytes b)
{
    buffer_varint(buffer, b.size);
    buffer_append(buffer, b);
}

/* Little-endian. */
void buffer_u32(struct buffer *buffer, uint32_t value);
void buffer_u64(struct buffer *buffer, uint64_t value);

void buffer_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

/* Gives what was written, or the arena's error if any append failed. */
bool buffer_finish(const struct buffer *buffer, struct bytes *out, struct err *err) MUST_USE;
