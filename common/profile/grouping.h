/* grouping.h: what the nodes of a tree stand for, and what they are called. */
#pragma once

#include "common/profile/labels.h"
#include "common/profile/symbols.h"

/* The numbers travel between services. */
enum grouping {
    GROUP_BY_FUNCTION = 0,
    GROUP_BY_LINE = 1, /* "main.parse parse.go:40" */
    GROUP_BY_FILE = 2,
    GROUP_BY_PACKAGE = 3,
    GROUP_BY_BINARY = 4,
    /* An unnamed frame is "<size of build ID>:<build ID><binary>", and any other is "-". */
    GROUP_BY_UNNAMED = 5,
};

/* Whether it looks at more of a frame than its name. */
static inline bool grouping_needs_detail(enum grouping grouping)
{
    return grouping != GROUP_BY_FUNCTION && grouping != GROUP_BY_PACKAGE &&
           grouping != GROUP_BY_UNNAMED;
}

/* Whether a run of frames that are called alike is one node. */
static inline bool grouping_joins_runs(enum grouping grouping)
{
    return grouping != GROUP_BY_FUNCTION && grouping != GROUP_BY_LINE;
}

/* What the frame is called: never nothing, and "[unknown]" if need be. `strings` is what its
 * numbers index. The result lasts as long as they do and `scratch`, which is emptied first, stays
 * untouched. False when that one's arena refuses. */
bool grouping_name(enum grouping grouping, const struct frame *frame, const struct bytes *strings,
                   struct buffer *scratch, struct bytes *out) MUST_USE;

/* The same for the frame that a label puts above the stacks: "name=value", or "name=". */
bool grouping_root_name(struct labels labels, struct bytes name, struct buffer *scratch,
                        struct bytes *out) MUST_USE;
