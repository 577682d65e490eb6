#include "common/net/json_scan.h"

#include <ctype.h>

static struct bytes rest_of(const struct json_scan *scan)
{
    return bytes_slice(scan->text, scan->at, scan->text.size);
}

uint8_t json_scan_peek(struct json_scan *scan)
{
    for (; scan->at < scan->text.size; scan->at++) {
        uint8_t c = scan->text.data[scan->at];
        if (c != ' ' && c != '\n' && c != '\r' && c != '\t')
            return c;
    }
    return 0;
}

bool json_scan_accept(struct json_scan *scan, const char *word)
{
    if (json_scan_peek(scan) != (uint8_t)word[0] ||
        (word[1] && !bytes_has_prefix(rest_of(scan), bytes_of(word))))
        return false;
    scan->at += strlen(word);
    return true;
}

bool json_scan_expected(const struct json_scan *scan, const char *what, struct err *err)
{
    if (scan->at >= scan->text.size)
        return err_set(err, ERR_INVALID, "the JSON is truncated: expected %s", what);
    return err_set(err, ERR_INVALID, "expected %s at byte %zu of the JSON", what, scan->at);
}

static bool take_code_unit(struct json_scan *scan, uint32_t *unit)
{
    uint8_t pair[2];
    if (!bytes_has_prefix(rest_of(scan), BYTES("\\u")) ||
        !bytes_from_hex(bytes_slice(rest_of(scan), 2, 6), pair, sizeof pair))
        return false;
    *unit = (uint32_t)pair[0] << 8 | pair[1];
    scan->at += 6;
    return true;
}

static void put_code_point(struct buffer *out, uint32_t point)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int tail = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buffer_byte(out, (uint8_t)(leads[tail] | point >> 6 * tail));
    while (tail--)
        buffer_byte(out, (uint8_t)(0x80 | (point >> 6 * tail & 0x3f)));
}

static bool take_escape(struct json_scan *scan)
{
    static const char names[] = "\"\\/bfnrt";
    static const char values[] = "\"\\/\b\f\n\r\t";
    uint8_t c = scan->at + 1 < scan->text.size ? scan->text.data[scan->at + 1] : 0;
    const char *name = c ? strchr(names, c) : NULL;
    if (name) {
        buffer_byte(&scan->unescaped, (uint8_t)values[name - names]);
        scan->at += 2;
        return true;
    }
    uint32_t point, low;
    if (!take_code_unit(scan, &point) || (point & 0xfc00) == 0xdc00)
        return false;
    if ((point & 0xfc00) == 0xd800) {
        if (!take_code_unit(scan, &low) || (low & 0xfc00) != 0xdc00)
            return false;
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
    }
    put_code_point(&scan->unescaped, point);
    return true;
}

static struct bytes take_plain_run(struct json_scan *scan)
{
    size_t from = scan->at, at = from;
    const uint8_t *data = scan->text.data;
    while (at < scan->text.size && data[at] != '"' && data[at] != '\\' && data[at] >= ' ')
        at++;
    scan->at = at;
    return bytes_slice(scan->text, from, at);
}

bool json_scan_string(struct json_scan *scan, struct bytes *out, struct err *err)
{
    if (!json_scan_accept(scan, "\""))
        return json_scan_expected(scan, "a string", err);
    scan->unescaped.size = 0;
    struct bytes text = take_plain_run(scan);
    if (bytes_has_prefix(rest_of(scan), BYTES("\\"))) {
        buffer_append(&scan->unescaped, text);
        while (bytes_has_prefix(rest_of(scan), BYTES("\\"))) {
            if (!take_escape(scan))
                return json_scan_expected(scan, "a valid escape", err);
            buffer_append(&scan->unescaped, take_plain_run(scan));
        }
        if (!buffer_finish(&scan->unescaped, &text, err))
            return false;
    }
    if (!bytes_has_prefix(rest_of(scan), BYTES("\"")))
        return json_scan_expected(scan, "the end of the string", err);
    if (!bytes_is_utf8(text))
        return json_scan_expected(scan, "UTF-8 in the string that ends", err);
    scan->at++;
    *out = text;
    return true;
}

static size_t skip_digits(struct bytes text, size_t at)
{
    while (at < text.size && isdigit(text.data[at]))
        at++;
    return at;
}

size_t json_number_size(struct bytes text)
{
    size_t from = text.size && text.data[0] == '-';
    size_t at = skip_digits(text, from);
    if (at == from || (text.data[from] == '0' && at > from + 1))
        return 0;
    if (at < text.size && text.data[at] == '.') {
        from = at + 1;
        at = skip_digits(text, from);
    }
    if (at > from && at < text.size && (text.data[at] | 0x20) == 'e') {
        from = at + 1;
        from += from < text.size && (text.data[from] == '+' || text.data[from] == '-');
        at = skip_digits(text, from);
    }
    return at > from ? at : 0;
}

bool json_scan_number(struct json_scan *scan, struct bytes *out, struct err *err)
{
    json_scan_peek(scan);
    *out = bytes_slice(rest_of(scan), 0, json_number_size(rest_of(scan)));
    scan->at += out->size;
    return out->size || json_scan_expected(scan, "a number", err);
}

bool json_scan_next(struct json_scan *scan, char closer, bool *more, struct err *err)
{
    if (json_scan_peek(scan) == (uint8_t)closer) {
        scan->at++;
        *more = false;
        return true;
    }
    if (*more && !json_scan_accept(scan, ","))
        return json_scan_expected(scan, closer == '}' ? "',' or '}'" : "',' or ']'", err);
    *more = true;
    return true;
}

bool json_scan_key(struct json_scan *scan, struct bytes *out, struct err *err)
{
    return json_scan_string(scan, out, err) &&
           (json_scan_accept(scan, ":") || json_scan_expected(scan, "':'", err));
}

bool json_scan_skip(struct json_scan *scan, int depth, struct err *err)
{
    struct bytes ignored;
    uint8_t first = json_scan_peek(scan);
    if (first == '"')
        return json_scan_string(scan, &ignored, err);
    if (first == '-' || isdigit(first))
        return json_scan_number(scan, &ignored, err);
    if (first != '{' && first != '[')
        return json_scan_accept(scan, "true") || json_scan_accept(scan, "false") ||
               json_scan_accept(scan, "null") || json_scan_expected(scan, "a value", err);
    if (depth <= 0)
        return err_set(err, ERR_LIMIT, "the JSON is nested too deeply at byte %zu", scan->at);
    scan->at++;
    for (bool more = false; json_scan_next(scan, first == '{' ? '}' : ']', &more, err);) {
        if (!more)
            return true;
        if ((first == '{' && !json_scan_key(scan, &ignored, err)) ||
            !json_scan_skip(scan, depth - 1, err))
            break;
    }
    return false;
}
