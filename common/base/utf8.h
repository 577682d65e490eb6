/* utf8.h: characters, one at a time. bytes_utf8_prefix() says how much of a text is valid. */
#pragma once

#include "common/base/buffer.h"

#define UTF8_MAX_BYTES 4

/* Whether the byte is not the first of its character. */
static inline bool utf8_is_continuation(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Takes the first character off valid text, which is not empty. */
static inline uint32_t utf8_take(struct bytes *text)
{
    uint8_t lead = text->data[0];
    size_t size = 1 + (size_t)(lead >= 0xc0) + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    uint32_t character = size == 1 ? lead : lead & (0x7fU >> size);
    for (size_t i = 1; i < MIN(size, text->size); i++)
        character = character << 6 | (text->data[i] & 0x3fU);
    *text = bytes_slice(*text, size, text->size);
    return character;
}

/* Writes at most UTF8_MAX_BYTES and returns the end. What is no character becomes U+FFFD. */
static inline uint8_t *utf8_put(uint8_t *out, uint32_t character)
{
    if (character > 0x10ffff || (character >= 0xd800 && character < 0xe000))
        character = 0xfffd;
    if (character < 0x80) {
        *out++ = (uint8_t)character;
        return out;
    }
    unsigned following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (uint8_t)(0xff80 >> following | character >> (6 * following));
    while (following--)
        *out++ = (uint8_t)(0x80 | (character >> (6 * following) & 0x3f));
    return out;
}

static inline void utf8_append(struct buffer *out, uint32_t character)
{
    uint8_t text[UTF8_MAX_BYTES];
    buffer_append(out, (struct bytes){text, (size_t)(utf8_put(text, character) - text)});
}
