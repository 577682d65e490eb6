#include "common/base/units.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

struct unit {
    const char *name;
    int64_t scale;
};

static const struct unit size_units[] = {
    {"", 1},           {"b", 1},           {"k", KIB},
    {"ki", KIB},       {"kib", KIB},       {"kb", 1000},
    {"m", MIB},        {"mi", MIB},        {"mib", MIB},
    {"mb", 1000000},   {"g", GIB},         {"gi", GIB},
    {"gib", GIB},      {"gb", 1000000000}, {"t", GIB << 10},
    {"ti", GIB << 10}, {"tib", GIB << 10}, {"tb", 1000000000000},
};

static const struct unit duration_units[] = {
    {"ns", 1},
    {"us", NS_PER_US},
    {"\xc2\xb5s", NS_PER_US},
    {"ms", NS_PER_MS},
    {"s", NS_PER_SECOND},
    {"m", NS_PER_MINUTE},
    {"h", NS_PER_HOUR},
    {"d", NS_PER_DAY},
    {"w", 7 * NS_PER_DAY},
    {"y", 365 * NS_PER_DAY},
};

static bool is_numeral(uint8_t c)
{
    return isdigit(c) || c == '.';
}

/* Takes the leading run of numerals, or of anything else, off *rest. */
static struct bytes take_run(struct bytes *rest, bool numerals)
{
    size_t size = 0;
    while (size < rest->size && is_numeral(rest->data[size]) == numerals)
        size++;
    struct bytes run = bytes_slice(*rest, 0, size);
    *rest = bytes_slice(*rest, size, rest->size);
    return run;
}

/* A decimal such as "1.5" times `scale`, without floating point, rounded down. */
static bool scale_decimal(struct bytes number, int64_t scale, int64_t *out)
{
    struct bytes whole = bytes_split(&number, '.');
    int64_t value = 0;
    if (whole.size + number.size == 0 ||
        (whole.size && (!isdigit(whole.data[0]) || !bytes_to_i64(whole, &value))))
        return false;
    int64_t fraction = 0;
    for (size_t i = number.size; i-- > 0;) {
        if (!isdigit(number.data[i]))
            return false;
        fraction = (fraction + (number.data[i] - '0') * scale) / 10;
    }
    return !__builtin_mul_overflow(value, scale, &value) &&
           !__builtin_add_overflow(value, fraction, out);
}

bool units_parse_size(struct bytes text, size_t *size_bytes, struct err *err)
{
    struct bytes rest = bytes_trim(text);
    struct bytes number = take_run(&rest, true);
    struct bytes name = bytes_trim(rest);
    for (size_t i = 0; i < COUNT_OF(size_units); i++) {
        int64_t value;
        if (strlen(size_units[i].name) == name.size &&
            (!name.size || !strncasecmp(size_units[i].name, (const char *)name.data, name.size)) &&
            scale_decimal(number, size_units[i].scale, &value)) {
            *size_bytes = (size_t)value;
            return true;
        }
    }
    return err_set(err, ERR_INVALID, "\"%.*s\" is not a size; write one like 512MiB or 2GB",
                   BYTES_ARG(text));
}

static bool take_duration_term(struct bytes *rest, int64_t *term_ns)
{
    struct bytes number = take_run(rest, true);
    struct bytes name = take_run(rest, false);
    for (size_t i = 0; i < COUNT_OF(duration_units); i++)
        if (bytes_equal(name, bytes_of(duration_units[i].name)))
            return scale_decimal(number, duration_units[i].scale, term_ns);
    return false;
}

bool units_parse_duration(struct bytes text, int64_t *duration_ns, struct err *err)
{
    struct bytes rest = bytes_trim(text);
    int64_t total_ns = 0;
    bool valid = rest.size > 0;
    if (bytes_equal(rest, BYTES("0")))
        rest.size = 0;
    while (valid && rest.size) {
        int64_t term_ns;
        valid = take_duration_term(&rest, &term_ns) &&
                !__builtin_add_overflow(total_ns, term_ns, &total_ns);
    }
    if (!valid)
        return err_set(err, ERR_INVALID,
                       "\"%.*s\" is not a duration; write one like 250ms, 1h30m or 100d",
                       BYTES_ARG(text));
    *duration_ns = total_ns;
    return true;
}

static bool take_char(struct bytes *rest, const char *any_of)
{
    if (!rest->size || !rest->data[0] || !strchr(any_of, rest->data[0]))
        return false;
    *rest = bytes_slice(*rest, 1, rest->size);
    return true;
}

static bool take_digits(struct bytes *rest, size_t count, int highest, int *out)
{
    *out = 0;
    for (size_t i = 0; i < count; i++) {
        if (i >= rest->size || !isdigit(rest->data[i]))
            return false;
        *out = *out * 10 + (rest->data[i] - '0');
    }
    *rest = bytes_slice(*rest, count, rest->size);
    return *out <= highest;
}

static bool take_date(struct bytes *rest, int64_t *seconds)
{
    int year, month, day;
    if (!take_digits(rest, 4, 9999, &year) || !take_char(rest, "-") ||
        !take_digits(rest, 2, 12, &month) || !take_char(rest, "-") ||
        !take_digits(rest, 2, 31, &day))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *seconds = timegm(&date);
    return date.tm_mon == month - 1 && date.tm_mday == day; /* timegm moves 30 February. */
}

static bool take_hours_minutes(struct bytes *rest, int64_t *seconds)
{
    int hour, minute;
    if (!take_digits(rest, 2, 23, &hour) || !take_char(rest, ":") ||
        !take_digits(rest, 2, 59, &minute))
        return false;
    *seconds = ((int64_t)hour * 60 + minute) * 60;
    return true;
}

/* "T10:00:00.5+02:00", as nanoseconds from that date's midnight in UTC. */
static bool take_time_of_day(struct bytes *rest, int64_t *time_ns)
{
    int64_t seconds, offset_seconds = 0, fraction_ns = 0;
    int second;
    if (!take_char(rest, "Tt ") || !take_hours_minutes(rest, &seconds) || !take_char(rest, ":") ||
        !take_digits(rest, 2, 60, &second))
        return false;
    if (bytes_has_prefix(*rest, BYTES(".")) &&
        !scale_decimal(take_run(rest, true), NS_PER_SECOND, &fraction_ns))
        return false;
    bool west = bytes_has_prefix(*rest, BYTES("-"));
    if (!take_char(rest, "Zz") &&
        !(take_char(rest, "+-") && take_hours_minutes(rest, &offset_seconds)))
        return false;
    seconds += second + (west ? offset_seconds : -offset_seconds);
    *time_ns = seconds * NS_PER_SECOND + fraction_ns;
    return true;
}

static bool parse_calendar(struct bytes rest, int64_t *time_ns)
{
    int64_t seconds, of_day_ns = 0;
    return take_date(&rest, &seconds) && (!rest.size || take_time_of_day(&rest, &of_day_ns)) &&
           !rest.size && !__builtin_mul_overflow(seconds, NS_PER_SECOND, &seconds) &&
           !__builtin_add_overflow(seconds, of_day_ns, time_ns);
}

static bool parse_relative(struct bytes rest, int64_t now_ns, int64_t *time_ns)
{
    if (!bytes_has_prefix(rest, BYTES("now")))
        return false;
    rest = bytes_slice(rest, strlen("now"), rest.size);
    bool past = bytes_has_prefix(rest, BYTES("-"));
    int64_t offset_ns = 0;
    struct err ignored;
    if (rest.size && !(take_char(&rest, "+-") && units_parse_duration(rest, &offset_ns, &ignored)))
        return false;
    return !__builtin_add_overflow(now_ns, past ? -offset_ns : offset_ns, time_ns);
}

bool units_parse_time(struct bytes text, int64_t now_ns, int64_t *time_ns, struct err *err)
{
    struct bytes trimmed = bytes_trim(text);
    int64_t value;
    if (!parse_relative(trimmed, now_ns, &value) && !parse_calendar(trimmed, &value) &&
        !scale_decimal(trimmed, NS_PER_SECOND, &value))
        return err_set(err, ERR_INVALID,
                       "\"%.*s\" is not a time; write now-1h, 2026-01-31T10:00:00Z or Unix "
                       "seconds (not milliseconds)",
                       BYTES_ARG(text));
    *time_ns = value;
    return true;
}

char *units_format_size(uint64_t size_bytes, char out[UNITS_TEXT_BYTES])
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)size_bytes;
    size_t unit = 0;
    for (; value >= 1023.5; unit++)
        value /= 1024;
    snprintf(out, UNITS_TEXT_BYTES, value < 100 ? "%.3g %s" : "%.0f %s", value, names[unit]);
    return out;
}

char *units_format_duration(int64_t duration_ns, char out[UNITS_TEXT_BYTES])
{
    static const struct unit units[] = {{"d", NS_PER_DAY},
                                        {"h", NS_PER_HOUR},
                                        {"m", NS_PER_MINUTE},
                                        {"s", NS_PER_SECOND},
                                        {"ms", NS_PER_MS},
                                        {"us", NS_PER_US},
                                        {"ns", 1}};
    const char *sign = duration_ns < 0 ? "-" : "";
    uint64_t size_ns = duration_ns < 0 ? -(uint64_t)duration_ns : (uint64_t)duration_ns;
    const struct unit *unit = size_ns ? units : &units[3];
    while (size_ns && size_ns < (uint64_t)unit->scale)
        unit++;

    if (unit->scale < NS_PER_MINUTE) {
        snprintf(out, UNITS_TEXT_BYTES, "%s%.4g%s", sign, (double)size_ns / (double)unit->scale,
                 unit->name);
        return out;
    }
    unsigned whole = (unsigned)(size_ns / (uint64_t)unit->scale);
    unsigned part = (unsigned)(size_ns % (uint64_t)unit->scale / (uint64_t)unit[1].scale);
    if (part)
        snprintf(out, UNITS_TEXT_BYTES, "%s%u%s%u%s", sign, whole, unit->name, part, unit[1].name);
    else
        snprintf(out, UNITS_TEXT_BYTES, "%s%u%s", sign, whole, unit->name);
    return out;
}
