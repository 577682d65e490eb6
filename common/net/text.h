/* text.h: the small encodings of the web: JSON scalars, base64 and percent escapes. */
#pragma once

#include "common/base/buffer.h"

/* Appends a quoted JSON string. Bytes that are not UTF-8 become U+FFFD. */
void json_put_string(struct buffer *out, struct bytes text);

/* Append exact integer literals. */
void json_put_i64(struct buffer *out, int64_t value);
void json_put_u64(struct buffer *out, uint64_t value);

/* Appends a number that reads back as `value`, or "NaN", "Infinity" or "-Infinity", quoted. */
void json_put_double(struct buffer *out, double value);

/* The standard alphabet, padded. */
void base64_put(struct buffer *out, struct bytes data);

/* Appends what `text` encodes, in either alphabet, padded or not. False if it is not base64. */
bool base64_decode(struct buffer *out, struct bytes text) MUST_USE;

/* Appends `text` with all but A-Z a-z 0-9 - . _ ~ escaped, as a value in a URL's query. */
void url_put_escaped(struct buffer *out, struct bytes text);

/* Appends `text` with its escapes undone. A `%` that starts no escape stands for itself. */
void url_put_unescaped(struct buffer *out, struct bytes text, bool plus_is_space);

/* Whether `text` is `word`, regardless of ASCII case. */
bool text_is(struct bytes text, const char *word);

/* What stands before the parameters of a header's value: "text/plain" in "text/plain; a=b". */
struct bytes text_before_parameters(struct bytes value);
