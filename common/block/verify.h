/* verify.h: reads every byte of an object and checks it against itself. */
#pragma once

#include "common/block/object.h"

/* What a dataset holds, and where its bytes go. */
struct dataset_report {
    const Stored__Dataset *description;
    uint64_t series, rows, samples, sums, names, nodes, frames, variants;
    uint64_t head_bytes, symbol_bytes, row_bytes, sample_bytes, sum_bytes;
};

struct object_report {
    Stored__Object *footer;
    struct dataset_report *datasets; /* As many as the footer has. */
};

/* Checks every checksum, order and reference, every row's totals against its samples, and every
 * sum against its rows. Fails with ERR_CORRUPT, naming the key and the place. */
bool verify_object(struct arena *arena, const struct object_source *source, uint64_t size,
                   struct object_report *out, struct err *err);

/* Checks only the checksums, of a dataset that was read from the object `key`. */
bool verify_checksums(struct arena *arena, const char *key, const struct encoded_dataset *encoded,
                      struct err *err);
