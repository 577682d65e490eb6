#include "common/formats/jfr_chunk.h"

#include <inttypes.h>

#include "common/base/utf8.h"
#include "common/formats/jfr.h"
#include "common/formats/text_file.h"

#define HEADER_BYTES 68

/* The first byte of a string. */
enum {
    STRING_NULL,
    STRING_EMPTY,
    STRING_KEY,
    STRING_UTF8,
    STRING_UTF16, /* Each code unit a varint. */
    STRING_LATIN1,
};

static uint64_t big_endian(struct bytes header, size_t offset, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | header.data[offset + i];
    return value;
}

bool jfr_take_chunk(struct jfr_chunk *chunk, struct bytes *rest)
{
    struct err *err = chunk->r->err;
    if (!bytes_has_prefix(*rest, JFR_MAGIC))
        return err_set(err, ERR_INVALID, "it does not start as JFR does; check the format");
    if (rest->size < HEADER_BYTES)
        return err_set(err, ERR_INVALID, "its header is cut short");
    uint64_t major = big_endian(*rest, 4, 2);
    if (major != 1 && major != 2)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "it is of JFR version %" PRIu64 ".%" PRIu64 "; versions 1 and 2 are read",
                       major, big_endian(*rest, 6, 2));
    uint64_t size = big_endian(*rest, 8, 8);
    uint64_t metadata = big_endian(*rest, 24, 8);
    if (size > rest->size || size > UINT32_MAX || metadata < HEADER_BYTES || metadata >= size)
        return err_set(err, ERR_INVALID,
                       "it is cut short or unfinished (%zu bytes of a stated %" PRIu64
                       "); stop or dump the recording first",
                       rest->size, size);
    uint64_t start_ns = big_endian(*rest, 32, 8);
    uint64_t duration_ns = big_endian(*rest, 40, 8);
    chunk->ticks_per_second = big_endian(*rest, 56, 8);
    if (start_ns > INT64_MAX || !chunk->ticks_per_second)
        return err_set(err, ERR_INVALID, "its clock is out of range");
    chunk->start_ns = (int64_t)start_ns;
    chunk->duration_ns = duration_ns <= INT64_MAX - start_ns ? (int64_t)duration_ns : 0;
    chunk->metadata_offset = metadata;
    chunk->bytes = bytes_slice(*rest, 0, size);
    *rest = bytes_slice(*rest, size, rest->size);
    return true;
}

struct reader jfr_events(const struct jfr_chunk *chunk)
{
    return jfr_reader_at(chunk, HEADER_BYTES);
}

bool jfr_take_event(struct jfr_chunk *chunk, struct reader *events, uint64_t *class_id,
                    struct reader *fields)
{
    *fields = *events;
    uint64_t size;
    if (!jfr_varint(fields, &size) || !jfr_varint(fields, class_id) || size > reader_left(events) ||
        size < (size_t)(fields->at - events->at))
        return jfr_damaged(chunk, events, "an event");
    fields->end = events->at += size;
    return true;
}

static inline bool skip_varints(struct reader *from, uint64_t count)
{
    const uint64_t low_bits = UINT64_C(0x0101010101010101);
    while (count) {
        /* All that end within the next eight bytes at once. None of those has a ninth byte. */
        struct reader ahead = *from;
        uint64_t word;
        uint64_t ends = count >= 8 && reader_u64(&ahead, &word) ? ~word >> 7 & low_bits : 0;
        if (ends) {
            count -= ends * low_bits >> 56;
            from->at += 8 - __builtin_clzll(ends) / 8;
        } else if (jfr_varint(from, &word)) {
            count--;
        } else {
            return false;
        }
    }
    return true;
}

static bool skip_string(struct reader *from)
{
    uint8_t encoding;
    uint64_t size;
    struct bytes ignored;
    if (!reader_byte(from, &encoding) || encoding > STRING_LATIN1)
        return false;
    if (encoding < STRING_KEY)
        return true;
    if (!jfr_varint(from, &size))
        return false;
    return encoding == STRING_KEY || (encoding == STRING_UTF16 ? skip_varints(from, size)
                                                               : reader_take(from, size, &ignored));
}

static bool skip_field(struct jfr_chunk *chunk, const struct jfr_field *field, struct reader *from,
                       unsigned depth);

static bool skip_value(struct jfr_chunk *chunk, const struct jfr_class *class,
                       enum jfr_encoding encoding, struct reader *from, unsigned depth)
{
    static const uint8_t sizes[] = {[JFR_BYTE] = 1, [JFR_FLOAT] = 4, [JFR_DOUBLE] = 8};
    struct bytes ignored;
    if (encoding != JFR_RECORD)
        return (encoding == JFR_VARINT   ? skip_varints(from, 1)
                : encoding == JFR_STRING ? skip_string(from)
                                         : reader_take(from, sizes[encoding], &ignored)) ||
               jfr_damaged(chunk, from, "a value");
    if (!class)
        return err_set(chunk->r->err, ERR_INVALID, "a field's class is not in the metadata");
    if (depth == JFR_MAX_NESTING)
        return err_set(chunk->r->err, ERR_LIMIT, "values are nested more than %d deep",
                       JFR_MAX_NESTING);
    /* A record without fields takes no bytes, so the input's size does not bound this. */
    if (!reading_spend(chunk->r, 1))
        return false;
    VEC_EACH(field, &class->fields)
        if (!skip_field(chunk, field, from, depth + 1))
            return false;
    return true;
}

static bool skip_field(struct jfr_chunk *chunk, const struct jfr_field *field, struct reader *from,
                       unsigned depth)
{
    uint64_t count = 1;
    if (field->is_array && (!jfr_varint(from, &count) || count > reader_left(from)))
        return jfr_damaged(chunk, from, "an array");
    /* Stack traces, which are most of a file. */
    if (field->encoding == JFR_RECORD && field->class && field->class->all_varints)
        return skip_varints(from, count * field->class->fields.count) ||
               jfr_damaged(chunk, from, "a value");
    for (; count; count--)
        if (!skip_value(chunk, field->class, field->encoding, from, depth))
            return false;
    return true;
}

bool jfr_read_record(struct jfr_chunk *chunk, const struct jfr_class *class, struct reader *from,
                     struct jfr_record *out)
{
    const uint8_t *start = from->at;
    VEC_EACH(field, &class->fields) {
        uint64_t *slot = &out->slots[field->slot];
        if (LIKELY(field->encoding == JFR_VARINT && !field->is_array)) {
            if (!jfr_varint(from, slot))
                return jfr_damaged(chunk, from, "a value");
            continue;
        }
        bool in_place = field->is_array || field->encoding == JFR_STRING;
        *slot = in_place ? (uint64_t)(from->at - chunk->bytes.data) : 0;
        if (!skip_field(chunk, field, from, 0))
            return false;
    }
    /* A constant is read again for each record that refers to it. */
    return reading_spend(chunk->r, 1 + (size_t)(from->at - start) / 4);
}

static bool index_pool(struct jfr_chunk *chunk, const struct jfr_class *class, uint64_t count,
                       struct reader *from)
{
    if (count > reader_left(from))
        return jfr_damaged(chunk, from, "a constant pool");
    if (class->keeps_pool && !jfr_map_reserve(chunk->scratch, &chunk->constants, MIN(count, 65536)))
        return jfr_no_memory(chunk);
    for (uint64_t key; count; count--) {
        if (!jfr_varint(from, &key))
            return jfr_damaged(chunk, from, "a constant pool");
        uint32_t offset = (uint32_t)(from->at - chunk->bytes.data);
        if (class->keeps_pool &&
            !jfr_map_add(chunk->scratch, &chunk->constants, class->number, key, offset))
            return jfr_no_memory(chunk);
        if (!skip_value(chunk, class, class->encoding, from, 0))
            return false;
    }
    return true;
}

bool jfr_index_pools(struct jfr_chunk *chunk, struct reader *checkpoint)
{
    /* Its time, its duration, the distance to the previous one, and why it was written. */
    uint8_t reason;
    uint64_t pools;
    if (!skip_varints(checkpoint, 3) || !reader_byte(checkpoint, &reason) ||
        !jfr_varint(checkpoint, &pools))
        return jfr_damaged(chunk, checkpoint, "a checkpoint");
    for (uint64_t class_id, count; pools; pools--) {
        if (!jfr_varint(checkpoint, &class_id) || !jfr_varint(checkpoint, &count))
            return jfr_damaged(chunk, checkpoint, "a checkpoint");
        const struct jfr_class *class = jfr_class_of(chunk, class_id);
        if (!class && count) {
            chunk->has_unread_pools |= pools > 1;
            return true;
        }
        if (class && !index_pool(chunk, class, count, checkpoint))
            return false;
    }
    return true;
}

/* *offset is 0 for null. */
static bool find_constant(struct jfr_chunk *chunk, const struct jfr_class *class, uint64_t key,
                          uint32_t *offset)
{
    const uint32_t *found = class ? jfr_map_find(&chunk->constants, class->number, key) : NULL;
    *offset = found ? *found : 0;
    return found || !key || !chunk->has_unread_pools ||
           err_set(chunk->r->err, ERR_INVALID,
                   "a constant lies behind a pool whose class is not in the metadata");
}

bool jfr_read_constant(struct jfr_chunk *chunk, const struct jfr_field *field, uint64_t key,
                       struct jfr_record *out)
{
    *out = (struct jfr_record){0};
    uint32_t offset = 0;
    if (field && field->is_key && !find_constant(chunk, field->class, key, &offset))
        return false;
    struct reader from = jfr_reader_at(chunk, offset);
    return !offset || jfr_read_record(chunk, field->class, &from, out);
}

static bool transcode(struct jfr_chunk *chunk, struct reader *from, uint64_t size, bool is_utf16,
                      struct bytes *out)
{
    if (!reading_spend(chunk->r, size))
        return false;
    uint8_t *start = arena_alloc(chunk->scratch, size * 3);
    if (!start)
        return jfr_no_memory(chunk);
    uint8_t *end = start, *previous_at = start;
    uint32_t previous = 0;
    for (uint64_t unit; size; size--) {
        if (!is_utf16)
            unit = *from->at++;
        else if (!jfr_varint(from, &unit))
            return jfr_damaged(chunk, from, "a string");
        if (text_join_surrogates(&previous, (uint16_t)unit))
            end = previous_at;
        else
            previous = (uint16_t)unit;
        previous_at = end;
        end = utf8_put(end, previous);
    }
    *out = (struct bytes){start, (size_t)(end - start)};
    return true;
}

static bool read_string(struct jfr_chunk *chunk, struct reader *from, bool may_refer,
                        struct bytes *out)
{
    *out = (struct bytes){0};
    uint8_t encoding;
    uint64_t size = 0;
    if (!reader_byte(from, &encoding) || encoding > STRING_LATIN1 ||
        (encoding >= STRING_KEY && !jfr_varint(from, &size)) ||
        (encoding == STRING_KEY ? !may_refer : size > reader_left(from)))
        return jfr_damaged(chunk, from, "a string");
    if (encoding > STRING_UTF8)
        return transcode(chunk, from, size, encoding == STRING_UTF16, out);
    if (encoding != STRING_KEY)
        return reader_take(from, size, out);
    uint32_t offset;
    if (!find_constant(chunk, chunk->string_class, size, &offset))
        return false;
    struct reader pooled = jfr_reader_at(chunk, offset);
    return !offset || read_string(chunk, &pooled, false, out);
}

bool jfr_read_string(struct jfr_chunk *chunk, struct reader *from, struct bytes *out)
{
    return read_string(chunk, from, true, out);
}

bool jfr_text(struct jfr_chunk *chunk, const struct jfr_field *field, uint64_t slot,
              struct bytes *out)
{
    *out = (struct bytes){0};
    /* The longest chain is from a class to its symbol to that one's string. */
    for (unsigned depth = 0; field && field->class && !field->is_array && depth < 4; depth++) {
        if (field->class->encoding == JFR_STRING) {
            uint32_t offset = (uint32_t)slot;
            if (field->is_key && !find_constant(chunk, field->class, slot, &offset))
                return false;
            struct reader from = jfr_reader_at(chunk, offset);
            return !offset || jfr_read_string(chunk, &from, out);
        }
        struct jfr_record record;
        if (!jfr_read_constant(chunk, field, slot, &record))
            return false;
        field = jfr_field_of(field->class, SLOT_NAME);
        slot = record.slots[SLOT_NAME];
        if (!slot)
            break;
    }
    return true;
}
