/* writer.h: builds a dataset from a stack table and a stream of rows. It holds the finished
 * pages, compressed, and one chunk. Labels, types and sources enter with the first row that uses
 * them, so nothing that was deleted leaves a trace. */
#pragma once

#include "common/block/samples.h"
#include "common/block/sums.h"

struct writer;

struct writer_options {
    const char *tenant;
    struct bytes service;
    enum effort effort;
    const struct sum_options *sums; /* NULL for none. */

    /* Optional. Gives `tried` for a struct coarse_binary. */
    uint64_t (*tried)(void *context, struct bytes build_id);
    void *tried_context;

    bool plain; /* Keeps to PLAIN_VERSION. */
};

/* Everything given to a writer must outlive it, but the table and the samples. Its memory counts
 * towards `arena`, and goes back with writer_release(). */
bool writer_new(struct arena *arena, const struct writer_options *options,
                const struct stack_table *table, struct writer **out, struct err *err);

/* Takes the address of the pointer, which may be NULL. */
void writer_release(struct writer **writer);
#define SCOPED_WRITER __attribute__((cleanup(writer_release)))

/* Gives the number that samples use for a label set. */
bool writer_label_set(struct writer *writer, struct labels labels, uint32_t *id, struct err *err);

/* One row's description: the writer works the rest of `row` out itself. */
struct row_origin {
    const struct column_group *group;
    struct labels labels;
    struct bytes source;
    int64_t time_ns;
    int64_t duration_ns;
    int64_t period;
    uint64_t identity;
};

/* The order in which rows must come: hour, group, labels, time, identity. */
int row_origin_compare(const struct row_origin *a, const struct row_origin *b);

/* There must be a sample. Fails with ERR_INVALID if a total does not fit in 64 bits. */
bool writer_add_row(struct writer *writer, const struct row_origin *origin,
                    const struct samples *samples, struct err *err);

/* The size of the pages so far. */
size_t writer_size(const struct writer *writer);

/* Appends the dataset to *out, in `arena`, unless it has no rows. */
bool writer_finish(struct writer *writer, struct arena *arena, struct encoded_datasets *out,
                   struct err *err);
