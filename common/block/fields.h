/* fields.h: small encodings that several kinds of page share. */
#pragma once

#include "common/block/page.h"

/* A count, then each number's distance from the one before it, less one. */
void id_list_write(struct buffer *out, struct id_list list);

/* The list must not be empty, and every number must be below `bound`. */
bool id_list_read(struct arena *arena, const struct dataset *dataset, struct reader *r,
                  size_t bound, struct id_list *out, struct err *err);

bool id_list_holds(struct id_list list, uint64_t id);

/* The distance of its start from the dataset's, then its length. It lies within the dataset's. */
void range_write(struct buffer *out, const struct dataset *dataset, struct time_range range);
bool range_read(struct reader *r, const struct dataset *dataset, struct time_range *out) MUST_USE;

/* A count of things that each take at least a byte of what is left. */
static inline bool count_read(struct reader *r, uint32_t *out)
{
    return reader_index(r, MIN(reader_left(r), (size_t)INT32_MAX), out);
}

/* Widens a range, which is empty if zeroed, to hold another. */
void range_extend(struct time_range *range, struct time_range other);

static inline int64_t hour_of(int64_t time_ns)
{
    return time_ns / NS_PER_HOUR;
}

/* The greatest common divisor; 0 if all are zero. */
int64_t common_factor(const int64_t *values, size_t count);

bool skip_varints(struct reader *r, size_t count) MUST_USE;

/* reader_index() for streams where one-byte and two-byte numbers mix at random, so that a branch
 * on the length would be guessed wrong half the time. */
MUST_USE static inline bool reader_short_index(struct reader *r, uint64_t bound, uint32_t *out)
{
    if (UNLIKELY(reader_left(r) < 2 || r->at[0] & r->at[1] & 0x80))
        return reader_index(r, bound, out);
    uint32_t more = r->at[0] >> 7;
    *out = (r->at[0] & 0x7fU) | ((uint32_t)r->at[1] << 7 & -more);
    r->at += 1 + more;
    return *out < bound;
}
