/* multipart.h: multipart/form-data bodies, read in place. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/err.h"

#define MULTIPART_MAX_PARTS 32

struct multipart_part {
    struct bytes name;
    struct bytes filename;     /* Empty if not given. */
    struct bytes content_type; /* Empty if not given. */
    struct bytes body;
};

struct multipart {
    struct multipart_part parts[MULTIPART_MAX_PARTS];
    size_t count;
};

/* Whether the value of a Content-Type header announces such a body. */
bool multipart_is_form(struct bytes content_type);

/* The parts borrow `body`. Fails with ERR_INVALID, or ERR_LIMIT for too many parts. */
bool multipart_parse(struct bytes content_type, struct bytes body, struct multipart *out,
                     struct err *err) MUST_USE;

/* The first part of that name, or NULL. */
const struct multipart_part *multipart_find(const struct multipart *form, const char *name);
