/* pprof.h: reads a pprof file into a batch, in place. Each string, function and location is
 * converted once, when a sample first uses it.
 *
 * Samples whose values are all zero are left out; negative values are kept. The sample labels
 * span_id (or profile_id) and trace_id become the sample's extra. The `bytes` label of a heap
 * sample is dropped, as it follows from the values. A frame keeps its address only if it lacks a
 * name or a line. */
#pragma once

#include "common/formats/limits.h"
#include "common/profile/batch.h"

struct pprof_index;

struct pprof_options {
    /* Python and Ruby profilers: a function is named "<file> <name>". */
    enum pprof_naming {
        PPROF_NAME_PLAIN,
        PPROF_NAME_WITH_FILE,
        PPROF_NAME_WITH_RELATIVE_FILE, /* Unless the file's path is absolute. */
    } naming;
    /* Extends the stacks that Go's runtime cut short: see profile/go_stacks.h. */
    bool repair_go_stacks;
    /* Optional. Runs once the profile has its types and times, and before any sample is read. It
     * may set *values to those to take instead of the file's, type_count for each of
     * index->samples, in `scratch`. A sample whose values are then zero is not looked at. */
    bool (*revalue)(void *context, const struct pprof_index *index, const struct profile *profile,
                    struct arena *scratch, const int64_t **values, struct err *err);
    void *context;
};

struct pprof_result {
    /* Appended to the batch. It has no labels, and its types have their usual name and kind. */
    struct profile *profile;
    size_t inflated_bytes;
};

/* `in` is pprof, compressed or not, and is not borrowed. `options` may be NULL. Fails with
 * ERR_INVALID, ERR_LIMIT or the arena's error, after which the batch is only fit to be dropped. */
bool pprof_read(struct batch *batch, struct bytes in, const struct decode_limits *limits,
                const struct pprof_options *options, struct pprof_result *out, struct err *err)
    MUST_USE;

/* Pyroscope's name for a profile, such as process_cpu or memory, from its sample types.
 * `display_names` is NULL, or has an SDK's name for each type, which is empty if it gave none. */
struct bytes pprof_type_name(const struct profile_type *types, size_t count,
                             const struct bytes *display_names);
