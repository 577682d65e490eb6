/* perf_script.h: the text that `perf script` prints, with call graphs or without.
 *
 *     python3 20862 [001]   556.650250:   10101010 cpu-clock:ppp:
 *               fa923 lookup+0x93 (/usr/lib/libpython3.11.so.1.0)
 *
 * Each event becomes a profile, and a sample's command its label `comm`. The clock events give
 * CPU time. Any other gives perf:<event>:count::, unless it is `cycles` and a rate is stated. */
#pragma once

#include "common/formats/reading.h"

/* Both take text that has been through text_decode(). */
bool perf_script_read(struct reading *r, struct bytes text) MUST_USE;
bool perf_script_is_likely(struct bytes text);
