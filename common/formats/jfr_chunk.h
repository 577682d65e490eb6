/* jfr_chunk.h: one chunk of a JFR file, as typed records. Private to the JFR reader.
 *
 *     header     68 bytes, big-endian: magic, version, size, where the metadata is, the clock
 *     events     each a varint size that counts itself, a varint class ID, then the class's fields
 *       ID 0     metadata: the classes and their fields
 *       ID 1     checkpoint: constant pools, which hold the values that fields refer to by key
 *
 * Calls that fail have filled the reading's error. */
#pragma once

#include "common/base/reader.h"
#include "common/formats/jfr_map.h"
#include "common/formats/reading.h"

#define JFR_MAX_NESTING 16

/* The fields that are of use, in whichever class they stand. */
enum jfr_slot {
    SLOT_UNUSED,
    SLOT_STACK,
    SLOT_STATE,
    SLOT_DURATION,
    SLOT_TLAB_SIZE,
    SLOT_ALLOCATION_SIZE,
    SLOT_SIZE,
    SLOT_WEIGHT,
    SLOT_SAMPLES,
    SLOT_CONTEXT,
    SLOT_SPAN,
    SLOT_SPAN_NAME,
    SLOT_TRACE_HIGH,
    SLOT_TRACE_LOW,
    SLOT_ID,
    SLOT_NAME,
    SLOT_VALUE,
    SLOT_FRAMES,
    SLOT_METHOD,
    SLOT_LINE,
    SLOT_TYPE,
    SLOT_COUNT,
};

enum jfr_encoding {
    JFR_VARINT, /* Every integer wider than a byte, and every key. */
    JFR_BYTE,
    JFR_FLOAT,
    JFR_DOUBLE,
    JFR_STRING,
    JFR_RECORD,
};

struct jfr_field {
    uint64_t class_id;
    struct jfr_class *class;
    enum jfr_encoding encoding;
    enum jfr_slot slot;
    bool is_key; /* Into the pool of its class. */
    bool is_array;
};

struct jfr_class {
    uint64_t id;
    uint32_t number; /* Its position in the chunk's list. */
    struct bytes name;
    enum jfr_encoding encoding;
    VEC(struct jfr_field) fields;
    bool all_varints;
    bool keeps_pool;
    const struct jfr_event *event; /* For jfr.c: what its events measure, if anything. */
};

/* By slot, a field's number or key; or, for a string or an array, its offset in the chunk. */
struct jfr_record {
    uint64_t slots[SLOT_COUNT];
};

struct jfr_chunk {
    struct reading *r;
    struct arena *scratch; /* Released with the chunk. */
    struct bytes bytes;
    size_t metadata_offset;
    int64_t start_ns;
    int64_t duration_ns;
    uint64_t ticks_per_second;

    VEC(struct jfr_class) classes;
    struct jfr_map class_numbers; /* By ID. */
    const struct jfr_class *string_class;
    struct jfr_map constants; /* Offsets in the chunk. */
    bool has_unread_pools;    /* Some follow a pool whose class is not described. */
};

/* Seven bits to a byte, low ones first, except that a ninth byte has eight. */
MUST_USE static inline bool jfr_varint(struct reader *r, uint64_t *out)
{
    uint64_t value = 0;
    for (unsigned shift = 0; LIKELY(r->at != r->end); shift += 7) {
        uint64_t byte = *r->at++;
        if (byte < 0x80 || shift == 56) {
            *out = value | byte << shift;
            return true;
        }
        value |= (byte & 0x7f) << shift;
    }
    return false;
}

static inline struct reader jfr_reader_at(const struct jfr_chunk *chunk, uint64_t offset)
{
    return reader_of(bytes_slice(chunk->bytes, offset, chunk->bytes.size));
}

/* These two return false. */
static inline bool jfr_no_memory(struct jfr_chunk *chunk)
{
    return arena_error(chunk->scratch, chunk->r->err);
}

static inline bool jfr_damaged(struct jfr_chunk *chunk, const struct reader *at, const char *what)
{
    return err_set(chunk->r->err, ERR_INVALID, "%s is cut short or damaged near byte %zu", what,
                   (size_t)(at->at - chunk->bytes.data));
}

/* jfr_metadata.c */

bool jfr_read_metadata(struct jfr_chunk *chunk) MUST_USE;

/* Each gives NULL if there is none. */
struct jfr_class *jfr_class_of(const struct jfr_chunk *chunk, uint64_t id);
const struct jfr_field *jfr_field_of(const struct jfr_class *class, enum jfr_slot slot);

/* jfr_chunk.c */

/* Takes the first chunk off *rest and reads its header. Set `r` and `scratch` first. */
bool jfr_take_chunk(struct jfr_chunk *chunk, struct bytes *rest) MUST_USE;

struct reader jfr_events(const struct jfr_chunk *chunk);

/* Takes an event, and gives its class's ID and its fields. */
bool jfr_take_event(struct jfr_chunk *chunk, struct reader *events, uint64_t *class_id,
                    struct reader *fields) MUST_USE;

/* Notes where each constant of a checkpoint is. */
bool jfr_index_pools(struct jfr_chunk *chunk, struct reader *checkpoint) MUST_USE;

/* Sets the slots of the fields that the class has, and leaves the others. */
bool jfr_read_record(struct jfr_chunk *chunk, const struct jfr_class *class, struct reader *from,
                     struct jfr_record *out) MUST_USE;

/* The record that a key stands for. All zeros for a key that is in no pool, which is how JFR says
 * null, and if `field` is NULL or no key. */
bool jfr_read_constant(struct jfr_chunk *chunk, const struct jfr_field *field, uint64_t key,
                       struct jfr_record *out) MUST_USE;

/* A string in place. It lives as long as the chunk. */
bool jfr_read_string(struct jfr_chunk *chunk, struct reader *from, struct bytes *out) MUST_USE;

/* What a field's slot says as text: a string, or the name of the constant that it refers to.
 * Empty for null, and if `field` is NULL. */
bool jfr_text(struct jfr_chunk *chunk, const struct jfr_field *field, uint64_t slot,
              struct bytes *out) MUST_USE;
