/* reader.h: a bounds-checked cursor over untrusted bytes. Each call returns false, leaving
 * *out untouched, when the bytes run out or are malformed; the caller knows what was being
 * read, so it words the error. */
#pragma once

#include <endian.h>

#include "common/base/bytes.h"

struct reader {
    const uint8_t *at;
    const uint8_t *end;
};

static inline struct reader reader_of(struct bytes b)
{
    return (struct reader){b.data, b.size ? b.data + b.size : b.data};
}

static inline size_t reader_left(const struct reader *r)
{
    return (size_t)(r->end - r->at);
}

MUST_USE static inline bool reader_take(struct reader *r, uint64_t size, struct bytes *out)
{
    if (size > reader_left(r))
        return false;
    *out = (struct bytes){r->at, size};
    if (size)
        r->at += size;
    return true;
}

MUST_USE static inline bool reader_byte(struct reader *r, uint8_t *out)
{
    if (r->at == r->end)
        return false;
    *out = *r->at++;
    return true;
}

/* Little-endian. */
MUST_USE static inline bool reader_u32(struct reader *r, uint32_t *out)
{
    if (reader_left(r) < sizeof *out)
        return false;
    memcpy(out, r->at, sizeof *out);
    *out = le32toh(*out);
    r->at += sizeof *out;
    return true;
}

MUST_USE static inline bool reader_u64(struct reader *r, uint64_t *out)
{
    if (reader_left(r) < sizeof *out)
        return false;
    memcpy(out, r->at, sizeof *out);
    *out = le64toh(*out);
    r->at += sizeof *out;
    return true;
}

/* LEB128 of at most 64 bits. */
MUST_USE static inline bool reader_varint(struct reader *r, uint64_t *out)
{
    if (LIKELY(r->at != r->end && *r->at < 0x80)) {
        *out = *r->at++;
        return true;
    }
    uint64_t value = 0;
    const uint8_t *at = r->at;
    for (unsigned shift = 0; shift < 64 && at != r->end; shift += 7) {
        uint8_t byte = *at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            if (shift == 63 && byte > 1)
                return false;
            r->at = at;
            *out = value;
            return true;
        }
    }
    return false;
}

/* A varint that must be below `bound`, which is at most 2^32. */
MUST_USE static inline bool reader_index(struct reader *r, uint64_t bound, uint32_t *out)
{
    uint64_t value;
    if (!reader_varint(r, &value) || value >= bound)
        return false;
    *out = (uint32_t)value;
    return true;
}

static inline int64_t zigzag_decode(uint64_t value)
{
    return (int64_t)(value >> 1 ^ -(value & 1));
}

MUST_USE static inline bool reader_zigzag(struct reader *r, int64_t *out)
{
    uint64_t value;
    if (!reader_varint(r, &value))
        return false;
    *out = zigzag_decode(value);
    return true;
}

/* A varint size, then the bytes. */
MUST_USE static inline bool reader_sized(struct reader *r, struct bytes *out)
{
    uint64_t size;
    return reader_varint(r, &size) && reader_take(r, size, out);
}
