#include "services/distributor/ingest_params.h"

#include "common/base/units.h"
#include "common/formats/loose_time.h"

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

bool ingest_parse_time(struct bytes text, int64_t now_ns, int64_t *time_ns, struct err *err)
{
    int64_t number;
    text = bytes_trim(text);
    *time_ns = 0;
    /* A Go client that has no time sends its zero time, which is far below 0. */
    if (!text.size || (bytes_to_i64(text, &number) && number <= 0))
        return true;
    bool ok =
        loose_time_parse(text, now_ns, time_ns) || units_parse_time(text, now_ns, time_ns, err);
    return (ok && *time_ns >= 0) ||
           err_set(err, ERR_INVALID,
                   "\"%.*s\" is not a time: write Unix seconds, milliseconds, microseconds or "
                   "nanoseconds, RFC 3339, or now-1h",
                   BYTES_ARG(text));
}
