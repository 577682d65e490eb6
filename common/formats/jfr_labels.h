/* jfr_labels.h: the labels that Pyroscope's Java SDK sends beside a recording, whose events refer
 * to them by number. Private to the JFR reader.
 *
 *     snapshot: 1 map<int64, context>, 2 map<int64, string>
 *     context:  1 map<int64, int64>, from a name's string to its value's
 */
#pragma once

#include "common/formats/jfr_chunk.h"

struct jfr_labels {
    struct reading *r;
    uint64_t hash;
    struct jfr_map numbers; /* Positions in `entries`, of the contexts and of the strings. */
    VEC(struct bytes) entries;
    struct intern tag_keys; /* What an event says of itself, numbering `tags`. */
    VEC(struct sample) tags;
    VEC(struct label) labels;
};

/* Reads the options' jfr_labels, which may be empty. */
bool jfr_labels_open(struct jfr_labels *labels, struct reading *r) MUST_USE;

/* The position in labels->tags of a sample with the event's labels and span. A context or a
 * string that the snapshot lacks gives no label: the SDK drops closed ones as it records. */
bool jfr_labels_find(struct jfr_labels *labels, const struct jfr_record *event, uint32_t *tag)
    MUST_USE;
