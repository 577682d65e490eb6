/* text_file.h: text as people save it. Every text format is read through this one place. */
#pragma once

#include "common/base/arena.h"

/* Gives UTF-8 without a byte order mark: a part of `in`, or a copy in `arena`. UTF-16 and UTF-32
 * are known by their mark or their zero bytes, and other text with no valid UTF-8 beyond ASCII is
 * taken as Windows-1252. Fails with ERR_INVALID for binary data, or with the arena's error. */
bool text_decode(struct arena *arena, struct bytes in, struct bytes *out, struct err *err) MUST_USE;

/* Whether `in` starts as text in one of those encodings does. */
bool text_is_likely(struct bytes in);

/* Start with {.rest = text}. */
struct text_lines {
    struct bytes rest;
    size_t number; /* Of the latest line, from 1. */
};

/* Lines end in LF, CRLF or CR, and the last needs no end. Blanks at a line's end are dropped, and
 * a byte order mark at its start, which joining files leaves there. */
bool text_next_line(struct text_lines *lines, struct bytes *line);

/* Without blanks at either end, the no-break and zero-width spaces of pasted text among them. */
struct bytes text_trim(struct bytes text);

/* Take the first or the last word off *text, with the blanks around it. */
struct bytes text_take_first_word(struct bytes *text);
struct bytes text_take_last_word(struct bytes *text);

/* If *unit and `next` are a UTF-16 surrogate pair, sets *unit to their character. */
bool text_join_surrogates(uint32_t *unit, uint32_t next);
