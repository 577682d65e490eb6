#include "bpf-agent/runtimes/perfmap/listing.h"

#include <ctype.h>

#include "common/base/reader.h"

#define DUMP_MAGIC 0x4a695444
#define DUMP_VERSION 1
#define DUMP_HEADER_BYTES 40
#define DUMP_COUNTS_CYCLES 1 /* A flag: its times are not the clock's. */
#define RECORD_HEADER_BYTES 16

enum record_kind {
    RECORD_LOAD,
    RECORD_MOVE,
    RECORD_LINES,
};

/* With or without "0x", and with the white space after it. */
static bool take_hex(struct bytes *rest, uint64_t *out)
{
    size_t first = bytes_has_prefix(*rest, BYTES("0x")) ? 2 : 0, at = first;
    for (*out = 0; at < rest->size && at < first + 16 && isxdigit(rest->data[at]); at++)
        *out =
            *out << 4 | (isdigit(rest->data[at]) ? rest->data[at] - '0' : (rest->data[at] & 7) + 9);
    if (at == first || at == rest->size || !isblank(rest->data[at]))
        return false;
    *rest = bytes_trim(bytes_slice(*rest, at, SIZE_MAX));
    return true;
}

static bool next_line(struct listing *listing, struct bytes in, struct listed_code *out)
{
    size_t end = bytes_find(bytes_slice(in, 0, LISTING_WINDOW_BYTES), BYTES("\n"));
    if (end == SIZE_MAX && in.size < LISTING_WINDOW_BYTES)
        return false;
    struct bytes line = bytes_slice(in, 0, MIN(end, LISTING_WINDOW_BYTES)), rest = line;
    uint64_t size;
    if (!listing->in_long_line && take_hex(&rest, &out->start) && take_hex(&rest, &size) &&
        rest.size) {
        out->size_bytes = size;
        out->name = bytes_slice(rest, 0, LISTING_MAX_NAME_BYTES);
        out->name_offset = listing->offset + (uint64_t)(rest.data - in.data);
    }
    listing->in_long_line = end == SIZE_MAX;
    listing->offset += line.size + !listing->in_long_line;
    return true;
}

static bool read_header(struct listing *listing, struct bytes in)
{
    struct reader r = reader_of(in);
    struct bytes skipped;
    uint32_t magic, version, size;
    uint64_t flags;
    if (!reader_u32(&r, &magic) || !reader_u32(&r, &version) || !reader_u32(&r, &size) ||
        !reader_take(&r, 20, &skipped) || !reader_u64(&r, &flags))
        return false;
    listing->damaged = magic != DUMP_MAGIC || version != DUMP_VERSION || size < DUMP_HEADER_BYTES;
    listing->has_clock = !(flags & DUMP_COUNTS_CYCLES);
    listing->offset = size;
    return !listing->damaged;
}

/* u32 pid, u32 tid, u64 vma, u64 start, u64 size, u64 index, the name with a NUL, and the code. */
static void read_load(struct listing *listing, struct bytes body, struct listed_code *out)
{
    struct reader r = reader_of(body);
    struct bytes skipped, rest;
    uint64_t size;
    if (!reader_take(&r, 16, &skipped) || !reader_u64(&r, &out->start) || !reader_u64(&r, &size) ||
        !reader_take(&r, 8, &skipped) || !reader_take(&r, reader_left(&r), &rest))
        return;
    out->size_bytes = size;
    out->name_offset = listing->offset + RECORD_HEADER_BYTES + body.size - rest.size;
    out->name = bytes_slice(bytes_split(&rest, '\0'), 0, LISTING_MAX_NAME_BYTES);
    if (listing->lines_start == out->start)
        out->lines = listing->lines;
    listing->lines = (struct listing_part){0};
}

/* u32 pid, u32 tid, u64 vma, u64 old start, u64 new start, u64 size, u64 index. */
static void read_move(struct bytes body, struct listed_code *out)
{
    struct reader r = reader_of(body);
    struct bytes skipped;
    uint64_t size;
    if (reader_take(&r, 16, &skipped) && reader_u64(&r, &out->moved_from) &&
        reader_u64(&r, &out->start) && reader_u64(&r, &size))
        out->size_bytes = size;
}

static bool next_record(struct listing *listing, struct bytes in, struct listed_code *out)
{
    struct reader r = reader_of(in);
    uint32_t kind, size;
    uint64_t time_ns;
    if (!reader_u32(&r, &kind) || !reader_u32(&r, &size) || !reader_u64(&r, &time_ns))
        return false;
    listing->damaged = size < RECORD_HEADER_BYTES;
    size_t needed = MIN(size, LISTING_WINDOW_BYTES);
    if (listing->damaged || in.size < needed)
        return false;
    struct bytes body = bytes_slice(in, RECORD_HEADER_BYTES, needed);
    out->time_ns = listing->has_clock ? time_ns : 0;
    if (kind == RECORD_LOAD)
        read_load(listing, body, out);
    else if (kind == RECORD_MOVE)
        read_move(body, out);
    else if (kind == RECORD_LINES && body.size >= 8 && reader_u64(&r, &listing->lines_start))
        listing->lines = (struct listing_part){listing->offset + RECORD_HEADER_BYTES,
                                               size - RECORD_HEADER_BYTES};
    listing->offset += size;
    return true;
}

bool listing_next(struct listing *listing, struct bytes in, struct listed_code *out)
{
    *out = (struct listed_code){0};
    if (listing->damaged)
        return false;
    if (!listing->is_dump)
        return next_line(listing, in, out);
    return listing->offset ? next_record(listing, in, out) : read_header(listing, in);
}

/* u64 start, u64 count, and for each: u64 address, u32 line, u32 column, and a file with a NUL. */
bool listing_find_line(struct bytes lines, uint64_t address, struct bytes *file, uint32_t *line)
{
    struct reader r = reader_of(lines);
    struct bytes current = {0};
    uint64_t start, count, from, best = 0;
    uint32_t number, column;
    if (!reader_u64(&r, &start) || !reader_u64(&r, &count))
        return false;
    for (; count; count--) {
        struct bytes name;
        if (!reader_u64(&r, &from) || !reader_u32(&r, &number) || !reader_u32(&r, &column) ||
            !reader_take(&r, bytes_find((struct bytes){r.at, reader_left(&r)}, BYTES("\0")), &name))
            return false;
        r.at++;
        if (!bytes_equal(name, BYTES("\xff"))) /* The same file again. */
            current = name;
        if (from <= address && from >= best) {
            best = from;
            *file = current;
            *line = number <= INT32_MAX ? number : 0;
        }
    }
    return best != 0;
}
