/* page.h: the checksummed unit in which datasets are read. A page holds numbered streams, each
 * compressed on its own so that unlike numbers never share an entropy code. A reader takes a
 * missing stream as empty and ignores those that it does not know.
 *
 *     varint count | (u8 codec, varint size, varint stored size unless raw) ... | bytes ...
 *     | u64 XXH3 of all that
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/reader.h"
#include "common/block/dataset.h"

#define PAGE_MAX_STREAMS 16

/* How hard to compress, by how long the bytes will live. */
enum effort {
    EFFORT_SEGMENT, /* A minute. */
    EFFORT_INTERIM, /* Until the window closes. */
    EFFORT_FINAL,
};

struct page_builder {
    struct buffer streams[PAGE_MAX_STREAMS];
    /* Bit i: stream i has no repeats worth searching for, only uneven bytes. */
    unsigned unrepetitive;
};

void page_builder_init(struct page_builder *builder, struct arena *scratch);

/* Writes the page into `arena`, and empties the builder for the next one. */
bool page_seal(struct page_builder *builder, enum effort effort, struct arena *arena,
               struct page *out, struct err *err);

/* Checks a page's bytes and gives a reader for each of the first `count` streams whose bit is set
 * in `wanted`. They may borrow `page`. Empty bytes are a page of empty streams. */
bool page_open(struct arena *arena, const struct dataset *dataset, struct bytes page,
               unsigned wanted, struct reader *streams, size_t count, struct err *err);
#define ALL_STREAMS (~0U)

/* The bytes that were last read of a dataset, so that neighbouring pages cost one read. */
struct page_window {
    struct arena arena;
    uint64_t offset;
    struct bytes bytes;
};

/* Whether page_fetch() would give the page without reading. */
bool page_is_at_hand(const struct page_window *window, struct page page);

/* Gives a page's bytes, which last until the next call. If it has to read, it reads on to the
 * offset `until` as well. */
bool page_fetch(struct page_window *window, const struct dataset *dataset, struct page page,
                uint64_t until, struct bytes *out, struct err *err);

void page_window_release(struct page_window *window);

/* Moves *until past `next` if reading it in the same go as `first` pays: it is near, and all of
 * it stays within `limit_bytes`. */
bool page_read_along(struct page first, struct page next, uint64_t limit_bytes, uint64_t *until);

void dataset_describe_damage(const struct dataset *dataset, const char *what, struct err *err);

/* ERR_CORRUPT, naming the object. Returns false. */
static inline bool dataset_damaged(const struct dataset *dataset, const char *what, struct err *err)
{
    dataset_describe_damage(dataset, what, err);
    return false;
}
