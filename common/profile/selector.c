#include "common/profile/selector.h"

#include <ctype.h>

#include "common/base/utf8.h"
#include "common/profile/regex.h"

#define LABEL_METRIC BYTES("__name__")

static const struct bytes operators[] = {
    [MATCH_EQUAL] = BYTES_INIT("="),
    [MATCH_NOT_EQUAL] = BYTES_INIT("!="),
    [MATCH_REGEX] = BYTES_INIT("=~"),
    [MATCH_NOT_REGEX] = BYTES_INIT("!~"),
};

struct parser {
    struct arena *arena;
    struct bytes text;
    size_t at;
    struct matcher matchers[SELECTOR_MAX_MATCHERS];
    size_t count;
    struct err *err;
};

/* Puts the column of byte `at`, counted in characters from 1, before the error's message. */
static bool locate(struct parser *p, size_t at)
{
    size_t column = 1;
    for (size_t i = 0; i < at; i++)
        column += !utf8_is_continuation(p->text.data[i]);
    return p->err->code == ERR_INVALID &&
           err_wrap(p->err, "invalid selector at column %zu", column);
}

static bool fail_at(struct parser *p, size_t at, const char *problem)
{
    err_format(p->err, ERR_INVALID, "%s", problem);
    return locate(p, at);
}

static bool expected(struct parser *p, const char *what)
{
    struct bytes rest = bytes_slice(p->text, p->at, p->at + 16);
    rest.size = bytes_utf8_prefix(rest);
    if (p->at == p->text.size)
        err_format(p->err, ERR_INVALID, "expected %s, but the selector ends", what);
    else
        err_format(p->err, ERR_INVALID, "expected %s, but found `%.*s`", what, BYTES_ARG(rest));
    return locate(p, p->at);
}

/* The next byte after white space and # comments, or -1 at the end. */
static int peek(struct parser *p)
{
    for (bool comment = false; p->at < p->text.size; p->at++) {
        uint8_t c = p->text.data[p->at];
        comment = c == '#' || (comment && c != '\n');
        if (!comment && c != ' ' && c != '\t' && c != '\n' && c != '\r')
            return c;
    }
    return -1;
}

static bool take(struct parser *p, struct bytes token)
{
    if (peek(p) < 0 || !bytes_has_prefix(bytes_slice(p->text, p->at, SIZE_MAX), token))
        return false;
    p->at += token.size;
    return true;
}

static size_t name_length(struct bytes text, bool colons)
{
    size_t size = 0;
    for (; size < text.size; size++) {
        uint8_t c = text.data[size];
        if (!isalpha(c) && c != '_' && !(size && isdigit(c)) && !(colons && c == ':'))
            break;
    }
    return size;
}

bool label_name_is_plain(struct bytes name)
{
    return name.size && name_length(name, false) == name.size;
}

static struct bytes take_name(struct parser *p, bool colons)
{
    peek(p);
    struct bytes name = bytes_slice(p->text, p->at, SIZE_MAX);
    name.size = name_length(name, colons);
    p->at += name.size;
    return name;
}

static bool take_digits(struct parser *p, size_t count, uint32_t base, uint32_t *value)
{
    *value = 0;
    for (; count; count--, p->at++) {
        int c = p->at < p->text.size ? tolower(p->text.data[p->at]) : 0;
        uint32_t digit = (uint32_t)(isdigit(c) ? c - '0' : c - 'a' + 10);
        if (!isxdigit(c) || digit >= base)
            return false;
        *value = *value * base + digit;
    }
    return true;
}

/* p->at is just after a backslash. */
static bool take_escape(struct parser *p, uint8_t quote, struct buffer *out)
{
    static const char letters[] = "abfnrtv\\", meanings[] = "\a\b\f\n\r\t\v\\";
    uint8_t c = p->at < p->text.size ? p->text.data[p->at] : 0;
    const char *letter = c ? strchr(letters, c) : NULL;
    uint32_t value = letter ? (uint8_t)meanings[letter - letters] : c;
    p->at += c && !isdigit(c);

    if (c == 'u' || c == 'U') {
        if (!take_digits(p, c == 'u' ? 4 : 8, 16, &value) || value > 0x10ffff ||
            (value >= 0xd800 && value < 0xe000))
            return false;
        utf8_append(out, value);
        return true;
    }
    bool known = letter || c == quote || (c == 'x' && take_digits(p, 2, 16, &value)) ||
                 (isdigit(c) && take_digits(p, 3, 8, &value) && value <= 0xff);
    buffer_byte(out, (uint8_t)value);
    return known;
}

static bool is_quote(int c)
{
    return c == '"' || c == '\'' || c == '`';
}

/* p->at is at the opening quote. */
static bool take_string(struct parser *p, struct bytes *out)
{
    size_t opening = p->at++;
    uint8_t quote = p->text.data[opening];
    struct buffer text = {.arena = p->arena};
    while (p->at < p->text.size) {
        size_t at = p->at++;
        uint8_t c = p->text.data[at];
        if (c == quote)
            return buffer_finish(&text, out, p->err);
        if (quote != '`' && c == '\n')
            break;
        if (quote == '`' || c != '\\')
            buffer_byte(&text, c);
        else if (!take_escape(p, quote, &text))
            return fail_at(p, at, "unknown escape; write a backslash as \\\\, or use backticks");
    }
    return fail_at(p, opening, "this string has no closing quote");
}

static bool matcher_init(struct arena *arena, struct matcher *matcher, struct bytes name,
                         enum matcher_op op, struct bytes value, struct err *err)
{
    *matcher = (struct matcher){.op = op};
    if (!arena_copy(arena, name, &matcher->name) || !arena_copy(arena, value, &matcher->value))
        return arena_error(arena, err);
    bool is_regex = op == MATCH_REGEX || op == MATCH_NOT_REGEX;
    return !is_regex || regex_compile(arena, value, REGEX_WHOLE, &matcher->regex, err);
}

static bool too_many(struct err *err)
{
    return err_set(err, ERR_INVALID, "a selector may have at most %d matchers",
                   SELECTOR_MAX_MATCHERS);
}

static bool add(struct parser *p, size_t at, struct bytes name, enum matcher_op op,
                struct bytes value)
{
    bool added = p->count < SELECTOR_MAX_MATCHERS
                     ? matcher_init(p->arena, &p->matchers[p->count++], name, op, value, p->err)
                     : too_many(p->err);
    return added || locate(p, at);
}

static bool take_operator(struct parser *p, enum matcher_op *op)
{
    /* Backwards, so that "=~" is tried before "=". */
    for (size_t i = COUNT_OF(operators); i-- > 0;) {
        *op = (enum matcher_op)i;
        if (take(p, operators[i]))
            return true;
    }
    return false;
}

static bool take_matcher(struct parser *p)
{
    bool quoted = is_quote(peek(p));
    size_t name_at = p->at;
    struct bytes name = take_name(p, false);
    if (quoted && !take_string(p, &name))
        return false;
    if (!quoted && !name.size)
        return expected(p, "a label name or `}`");
    if (quoted && (peek(p) == ',' || peek(p) == '}'))
        return add(p, name_at, LABEL_METRIC, MATCH_EQUAL, name);

    enum matcher_op op;
    if (!take_operator(p, &op))
        return expected(p, quoted || peek(p) < 0
                               ? "=, !=, =~ or !~"
                               : "=, !=, =~ or !~ (quote a name that holds other characters)");
    if (!is_quote(peek(p)))
        return expected(p, "a quoted value");
    size_t value_at = p->at;
    struct bytes value = {0};
    return take_string(p, &value) && add(p, value_at, name, op, value);
}

static bool take_selector(struct parser *p)
{
    struct bytes metric = take_name(p, true);
    if (metric.size && !add(p, 0, LABEL_METRIC, MATCH_EQUAL, metric))
        return false;
    if (metric.size && peek(p) < 0)
        return true;
    if (!take(p, BYTES("{")))
        return expected(p, "`{`, as in {service_name=\"shop\"}");
    while (!take(p, BYTES("}"))) {
        if (!take_matcher(p))
            return false;
        if (!take(p, BYTES(",")) && peek(p) != '}')
            return expected(p, "`,` or `}`");
    }
    return peek(p) < 0 || expected(p, "nothing more");
}

bool selector_parse(struct arena *arena, struct bytes text, struct selector *out, struct err *err)
{
    struct parser p = {.arena = arena, .text = text, .err = err};
    if (!bytes_is_utf8(text))
        return fail_at(&p, bytes_utf8_prefix(text), "this is not UTF-8");
    return take_selector(&p) && selector_and(arena, (struct selector){p.matchers, p.count},
                                             (struct selector){0}, out, err);
}

bool matcher_test(const struct matcher *matcher, struct bytes value, bool *accepted,
                  struct err *err)
{
    bool matched;
    if (!matcher->regex)
        matched = bytes_equal(matcher->value, value);
    else if (!regex_test(matcher->regex, value, &matched, err))
        return false;
    *accepted = matched == (matcher->op == MATCH_EQUAL || matcher->op == MATCH_REGEX);
    return true;
}

bool selector_test(struct selector selector, struct labels labels, bool *accepted, struct err *err)
{
    *accepted = true;
    for (size_t i = 0; i < selector.count && *accepted; i++) {
        const struct matcher *matcher = &selector.matchers[i];
        if (!matcher_test(matcher, labels_get(labels, matcher->name), accepted, err))
            return false;
    }
    return true;
}

static bool holds(const struct matcher *matchers, size_t count, const struct matcher *wanted)
{
    for (size_t i = 0; i < count; i++)
        if (matchers[i].op == wanted->op && bytes_equal(matchers[i].name, wanted->name) &&
            bytes_equal(matchers[i].value, wanted->value))
            return true;
    return false;
}

bool selector_and(struct arena *arena, struct selector a, struct selector b, struct selector *out,
                  struct err *err)
{
    struct matcher *matchers = ARENA_ARRAY(arena, struct matcher, a.count + b.count);
    if (!matchers)
        return arena_error(arena, err);
    size_t count = 0;
    for (size_t i = 0; i < a.count + b.count; i++) {
        const struct matcher *matcher = i < a.count ? &a.matchers[i] : &b.matchers[i - a.count];
        if (!holds(matchers, count, matcher))
            matchers[count++] = *matcher;
    }
    if (count > SELECTOR_MAX_MATCHERS)
        return too_many(err);
    *out = (struct selector){matchers, count};
    return true;
}

bool selector_add(struct arena *arena, struct selector *selector, struct bytes name,
                  enum matcher_op op, struct bytes value, struct err *err)
{
    struct matcher matcher;
    return matcher_init(arena, &matcher, name, op, value, err) &&
           selector_and(arena, *selector, (struct selector){&matcher, 1}, selector, err);
}

static void put_quoted(struct buffer *out, struct bytes text)
{
    bool utf8 = bytes_is_utf8(text);
    buffer_byte(out, '"');
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (c == '"' || c == '\\')
            buffer_byte(out, '\\');
        if (c < ' ' || c == 0x7f || (c > 0x7f && !utf8))
            buffer_printf(out, "\\x%02x", c);
        else
            buffer_byte(out, c);
    }
    buffer_byte(out, '"');
}

void matcher_print(struct buffer *out, const struct matcher *matcher)
{
    if (label_name_is_plain(matcher->name))
        buffer_append(out, matcher->name);
    else
        put_quoted(out, matcher->name);
    buffer_append(out, operators[matcher->op]);
    put_quoted(out, matcher->value);
}

void selector_print(struct buffer *out, struct selector selector)
{
    buffer_byte(out, '{');
    for (size_t i = 0; i < selector.count; i++) {
        buffer_text(out, i ? ", " : "");
        matcher_print(out, &selector.matchers[i]);
    }
    buffer_byte(out, '}');
}
