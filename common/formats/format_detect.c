#include "common/formats/format_detect.h"

#include "common/formats/jfr.h"
#include "common/formats/json.h"
#include "common/formats/perf_script.h"
#include "common/formats/text_file.h"
#include "common/formats/wire.h"

#define PPROF_STRING_TABLE 6
#define MAX_PREAMBLE_LINES 20

#define GO_TEXT "this is Go's text form; fetch the profile without debug=1"
#define DRAWING "this is SVG or XML; send the stacks that it was drawn from"
#define WEB_PAGE "this is a web page, such as a drawn flame graph or a server's error; send stacks"

/* What people mistake for a profile that can be read, by how it starts. */
static const struct {
    struct bytes start;
    const char *advice;
} lookalikes[] = {
    {BYTES_INIT("PERFILE2"), "this is perf.data; convert it with `perf script > FILE`"},
    {BYTES_INIT("PK\3\4"), "this is a zip archive; unpack it first"},
    {BYTES_INIT("\177ELF"), "this is an executable, not a profile"},
    {BYTES_INIT("\3757zXZ"), "this is compressed with xz; only gzip and zstd are read"},
    {BYTES_INIT("BZh9"), "this is compressed with bzip2; only gzip and zstd are read"},
    {BYTES_INIT("heap profile: "), GO_TEXT},
    {BYTES_INIT("goroutine profile: "), GO_TEXT},
    {BYTES_INIT("threadcreate profile: "), GO_TEXT},
    {BYTES_INIT("--- mutex:"), GO_TEXT},
    {BYTES_INIT("--- contention:"), GO_TEXT},
    {BYTES_INIT("<?xml"), DRAWING},
    {BYTES_INIT("<svg "), DRAWING},
    {BYTES_INIT("<!DOCTYPE"), WEB_PAGE},
    {BYTES_INIT("<!doctype"), WEB_PAGE},
    {BYTES_INIT("<html"), WEB_PAGE},
    {BYTES_INIT("<HTML"), WEB_PAGE},
};

/* A key at the top of a JSON document. */
static const struct {
    const char *key;
    enum format format;
} json_signs[] = {
    {"resourceProfiles", FORMAT_OTLP_JSON}, {"resource_profiles", FORMAT_OTLP_JSON},
    {"dictionary", FORMAT_OTLP_JSON},       {"profiles", FORMAT_SPEEDSCOPE},
    {"nodes", FORMAT_CPUPROFILE},           {"profile", FORMAT_CPUPROFILE},
};

bool format_detect_binary(struct bytes in, enum format *format, struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(lookalikes); i++)
        if (bytes_has_prefix(in, lookalikes[i].start))
            return err_set(err, ERR_INVALID, "%s", lookalikes[i].advice);
    *format = bytes_has_prefix(in, JFR_MAGIC) ? FORMAT_JFR : FORMAT_DETECT;
    if (*format == FORMAT_JFR || text_is_likely(in))
        return true;

    /* An OTLP request has the fields 1 and 2 alone, and every pprof file has strings. */
    bool only_otlp_fields = true;
    struct wire wire = wire_of(in);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == WIRE_TAG(PPROF_STRING_TABLE, WIRE_BYTES))
            *format = FORMAT_PPROF;
        only_otlp_fields &= field.number <= 2 && field.type == WIRE_BYTES;
    }
    if (only_otlp_fields && !wire.failed)
        *format = FORMAT_OTLP;
    return *format != FORMAT_DETECT ||
           err_set(err, ERR_INVALID,
                   "this is not text, JFR, pprof or OTLP, or it is cut short; the formats `trie` "
                   "and `tree` must be named");
}

static bool detect_json(struct arena *scratch, struct bytes text, enum format *format,
                        struct err *err)
{
    struct json json = json_of(text, scratch, err);
    struct bytes key;
    for (json_enter_object(&json); json_next_key(&json, &key); json_skip(&json)) {
        for (size_t i = 0; i < COUNT_OF(json_signs); i++) {
            if (bytes_equal(key, bytes_of(json_signs[i].key))) {
                *format = json_signs[i].format;
                return true;
            }
        }
    }
    return !json.failed &&
           err_set(err, ERR_INVALID, "this JSON is not speedscope, a V8 .cpuprofile or OTLP");
}

/* A stack may start with "{main}" or "[unknown]", but not with a bracket and then a key. */
static bool starts_as_json(struct bytes text, char bracket, const char *following)
{
    struct bytes rest = text_trim(bytes_slice(text, 1, text.size));
    return rest.size && text.data[0] == (uint8_t)bracket && strchr(following, rest.data[0]);
}

/* How many lines of comment or Markdown fence stand before a JSON object. */
static size_t lines_before_json(struct bytes text)
{
    struct text_lines lines = {.rest = text};
    struct bytes line;
    while (lines.number < MAX_PREAMBLE_LINES && text_next_line(&lines, &line)) {
        line = text_trim(line);
        if (line.size && !strchr("#/`", line.data[0]))
            return 0;
        if (line.size && starts_as_json(text_trim(lines.rest), '{', "\"}"))
            return lines.number;
    }
    return 0;
}

bool format_detect_text(struct arena *scratch, struct bytes text, enum format *format,
                        struct err *err)
{
    struct bytes trimmed = text_trim(text);
    if (starts_as_json(trimmed, '{', "\"}"))
        return detect_json(scratch, text, format, err);
    if (starts_as_json(trimmed, '[', "{"))
        return err_set(
            err, ERR_INVALID,
            "this JSON is a list, perhaps a trace; save a .cpuprofile or speedscope file");
    size_t before = lines_before_json(text);
    if (before)
        return err_set(err, ERR_INVALID, "JSON follows line %zu; remove what stands before it",
                       before);
    *format = perf_script_is_likely(text) ? FORMAT_PERF_SCRIPT : FORMAT_FOLDED;
    return true;
}
