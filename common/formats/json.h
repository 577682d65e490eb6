/* json.h: a pull parser over JSON text in memory. It builds no document, so its memory does not
 * grow with the input.
 *
 * The first fault is remembered, with its place. From then on every call yields nothing and every
 * loop ends, so a reader checks once, with json_finish():
 *
 *     struct json json = json_of(text, arena, err);
 *     struct bytes key;
 *     for (json_enter_object(&json); json_next_key(&json, &key);)
 *         if (bytes_equal(key, BYTES("line")))
 *             line = json_int64(&json);
 *         else
 *             json_skip(&json);
 *     return json_finish(&json);
 */
#pragma once

#include "common/base/buffer.h"
#include "common/formats/decimal.h"

#define JSON_MAX_DEPTH 100

enum json_kind {
    JSON_KIND_NONE, /* The end, a fault, or nothing that starts a value. */
    JSON_KIND_OBJECT,
    JSON_KIND_ARRAY,
    JSON_KIND_STRING,
    JSON_KIND_NUMBER,
    JSON_KIND_BOOL,
    JSON_KIND_NULL,
};

/* A copy is a bookmark: it reads on from the same place. */
struct json {
    const uint8_t *start;
    const uint8_t *at;
    const uint8_t *end;
    unsigned depth;
    bool just_entered;
    bool failed;
    struct arena *arena; /* For strings that have escapes. */
    struct err *err;
};

struct json json_of(struct bytes text, struct arena *arena, struct err *err);

/* Records a fault, as ERR_INVALID with the line and column, unless there is one already. */
void json_fail(struct json *json, const char *format, ...) PRINTF_LIKE(2);

/* Stops the parser for a failure that the caller has put into its `err`. */
void json_stop(struct json *json);

/* Checks that only blanks are left. Returns whether there was no fault. */
bool json_finish(struct json *json) MUST_USE;

enum json_kind json_peek(struct json *json);

void json_enter_object(struct json *json);
void json_enter_array(struct json *json);

/* False at the closing bracket, which it takes. Otherwise read or skip one value. */
bool json_next_key(struct json *json, struct bytes *key);
bool json_next_item(struct json *json);

/* As json_next_key(), but passes over members that are null. */
bool json_next_member(struct json *json, struct bytes *key);

/* Enters the object that comes next, and moves to the value of that member. */
bool json_find_member(struct json *json, struct bytes name);

/* Skips a value, and gives a parser that reads it later. */
struct json json_bookmark(struct json *json);

/* Borrows the text, or lives in the arena. Half a surrogate pair becomes U+FFFD. */
struct bytes json_text(struct json *json);

/* A number's text. */
struct bytes json_number(struct json *json);

/* A whole number in any notation, such as 12 or 1.2e1. */
int64_t json_int64(struct json *json);

decimal json_decimal(struct json *json);

bool json_bool(struct json *json);

/* Takes the next value if it is null. */
bool json_take_null(struct json *json);

void json_skip(struct json *json);
