/* wire.h: protobuf's wire format, read in place and written to a buffer.
 *
 *     struct wire wire = wire_of(message);
 *     for (struct wire_field field; wire_next(&wire, &field);)
 *         if (field.tag == WIRE_TAG(1, WIRE_VARINT))
 *             id = field.value;
 *     if (wire.failed)
 *         return err_set(err, ERR_INVALID, "the message is cut short or damaged");
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/reader.h"

/* Groups, types 3 and 4, count as damage. */
enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

/* A field's number and type in one constant, for `case` labels. */
#define WIRE_TAG(number, type) ((uint32_t)(number) << 3 | (uint32_t)(type))

struct wire_field {
    uint32_t tag;
    uint32_t number;
    enum wire_type type;
    uint64_t value;     /* 0 for WIRE_BYTES. */
    struct bytes bytes; /* The payload as it was sent, whatever the type. */
};

struct wire {
    struct reader reader;
    bool failed; /* The bytes were cut short or malformed. */
};

static inline struct wire wire_of(struct bytes message)
{
    return (struct wire){reader_of(message), false};
}

static inline bool wire_fail(struct wire *wire)
{
    wire->failed = true;
    return false;
}

/* False at the end of the message, and on damage, which also sets wire->failed. */
__attribute__((always_inline)) static inline bool wire_next(struct wire *wire,
                                                            struct wire_field *field)
{
    struct reader *r = &wire->reader;
    if (r->at == r->end)
        return false;
    uint64_t tag;
    if (UNLIKELY(!reader_varint(r, &tag) || tag < 8 || tag > UINT32_MAX))
        return wire_fail(wire);
    *field = (struct wire_field){(uint32_t)tag, (uint32_t)(tag >> 3), (enum wire_type)(tag & 7)};
    if (field->type == WIRE_BYTES)
        return LIKELY(reader_sized(r, &field->bytes)) || wire_fail(wire);

    const uint8_t *start = r->at;
    bool whole = false;
    if (LIKELY(field->type == WIRE_VARINT)) {
        whole = reader_varint(r, &field->value);
    } else if (field->type == WIRE_FIXED64) {
        whole = reader_u64(r, &field->value);
    } else if (field->type == WIRE_FIXED32) {
        uint32_t value = 0;
        whole = reader_u32(r, &value);
        field->value = value;
    }
    field->bytes = (struct bytes){start, (size_t)(r->at - start)};
    return LIKELY(whole) || wire_fail(wire);
}

/* One occurrence of a repeated number, packed or not. The caller checks that the field's type is
 * WIRE_BYTES or the number's own.
 *
 *     struct wire list = wire_of(field.bytes);
 *     for (uint64_t value; wire_next_varint(&list, &value);)
 */
static inline bool wire_next_varint(struct wire *list, uint64_t *value)
{
    return list->reader.at != list->reader.end &&
           (LIKELY(reader_varint(&list->reader, value)) || wire_fail(list));
}

static inline bool wire_next_fixed64(struct wire *list, uint64_t *value)
{
    return list->reader.at != list->reader.end &&
           (LIKELY(reader_u64(&list->reader, value)) || wire_fail(list));
}

static inline void wire_put_tag(struct buffer *out, uint32_t number, enum wire_type type)
{
    buffer_varint(out, WIRE_TAG(number, type));
}

/* Leaves out a zero, as proto3 does. A negative int32 or int64 is passed as it is. */
static inline void wire_put_varint(struct buffer *out, uint32_t number, uint64_t value)
{
    if (value) {
        wire_put_tag(out, number, WIRE_VARINT);
        buffer_varint(out, value);
    }
}

/* Leaves out a zero. */
static inline void wire_put_fixed64(struct buffer *out, uint32_t number, uint64_t value)
{
    if (value) {
        wire_put_tag(out, number, WIRE_FIXED64);
        buffer_u64(out, value);
    }
}

/* Writes empty bytes too, as an element of a list needs. */
static inline void wire_put_bytes(struct buffer *out, uint32_t number, struct bytes value)
{
    wire_put_tag(out, number, WIRE_BYTES);
    buffer_sized(out, value);
}

/* Opens a nested message or a packed list. Write its content, then pass the mark to wire_end(). */
static inline size_t wire_begin(struct buffer *out, uint32_t number)
{
    wire_put_tag(out, number, WIRE_BYTES);
    buffer_byte(out, 0);
    return out->size;
}

void wire_end_long(struct buffer *out, size_t mark);

static inline void wire_end(struct buffer *out, size_t mark)
{
    if (LIKELY(out->size - mark < 0x80 && !out->failed))
        out->data[mark - 1] = (uint8_t)(out->size - mark);
    else
        wire_end_long(out, mark);
}
