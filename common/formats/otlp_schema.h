/* otlp_schema.h: what the OTLP readers and the writer share about the schema's revisions.
 *
 * No message carries a version, and field numbers were reused from one revision to the next, so a
 * request's revision is told from the wire types and values that it holds. */
#pragma once

#include "common/formats/wire.h"

enum otlp_revision {
    OTLP_1_7,
    OTLP_1_8,
    OTLP_1_9,
    OTLP_1_10, /* And 1.11, which is the same on the wire. */
};

/* The fields of ProfilesDictionary. In 1.7 the last is a table of the attributes' units. */
enum otlp_table {
    OTLP_MAPPINGS = 1,
    OTLP_LOCATIONS,
    OTLP_FUNCTIONS,
    OTLP_LINKS,
    OTLP_STRINGS,
    OTLP_ATTRIBUTES,
    OTLP_STACKS,
    OTLP_TABLE_END,
};

/* Our own attributes, for what the schema cannot say. */
#define OTLP_KEY_TYPE "flarestack.profile.type"
#define OTLP_KEY_KIND "flarestack.profile.kind"
#define OTLP_KEY_SOURCE "flarestack.source"
#define OTLP_KEY_ADDRESS_KIND "flarestack.address.kind"

/* Their values, by enum type_kind and by enum address_kind. */
extern const char *const otlp_kind_words[3];
extern const char *const otlp_address_kind_words[4];

const char *otlp_revision_name(enum otlp_revision revision);

/* Fails with ERR_INVALID if the request is damaged, older than 1.7, or fits no one revision. */
bool otlp_revision_detect(struct bytes request, enum otlp_revision *out, struct err *err) MUST_USE;

/* Refuses a request of revision 1.6 or older. Returns false. */
bool otlp_refuse_old_revision(struct err *err);

/* As wire_next(), but a known field of the wrong wire type is damage too: skipping it is how
 * another revision's data gets misread. `shape` has a letter for each field from 1 up:
 * b bytes, v varint, f fixed64, V and F lists of those (packed or not), and . for anything. */
__attribute__((always_inline)) static inline bool
otlp_next(struct wire *wire, struct wire_field *field, struct bytes shape)
{
    if (!wire_next(wire, field))
        return false;
    if (field->number > shape.size)
        return true;
    uint8_t letter = shape.data[field->number - 1];
    bool fits = field->type == WIRE_BYTES     ? letter != 'v' && letter != 'f'
                : field->type == WIRE_VARINT  ? letter == 'v' || letter == 'V'
                : field->type == WIRE_FIXED64 ? letter == 'f' || letter == 'F'
                                              : false;
    return LIKELY(fits) || letter == '.' || wire_fail(wire);
}
