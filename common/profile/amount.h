/* amount.h: profile values as people read them, rounded to three or four digits. */
#pragma once

#include <stdbool.h>

#define AMOUNT_TEXT_BYTES 32

/* "1.25 s", "3.50 MiB", "12.4k": `unit` is "nanoseconds", "bytes", or anything else for a plain
 * number. Returns `out`. */
char *amount_format(double value, const char *unit, char out[AMOUNT_TEXT_BYTES]);

/* The same for a rate, in which nanoseconds count as seconds: "0.42 cores" if `in_cores`, else "420
 * ms/s" or "3.50 MiB/s". */
char *amount_format_rate(double rate, const char *unit, bool in_cores, char out[AMOUNT_TEXT_BYTES]);

/* Whether a type's time is spent on a processor, so that its rate is cores. */
bool amount_is_cpu(const char *type_id);

/* As arguments of printf: the text lasts until the end of the enclosing block. */
#define AMOUNT_TEXT(value, unit) amount_format((double)(value), unit, (char[AMOUNT_TEXT_BYTES]){0})
