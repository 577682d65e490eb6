#include "common/base/bytes.h"

size_t bytes_find(struct bytes b, struct bytes needle)
{
    if (needle.size == 0)
        return 0;
    if (needle.size > b.size)
        return SIZE_MAX;
    const uint8_t *at = memmem(b.data, b.size, needle.data, needle.size);
    return at ? (size_t)(at - b.data) : SIZE_MAX;
}

struct bytes bytes_split(struct bytes *rest, char separator)
{
    const uint8_t *at = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    size_t size = at ? (size_t)(at - rest->data) : rest->size;
    struct bytes piece = bytes_slice(*rest, 0, size);
    *rest = bytes_slice(*rest, size + 1, rest->size);
    return piece;
}

static bool is_space(uint8_t c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

struct bytes bytes_trim(struct bytes b)
{
    size_t from = 0;
    size_t to = b.size;
    while (from < to && is_space(b.data[from]))
        from++;
    while (to > from && is_space(b.data[to - 1]))
        to--;
    return bytes_slice(b, from, to);
}

bool bytes_to_i64(struct bytes b, int64_t *out)
{
    bool negative = b.size && b.data[0] == '-';
    size_t i = b.size && (negative || b.data[0] == '+');
    if (i == b.size)
        return false;
    int64_t value = 0;
    for (; i < b.size; i++) {
        int digit = b.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, negative ? -digit : digit, &value))
            return false;
    }
    *out = value;
    return true;
}

static int hex_digit(uint8_t c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool bytes_from_hex(struct bytes hex, uint8_t *out, size_t size)
{
    if (hex.size != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        int high = hex_digit(hex.data[2 * i]);
        int low = hex_digit(hex.data[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        out[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

void bytes_to_hex(struct bytes b, char *out)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < b.size; i++) {
        *out++ = digits[b.data[i] >> 4];
        *out++ = digits[b.data[i] & 15];
    }
    *out = '\0';
}

/* The size of the multi-byte character at `p`, or 0 if it is cut, overlong or a surrogate. */
static size_t utf8_sequence(const uint8_t *p, size_t room)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (p[0] < 0xc0 || p[0] > 0xf4)
        return 0;
    size_t size = 2 + (size_t)(p[0] >= 0xe0) + (size_t)(p[0] >= 0xf0);
    if (size > room)
        return 0;
    uint32_t point = p[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((p[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (p[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[size] || point > 0x10ffff || surrogate ? 0 : size;
}

size_t bytes_utf8_prefix(struct bytes b)
{
    size_t at = 0;
    while (at < b.size) {
        uint64_t word;
        if (b.size - at >= sizeof word) {
            memcpy(&word, b.data + at, sizeof word);
            if (!(word & 0x8080808080808080)) {
                at += sizeof word;
                continue;
            }
        }
        size_t size = b.data[at] < 0x80 ? 1 : utf8_sequence(b.data + at, b.size - at);
        if (size == 0)
            break;
        at += size;
    }
    return at;
}
