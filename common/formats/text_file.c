#include "common/formats/text_file.h"

#include "common/base/utf8.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define END_OF_FILE_MARK 0x1a /* Ctrl-Z, which DOS's `copy` appends. */
#define SNIFF_BYTES 512

struct encoding {
    size_t unit_bytes;
    bool big_endian;
    size_t mark_bytes;
};

static const struct bytes wide_blanks[] = {
    BYTES_INIT("\u00a0"), BYTES_INIT("\u202f"),  BYTES_INIT("\u200b"),
    BYTES_INIT("\u3000"), BYTES_INIT(UTF8_MARK),
};

bool text_join_surrogates(uint32_t *unit, uint32_t next)
{
    if (*unit >> 10 != 0xd800 >> 10 || next >> 10 != 0xdc00 >> 10)
        return false;
    *unit = 0x10000 + ((*unit & 0x3ff) << 10 | (next & 0x3ff));
    return true;
}

/* Profiles are mostly ASCII, so the wide encodings show as zeros in fixed places. */
static struct encoding guess_encoding(struct bytes in)
{
    size_t units = MIN(in.size, SNIFF_BYTES) / 4;
    size_t zeros[4] = {0};
    for (size_t i = 0; i < units * 4; i++)
        zeros[i % 4] += in.data[i] == 0;
    bool mostly[4];
    for (size_t i = 0; i < 4; i++)
        mostly[i] = zeros[i] > units / 2;
    if (mostly[1] && mostly[2] && mostly[0] != mostly[3])
        return (struct encoding){4, mostly[0]};
    if (mostly[0] == mostly[2] && mostly[1] == mostly[3] && mostly[0] != mostly[1])
        return (struct encoding){2, mostly[0]};
    return (struct encoding){1};
}

static struct encoding find_encoding(struct bytes in)
{
    static const struct {
        struct bytes mark;
        size_t unit_bytes;
        bool big_endian;
    } marks[] = {
        {BYTES_INIT(UTF8_MARK), 1},
        {BYTES_INIT("\xff\xfe\0\0"), 4},
        {BYTES_INIT("\0\0\xfe\xff"), 4, true},
        {BYTES_INIT("\xff\xfe"), 2},
        {BYTES_INIT("\xfe\xff"), 2, true},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (bytes_has_prefix(in, marks[i].mark))
            return (struct encoding){marks[i].unit_bytes, marks[i].big_endian, marks[i].mark.size};
    return guess_encoding(in);
}

static uint32_t unit_at(struct bytes in, struct encoding encoding, size_t offset)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < encoding.unit_bytes; i++)
        unit =
            unit << 8 | in.data[offset + (encoding.big_endian ? i : encoding.unit_bytes - 1 - i)];
    return unit;
}

static bool is_binary_control(uint32_t character)
{
    return character < '\t' || (character > '\r' && character < ' ' &&
                                character != END_OF_FILE_MARK && character != '\033');
}

bool text_is_likely(struct bytes in)
{
    struct encoding encoding = find_encoding(in);
    size_t end = MIN(in.size, SNIFF_BYTES);
    for (size_t at = encoding.mark_bytes; at + encoding.unit_bytes <= end;
         at += encoding.unit_bytes)
        if (is_binary_control(unit_at(in, encoding, at)))
            return false;
    return true;
}

static uint32_t from_windows_1252(uint32_t byte)
{
    static const uint16_t upper_controls[32] =
        u"€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";
    return byte >= 0x80 && byte < 0xa0 ? upper_controls[byte - 0x80] : byte;
}

/* Units of one byte are Windows-1252. */
static bool transcode(struct arena *arena, struct bytes in, struct encoding encoding,
                      struct bytes *out, struct err *err)
{
    size_t step = encoding.unit_bytes;
    if (in.size % step)
        return err_set(err, ERR_INVALID, "the UTF-%zu text is cut short inside a character",
                       8 * step);
    size_t most_bytes = 0;
    for (size_t at = 0; at < in.size; at += step)
        most_bytes += unit_at(in, encoding, at) < 0x80 ? 1 : 4;
    uint8_t *start = arena_alloc(arena, most_bytes);
    if (!start)
        return arena_error(arena, err);
    uint8_t *end = start;
    for (size_t at = 0; at < in.size; at += step) {
        uint32_t character = unit_at(in, encoding, at);
        if (step == 1)
            character = from_windows_1252(character);
        else if (step == 2 && at + step < in.size &&
                 text_join_surrogates(&character, unit_at(in, encoding, at + step)))
            at += step;
        end = utf8_put(end, character);
    }
    *out = (struct bytes){start, (size_t)(end - start)};
    return true;
}

/* UTF-8 with a few broken characters, as a cut symbol leaves, is still UTF-8. */
static bool is_single_byte_text(struct bytes in)
{
    if (LIKELY(bytes_is_utf8(in)))
        return false;
    for (size_t i = 0; i < in.size; i++)
        if (in.data[i] >= 0xc2 && bytes_utf8_prefix(bytes_slice(in, i, i + 4)))
            return false;
    return true;
}

static bool refuse_binary(struct bytes text, const uint8_t *nul, struct err *err)
{
    size_t line = 1;
    for (const uint8_t *at = text.data; at < nul; at++)
        line += *at == '\n';
    return err_set(err, ERR_INVALID,
                   "line %zu holds a NUL byte, so this is binary data and not text; "
                   "check the format",
                   line);
}

bool text_decode(struct arena *arena, struct bytes in, struct bytes *out, struct err *err)
{
    if (!text_is_likely(in))
        return err_set(err, ERR_INVALID, "this is binary data and not text; check the format");
    struct encoding encoding = find_encoding(in);
    struct bytes text = bytes_slice(in, encoding.mark_bytes, in.size);
    if ((encoding.unit_bytes > 1 || (!encoding.mark_bytes && is_single_byte_text(text))) &&
        !transcode(arena, text, encoding, &text, err))
        return false;
    while (bytes_has_prefix(text, BYTES(UTF8_MARK)))
        text = bytes_slice(text, sizeof UTF8_MARK - 1, text.size);
    if (text.size && text.data[text.size - 1] == END_OF_FILE_MARK)
        text.size--;
    const uint8_t *nul = text.size ? memchr(text.data, '\0', text.size) : NULL;
    *out = text;
    return !nul || refuse_binary(text, nul, err);
}

/* The size of the blank at one end of `text`, or 0. */
static size_t blank_bytes(struct bytes text, bool at_end)
{
    if (!text.size)
        return 0;
    uint8_t byte = text.data[at_end ? text.size - 1 : 0];
    if (LIKELY(byte < 0x80))
        return byte == ' ' || (byte >= '\t' && byte <= '\r');
    for (size_t i = 0; i < COUNT_OF(wide_blanks); i++)
        if ((at_end ? bytes_has_suffix : bytes_has_prefix)(text, wide_blanks[i]))
            return wide_blanks[i].size;
    return 0;
}

static struct bytes trim_end(struct bytes text)
{
    for (size_t size; (size = blank_bytes(text, true));)
        text.size -= size;
    return text;
}

static struct bytes trim_start(struct bytes text)
{
    for (size_t size; (size = blank_bytes(text, false));)
        text = bytes_slice(text, size, text.size);
    return text;
}

struct bytes text_trim(struct bytes text)
{
    return trim_end(trim_start(text));
}

struct bytes text_take_first_word(struct bytes *text)
{
    struct bytes whole = trim_start(*text);
    struct bytes after = whole;
    while (after.size && !blank_bytes(after, false))
        after = (struct bytes){after.data + 1, after.size - 1};
    *text = trim_start(after);
    return bytes_slice(whole, 0, whole.size - after.size);
}

struct bytes text_take_last_word(struct bytes *text)
{
    struct bytes whole = trim_end(*text);
    struct bytes before = whole;
    while (before.size && !blank_bytes(before, true))
        before.size--;
    *text = trim_end(before);
    return bytes_slice(whole, before.size, whole.size);
}

/* Looks in short runs, so that a file with only one of the two bytes is still read in one pass. */
static size_t line_length(struct bytes text)
{
    enum {
        RUN_BYTES = 256
    };
    for (size_t from = 0; from < text.size; from += RUN_BYTES) {
        struct bytes run = bytes_slice(text, from, from + RUN_BYTES);
        const uint8_t *lf = memchr(run.data, '\n', run.size);
        const uint8_t *cr = memchr(run.data, '\r', lf ? (size_t)(lf - run.data) : run.size);
        if (cr || lf)
            return (size_t)((cr ? cr : lf) - text.data);
    }
    return text.size;
}

bool text_next_line(struct text_lines *lines, struct bytes *line)
{
    struct bytes rest = lines->rest;
    if (!rest.size)
        return false;
    size_t length = line_length(rest);
    *line = trim_end(bytes_slice(rest, 0, length));
    if (bytes_has_prefix(*line, BYTES(UTF8_MARK)))
        *line = bytes_slice(*line, sizeof UTF8_MARK - 1, line->size);

    /* A file that was converted twice has CR CR LF. */
    rest = bytes_slice(rest, length, rest.size);
    size_t end_bytes = bytes_has_prefix(rest, BYTES("\r\n"))     ? 2
                       : bytes_has_prefix(rest, BYTES("\r\r\n")) ? 3
                                                                 : 1;
    lines->rest = bytes_slice(rest, end_bytes, rest.size);
    lines->number++;
    return true;
}
