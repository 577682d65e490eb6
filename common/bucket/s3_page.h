/* s3_page.h: turns the answer to ListObjects, of either version, into a page. It does no I/O. */
#pragma once

#include "common/base/vec.h"
#include "common/bucket/driver.h"
#include "common/bucket/xml.h"

/* Start with the first three members, pass s3_page_visit() to xml_new(), and finish. */
struct s3_page {
    struct arena *arena;
    const char *prefix; /* These two as they were sent, with the location's prefix. */
    const char *after;

    VEC(struct bucket_entry) entries;
    struct bucket_entry entry; /* The one being read. */
    bool has_size;
    bool says_whether_truncated;
    bool truncated;
    bool escaped;
    const char *resume; /* The store's own mark of where it stopped. May be NULL. */
};

xml_visit s3_page_visit;

/* Checks the answer, takes `root_size` bytes off each key, and drops keys that are not ours. */
bool s3_page_finish(struct s3_page *page, size_t root_size, struct bucket_page *out,
                    struct err *err) MUST_USE;
