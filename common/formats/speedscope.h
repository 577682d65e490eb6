/* speedscope.h: speedscope's own JSON, sampled and evented. Each of the file's profiles becomes
 * one, with its name as the label profile_name. */
#pragma once

#include "common/formats/reading.h"

/* `text` has been through text_decode(). */
bool speedscope_read(struct reading *r, struct bytes text) MUST_USE;
