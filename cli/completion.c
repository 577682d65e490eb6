/* `flarestack completion SHELL` prints a short script, which calls back with
 * `flarestack completion --words WORD...` for the candidates. So the script never goes stale, and
 * the names of services and types can come from the server. */
#include <stdlib.h>

#include "cli/command.h"
#include "cli/terminal.h"
#include "common/base/clock.h"
#include "services/query-frontend/query_frontend.h"

/* A shell that hangs on Tab is worse than one that offers nothing. */
#define TIMEOUT_NS (2 * NS_PER_SECOND)
#define EXIT_USAGE 2

extern const struct command completion_command;

static const struct {
    const char *shell;
    const char *script;
} scripts[] = {
    {"bash",
     "_flarestack() {\n"
     "    local word\n"
     "    COMPREPLY=()\n"
     "    while IFS= read -r word; do\n"
     "        printf -v word %q \"$word\"\n"
     "        COMPREPLY+=(\"$word\")\n"
     "    done < <(flarestack completion --words \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
     "}\n"
     "complete -o default -F _flarestack flarestack\n"},
    {"zsh", "#compdef flarestack\n"
            "_flarestack() {\n"
            "    local -a found\n"
            "    found=(${(f)\"$(flarestack completion --words \"${(@Q)words[2,CURRENT]}\" "
            "2>/dev/null)\"})\n"
            "    compset -P '--*='\n"
            "    if (( $#found )); then compadd -a found; else _files; fi\n"
            "}\n"
            "if [[ $funcstack[1] == _flarestack ]]; then\n"
            "    _flarestack \"$@\"\n"
            "else\n"
            "    compdef _flarestack flarestack\n"
            "fi\n"},
    {"fish",
     "function __flarestack_candidates\n"
     "    set -l words (commandline -opc)\n"
     "    set -l typed (commandline -ct)\n"
     "    set -l flag (string match -r -- '^--[^=]*=' \"$typed\")\n"
     "    set -g __flarestack_found \\\n"
     "        \"$flag\"(flarestack completion --words $words[2..-1] \"$typed\" 2>/dev/null)\n"
     "    set -q __flarestack_found[1]\n"
     "end\n"
     "complete -c flarestack -f -n __flarestack_candidates -a '$__flarestack_found'\n"},
};

struct line {
    struct arena *arena;
    struct flag_list words; /* Those before the one being typed. */
    const char *typed;
};

/* Names come from profiles, so what a terminal would obey is never offered. */
static void offer(const struct line *line, const char *prefix, struct bytes candidate)
{
    struct buffer text = {.arena = line->arena};
    buffer_text(&text, prefix);
    terminal_put_text(&text, candidate);
    if (!text.failed && text.size == strlen(prefix) + candidate.size &&
        bytes_has_prefix(buffer_bytes(&text), bytes_of(line->typed)))
        printf("%.*s\n", (int)text.size, (char *)text.data);
}

/* Bash cuts words at `=` and `:`, and others leave `--flag=value` whole. This gives every shell's
 * words as `--flag`, `value`. */
static bool read_line(struct line *line, int argc, char **argv)
{
    const char **words = ARENA_ARRAY(line->arena, const char *, 2 * (size_t)argc + 1);
    size_t count = 0;
    for (int i = 0; words && i < argc; i++) {
        char *equals = strncmp(argv[i], "--", 2) == 0 ? strchr(argv[i], '=') : NULL;
        bool glues = count && (strcmp(argv[i], ":") == 0 || strcmp(argv[i - 1], ":") == 0);
        if (glues) {
            words[count - 1] = arena_printf(line->arena, "%s%s", words[count - 1], argv[i]);
            if (!words[count - 1])
                return false;
        } else if (equals) {
            *equals = '\0';
            words[count++] = argv[i];
            words[count++] = equals + 1;
        } else if (strcmp(argv[i], "=") != 0 || i == argc - 1) {
            words[count++] = strcmp(argv[i], "=") == 0 ? "" : argv[i];
        }
    }
    line->typed = count ? words[count - 1] : "";
    line->words = (struct flag_list){words, count ? count - 1 : 0};
    return words;
}

/* The value of `--name` on the line, or else of its variable. */
static const char *given(const struct line *line, const char *name, const char *variable)
{
    for (size_t i = line->words.count; i-- > 1;)
        if (strcmp(line->words.items[i - 1], name) == 0)
            return line->words.items[i];
    return getenv(variable);
}

static void offer_stored(const struct line *line, bool types)
{
    struct client_options options = {given(line, "--url", "FLARESTACK_URL"),
                                     given(line, "--tenant", "FLARESTACK_TENANT"),
                                     given(line, "--token", "FLARESTACK_TOKEN"), TIMEOUT_NS};
    for (size_t i = 0; i < command_client_flags.flag_count && !options.url; i++)
        if (strcmp(command_client_flags.flags[i].name, "url") == 0)
            options.url = command_client_flags.flags[i].fallback;
    struct client *client;
    struct err ignored;
    if (!client_new(&options, &client, &ignored))
        return;
    if (types) {
        const char *service = given(line, "--service", "FLARESTACK_SERVICE");
        Api__Selection selection = API__SELECTION__INIT;
        Api__ListTypesRequest request = API__LIST_TYPES_REQUEST__INIT;
        selection.service = (char *)(service ? service : "");
        selection.from_ns = clock_now_ns() - NS_PER_DAY;
        request.selection = &selection;
        const Api__ListTypesResponse *found =
            client_call(client, line->arena, API_SERVICE "ListTypes", &request,
                        &api__list_types_response__descriptor, &ignored);
        for (size_t i = 0; found && i < found->n_types; i++)
            offer(line, "", bytes_of(found->types[i]->name));
    } else {
        Api__GetStatusRequest request = API__GET_STATUS_REQUEST__INIT;
        const Api__GetStatusResponse *found =
            client_call(client, line->arena, API_SERVICE "GetStatus", &request,
                        &api__get_status_response__descriptor, &ignored);
        for (size_t i = 0; found && i < found->n_services; i++)
            offer(line, "", bytes_of(found->services[i]->name));
    }
    client_free(client);
}

/* Offers the value of the flag that the line ends in, and says whether there is such a flag. */
static bool offer_value(const struct line *line, const struct flag *flags, size_t count)
{
    const char *last = line->words.items[line->words.count - 1];
    for (const struct flag *flag = flags; count; flag++, count--) {
        if (strncmp(last, "--", 2) != 0 || strcmp(last + 2, flag->name) != 0 ||
            flag->type == FLAG_TYPE_BOOL)
            continue;
        for (struct bytes rest = bytes_of(flag->choices); rest.size;)
            offer(line, "", bytes_split(&rest, '|'));
        bool types = strcmp(flag->name, "type") == 0;
        if (types || bytes_has_suffix(bytes_of(flag->name), BYTES("service")))
            offer_stored(line, types);
        return true;
    }
    return false;
}

/* A command that parses its own arguments shows its flags only in its help. */
static void offer_from_help(const struct line *line, const struct command *command)
{
    char *help = NULL;
    size_t size = 0;
    FILE *real = stdout, *capture = open_memstream(&help, &size);
    if (!capture)
        return;
    stdout = capture;
    command->main(1, (char *[]){"--help", NULL});
    stdout = real;
    fclose(capture);
    for (struct bytes rest = {(uint8_t *)help, size}; rest.size;) {
        struct bytes row = bytes_split(&rest, '\n');
        if (bytes_has_prefix(row, BYTES("  --"))) {
            row = bytes_trim(row);
            offer(line, "", bytes_split(&row, ' '));
        }
    }
    free(help);
}

static void offer_for(const struct line *line, const struct command *command)
{
    const struct command_flags own = {NULL, command->flags, command->flag_count};
    const struct command_flags *sets[] = {&own, command->shared,
                                          command->uses_client ? &command_client_flags : NULL};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (sets[i] && offer_value(line, sets[i]->flags, sets[i]->flag_count))
            return;
    if (command == &completion_command)
        for (size_t i = 0; i < COUNT_OF(scripts) && line->words.count == 1; i++)
            offer(line, "", bytes_of(scripts[i].shell));
    else if (line->typed[0] == '-' && command->main)
        offer_from_help(line, command);
    else if (line->typed[0] == '-') {
        for (size_t i = 0; i < COUNT_OF(sets); i++)
            for (size_t k = 0; sets[i] && k < sets[i]->flag_count; k++)
                offer(line, "--", bytes_of(sets[i]->flags[k].name));
        offer(line, "--", BYTES("help"));
    }
}

static void complete(const struct line *line)
{
    struct bytes offered = {0};
    for (size_t i = 0; i < command_count; i++) {
        struct bytes rest = bytes_of(commands[i]->name), word = {0};
        size_t matched = 0;
        while (rest.size) {
            word = bytes_split(&rest, ' ');
            if (matched == line->words.count ||
                !bytes_equal(word, bytes_of(line->words.items[matched])))
                break;
            matched++;
            word.size = 0;
        }
        if (!word.size)
            offer_for(line, commands[i]);
        else if (matched == line->words.count && !bytes_equal(word, offered))
            offer(line, "", offered = word);
    }
}

static int run(int argc, char **argv)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(GIB);
    if (argc && strcmp(argv[0], "--words") == 0) {
        struct line line = {&arena};
        if (read_line(&line, argc - 1, argv + 1))
            complete(&line);
        return EXIT_SUCCESS;
    }
    struct flag_program program = {
        "flarestack completion", "bash|zsh|fish", completion_command.summary,
        "source <(flarestack completion bash)\n"
        "flarestack completion zsh > \"${fpath[1]}/_flarestack\"\n"
        "flarestack completion fish > ~/.config/fish/completions/flarestack.fish"};
    struct flag_list shells;
    int status = flags_parse_or_explain(&arena, &program, argc, argv, &shells);
    if (status >= 0)
        return status;
    for (size_t i = 0; i < COUNT_OF(scripts) && shells.count == 1; i++)
        if (strcmp(shells.items[0], scripts[i].shell) == 0)
            return fputs(scripts[i].script, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    flags_print_error(program.name, "name one shell: bash, zsh or fish");
    return EXIT_USAGE;
}

const struct command completion_command = {
    .name = "completion",
    .summary = "Print the completion script for a shell.",
    .main = run,
};
