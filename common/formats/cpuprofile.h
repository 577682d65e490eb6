/* cpuprofile.h: V8's .cpuprofile, as Chrome, Node.js and Deno save it.
 *
 * V8 samples by the wall clock, and a sample lasts until the next one. The result has two types:
 * wall time, which is all of it, and CPU time, which leaves out the frame "(idle)". */
#pragma once

#include "common/formats/reading.h"

/* `text` has been through text_decode(). */
bool cpuprofile_read(struct reading *r, struct bytes text) MUST_USE;
