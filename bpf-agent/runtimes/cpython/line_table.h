/* line_table.h: from an instruction of a code object to its line. No I/O. */
#pragma once

#include "common/base/bytes.h"

/* `instruction` is as that minor version of Python 3 counts: in words for 3.10, and else in bytes.
 * An instruction that has no line gets the one before it. 0 if the table does not reach it, or
 * gives no possible line. */
uint32_t cpython_line_at(unsigned minor, struct bytes table, uint32_t first_line,
                         int32_t instruction);
