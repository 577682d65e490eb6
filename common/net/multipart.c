#include "common/net/multipart.h"

#include "common/net/text.h"

#define BOUNDARY_MAX_BYTES 200

static struct bytes after(struct bytes b, size_t count)
{
    return bytes_slice(b, count, b.size);
}

/* The parameter `wanted` of a value such as: form-data; name="a;b"; filename=c */
static struct bytes parameter(struct bytes value, const char *wanted)
{
    bytes_split(&value, ';');
    while (value.size) {
        struct bytes name = bytes_trim(bytes_split(&value, '='));
        value = bytes_trim(value);
        struct bytes text;
        if (bytes_has_prefix(value, BYTES("\""))) {
            size_t end = 1;
            while (end < value.size && value.data[end] != '"')
                end += value.data[end] == '\\' ? 2 : 1;
            text = bytes_slice(value, 1, end);
            value = after(value, end);
            bytes_split(&value, ';');
        } else {
            text = bytes_trim(bytes_split(&value, ';'));
        }
        if (text_is(name, wanted))
            return text;
    }
    return (struct bytes){0};
}

bool multipart_is_form(struct bytes content_type)
{
    return text_is(text_before_parameters(content_type), "multipart/form-data");
}

/* The offset of the next line that is "--boundary" or "--boundary--", or SIZE_MAX. */
static size_t find_delimiter(struct bytes body, struct bytes delimiter)
{
    for (size_t from = 0;;) {
        size_t found = bytes_find(after(body, from), delimiter);
        if (found == SIZE_MAX)
            return SIZE_MAX;
        found += from;
        from = found + delimiter.size;
        if (found > 0 && body.data[found - 1] != '\n')
            continue;
        size_t end = from;
        while (end < body.size && strchr(" \t\r", body.data[end]) && body.data[end])
            end++;
        if (bytes_has_prefix(after(body, from), BYTES("--")) ||
            bytes_has_prefix(after(body, end), BYTES("\n")))
            return found;
    }
}

static bool read_part(struct bytes rest, size_t line_end_bytes, struct multipart_part *part,
                      struct err *err)
{
    *part = (struct multipart_part){0};
    for (;;) {
        if (bytes_find(rest, BYTES("\n")) == SIZE_MAX)
            return err_set(err, ERR_INVALID, "a part of the multipart body has no end of headers");
        struct bytes line = bytes_trim(bytes_split(&rest, '\n'));
        if (!line.size)
            break;
        struct bytes name = bytes_trim(bytes_split(&line, ':'));
        if (text_is(name, "content-type")) {
            part->content_type = bytes_trim(line);
        } else if (text_is(name, "content-disposition")) {
            part->name = parameter(line, "name");
            part->filename = parameter(line, "filename");
        }
    }
    /* The line break before a delimiter belongs to the delimiter. */
    part->body = bytes_slice(rest, 0, rest.size - MIN(rest.size, line_end_bytes));
    return true;
}

bool multipart_parse(struct bytes content_type, struct bytes body, struct multipart *out,
                     struct err *err)
{
    struct bytes boundary = parameter(content_type, "boundary");
    if (!boundary.size || boundary.size > BOUNDARY_MAX_BYTES)
        return err_set(err, ERR_INVALID,
                       "the multipart Content-Type needs a boundary of 1 to %d bytes",
                       BOUNDARY_MAX_BYTES);
    uint8_t text[BOUNDARY_MAX_BYTES + 2] = "--";
    memcpy(text + 2, boundary.data, boundary.size);
    struct bytes delimiter = {text, boundary.size + 2};

    size_t at = find_delimiter(body, delimiter);
    if (at == SIZE_MAX)
        return err_set(err, ERR_INVALID,
                       "the multipart body lacks the boundary of its Content-Type");
    for (out->count = 0;; out->count++) {
        body = after(body, at + delimiter.size);
        if (bytes_has_prefix(body, BYTES("--")))
            return true;
        bool crlf = bytes_has_suffix(bytes_split(&body, '\n'), BYTES("\r"));
        at = find_delimiter(body, delimiter);
        if (at == SIZE_MAX)
            return err_set(err, ERR_INVALID,
                           "the multipart body is truncated: no closing boundary");
        if (out->count == MULTIPART_MAX_PARTS)
            return err_set(err, ERR_LIMIT, "the multipart body has more than %d parts",
                           MULTIPART_MAX_PARTS);
        struct bytes part = bytes_slice(body, 0, at);
        size_t line_end_bytes = crlf && bytes_has_suffix(part, BYTES("\r\n")) ? 2 : 1;
        if (!read_part(part, line_end_bytes, &out->parts[out->count], err))
            return false;
    }
}

const struct multipart_part *multipart_find(const struct multipart *form, const char *name)
{
    for (size_t i = 0; i < form->count; i++)
        if (bytes_equal(form->parts[i].name, bytes_of(name)))
            return &form->parts[i];
    return NULL;
}
