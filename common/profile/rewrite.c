#include "common/profile/rewrite.h"

#include <ctype.h>

#include "common/profile/regex.h"

struct rewrite_rule {
    const struct regex *regex;
    struct bytes replacement;
};

bool rewrite_load(struct arena *arena, const struct yaml *list, struct rewrite_rules *out,
                  struct err *err)
{
    static const char *const keys[] = {"regex", "replacement", NULL};
    if (!yaml_expect(list, YAML_LIST, err))
        return false;
    struct rewrite_rule *rules = ARENA_ARRAY(arena, struct rewrite_rule, list->count);
    if (!rules)
        return arena_error(arena, err);
    for (size_t i = 0; i < list->count; i++) {
        const struct yaml *rule = &list->items[i];
        const struct yaml *regex = yaml_find(rule, "regex");
        struct bytes pattern = {0};
        if (!yaml_expect_keys(rule, keys, err) || !yaml_text(regex, &pattern, err) ||
            !yaml_text(yaml_find(rule, "replacement"), &rules[i].replacement, err))
            return false;
        if (!pattern.size)
            return yaml_fail(rule, err, "a frame rewriting rule needs a regex");
        if (!regex_compile(arena, pattern, REGEX_SEARCH, &rules[i].regex, err))
            return yaml_fail(regex, err, "%s", err->message);
    }
    *out = (struct rewrite_rules){rules, list->count};
    return true;
}

static struct bytes after(struct bytes text, size_t offset)
{
    return bytes_slice(text, offset, text.size);
}

static struct bytes without_go_shapes(struct bytes name, struct buffer *out)
{
    struct bytes rest = name;
    for (size_t start; (start = bytes_find(rest, BYTES("[go.shape."))) != SIZE_MAX;) {
        size_t end = start + 1;
        for (size_t open = 1; open && end < rest.size; end++)
            open = open + (rest.data[end] == '[') - (rest.data[end] == ']');
        buffer_append(out, bytes_slice(rest, 0, start));
        rest = after(rest, end);
    }
    if (rest.size == name.size)
        return name;
    buffer_append(out, rest);
    return buffer_bytes(out);
}

/* The length of the numbers that `text` starts with, as in "$53/0x0800c0d440" or ".1234". A
 * method's name cannot start with a digit, so none is taken for a number. */
static size_t serial_numbers(struct bytes text)
{
    size_t end = 0;
    while (end < text.size) {
        size_t at = end + (text.data[end] && strchr("$./+", text.data[end]));
        if (at == text.size || !isdigit(text.data[at]))
            break;
        while (at < text.size && (isxdigit(text.data[at]) || text.data[at] == 'x'))
            at++;
        if (at < text.size && isalpha(text.data[at]))
            break;
        end = at;
    }
    return end;
}

static size_t hex_digits(struct bytes text)
{
    size_t end = 0;
    while (end < text.size && isxdigit(text.data[end]))
        end++;
    return end < text.size && isalpha(text.data[end]) ? 0 : end;
}

static struct bytes without_class_numbers(struct bytes name, struct buffer *out)
{
    static const struct {
        struct bytes marker;
        size_t (*variable_part)(struct bytes text);
    } generated[] = {
        {BYTES_INIT("$$Lambda"), serial_numbers},
        {BYTES_INIT("CGLIB$$"), hex_digits},
        {BYTES_INIT("$Proxy"), serial_numbers},
        {BYTES_INIT("LambdaForm$MH"), serial_numbers},
        {BYTES_INIT("LambdaForm$DMH"), serial_numbers},
        {BYTES_INIT("GeneratedMethodAccessor"), serial_numbers},
        {BYTES_INIT("ConstructorAccessor"), serial_numbers},
    };
    for (size_t i = 0; i < COUNT_OF(generated); i++) {
        size_t at = bytes_find(name, generated[i].marker);
        if (at == SIZE_MAX)
            continue;
        at += generated[i].marker.size;
        size_t size = generated[i].variable_part(after(name, at));
        if (size == 0)
            continue;
        buffer_append(out, bytes_slice(name, 0, at));
        buffer_byte(out, '_');
        buffer_append(out, after(name, at + size));
        return buffer_bytes(out);
    }
    return name;
}

/* These are unpacked from their JARs under a new name at each start. */
static struct bytes without_temporary_name(struct bytes name)
{
    static const struct bytes libraries[][2] = {
        {BYTES_INIT("libzstd-jni-"), BYTES_INIT("libzstd-jni-_.so")},
        {BYTES_INIT("libasyncProfiler-"), BYTES_INIT("libasyncProfiler-_.so")},
        {BYTES_INIT("amazonCorrettoCryptoProvider"),
         BYTES_INIT("libamazonCorrettoCryptoProvider_.so")},
    };
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (bytes_find(name, libraries[i][0]) != SIZE_MAX)
            return libraries[i][1];
    return name;
}

/* Nearly every name is left alone, so the tests that rule a case out come first. */
static struct bytes rewrite_builtin(struct bytes name, struct buffer *out)
{
    if (name.size == 0)
        return name;
    if (memchr(name.data, '$', name.size) || bytes_has_prefix(name, BYTES("jdk")) ||
        bytes_has_prefix(name, BYTES("sun")))
        return without_class_numbers(name, out);
    if (memchr(name.data, '[', name.size))
        return without_go_shapes(name, out);
    if (bytes_has_suffix(name, BYTES(".so")) || bytes_has_suffix(name, BYTES(".so (deleted)")))
        return without_temporary_name(name);
    return name;
}

static struct bytes rewrite_by_rules(struct rewrite_rules rules, struct bytes name,
                                     struct buffer *out)
{
    /* A rule cannot read from the buffer that it grows. */
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    for (size_t i = 0; i < rules.count; i++) {
        struct buffer result = {.arena = &scratch};
        struct err err;
        bool matched;
        if (!regex_test(rules.items[i].regex, name, &matched, &err) || !matched)
            continue;
        bool ok = regex_replace_all(rules.items[i].regex, name, rules.items[i].replacement, &result,
                                    &matched, &err);
        out->failed |= result.failed;
        if (ok && result.size && !out->failed) {
            out->size = 0;
            buffer_append(out, buffer_bytes(&result));
            name = buffer_bytes(out);
        }
    }
    return name;
}

static struct bytes rewrite(void *context, struct bytes name, struct buffer *out)
{
    const struct rewriter *rewriter = context;
    struct bytes result = rewriter->builtin ? rewrite_builtin(name, out) : name;
    if (result.size == 0)
        result = name;
    return rewriter->rules.count ? rewrite_by_rules(rewriter->rules, result, out) : result;
}

void rewriter_attach(const struct rewriter *rewriter, struct symbols *symbols)
{
    symbols->rewrite = rewriter->builtin || rewriter->rules.count ? rewrite : NULL;
    symbols->rewrite_context = (void *)rewriter;
}
