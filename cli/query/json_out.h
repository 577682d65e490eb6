/* json_out.h: JSON written piece by piece, with exact integers. `key` is NULL inside
 * an array and for the outermost value. Commas come by themselves. */
#pragma once

#include "common/base/buffer.h"

/* `bracket` is '{' or '['. To close one, append its partner. */
void json_out_open(struct buffer *out, const char *key, char bracket);

void json_out_text(struct buffer *out, const char *key, const char *text);
void json_out_integer(struct buffer *out, const char *key, int64_t value);
void json_out_number(struct buffer *out, const char *key, double value);
void json_out_integers(struct buffer *out, const char *key, const int64_t *values, size_t count);
void json_out_texts(struct buffer *out, const char *key, char *const *texts, size_t count);
