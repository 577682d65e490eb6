#include "common/base/buffer.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/vec.h"

#define SMALLEST_BYTES ((size_t)64)

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t wanted = extra > SIZE_MAX - buffer->size ? SIZE_MAX : buffer->size + extra;
    if (!buffer->failed &&
        vec_grow(buffer->arena, &buffer->data, &buffer->capacity, MAX(wanted, SMALLEST_BYTES), 1))
        return true;
    buffer->failed = true;
    return false;
}

void buffer_u32(struct buffer *buffer, uint32_t value)
{
    value = htole32(value);
    buffer_append(buffer, (struct bytes){(const uint8_t *)&value, sizeof value});
}

void buffer_u64(struct buffer *buffer, uint64_t value)
{
    value = htole64(value);
    buffer_append(buffer, (struct bytes){(const uint8_t *)&value, sizeof value});
}

void buffer_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, bytes_of(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    size_t wanted = SMALLEST_BYTES;
    while (buffer_reserve(buffer, wanted)) {
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf((char *)buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        if (size >= 0 && (size_t)size < room) {
            buffer->size += (size_t)size;
            return;
        }
        wanted = size < 0 ? SIZE_MAX : (size_t)size + 1;
    }
}

bool buffer_finish(const struct buffer *buffer, struct bytes *out, struct err *err)
{
    if (buffer->failed)
        return arena_error(buffer->arena, err);
    *out = buffer_bytes(buffer);
    return true;
}
