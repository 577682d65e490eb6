/* jfr.h: Java Flight Recorder files, from the JDK (9 and later) and from async-profiler.
 *
 * Each chunk is read on its own, by the layout that its metadata gives, and becomes one profile
 * for each kind of event in it. Events and constant pools that are not needed are passed over. */
#pragma once

#include "common/formats/reading.h"

#define JFR_MAGIC BYTES("FLR\0")

/* `in` is not compressed. */
bool jfr_read(struct reading *r, struct bytes in) MUST_USE;
