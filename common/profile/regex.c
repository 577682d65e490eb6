#include "common/profile/regex.h"

#include <ctype.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "common/base/utf8.h"
#include "common/base/vec.h"

#define HEAP_LIMIT_KIB 4096
#define MAX_GROUPS 100
#define STEADY_WORKSPACE_INTS (64 * KIB)
/* Holds PCRE2's contexts and its first 20 KiB of backtracking frames, so most matches never
 * reach malloc. */
#define MATCH_STACK_BYTES (28 * KIB)

/* Most patterns are a list of words, or one word beside ".*". Those need no engine. */
enum shortcut {
    SHORTCUT_NONE,
    SHORTCUT_ONE_OF,
    SHORTCUT_PREFIX,
    SHORTCUT_SUFFIX,
    SHORTCUT_CONTAINS,
    SHORTCUT_NOT_EMPTY,
};

struct regex {
    struct bytes pattern;
    enum regex_mode mode;
    enum shortcut shortcut;
    VEC(struct bytes) words; /* Sorted. */
    pcre2_code *code;        /* NULL for a list of words that is too long for PCRE2. */
    pcre2_code *steady_code; /* For REGEX_WHOLE_SURELY. */
    uint32_t group_count;
};

static atomic_uint step_limit = REGEX_DEFAULT_STEPS;

void regex_set_step_limit(uint32_t steps)
{
    atomic_store(&step_limit, steps ? steps : REGEX_DEFAULT_STEPS);
}

static bool is_special(uint8_t c)
{
    return c && strchr("\\.+*?()|[]{}^$", c);
}

void regex_put_literal(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (is_special(text.data[i]))
            buffer_byte(out, '\\');
        buffer_byte(out, text.data[i]);
    }
}

static int compare_words(const void *a, const void *b)
{
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

/* Fills regex->words if `text` is literal words between bars, and leaves it empty otherwise. */
static bool read_words(struct arena *arena, struct bytes text, struct regex *regex)
{
    uint8_t *word = arena_alloc(arena, text.size);
    if (!word)
        return false;
    size_t size = 0;
    for (size_t i = 0; i <= text.size; i++) {
        if (i == text.size || text.data[i] == '|') {
            if (!VEC_PUSH(arena, &regex->words, (struct bytes){word, size}))
                return false;
            word += size;
            size = 0;
        } else if (text.data[i] == '\\' && i + 1 < text.size && ispunct(text.data[i + 1])) {
            word[size++] = text.data[++i];
        } else if (is_special(text.data[i])) {
            regex->words.count = 0;
            return true;
        } else {
            word[size++] = text.data[i];
        }
    }
    qsort(regex->words.items, regex->words.count, sizeof(struct bytes), compare_words);
    return true;
}

static bool strip(struct bytes *text, struct bytes prefix, struct bytes suffix)
{
    if (text->size < prefix.size + suffix.size || !bytes_has_prefix(*text, prefix) ||
        !bytes_has_suffix(*text, suffix))
        return false;
    *text = bytes_slice(*text, prefix.size, text->size - suffix.size);
    return true;
}

static bool find_shortcut(struct arena *arena, struct regex *regex)
{
    struct bytes text = regex->pattern;
    if (!strip(&text, BYTES("(?:"), BYTES(")")))
        strip(&text, BYTES("("), BYTES(")"));
    if (bytes_equal(text, BYTES(".+"))) {
        regex->shortcut = SHORTCUT_NOT_EMPTY;
        return true;
    }
    bool open_start = strip(&text, BYTES(".*"), BYTES(""));
    bool open_end = strip(&text, BYTES(""), BYTES(".*"));
    if (!read_words(arena, text, regex))
        return false;
    if (regex->words.count == 0)
        return true;
    if (regex->mode == REGEX_SEARCH)
        regex->shortcut = SHORTCUT_CONTAINS;
    else if (!open_start && !open_end)
        regex->shortcut = SHORTCUT_ONE_OF;
    else if (regex->words.count == 1)
        regex->shortcut = !open_start ? SHORTCUT_PREFIX
                          : open_end  ? SHORTCUT_CONTAINS
                                      : SHORTCUT_SUFFIX;
    return true;
}

static void *compile_alloc(size_t size, void *arena)
{
    return arena_alloc(arena, size);
}

static void compile_free(void *memory, void *arena)
{
}

static bool compile_code(struct arena *arena, struct regex *regex, struct err *err)
{
    pcre2_general_context *general =
        pcre2_general_context_create(compile_alloc, compile_free, arena);
    pcre2_compile_context *context = general ? pcre2_compile_context_create(general) : NULL;
    if (!context)
        return arena_error(arena, err);
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);

    uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY |
                       PCRE2_NEVER_BACKSLASH_C | PCRE2_NEVER_UCP | PCRE2_DUPNAMES;
    if (regex->mode != REGEX_SEARCH)
        options |= PCRE2_ANCHORED | PCRE2_ENDANCHORED;
    int problem;
    size_t offset;
    regex->code = pcre2_compile(regex->pattern.data, regex->pattern.size, options, &problem,
                                &offset, context);
    if (!regex->code && problem == PCRE2_ERROR_HEAP_FAILED)
        return arena_error(arena, err);
    if (!regex->code && problem == PCRE2_ERROR_PATTERN_TOO_LARGE && regex->shortcut)
        return true;
    if (!regex->code) {
        char reason[160];
        pcre2_get_error_message(problem, (PCRE2_UCHAR *)reason, sizeof reason);
        return err_set(err, ERR_INVALID, "invalid regular expression \"%.*s\": %s at offset %zu",
                       BYTES_ARG(regex->pattern), reason, offset);
    }

    uint32_t back_references;
    pcre2_pattern_info(regex->code, PCRE2_INFO_BACKREFMAX, &back_references);
    pcre2_pattern_info(regex->code, PCRE2_INFO_CAPTURECOUNT, &regex->group_count);
    if (back_references)
        return err_set(err, ERR_INVALID,
                       "invalid regular expression \"%.*s\": back references are not supported",
                       BYTES_ARG(regex->pattern));
    if (regex->mode != REGEX_WHOLE_SURELY || regex->shortcut)
        return true;
    options &= ~(PCRE2_MATCH_INVALID_UTF | PCRE2_ENDANCHORED);
    regex->steady_code = pcre2_compile(regex->pattern.data, regex->pattern.size,
                                       options | PCRE2_NO_AUTO_POSSESS, &problem, &offset, context);
    return regex->steady_code || arena_error(arena, err);
}

bool regex_compile(struct arena *arena, struct bytes pattern, enum regex_mode mode,
                   const struct regex **out, struct err *err)
{
    if (pattern.size > REGEX_MAX_PATTERN_BYTES)
        return err_set(err, ERR_INVALID, "the regular expression is %zu bytes, the limit is %zu",
                       pattern.size, REGEX_MAX_PATTERN_BYTES);
    struct regex *regex = ARENA_NEW(arena, struct regex);
    if (!regex || !arena_copy(arena, pattern, &regex->pattern))
        return arena_error(arena, err);
    regex->mode = mode;
    if (!find_shortcut(arena, regex))
        return arena_error(arena, err);
    if (!compile_code(arena, regex, err))
        return false;
    *out = regex;
    return true;
}

struct match {
    size_t *offsets; /* Two for each group. */
    size_t group_count;
    pcre2_match_data *data;
    size_t used_bytes;
    _Alignas(16) uint8_t stack[MATCH_STACK_BYTES];
};

static void *match_alloc(size_t size, void *data)
{
    struct match *match = data;
    if (size > sizeof match->stack - match->used_bytes)
        return malloc(size);
    void *memory = match->stack + match->used_bytes;
    match->used_bytes += (size + 15) & ~(size_t)15;
    return memory;
}

static void match_free(void *memory, void *data)
{
    struct match *match = data;
    if ((uintptr_t)memory - (uintptr_t)match->stack >= sizeof match->stack)
        free(memory);
}

/* Leaves match->group_count 0 when there is no match. The caller frees match->data. */
static bool match_run(const struct regex *regex, struct bytes text, size_t from,
                      struct match *match, struct err *err)
{
    /* These three always fit the stack. */
    match->used_bytes = 0;
    pcre2_general_context *general = pcre2_general_context_create(match_alloc, match_free, match);
    pcre2_match_context *context = pcre2_match_context_create(general);
    match->data = pcre2_match_data_create(MIN(regex->group_count + 1, MAX_GROUPS), general);

    uint32_t steps = atomic_load_explicit(&step_limit, memory_order_relaxed);
    pcre2_set_match_limit(context, steps);
    pcre2_set_depth_limit(context, steps);
    pcre2_set_heap_limit(context, HEAP_LIMIT_KIB);
    const uint8_t *subject = text.size ? text.data : (const uint8_t *)"";
    int result = pcre2_match(regex->code, subject, text.size, from, 0, match->data, context);

    match->offsets = pcre2_get_ovector_pointer(match->data);
    match->group_count = result > 0 ? (size_t)result : result == 0 ? MAX_GROUPS : 0;
    /* PCRE2 anchors to the valid stretches of a text that is not UTF-8. */
    if (result >= 0 && regex->mode != REGEX_SEARCH &&
        (match->offsets[0] != 0 || match->offsets[1] != text.size))
        match->group_count = 0;
    if (result >= 0 || result == PCRE2_ERROR_NOMATCH)
        return true;
    return err_set(err, ERR_LIMIT,
                   "the regular expression \"%.*s\" backtracks too much on a text of %zu bytes; "
                   "simplify it, or raise --max-regex-steps (now %u)",
                   BYTES_ARG(regex->pattern), text.size, steps);
}

static bool shortcut_test(const struct regex *regex, struct bytes text)
{
    const struct bytes *words = regex->words.items;
    switch (regex->shortcut) {
    case SHORTCUT_ONE_OF:
        return bsearch(&text, words, regex->words.count, sizeof *words, compare_words) != NULL;
    case SHORTCUT_PREFIX:
        return bytes_has_prefix(text, words[0]);
    case SHORTCUT_SUFFIX:
        return bytes_has_suffix(text, words[0]);
    case SHORTCUT_CONTAINS:
        for (size_t i = 0; i < regex->words.count; i++)
            if (words[i].size == 0 || bytes_find(text, words[i]) != SIZE_MAX)
                return true;
        return false;
    default:
        return text.size != 0;
    }
}

/* False if this engine cannot tell either. */
static bool steady_test(const struct regex *regex, struct bytes text, bool *matched)
{
    int *workspace = malloc(STEADY_WORKSPACE_INTS * sizeof *workspace);
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    int result = PCRE2_ERROR_NOMEMORY;
    if (workspace && data)
        result = pcre2_dfa_match(regex->steady_code, text.size ? text.data : (const uint8_t *)"",
                                 text.size, 0, 0, data, NULL, workspace, STEADY_WORKSPACE_INTS);
    /* It gives the longest match, which may stop short of the end. */
    *matched = result >= 0 && pcre2_get_ovector_pointer(data)[1] == text.size;
    pcre2_match_data_free(data);
    free(workspace);
    return result >= 0 || result == PCRE2_ERROR_NOMATCH;
}

bool regex_test(const struct regex *regex, struct bytes text, bool *matched, struct err *err)
{
    if (regex->shortcut) {
        *matched = shortcut_test(regex, text);
        return true;
    }
    struct match match;
    bool finished = match_run(regex, text, 0, &match, err);
    *matched = match.group_count != 0;
    pcre2_match_data_free(match.data);
    return finished || (regex->steady_code && steady_test(regex, text, matched));
}

/* Takes "name" or "{name}" off the front of *rest. Empty, taking nothing, if neither is there. */
static struct bytes take_group_name(struct bytes *rest)
{
    size_t from = bytes_has_prefix(*rest, BYTES("{"));
    size_t to = from;
    while (to < rest->size && (isalnum(rest->data[to]) || rest->data[to] == '_'))
        to++;
    if (to == from || (from && (to == rest->size || rest->data[to] != '}')))
        return (struct bytes){0};
    struct bytes name = bytes_slice(*rest, from, to);
    *rest = bytes_slice(*rest, to + from, rest->size);
    return name;
}

static struct bytes group_by_number(const struct match *match, struct bytes text, size_t number)
{
    if (number >= match->group_count || match->offsets[2 * number] == PCRE2_UNSET)
        return (struct bytes){0};
    return bytes_slice(text, match->offsets[2 * number], match->offsets[2 * number + 1]);
}

static struct bytes group_text(const struct regex *regex, const struct match *match,
                               struct bytes text, struct bytes name)
{
    int64_t number;
    if (bytes_to_i64(name, &number))
        return group_by_number(match, text, (size_t)number);

    char terminated[33] = {0}; /* PCRE2 allows no longer name. */
    memcpy(terminated, name.data, MIN(name.size, sizeof terminated - 1));
    PCRE2_SPTR entry, last;
    int stride = pcre2_substring_nametable_scan(regex->code, (PCRE2_SPTR)terminated, &entry, &last);
    struct bytes found = {0};
    for (; stride > 0 && name.size < sizeof terminated && entry <= last && !found.size;
         entry += stride)
        found = group_by_number(match, text, (size_t)entry[0] << 8 | entry[1]);
    return found;
}

static void put_template(const struct regex *regex, const struct match *match, struct bytes text,
                         struct bytes template, struct buffer *out)
{
    while (template.size) {
        size_t dollar = bytes_find(template, BYTES("$"));
        buffer_append(out, bytes_split(&template, '$'));
        if (dollar == SIZE_MAX)
            break;
        struct bytes name = take_group_name(&template);
        if (!name.size)
            strip(&template, BYTES("$"), BYTES(""));
        buffer_append(out, name.size ? group_text(regex, match, text, name) : BYTES("$"));
    }
}

static bool check_captures(const struct regex *regex, struct err *err)
{
    return regex->code ||
           err_set(err, ERR_LIMIT, "the regular expression \"%.*s\" is too long to capture with",
                   BYTES_ARG(regex->pattern));
}

bool regex_expand(const struct regex *regex, struct bytes text, struct bytes template,
                  struct buffer *out, bool *matched, struct err *err)
{
    if (!check_captures(regex, err))
        return false;
    struct match match;
    bool finished = match_run(regex, text, 0, &match, err);
    *matched = match.group_count != 0;
    if (*matched)
        put_template(regex, &match, text, template, out);
    pcre2_match_data_free(match.data);
    return finished;
}

bool regex_replace_all(const struct regex *regex, struct bytes text, struct bytes template,
                       struct buffer *out, bool *matched, struct err *err)
{
    if (!check_captures(regex, err))
        return false;
    *matched = false;
    size_t copied = 0;
    for (size_t from = 0; from <= text.size;) {
        struct match match;
        bool finished = match_run(regex, text, from, &match, err);
        size_t start = match.offsets[0], end = match.offsets[1];
        /* An empty match right after another match does not count. */
        if (match.group_count && (end > copied || !*matched)) {
            buffer_append(out, bytes_slice(text, copied, start));
            put_template(regex, &match, text, template, out);
            copied = end;
            *matched = true;
        }
        pcre2_match_data_free(match.data);
        if (!finished)
            return false;
        if (!match.group_count || regex->mode != REGEX_SEARCH)
            break;
        from = MAX(end, from + 1);
        while (from < text.size && utf8_is_continuation(text.data[from]))
            from++;
    }
    buffer_append(out, bytes_slice(text, copied, text.size));
    return true;
}
