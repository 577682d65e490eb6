/* otlp_samples.h: the samples of one OTLP Profile, for otlp.c. Calls fail as those of
 * otlp_dictionary.h do. */
#pragma once

#include "common/formats/otlp_dictionary.h"

/* Whose samples they are, as a resource states it and a sample may state it again. */
struct otlp_owner {
    const struct otlp_attribute *service;
    const struct otlp_attribute *executable;
    const struct otlp_attribute *source;
    const struct otlp_attribute *thread_name;
    struct sample_extra extra;
};

/* A Profile, read but for its samples. */
struct otlp_profile {
    struct bytes message;
    struct profile head;   /* Its labels name a service only if the resource does. */
    const int64_t *scales; /* For each type. */
    struct otlp_owner owner;
};

/* Start with {.d = dictionary}, and use it for the whole request. */
struct otlp_samples {
    struct otlp_dictionary *d;

    /* Of the profile being read. */
    const struct otlp_profile *profile;
    size_t sample_count;
    VEC(uint64_t) locations; /* Revision 1.7's location_indices. */
    struct otlp_owner latest_owner;
    struct profile *latest_part;
    struct intern part_keys;
    VEC(struct profile *) parts;
    uint64_t serial;

    /* Of the sample being read. */
    VEC(uint64_t) values;
    VEC(uint64_t) timestamps;
    VEC(const struct otlp_attribute *) attributes;

    /* Label sets by the attributes that make them. */
    struct intern set_keys;
    VEC(uint32_t) sets;
    VEC(struct label) labels;
    VEC(int64_t) row;
};

/* Notes what the attribute says of the owner. Returns whether it is to be a label as well. */
bool otlp_owner_note(struct otlp_owner *owner, const struct otlp_attribute *attribute);

/* Appends a profile to the batch for each service and source among the samples. */
bool otlp_samples_read(struct otlp_samples *reader, const struct otlp_profile *profile) MUST_USE;
