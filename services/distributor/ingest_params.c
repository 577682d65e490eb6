#include "services/distributor/ingest_params.h"

#include <ctype.h>
#include <stdio.h>

#include "common/base/units.h"

static bool add_tag(struct bytes piece, struct label *items, size_t *count, struct ingest_name *out,
                    struct err *err)
{
    if (bytes_find(piece, BYTES("=")) == SIZE_MAX)
        return err_set(err, ERR_INVALID, "\"%.*s\" is not of the form key=value", BYTES_ARG(piece));
    struct bytes key = bytes_trim(bytes_split(&piece, '='));
    struct bytes value = bytes_trim(piece);
    if (!key.size)
        return err_set(err, ERR_INVALID, "a label has no name");
    if (bytes_equal(key, BYTES("__name__")))
        out->application = value;
    else if (!bytes_has_prefix(key, BYTES("__")) || bytes_equal(key, BYTES("__session_id__")))
        items[(*count)++] = (struct label){key, value};
    return true;
}

static bool parse_tags(struct arena *arena, struct bytes tags, struct ingest_name *out,
                       struct err *err)
{
    size_t room = 0;
    for (size_t i = 0; i < tags.size; i++)
        room += tags.data[i] == '=';
    struct label *items = ARENA_ARRAY(arena, struct label, room);
    if (!items)
        return arena_error(arena, err);
    size_t count = 0;
    while (tags.size) {
        struct bytes piece = bytes_trim(bytes_split(&tags, ','));
        if (piece.size && !add_tag(piece, items, &count, out, err))
            return false;
    }
    out->labels = labels_normalize(items, count);
    return true;
}

bool ingest_parse_name(struct arena *arena, struct bytes text, struct ingest_name *out,
                       struct err *err)
{
    text = bytes_trim(text);
    size_t opening = bytes_find(text, BYTES("{"));
    *out = (struct ingest_name){bytes_trim(bytes_slice(text, 0, opening))};
    if (bytes_find(out->application, BYTES("}")) != SIZE_MAX ||
        (opening != SIZE_MAX && !bytes_has_suffix(text, BYTES("}"))))
        return err_set(err, ERR_INVALID, "its braces do not match: write app{key=value,key=value}");
    if (opening != SIZE_MAX &&
        !parse_tags(arena, bytes_slice(text, opening + 1, text.size - 1), out, err))
        return false;
    return out->application.size ||
           err_set(err, ERR_INVALID, "the application is missing: write app or app{key=value}");
}

static struct bytes take_while(struct bytes *text, int (*belongs)(int))
{
    size_t size = 0;
    while (size < text->size && belongs(text->data[size]))
        size++;
    struct bytes taken = bytes_slice(*text, 0, size);
    *text = bytes_slice(*text, size, text->size);
    return taken;
}

static bool parse_date(struct bytes digits, int64_t *time_ns)
{
    char date[16];
    const char *text = (const char *)digits.data;
    struct err ignored;
    snprintf(date, sizeof date, "%.4s-%.2s-%.2s", text, text + 4, text + 6);
    return units_parse_time(bytes_of(date), 0, time_ns, &ignored) && *time_ns > 0;
}

static bool parse_digits(struct bytes digits, int64_t *time_ns)
{
    int64_t unit_ns = NS_PER_SECOND;
    if (digits.size == 8 && parse_date(digits, time_ns))
        return true;
    if (digits.size == 13)
        unit_ns = NS_PER_MS;
    else if (digits.size == 16)
        unit_ns = NS_PER_US;
    else if (digits.size == 19)
        unit_ns = 1;
    int64_t count;
    return bytes_to_i64(digits, &count) && !__builtin_mul_overflow(count, unit_ns, time_ns);
}

/* A unit is known by its beginning, as in "min" or "hours". 0 if it is not. */
static int64_t unit_of(struct bytes word)
{
    static const struct {
        const char *prefix;
        int64_t unit_ns;
    } units[] = {
        {"ms", NS_PER_MS},    {"mon", 30 * NS_PER_DAY}, {"M", 30 * NS_PER_DAY},
        {"s", NS_PER_SECOND}, {"m", NS_PER_MINUTE},     {"h", NS_PER_HOUR},
        {"d", NS_PER_DAY},    {"w", 7 * NS_PER_DAY},    {"y", 365 * NS_PER_DAY},
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (bytes_has_prefix(word, bytes_of(units[i].prefix)))
            return units[i].unit_ns;
    return 0;
}

static bool parse_relative(struct bytes text, int64_t now_ns, int64_t *time_ns)
{
    if (bytes_has_prefix(text, BYTES("now")))
        text = bytes_slice(text, 3, text.size);
    /* An unescaped plus arrives as a space. */
    if (text.size < 2 || !text.data[0] || !strchr("+- ", text.data[0]))
        return false;
    int64_t sign = text.data[0] == '-' ? -1 : 1;
    *time_ns = now_ns;
    for (text = bytes_slice(text, 1, text.size); text.size;) {
        int64_t count;
        bool counted = bytes_to_i64(take_while(&text, isdigit), &count);
        int64_t unit_ns = unit_of(take_while(&text, isalpha));
        if (!counted || !unit_ns || __builtin_mul_overflow(count, sign * unit_ns, &count) ||
            __builtin_add_overflow(*time_ns, count, time_ns))
            return false;
    }
    return true;
}

bool ingest_parse_time(struct bytes text, int64_t now_ns, int64_t *time_ns, struct err *err)
{
    text = bytes_trim(text);
    struct bytes rest = text;
    take_while(&rest, isdigit);
    *time_ns = 0;
    if (!text.size)
        return true;
    bool ok = rest.size ? parse_relative(text, now_ns, time_ns) ||
                              units_parse_time(text, now_ns, time_ns, err)
                        : parse_digits(text, time_ns);
    return (ok && *time_ns >= 0) ||
           err_set(err, ERR_INVALID,
                   "\"%.*s\" is not a time: write Unix seconds, milliseconds, microseconds or "
                   "nanoseconds, RFC 3339, or now-1h",
                   BYTES_ARG(text));
}
