#include "common/net/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define U64_MAX_DIGITS 20

static void put_escape(struct buffer *out, uint8_t c)
{
    if (c == '"' || c == '\\' || c == '\n' || c == '\t') {
        buffer_byte(out, '\\');
        buffer_byte(out, c == '\n' ? 'n' : c == '\t' ? 't' : c);
    } else {
        buffer_printf(out, "\\u%04x", c);
    }
}

static void put_valid_text(struct buffer *out, struct bytes text)
{
    size_t from = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (LIKELY(c >= ' ' && c != '"' && c != '\\' && c != 0x7f))
            continue;
        buffer_append(out, bytes_slice(text, from, i));
        put_escape(out, c);
        from = i + 1;
    }
    buffer_append(out, bytes_slice(text, from, text.size));
}

void json_put_string(struct buffer *out, struct bytes text)
{
    buffer_byte(out, '"');
    while (text.size) {
        size_t valid = bytes_utf8_prefix(text);
        put_valid_text(out, bytes_slice(text, 0, valid));
        if (valid < text.size)
            buffer_append(out, BYTES("\xef\xbf\xbd"));
        text = bytes_slice(text, valid + 1, text.size);
    }
    buffer_byte(out, '"');
}

void json_put_u64(struct buffer *out, uint64_t value)
{
    if (!buffer_reserve(out, U64_MAX_DIGITS))
        return;
    size_t digits = 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10)
        digits++;
    out->size += digits;
    for (uint8_t *at = out->data + out->size; digits--; value /= 10)
        *--at = (uint8_t)('0' + value % 10);
}

void json_put_i64(struct buffer *out, int64_t value)
{
    if (value < 0)
        buffer_byte(out, '-');
    json_put_u64(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_put_double(struct buffer *out, double value)
{
    if (!isfinite(value)) {
        buffer_text(out, isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
        return;
    }
    if (value != 0 && fabs(value) < 0x1p53 && value == (double)(int64_t)value) {
        json_put_i64(out, (int64_t)value);
        return;
    }
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    buffer_text(out, text);
}

void base64_put(struct buffer *out, struct bytes data)
{
    static const uint8_t digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (!buffer_reserve(out, (data.size + 2) / 3 * 4))
        return;
    for (size_t i = 0; i < data.size; i += 3) {
        size_t left = data.size - i;
        uint32_t group = (uint32_t)data.data[i] << 16 |
                         (left > 1 ? (uint32_t)data.data[i + 1] << 8 : 0) |
                         (left > 2 ? data.data[i + 2] : 0);
        uint8_t *at = out->data + out->size;
        at[0] = digits[group >> 18];
        at[1] = digits[group >> 12 & 63];
        at[2] = left > 1 ? digits[group >> 6 & 63] : '=';
        at[3] = left > 2 ? digits[group & 63] : '=';
        out->size += 4;
    }
}

static int base64_digit(uint8_t c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

bool base64_decode(struct buffer *out, struct bytes text)
{
    if (!buffer_reserve(out, text.size / 4 * 3 + 2))
        return true; /* The buffer remembers the failure. */
    uint32_t group = 0;
    unsigned bits = 0;
    unsigned padding = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        int digit = base64_digit(c);
        if (UNLIKELY(digit < 0 || padding)) {
            /* base64(1) breaks its lines, and people paste that. */
            if (c == '\n' || c == '\r' || (c == '=' && ++padding <= 2))
                continue;
            return false;
        }
        group = group << 6 | (uint32_t)digit;
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            out->data[out->size++] = (uint8_t)(group >> bits);
        }
    }
    return bits != 6;
}

void url_put_escaped(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if ((base64_digit(c) >= 0 && c != '+' && c != '/') || c == '.' || c == '~')
            buffer_byte(out, c);
        else
            buffer_printf(out, "%%%02X", c);
    }
}

void url_put_unescaped(struct buffer *out, struct bytes text, bool plus_is_space)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        uint8_t escaped;
        if (c == '%' && bytes_from_hex(bytes_slice(text, i + 1, i + 3), &escaped, 1)) {
            buffer_byte(out, escaped);
            i += 2;
        } else {
            buffer_byte(out, c == '+' && plus_is_space ? ' ' : c);
        }
    }
}

bool text_is(struct bytes text, const char *word)
{
    return text.size == strlen(word) &&
           (!text.size || strncasecmp((const char *)text.data, word, text.size) == 0);
}

struct bytes text_before_parameters(struct bytes value)
{
    return bytes_trim(bytes_split(&value, ';'));
}
