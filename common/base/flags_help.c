/* What flags.h says to people: help, errors and suggestions. */
#include "common/base/flags.h"

#include <ctype.h>

#define HELP_COLUMN 32
#define HELP_WIDTH 100
#define WORD_MAX_BYTES 64

static const struct flag built_in_flags[] = {
    {"config", FLAG_TYPE_STRING, .help = "A YAML file whose keys are flag names.", .value = "FILE"},
    {"help", FLAG_TYPE_BOOL, .help = "Print this help."},
    {"version", FLAG_TYPE_BOOL, .help = "Print the version."},
};

static const char *value_name(const struct flag *flag)
{
    static const char *const names[] = {
        [FLAG_TYPE_STRING] = "TEXT", [FLAG_TYPE_BOOL] = "",
        [FLAG_TYPE_INT] = "N",       [FLAG_TYPE_DOUBLE] = "NUMBER",
        [FLAG_TYPE_SIZE] = "SIZE",   [FLAG_TYPE_DURATION] = "DURATION",
        [FLAG_TYPE_LIST] = "A,B",    [FLAG_TYPE_REPEATED] = "TEXT",
    };
    return flag->value ? flag->value : flag->choices ? flag->choices : names[flag->type];
}

/* Continues a line that is `column` wide, and returns the new width. Lines break at spaces, and
 * after the commas of a list. */
static int print_wrapped(FILE *out, int column, const char *text)
{
    for (int gap = 1; *text;) {
        int size = (int)strcspn(text, " ,");
        size += text[size] == ',';
        if (column >= HELP_COLUMN && column + gap + size > HELP_WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        column += fprintf(out, "%*s%.*s", MAX(HELP_COLUMN - column, gap), "", size, text);
        gap = text[size] == ' ';
        text += size + gap;
    }
    return column;
}

static void print_flag(FILE *out, const struct flag *flag)
{
    const char *value = value_name(flag);
    int column = fprintf(out, "  --%s%s%s", flag->name, *value ? " " : "", value);
    if (column >= HELP_COLUMN - 1) {
        fputc('\n', out);
        column = 0;
    }
    column = print_wrapped(out, column, flag->help);
    char note[1024] = "";
    if (flag->fallback && *flag->fallback && strcmp(flag->fallback, "false") != 0)
        snprintf(note, sizeof note, "(default %s)", flag->fallback);
    print_wrapped(out, column, flag->required && !flag->fallback ? "(required)" : note);
    fputc('\n', out);
}

static bool listed_before(const struct flag_program *program, size_t set, const char *name)
{
    for (size_t s = 0; s < set; s++)
        for (size_t i = 0; i < program->sets[s].count; i++)
            if (strcmp(program->sets[s].flags[i].name, name) == 0)
                return true;
    return false;
}

void flags_print_help(const struct flag_program *program, FILE *out)
{
    fprintf(out, "Usage: %s [flags]%s%s\n\n%s\n", program->name, program->arguments ? " " : "",
            program->arguments ? program->arguments : "", program->summary);
    const char *title = "";
    for (size_t s = 0; s < program->set_count; s++) {
        const struct flag_set *set = &program->sets[s];
        const char *wanted = set->title ? set->title : "Flags";
        for (size_t i = 0; i < set->count; i++) {
            if (listed_before(program, s, set->flags[i].name))
                continue;
            if (strcmp(title, wanted) != 0)
                fprintf(out, "\n%s:\n", wanted);
            title = wanted;
            print_flag(out, &set->flags[i]);
        }
    }
    fputs("\nGeneral:\n", out);
    for (size_t i = 0; i < COUNT_OF(built_in_flags); i++)
        print_flag(out, &built_in_flags[i]);
    fputs("\nA flag such as --some-name can also be set by the variable FLARESTACK_SOME_NAME.\n",
          out);

    if (program->examples)
        fputs("\nExamples:\n", out);
    for (struct bytes rest = bytes_of(program->examples); rest.size;) {
        struct bytes line = bytes_trim(bytes_split(&rest, '\n'));
        fprintf(out, "  %.*s\n", (int)line.size, line.size ? (const char *)line.data : "");
    }
}

void flags_print_error(const char *program, const char *message)
{
    fprintf(stderr, "%s: ", program);
    for (struct bytes rest = bytes_of(message); rest.size;) {
        size_t valid = bytes_utf8_prefix(rest);
        for (size_t i = 0; i < valid; i++) {
            uint8_t c = rest.data[i];
            if (c == 0xc2 && rest.data[i + 1] < 0xa0) /* U+0080 to U+009F are controls too. */
                fprintf(stderr, "\\u%04x", rest.data[++i]);
            else
                fprintf(stderr, (c < ' ' && c != '\n') || c == 0x7f ? "\\x%02x" : "%c", c);
        }
        if (valid < rest.size)
            fprintf(stderr, "\\x%02x", rest.data[valid]);
        rest = bytes_slice(rest, valid + 1, rest.size);
    }
    fputc('\n', stderr);
}

/* Insertions, deletions, changes and swaps of neighbours, regardless of case. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    uint8_t cost[WORD_MAX_BYTES + 1][WORD_MAX_BYTES + 1] = {0};
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            int best = (int)(i + j);
            if (i && j) {
                bool same = tolower((uint8_t)a[i - 1]) == tolower((uint8_t)b[j - 1]);
                best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !same);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_size][b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t word_size = strlen(suggestion->word);
    size_t size = strlen(candidate);
    if (word_size > WORD_MAX_BYTES || size > WORD_MAX_BYTES)
        return;
    size_t allowed = 1 + word_size / 4;
    size_t distance = edit_distance(suggestion->word, word_size, candidate, size);
    if (distance > allowed || distance >= word_size) {
        if (word_size < 3 || !strstr(candidate, suggestion->word))
            return;
        distance = allowed + 1;
    }
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
