#include "common/formats/otlp_schema.h"

const char *const otlp_kind_words[3] = {"delta", "cumulative", "snapshot"};
const char *const otlp_address_kind_words[4] = {"none", "raw", "file_offset", "elf_virtual"};

/* Sets of revisions. */
enum {
    IS_1_7 = 1 << OTLP_1_7,
    IS_1_8 = 1 << OTLP_1_8,
    IS_1_9 = 1 << OTLP_1_9,
    IS_1_10 = 1 << OTLP_1_10,
    IS_1_8_OR_9 = IS_1_8 | IS_1_9,
    SINCE_1_8 = IS_1_8 | IS_1_9 | IS_1_10,
    ANY_REVISION = IS_1_7 | SINCE_1_8,
};

struct evidence {
    unsigned possible; /* What no wire type has ruled out. */
    /* Samples that make sense under one numbering only. A faulty sample can mislead, so they are
     * counted, and one bad profile does not change how the others are read. */
    size_t old_numbering_votes;
    size_t new_numbering_votes;
    size_t attribute_count;
    bool has_dictionary;
    bool has_loose_tables; /* At the top level, as 1.6 has them. */
    bool has_samples;
    bool damaged;
};

/* What a Sample holds under one field number. */
struct list_shape {
    size_t count;
    uint64_t largest;
    bool packed;
};

const char *otlp_revision_name(enum otlp_revision revision)
{
    static const char *const names[] = {"1.7", "1.8", "1.9", "1.10"};
    return names[revision];
}

bool otlp_refuse_old_revision(struct err *err)
{
    return err_set(err, ERR_INVALID,
                   "the request has no dictionary, so it is of OTLP revision 1.6 or older; "
                   "revisions 1.7 to 1.11 are read, which Collector 0.128 and later send");
}

static void measure_list(const struct wire_field *field, struct list_shape *shape)
{
    shape->packed |= field->type == WIRE_BYTES;
    struct wire list = wire_of(field->bytes);
    for (uint64_t value; wire_next_varint(&list, &value); shape->count++)
        shape->largest = MAX(shape->largest, value);
}

/* Fields 2, 3 and 4 are values, attributes and link before 1.10, and attributes, link and values
 * from then on. */
static void vote_on_numbering(struct evidence *e, const struct list_shape *second,
                              const struct list_shape *third, const struct list_shape *fourth,
                              size_t timestamps)
{
    bool fits_old = fourth->count <= 1 && (second->count || timestamps) &&
                    (!second->count || !timestamps || second->count == timestamps) &&
                    (!third->count || third->largest < e->attribute_count);
    bool fits_new = third->count <= 1 && (fourth->count || timestamps) &&
                    (!fourth->count || !timestamps || fourth->count == timestamps) &&
                    (!second->count || second->largest < e->attribute_count);
    if (fits_old && fits_new && second->packed) {
        /* This sender packs its lists, so a bare number is the link. */
        fits_new = !fourth->count || fourth->packed;
        fits_old = !third->count || third->packed;
    }
    e->old_numbering_votes += fits_old && !fits_new;
    e->new_numbering_votes += fits_new && !fits_old;
}

static void weigh_sample(struct evidence *e, struct bytes sample)
{
    struct list_shape lists[3] = {0};
    size_t timestamps = 0;
    struct wire wire = wire_of(sample);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == WIRE_TAG(3, WIRE_BYTES))
            e->possible &= ~IS_1_10;
        else if (field.tag == WIRE_TAG(4, WIRE_BYTES))
            e->possible &= ~IS_1_8_OR_9;
        else if (field.tag == WIRE_TAG(5, WIRE_VARINT))
            e->possible &= IS_1_7;

        if (field.number >= 2 && field.number <= 4) {
            measure_list(&field, &lists[field.number - 2]);
        } else if (field.number == 5 && field.type != WIRE_VARINT) {
            e->possible &= SINCE_1_8;
            timestamps += field.bytes.size / sizeof(uint64_t);
        }
    }
    e->damaged |= wire.failed;
    vote_on_numbering(e, &lists[0], &lists[1], &lists[2], timestamps);
}

static void weigh_value_type(struct evidence *e, struct bytes value_type)
{
    struct wire wire = wire_of(value_type);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.tag == WIRE_TAG(3, WIRE_VARINT))
            e->possible &= IS_1_7 | IS_1_8;
}

static unsigned revisions_with_profile_field(uint32_t tag)
{
    switch (tag) {
    case WIRE_TAG(3, WIRE_BYTES):
    case WIRE_TAG(3, WIRE_VARINT):
    case WIRE_TAG(5, WIRE_VARINT):
    case WIRE_TAG(6, WIRE_BYTES):
        return IS_1_7;
    case WIRE_TAG(3, WIRE_FIXED64):
    case WIRE_TAG(5, WIRE_BYTES):
    case WIRE_TAG(6, WIRE_VARINT):
    case WIRE_TAG(7, WIRE_BYTES):
        return SINCE_1_8;
    case WIRE_TAG(7, WIRE_VARINT):
    case WIRE_TAG(8, WIRE_BYTES):
    case WIRE_TAG(9, WIRE_VARINT):
    case WIRE_TAG(12, WIRE_BYTES):
    case WIRE_TAG(12, WIRE_VARINT):
        return IS_1_7 | IS_1_8;
    case WIRE_TAG(9, WIRE_BYTES):
        return IS_1_9 | IS_1_10;
    default:
        return ANY_REVISION;
    }
}

static void weigh_profile(struct evidence *e, struct bytes profile)
{
    struct wire wire = wire_of(profile);
    for (struct wire_field field; wire_next(&wire, &field);) {
        e->has_samples |= field.number == 2;
        if (field.tag == WIRE_TAG(2, WIRE_BYTES))
            weigh_sample(e, field.bytes);
        else if (field.tag == WIRE_TAG(1, WIRE_BYTES))
            weigh_value_type(e, field.bytes);
        else
            e->possible &= revisions_with_profile_field(field.tag);
    }
    e->damaged |= wire.failed;
}

/* ResourceProfiles and ScopeProfiles both keep their children in field 2. */
static void weigh_children(struct evidence *e, struct bytes message,
                           void (*weigh)(struct evidence *, struct bytes))
{
    struct wire wire = wire_of(message);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("bbb"));)
        if (field.number == 2)
            weigh(e, field.bytes);
    e->damaged |= wire.failed;
}

static void weigh_scope(struct evidence *e, struct bytes scope)
{
    weigh_children(e, scope, weigh_profile);
}

static void weigh_dictionary(struct evidence *e, struct bytes dictionary)
{
    e->has_dictionary = true;
    struct wire wire = wire_of(dictionary);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.number != OTLP_ATTRIBUTES)
            continue;
        e->attribute_count++;
        struct wire entry = wire_of(field.bytes);
        for (struct wire_field part; wire_next(&entry, &part);)
            if (part.number == 1)
                e->possible &= part.type == WIRE_BYTES ? IS_1_7 : SINCE_1_8;
    }
    e->damaged |= wire.failed;
}

static void weigh_request(struct evidence *e, struct bytes request)
{
    /* The dictionary first, wherever it stands: samples are judged by its size. */
    struct wire wire = wire_of(request);
    for (struct wire_field field; otlp_next(&wire, &field, BYTES("bb"));) {
        e->has_loose_tables |= field.tag == WIRE_TAG(OTLP_STRINGS + 1, WIRE_BYTES);
        if (field.number == 2)
            weigh_dictionary(e, field.bytes);
    }
    e->damaged |= wire.failed;

    wire = wire_of(request);
    for (struct wire_field field; wire_next(&wire, &field);)
        if (field.tag == WIRE_TAG(1, WIRE_BYTES))
            weigh_children(e, field.bytes, weigh_scope);
}

bool otlp_revision_detect(struct bytes request, enum otlp_revision *out, struct err *err)
{
    struct evidence e = {.possible = ANY_REVISION};
    weigh_request(&e, request);
    if (e.has_samples && (e.has_loose_tables || !(e.has_dictionary || e.damaged)))
        return otlp_refuse_old_revision(err);
    if (e.damaged)
        return err_set(err, ERR_INVALID,
                       "the body is not an OTLP profiles request, or is cut short or damaged");
    if (!e.possible)
        return err_set(err, ERR_INVALID,
                       "the request's fields fit no one OTLP revision from 1.7 to 1.11: it mixes "
                       "several, or is of a newer one");

    if ((e.possible & IS_1_8_OR_9) && e.old_numbering_votes > e.new_numbering_votes)
        e.possible &= ~IS_1_10;
    /* What is still ambiguous is read as the newest. */
    *out = OTLP_1_10;
    while (!(e.possible & 1u << *out))
        --*out;
    return true;
}
