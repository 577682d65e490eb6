/* otlp_dictionary.h: the tables of one OTLP request, for otlp.c. An entry is checked, hashed and
 * added to the batch when it is first asked for. A hash covers an entry's value, never its index.
 *
 * Calls fail with ERR_INVALID for a fault of the entry, which costs only the profiles that use it.
 * A failure that ends the whole request also sets `fatal`. */
#pragma once

#include "common/formats/limits.h"
#include "common/formats/otlp_schema.h"
#include "common/profile/batch.h"

/* What an attribute is to us, by its key. */
enum otlp_role {
    ROLE_LABEL,
    ROLE_IGNORED, /* It has no scalar value, or would only make a series for each process. */
    ROLE_SERVICE,
    ROLE_EXECUTABLE,
    ROLE_SOURCE,
    ROLE_THREAD_ID,
    ROLE_THREAD_NAME,
    ROLE_CPU,
    ROLE_SPAN_ID,
    ROLE_TRACE_ID,
    ROLE_FROM_PPROF,
    ROLE_TYPE_NAME,
    ROLE_TYPE,
    ROLE_KIND,
};

struct otlp_attribute {
    struct label label; /* Its text lives as long as the batch. */
    enum otlp_role role;
    uint64_t hash;
};

struct otlp_stack {
    uint32_t node;
    bool ready;
    uint64_t hash;
};

struct otlp_dictionary {
    struct batch *batch;
    struct arena *scratch;
    const struct decode_limits *limits;
    enum otlp_revision revision;
    struct err *err;
    bool fatal;

    /* A few bytes can refer to many, so the steps taken are held to a multiple of the input. */
    uint64_t steps_left;

    VEC(struct bytes) tables[OTLP_TABLE_END];
    struct otlp_string *strings;
    struct otlp_attribute **attributes;
    struct otlp_mapping **mappings;
    struct otlp_function *functions;
    struct otlp_location *locations;
    struct otlp_stack *stacks;
    struct intern unit_keys; /* Revision 1.7 gives units by key. */
    VEC(struct bytes) units;
    VEC(uint32_t) location_frames;
    VEC(uint64_t) indices;
};

/* Set the first five members first. */
bool otlp_dictionary_open(struct otlp_dictionary *d, struct bytes request) MUST_USE;

static inline bool otlp_out_of_memory(struct otlp_dictionary *d, const struct arena *arena)
{
    d->fatal = true;
    return arena_error(arena, d->err);
}

static inline bool otlp_damaged(struct otlp_dictionary *d, const char *message_name)
{
    return err_set(d->err, ERR_INVALID, "a %s message is damaged, or is not of OTLP revision %s",
                   message_name, otlp_revision_name(d->revision));
}

bool otlp_out_of_steps(struct otlp_dictionary *d);
void otlp_describe_bad_index(struct otlp_dictionary *d, enum otlp_table table, uint64_t index);

MUST_USE static inline bool otlp_spend(struct otlp_dictionary *d, size_t steps)
{
    if (UNLIKELY(steps > d->steps_left))
        return otlp_out_of_steps(d);
    d->steps_left -= steps;
    return true;
}

/* Index 0 of an empty table is the empty entry. */
MUST_USE static inline bool otlp_entry(struct otlp_dictionary *d, enum otlp_table table,
                                       uint64_t index, struct bytes *out)
{
    if (UNLIKELY(index >= d->tables[table].count)) {
        otlp_describe_bad_index(d, table, index);
        return false;
    }
    *out = d->tables[table].items[index];
    return true;
}

bool otlp_string(struct otlp_dictionary *d, uint64_t index, struct bytes *text, uint64_t *hash)
    MUST_USE;

/* The string's number in the batch's symbols. Its hash is folded into *hash. */
bool otlp_symbol(struct otlp_dictionary *d, uint64_t index, bool is_name, uint32_t *id,
                 uint64_t *hash) MUST_USE;

/* Of the attribute table. NULL on failure. */
const struct otlp_attribute *otlp_attribute(struct otlp_dictionary *d, uint64_t index);

/* A KeyValue of a resource or scope. */
bool otlp_key_value(struct otlp_dictionary *d, struct bytes message, struct otlp_attribute *out)
    MUST_USE;

/* Sets the extra's trace and span IDs. */
bool otlp_link(struct otlp_dictionary *d, uint64_t index, struct sample_extra *extra) MUST_USE;
