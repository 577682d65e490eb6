/* dwarf_child.h: reads a binary's DWARF in a child process, so that a hostile or huge file costs
 * only its lines. The child has no capabilities, can make no system call but those that reading
 * takes, and has limits on time and on memory: what the arena's budget has left. */
#pragma once

#include "common/symbols/address_table_build.h"

/* The calling process must have no other threads. `root_fd` is where dwz's shared file is looked
 * for. The table lives in `arena`, and is not verified yet. */
bool dwarf_child_run(struct arena *arena, const struct address_table_input *input, int root_fd,
                     struct bytes *out, struct err *err) MUST_USE;
