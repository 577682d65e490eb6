/* folded.h: stacks as lines of text, "root;caller;leaf 12", or without the number.
 *
 * The number is a line's last word, and may have a fraction. Comments (# or //) and blank lines
 * are passed over. So are, with a note, lines that are neither a stack nor a number, and numbers
 * without a stack. A line that looks like a stack but cannot be read fails the file. */
#pragma once

#include "common/formats/reading.h"

/* `text` has been through text_decode(). */
bool folded_read(struct reading *r, struct bytes text) MUST_USE;

/* Each line is a stack that counts once. */
bool folded_read_lines(struct reading *r, struct bytes text) MUST_USE;
