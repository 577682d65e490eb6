#include "common/formats/loose_time.h"

#include <stdio.h>

#include "common/base/units.h"

#define MAX_TEXT_BYTES 64
#define DIGITS "0123456789"

static bool parse_date(const char *digits, int64_t *time_ns)
{
    char date[sizeof "2026-01-31"];
    struct err err;
    snprintf(date, sizeof date, "%.4s-%.2s-%.2s", digits, digits + 4, digits + 6);
    return strcmp(date, "1901") > 0 && units_parse_time(bytes_of(date), 0, time_ns, &err);
}

static bool parse_number(const char *digits, int64_t *time_ns)
{
    size_t size = strlen(digits);
    int64_t unit_ns = size == 19   ? 1
                      : size == 16 ? NS_PER_US
                      : size == 13 ? NS_PER_MS
                                   : NS_PER_SECOND;
    int64_t number;
    return (size == 8 && parse_date(digits, time_ns)) ||
           (bytes_to_i64(bytes_of(digits), &number) &&
            !__builtin_mul_overflow(number, unit_ns, time_ns));
}

/* 0 for an unknown one. */
static int64_t unit_of(struct bytes word)
{
    static const struct {
        struct bytes prefix;
        int64_t ns;
    } units[] = {
        {BYTES_INIT("s"), NS_PER_SECOND},   {BYTES_INIT("mon"), 30 * NS_PER_DAY},
        {BYTES_INIT("M"), 30 * NS_PER_DAY}, {BYTES_INIT("m"), NS_PER_MINUTE},
        {BYTES_INIT("h"), NS_PER_HOUR},     {BYTES_INIT("d"), NS_PER_DAY},
        {BYTES_INIT("w"), 7 * NS_PER_DAY},  {BYTES_INIT("y"), 365 * NS_PER_DAY},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (bytes_has_prefix(word, units[i].prefix))
            return units[i].ns;
    return 0;
}

static bool add_offset(const char *at, int64_t sign, int64_t *time_ns)
{
    do {
        struct bytes digits = {(const uint8_t *)at, strspn(at, DIGITS)};
        at += digits.size;
        struct bytes word = {(const uint8_t *)at, strcspn(at, DIGITS)};
        at += word.size;
        int64_t count, offset_ns;
        if (!bytes_to_i64(digits, &count) || !unit_of(word) ||
            __builtin_mul_overflow(count, sign * unit_of(word), &offset_ns) ||
            __builtin_add_overflow(*time_ns, offset_ns, time_ns))
            return false;
    } while (*at);
    return true;
}

bool loose_time_parse(struct bytes text, int64_t now_ns, int64_t *time_ns)
{
    char kept[MAX_TEXT_BYTES + 1] = "";
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (size == MAX_TEXT_BYTES || !text.data[i])
            return false;
        if (!strchr(" \t_,", text.data[i]))
            kept[size++] = (char)text.data[i];
    }
    if (size && strspn(kept, DIGITS) == size)
        return parse_number(kept, time_ns);
    const char *offset = strncmp(kept, "now", 3) == 0 ? kept + 3 : kept;
    *time_ns = now_ns;
    return !*offset || ((*offset == '+' || *offset == '-') &&
                        add_offset(offset + 1, *offset == '+' ? 1 : -1, time_ns));
}
