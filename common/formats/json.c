#include "common/formats/json.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/utf8.h"
#include "common/formats/text_file.h"

struct json json_of(struct bytes text, struct arena *arena, struct err *err)
{
    const uint8_t *start = text.size ? text.data : (const uint8_t *)"";
    return (struct json){
        .start = start, .at = start, .end = start + text.size, .arena = arena, .err = err};
}

void json_stop(struct json *json)
{
    json->failed = true;
    json->at = json->end;
}

void json_fail(struct json *json, const char *format, ...)
{
    if (json->failed)
        return;
    char cause[sizeof json->err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    size_t line = 1;
    size_t column = 1;
    for (const uint8_t *at = json->start; at < json->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + 1;
    }
    err_format(json->err, ERR_INVALID, "JSON line %zu, column %zu: %s", line, column, cause);
    json_stop(json);
}

/* The next byte that is not a blank, or -1 at the end. */
static inline int look(struct json *json)
{
    for (; json->at < json->end; json->at++) {
        uint8_t byte = *json->at;
        if (byte > ' ' || (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
            return byte;
    }
    return -1;
}

static void fail_expecting(struct json *json, const char *what)
{
    if (look(json) < 0)
        json_fail(json, "the text ends where %s should follow", what);
    else
        json_fail(json, "expected %s", what);
}

static inline bool take(struct json *json, char byte)
{
    bool found = look(json) == byte;
    json->at += found;
    return found;
}

static bool take_word(struct json *json, struct bytes word)
{
    look(json);
    bool found = bytes_has_prefix((struct bytes){json->at, (size_t)(json->end - json->at)}, word);
    json->at += found ? word.size : 0;
    return found;
}

bool json_finish(struct json *json)
{
    if (look(json) >= 0)
        json_fail(json, "more text follows the document's end");
    return !json->failed;
}

enum json_kind json_peek(struct json *json)
{
    switch (look(json)) {
    case '{':
        return JSON_KIND_OBJECT;
    case '[':
        return JSON_KIND_ARRAY;
    case '"':
        return JSON_KIND_STRING;
    case '-':
    case '0' ... '9':
        return JSON_KIND_NUMBER;
    case 't':
    case 'f':
        return JSON_KIND_BOOL;
    case 'n':
        return JSON_KIND_NULL;
    default:
        return JSON_KIND_NONE;
    }
}

static void enter(struct json *json, char bracket, const char *what)
{
    if (!take(json, bracket))
        fail_expecting(json, what);
    else if (++json->depth > JSON_MAX_DEPTH)
        json_fail(json, "values are nested more than %d deep", JSON_MAX_DEPTH);
    json->just_entered = true;
}

void json_enter_object(struct json *json)
{
    enter(json, '{', "an object");
}

void json_enter_array(struct json *json)
{
    enter(json, '[', "an array");
}

static inline bool next(struct json *json, char bracket, const char *what)
{
    bool first = json->just_entered;
    json->just_entered = false;
    if (take(json, bracket)) {
        json->depth--;
        return false;
    }
    if (!first && !take(json, ','))
        fail_expecting(json, what);
    return !json->failed;
}

bool json_next_item(struct json *json)
{
    return next(json, ']', "a comma or ]");
}

bool json_next_key(struct json *json, struct bytes *key)
{
    if (!next(json, '}', "a comma or }"))
        return false;
    *key = json_text(json);
    if (!take(json, ':'))
        fail_expecting(json, "a colon");
    return !json->failed;
}

bool json_next_member(struct json *json, struct bytes *key)
{
    while (json_next_key(json, key))
        if (!json_take_null(json))
            return true;
    return false;
}

bool json_find_member(struct json *json, struct bytes name)
{
    struct bytes key;
    for (json_enter_object(json); json_next_key(json, &key); json_skip(json))
        if (bytes_equal(key, name))
            return true;
    return false;
}

struct json json_bookmark(struct json *json)
{
    struct json bookmark = *json;
    json_skip(json);
    return bookmark;
}

static bool take_code_unit(struct bytes *rest, uint32_t *unit)
{
    uint8_t pair[2];
    if (!bytes_has_prefix(*rest, BYTES("\\u")) ||
        !bytes_from_hex(bytes_slice(*rest, 2, 6), pair, 2))
        return false;
    *unit = (uint32_t)pair[0] << 8 | pair[1];
    *rest = bytes_slice(*rest, 6, rest->size);
    return true;
}

/* Takes the escape at the start of *rest. False if it is none. */
static bool take_escape(struct bytes *rest, uint32_t *character)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, rest->data[1], sizeof letters - 1);
    if (letter) {
        *character = (uint32_t)meanings[letter - letters];
        *rest = bytes_slice(*rest, 2, rest->size);
        return true;
    }
    if (!take_code_unit(rest, character))
        return false;
    struct bytes after = *rest;
    uint32_t low;
    if (take_code_unit(&after, &low) && text_join_surrogates(character, low))
        *rest = after;
    return true;
}

/* `raw` does not end in the middle of an escape's first two bytes. */
static struct bytes unescape(struct json *json, struct bytes raw)
{
    uint8_t *start = arena_alloc(json->arena, raw.size);
    if (!start) {
        arena_describe_failure(json->arena, json->err);
        json_stop(json);
        return (struct bytes){0};
    }
    uint8_t *out = start;
    while (raw.size) {
        uint32_t character;
        if (raw.data[0] != '\\') {
            *out++ = raw.data[0];
            raw = bytes_slice(raw, 1, raw.size);
        } else if (take_escape(&raw, &character)) {
            out = utf8_put(out, character);
        } else {
            json->at = raw.data;
            json_fail(json, "a string has an unknown escape");
            return (struct bytes){0};
        }
    }
    return (struct bytes){start, (size_t)(out - start)};
}

/* What stands between the quotes. */
static struct bytes take_raw_string(struct json *json, bool *escaped)
{
    if (!take(json, '"')) {
        fail_expecting(json, "a string");
        return (struct bytes){0};
    }
    const uint8_t *start = json->at;
    for (size_t i = 0, size = (size_t)(json->end - start); i < size; i++) {
        if (start[i] == '"') {
            json->at = start + i + 1;
            return (struct bytes){start, i};
        }
        if (UNLIKELY(start[i] == '\\')) {
            *escaped = true;
            i++;
        }
    }
    json_fail(json, "a string is not closed");
    *escaped = false;
    return (struct bytes){0};
}

struct bytes json_text(struct json *json)
{
    bool escaped = false;
    struct bytes raw = take_raw_string(json, &escaped);
    return escaped ? unescape(json, raw) : raw;
}

static bool is_in_number(uint8_t byte)
{
    return (byte >= '0' && byte <= '9') || byte == '-' || byte == '+' || byte == '.' ||
           byte == 'e' || byte == 'E';
}

struct bytes json_number(struct json *json)
{
    if (json_peek(json) != JSON_KIND_NUMBER) {
        fail_expecting(json, "a number");
        return BYTES("0");
    }
    const uint8_t *start = json->at;
    while (json->at < json->end && is_in_number(*json->at))
        json->at++;
    return (struct bytes){start, (size_t)(json->at - start)};
}

int64_t json_int64(struct json *json)
{
    struct bytes text = json_number(json);
    int64_t value;
    if (LIKELY(bytes_to_i64(text, &value)) || decimal_to_whole(text, &value))
        return value;
    json_fail(json, "%.*s is not a whole number that fits in 64 bits", BYTES_ARG(text));
    return 0;
}

decimal json_decimal(struct json *json)
{
    struct bytes text = json_number(json);
    decimal value;
    if (decimal_parse(text, &value))
        return value;
    json_fail(json, "%.*s is not a number below 10^19", BYTES_ARG(text));
    return 0;
}

bool json_bool(struct json *json)
{
    if (take_word(json, BYTES("true")))
        return true;
    if (!take_word(json, BYTES("false")))
        fail_expecting(json, "true or false");
    return false;
}

bool json_take_null(struct json *json)
{
    return look(json) == 'n' && take_word(json, BYTES("null"));
}

void json_skip(struct json *json)
{
    struct bytes key;
    bool escaped;
    switch (json_peek(json)) {
    case JSON_KIND_OBJECT:
        for (json_enter_object(json); json_next_key(json, &key);)
            json_skip(json);
        break;
    case JSON_KIND_ARRAY:
        for (json_enter_array(json); json_next_item(json);)
            json_skip(json);
        break;
    case JSON_KIND_STRING:
        take_raw_string(json, &escaped);
        break;
    case JSON_KIND_NUMBER:
        json_number(json);
        break;
    case JSON_KIND_BOOL:
        json_bool(json);
        break;
    default:
        if (!json_take_null(json))
            fail_expecting(json, "a value");
    }
}
