/* format_detect.h: tells a file's format from its content. Private to format.c. Both calls fail
 * with ERR_INVALID for a file that is known not to be readable, and say what to do with it. */
#pragma once

#include "common/formats/format.h"

/* `in` is not compressed. Gives FORMAT_DETECT for text. */
bool format_detect_binary(struct bytes in, enum format *format, struct err *err) MUST_USE;

/* `text` has been through text_decode(). */
bool format_detect_text(struct arena *scratch, struct bytes text, enum format *format,
                        struct err *err) MUST_USE;
