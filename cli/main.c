/* `flarestack COMMAND ...`: finds the command and runs it. */
#include <errno.h>
#include <stdlib.h>

#include "cli/command.h"
#include "common/base/version.h"
#include "services/query-backend/query_backend.h"

#define EXIT_USAGE 2
#define TYPED_BYTES 128

/* How many of the arguments spell the command's name. 0 if they do not. */
static int match(const struct command *command, int argc, char **argv)
{
    int count = 0;
    for (struct bytes rest = bytes_of(command->name); rest.size; count++)
        if (count == argc || !bytes_equal(bytes_split(&rest, ' '), bytes_of(argv[count])))
            return 0;
    return count;
}

/* The index of the command with the longest name that fits. *word_count is 0 if none does. */
static size_t find(int argc, char **argv, int *word_count)
{
    size_t best = 0;
    *word_count = 0;
    for (size_t i = 0; i < command_count; i++) {
        int count = match(commands[i], argc, argv);
        if (count > *word_count) {
            best = i;
            *word_count = count;
        }
    }
    return best;
}

/* Whether `group` is the first words of the command's name. */
static bool is_in_group(const struct command *command, const char *group)
{
    size_t size = strlen(group);
    return strncmp(command->name, group, size) == 0 && command->name[size] == ' ';
}

static bool is_group(const char *word)
{
    for (size_t i = 0; i < command_count; i++)
        if (is_in_group(commands[i], word))
            return true;
    return false;
}

/* With a NULL group, lists them all. */
static void list_commands(const char *group, FILE *out)
{
    int width = 0;
    for (size_t i = 0; i < command_count; i++)
        width = MAX(width, (int)strlen(commands[i]->name));
    fputs("Usage: flarestack COMMAND [flags]\n\n", out);
    if (!group)
        fputs("Flarestack stores profiles and answers questions about them.\n\n", out);
    fputs("Commands:\n", out);
    for (size_t i = 0; i < command_count; i++)
        if (!group || is_in_group(commands[i], group))
            fprintf(out, "  %-*s  %s\n", width, commands[i]->name, commands[i]->summary);
    fputs("\nRun \"flarestack COMMAND --help\" for a command's flags.\n", out);
}

/* Takes words for as long as they name a group, and returns how many. */
static int read_group(int argc, char **argv, char group[TYPED_BYTES])
{
    int count = 0;
    for (group[0] = '\0'; count < argc; count++) {
        size_t size = strlen(group);
        snprintf(group + size, TYPED_BYTES - size, "%s%s", count ? " " : "", argv[count]);
        if (!is_group(group)) {
            group[size] = '\0';
            break;
        }
    }
    return count;
}

/* What follows an equals sign is left out, since it may be a token. */
static int refuse_unknown(const char *group, const char *word)
{
    int shown = (int)MIN(strcspn(word, "="), TYPED_BYTES - 1);
    char typed[2 * TYPED_BYTES];
    snprintf(typed, sizeof typed, "%s%s%.*s", group, group[0] ? " " : "", shown, word);
    struct suggestion near = {typed};
    for (size_t i = 0; i < command_count; i++)
        suggestion_offer(&near, commands[i]->name);

    struct err err;
    if (word[0] == '-')
        err_format(&err, ERR_INVALID, "the command comes before its flags, such as %.*s", shown,
                   word);
    else if (near.best)
        err_format(&err, ERR_INVALID, "unknown command \"%s\"; did you mean \"%s\"?", typed,
                   near.best);
    else
        err_format(&err, ERR_INVALID, "unknown command \"%s\"", typed);
    flags_print_error("flarestack", err.message);
    fputs("Run \"flarestack --help\" for the commands.\n", stderr);
    return EXIT_USAGE;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv)
{
    if (argc > 0 && (strcmp(argv[0], "--version") == 0 || strcmp(argv[0], "version") == 0)) {
        printf("flarestack %s (%s)\n", version_number(), version_commit());
        return EXIT_SUCCESS;
    }
    bool help = argc > 0 && asks_for_help(argv[0]);
    argc -= help;
    argv += help;
    int word_count;
    const struct command *command = commands[find(argc, argv, &word_count)];
    if (word_count && help)
        return command_run(command, 1, (char *[]){"--help", NULL});
    if (word_count)
        return command_run(command, argc - word_count, argv + word_count);

    char group[TYPED_BYTES];
    word_count = read_group(argc, argv, group);
    if (argc > word_count && !(word_count && asks_for_help(argv[word_count])))
        return refuse_unknown(group, argv[word_count]);
    help |= argc > word_count;
    list_commands(word_count ? group : NULL, help ? stdout : stderr);
    return help ? EXIT_SUCCESS : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    extractor_become_if_asked(argc, argv);
    int status = dispatch(argc - 1, argv + 1);
    /* Output that was cut short, by a full disk for one, must not pass for a success. */
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
        fprintf(stderr, "flarestack: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
