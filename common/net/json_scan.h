/* json_scan.h: a cursor over JSON text that builds no tree, so that memory does not grow with
 * the input and integers keep all their digits. Errors are ERR_INVALID and give the offset. */
#pragma once

#include "common/base/buffer.h"

struct json_scan {
    struct bytes text;
    size_t at;
    struct buffer unescaped; /* Set its arena. Holds the latest string that had escapes. */
};

/* The next byte after white space, without taking it. 0 at the end. */
uint8_t json_scan_peek(struct json_scan *scan);

/* Takes `word` if it comes next. */
bool json_scan_accept(struct json_scan *scan, const char *word);

/* Says that `what` was expected here. Returns false. */
bool json_scan_expected(const struct json_scan *scan, const char *what, struct err *err);

/* Valid UTF-8, until the next string is read. */
bool json_scan_string(struct json_scan *scan, struct bytes *out, struct err *err) MUST_USE;

/* The text of a number. */
bool json_scan_number(struct json_scan *scan, struct bytes *out, struct err *err) MUST_USE;

/* After an opening bracket, and after each item: sets *more and takes the comma or `closer`.
 * *more is false before the first call. */
bool json_scan_next(struct json_scan *scan, char closer, bool *more, struct err *err) MUST_USE;

/* A member's name and its colon. */
bool json_scan_key(struct json_scan *scan, struct bytes *out, struct err *err) MUST_USE;

/* Any value. Fails with ERR_LIMIT if it nests more than `depth` deep. */
bool json_scan_skip(struct json_scan *scan, int depth, struct err *err) MUST_USE;

/* The size of the JSON number that `text` starts with, or 0. */
size_t json_number_size(struct bytes text);
