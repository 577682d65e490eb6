/* confine.h: takes from a process all that a parser of untrusted files does not need. It needs no
 * privilege, no namespace and no writable file. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/err.h"

/* For good, in a process of one thread. Afterwards it can read descriptor 0, write descriptor 1,
 * get `memory_bytes` more memory, compute for `cpu_seconds`, and exit. Every other descriptor is
 * closed, and every other system call fails with EPERM. */
bool confine(size_t memory_bytes, unsigned cpu_seconds, struct err *err) MUST_USE;
