/* bytes.h: a borrowed run of bytes. It is not NUL-terminated and may hold NULs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/base/macros.h"

struct bytes {
    const uint8_t *data; /* May be NULL when size is 0. */
    size_t size;
};

/* A string literal: BYTES in expressions, BYTES_INIT in static tables. */
#define BYTES_INIT(literal)                                \
    {                                                      \
        (const uint8_t *)("" literal), sizeof(literal) - 1 \
    }
#define BYTES(literal) ((struct bytes)BYTES_INIT(literal))

/* The arguments of "%.*s", cut to a length that suits a message. */
#define BYTES_ARG(b) (int)MIN((b).size, (size_t)160), ((b).size ? (const char *)(b).data : "")

/* NULL gives empty bytes. */
static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Byte order; a prefix comes first. */
static inline int bytes_compare(struct bytes a, struct bytes b)
{
    size_t common = MIN(a.size, b.size);
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : COMPARE(a.size, b.size);
}

/* Bytes [from, to), both clamped to the size. */
static inline struct bytes bytes_slice(struct bytes b, size_t from, size_t to)
{
    to = MIN(to, b.size);
    return from < to ? (struct bytes){b.data + from, to - from} : (struct bytes){b.data, 0};
}

static inline bool bytes_has_prefix(struct bytes b, struct bytes prefix)
{
    return bytes_equal(bytes_slice(b, 0, prefix.size), prefix);
}

static inline bool bytes_has_suffix(struct bytes b, struct bytes suffix)
{
    return b.size >= suffix.size &&
           bytes_equal(bytes_slice(b, b.size - suffix.size, b.size), suffix);
}

/* The offset of the first `needle`, or SIZE_MAX. */
size_t bytes_find(struct bytes b, struct bytes needle);

/* Takes what stands before the first `separator` off *rest, and drops the separator.
 * Without a separator it takes everything. */
struct bytes bytes_split(struct bytes *rest, char separator);

/* Without ASCII white space at either end. */
struct bytes bytes_trim(struct bytes b);

/* A decimal integer with an optional sign and nothing else. False on overflow too. */
bool bytes_to_i64(struct bytes b, int64_t *out);

/* Exactly 2 * size hexadecimal digits of either case. */
bool bytes_from_hex(struct bytes hex, uint8_t *out, size_t size);

/* Writes 2 * b.size lower-case digits and a NUL. */
void bytes_to_hex(struct bytes b, char *out);

/* The length of the longest prefix that is valid UTF-8. */
size_t bytes_utf8_prefix(struct bytes b);

static inline bool bytes_is_utf8(struct bytes b)
{
    return bytes_utf8_prefix(b) == b.size;
}
