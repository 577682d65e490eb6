/* s3_keys.h: the places that AWS's own tools take keys from. docs/buckets.md lists them. */
#pragma once

#include "common/bucket/s3_location.h"

/* Each text is visible ASCII. */
struct s3_keys {
    char id[256];
    char secret[256];
    char token[8 * KIB]; /* "" unless the keys are temporary. */
    int64_t expires_ns;  /* 0 if not stated. */
};

struct s3_key_source {
    const char *name;
    bool (*offered)(const struct s3_location *location);
    bool (*fetch)(const struct s3_location *location, struct s3_keys *out, int64_t deadline_ns,
                  struct err *err);
};

/* The first source that the environment offers, or NULL. Makes no request. */
const struct s3_key_source *s3_key_source_choose(const struct s3_location *location);
