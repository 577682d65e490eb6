#include "common/formats/folded.h"

#include "common/formats/measure.h"
#include "common/formats/text_file.h"

#define QUOTED_BYTES 60
/* With more stray lines than this, and more than stacks, it is some other text. */
#define FEW_STRAY_LINES 10

struct folded {
    struct reading *r;
    struct measure measure;
    struct profile *profile;
    size_t stack_count;
    size_t two_number_count; /* Stacks whose last frame ends in a number as well. */
    size_t skipped_count;
    size_t first_skipped_number;
    struct bytes first_skipped;
};

/* "//anon" and "//pkg:target" are frames. */
static bool is_comment(struct bytes line)
{
    return line.data[0] == '#' || bytes_has_prefix(line, BYTES("// ")) ||
           bytes_has_prefix(line, BYTES("//\t")) || bytes_equal(line, BYTES("//"));
}

static bool holds(struct bytes text, char byte)
{
    return text.size && memchr(text.data, byte, text.size);
}

/* Digits with separators, or with more of them than a number can have. */
static bool is_meant_as_number(struct bytes word)
{
    size_t digits = 0;
    for (size_t i = 0; i < word.size; i++) {
        if (word.data[i] >= '0' && word.data[i] <= '9')
            digits++;
        else if (!holds(BYTES(",.'_"), (char)word.data[i]))
            return false;
    }
    return digits && (digits == word.size || holds(word, ',') || !holds(word, '.'));
}

static bool add_stack(struct folded *f, struct bytes stack, decimal weight)
{
    f->stack_count++;
    struct stack_path path = {0};
    while (weight && stack.size)
        if (!reading_call_name(f->r, &path, bytes_split(&stack, ';')))
            return false;
    return measure_add_sample(f->r, &f->measure, f->profile, path.node, weight);
}

static bool skip(struct folded *f, struct bytes line, size_t number)
{
    if (f->skipped_count++ == 0) {
        f->first_skipped =
            bytes_slice(line, 0, bytes_utf8_prefix(bytes_slice(line, 0, QUOTED_BYTES)));
        f->first_skipped_number = number;
    }
    return true;
}

static bool read_counted(struct folded *f, struct bytes line, size_t number)
{
    struct bytes stack = line;
    struct bytes word = text_take_last_word(&stack);
    decimal weight;
    if (!decimal_parse(word, &weight)) {
        if (stack.size && is_meant_as_number(word))
            return err_set(f->r->err, ERR_INVALID,
                           "the count \"%.*s\" is too large or has separators; write it as 1234 "
                           "or 1234.5",
                           BYTES_ARG(word));
        return holds(line, ';') ? err_set(f->r->err, ERR_INVALID,
                                          "the stack ends in \"%.*s\", not in a blank and a count; "
                                          "for stacks without counts use the format `lines`",
                                          BYTES_ARG(word))
                                : skip(f, line, number);
    }
    if (!stack.size)
        return skip(f, line, number);
    if (weight < 0)
        return err_set(f->r->err, ERR_INVALID, "the count %.*s is negative", BYTES_ARG(word));

    struct bytes before = stack;
    int64_t other;
    f->two_number_count += bytes_to_i64(text_take_last_word(&before), &other) && before.size;
    return add_stack(f, stack, weight);
}

static bool read_uncounted(struct folded *f, struct bytes line, size_t number)
{
    return add_stack(f, line, DECIMAL_ONE);
}

static bool report(struct folded *f)
{
    if (f->skipped_count > (f->stack_count ? MAX(f->stack_count, FEW_STRAY_LINES) : 0))
        return err_set(
            f->r->err, ERR_INVALID,
            "most lines are not a stack with a count, such as \"main;work 12\"; line %zu is "
            "\"%.*s\"",
            f->first_skipped_number, BYTES_ARG(f->first_skipped));
    if (f->skipped_count)
        reading_note(f->r,
                     "Passed over %zu line%s without a stack or a count, first line %zu: \"%.*s\".",
                     f->skipped_count, f->skipped_count == 1 ? "" : "s", f->first_skipped_number,
                     BYTES_ARG(f->first_skipped));
    if (f->stack_count > 1 && f->two_number_count == f->stack_count)
        reading_note(f->r, "Every line ends in two numbers, as a differential file does; the first "
                           "was read as part of a name.");
    return true;
}

static bool read_text(struct reading *r, struct bytes text,
                      bool (*read_line)(struct folded *, struct bytes, size_t))
{
    struct folded f = {r};
    if (!measure_of_numbers(r, &f.measure) || !(f.profile = measure_add_profile(r, &f.measure)))
        return false;
    struct text_lines lines = {.rest = text};
    for (struct bytes line; text_next_line(&lines, &line);) {
        line = text_trim(line);
        if (line.size && !is_comment(line) && !read_line(&f, line, lines.number))
            return err_wrap(r->err, "line %zu", lines.number);
    }
    return report(&f);
}

bool folded_read(struct reading *r, struct bytes text)
{
    return read_text(r, text, read_counted);
}

bool folded_read_lines(struct reading *r, struct bytes text)
{
    return read_text(r, text, read_uncounted);
}
