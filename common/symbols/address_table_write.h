/* address_table_write.h: encodes an address table from runs of addresses and their frames. */
#pragma once

#include "common/symbols/address_table.h"

struct address_writer;

/* Lives in `arena`. Call address_writer_release() before releasing that. NULL when it refuses. */
struct address_writer *address_writer_new(struct arena *arena);
void address_writer_release(struct address_writer **writer);
#define SCOPED_ADDRESS_WRITER __attribute__((cleanup(address_writer_release)))

/* Gives addresses [start, end) their frames, of which there is at least one. Runs come in ascending
 * order and do not overlap. Fails with the arena's error. */
bool address_writer_add(struct address_writer *writer, uint64_t start, uint64_t end,
                        const struct named_frames *frames, struct err *err) MUST_USE;

/* Takes the IDs, machine, sources and segments from `about`. The table lives in the arena. */
bool address_writer_finish(struct address_writer *writer, const struct address_table *about,
                           struct bytes *out, struct err *err) MUST_USE;
