/* kube_page.h: cuts a page of a Kubernetes list into its objects, since a page that is parsed whole
 * takes ten times its size. */
#pragma once

#include "common/base/vec.h"

struct kube_page {
    VEC(struct bytes) items; /* Each is JSON. */
    struct bytes version;
    struct bytes next; /* The token of the next page, or empty. */
};

/* The result borrows `text`. Fails with ERR_INVALID or the arena's error. */
bool kube_page_read(struct arena *arena, struct bytes text, struct kube_page *out, struct err *err)
    MUST_USE;
