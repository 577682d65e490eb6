#include "cli/command.h"

#include <ctype.h>
#include <stdlib.h>

#include "common/base/buffer.h"

#define DEFAULT_URL "http://127.0.0.1:4040"
#define EXIT_USAGE 2

/* A command holds whole files and answers. This is a backstop, not a budget. */
#define ARENA_BYTES (16 * GIB)

static const struct flag client_flags[] = {
    {"url", FLAG_STRING(struct client_options, url), DEFAULT_URL, "Where Flarestack is.", "URL"},
    {"tenant", FLAG_STRING(struct client_options, tenant), NULL,
     "The tenant, for a server with --multitenancy.", "ID"},
    {"token", FLAG_STRING(struct client_options, token), NULL,
     "A bearer token. Other users can see flags, so prefer FLARESTACK_TOKEN.", "TOKEN"},
    {"token-file", FLAG_STRING(struct client_options, token_file), NULL,
     "A file that holds the token.", "FILE"},
    {"ca-file", FLAG_STRING(struct client_options, ca_file), NULL,
     "The authorities to trust for an https:// URL, instead of the system's.", "FILE"},
    {"cert-file", FLAG_STRING(struct client_options, cert_file), NULL,
     "A client certificate, for a server that asks for one.", "FILE"},
    {"key-file", FLAG_STRING(struct client_options, key_file), NULL, "Its key.", "FILE"},
    {"timeout", FLAG_DURATION(struct client_options, timeout_ns), "10m",
     "How long to wait for each answer. 0 is for ever."},
};

const struct command_flags command_client_flags = {
    "Connection", client_flags, COUNT_OF(client_flags), sizeof(struct client_options)};

static void put_shell_word(struct buffer *out, const char *word)
{
    bool plain = *word;
    for (const char *c = word; *c; c++)
        plain &= isalnum((uint8_t)*c) || strchr("-_./:=@%+,", *c);
    if (plain) {
        buffer_text(out, word);
        return;
    }
    buffer_byte(out, '\'');
    for (const char *c = word; *c; c++) {
        if (*c == '\'')
            buffer_text(out, "'\\'");
        buffer_byte(out, (uint8_t)*c);
    }
    buffer_byte(out, '\'');
}

static const char *finish_text(struct buffer *text)
{
    buffer_byte(text, '\0');
    return text->failed ? "" : (const char *)text->data;
}

const char *command_shell_quote(const struct invocation *invocation, const char *word)
{
    struct buffer text = {invocation->arena};
    put_shell_word(&text, word);
    return finish_text(&text);
}

const char *command_client_arguments(const struct invocation *invocation)
{
    const struct client_options *options = &invocation->client_options;
    struct buffer text = {invocation->arena};
    const char *url = invocation->client ? client_shown_url(invocation->client) : DEFAULT_URL;
    const char *const pairs[][2] = {
        {"url", strcmp(url, DEFAULT_URL) != 0 ? url : NULL},
        {"tenant", options->tenant},
        {"token-file", options->token_file},
        {"ca-file", options->ca_file},
        {"cert-file", options->cert_file},
        {"key-file", options->key_file},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i][1] && *pairs[i][1]) {
            buffer_printf(&text, " --%s ", pairs[i][0]);
            put_shell_word(&text, pairs[i][1]);
        }
    }
    return finish_text(&text);
}

static bool check_argument_count(const struct command *command, struct flag_list given,
                                 struct err *err)
{
    if (given.count < command->min_arguments)
        return err_set(err, ERR_INVALID, "it needs %s", command->arguments);
    if (command->max_arguments && given.count > command->max_arguments)
        return err_set(err, ERR_INVALID, "unexpected argument \"%s\"; it takes %s",
                       given.items[command->max_arguments], command->arguments);
    return true;
}

/* Returns -1 to go on, or the exit status. */
static int prepare(const struct command *command, const char *name, int argc, char **argv,
                   struct invocation *invocation)
{
    const struct command_flags *shared = command->shared;
    void *config = arena_array(invocation->arena, 1, command->config_size);
    void *shared_config = arena_array(invocation->arena, 1, shared ? shared->config_size : 0);
    if (!config || !shared_config)
        return EXIT_FAILURE;
    invocation->config = config;
    invocation->shared_config = shared_config;

    struct flag_set sets[3] = {{NULL, command->flags, command->flag_count, config}};
    struct flag_program program = {
        name, command->arguments, command->summary, command->examples, sets, 1};
    if (shared)
        sets[program.set_count++] =
            (struct flag_set){shared->title, shared->flags, shared->flag_count, shared_config};
    if (command->uses_client)
        sets[program.set_count++] =
            (struct flag_set){command_client_flags.title, client_flags, COUNT_OF(client_flags),
                              &invocation->client_options};
    int status =
        flags_parse_or_explain(invocation->arena, &program, argc, argv, &invocation->arguments);
    if (status >= 0)
        return status;

    struct err err;
    if (check_argument_count(command, invocation->arguments, &err) &&
        (!command->uses_client ||
         client_new(&invocation->client_options, &invocation->client, &err)))
        return -1;
    flags_print_error(name, err.message);
    fprintf(stderr, "Run \"%s --help\" for its flags.\n", name);
    return EXIT_USAGE;
}

int command_run(const struct command *command, int argc, char **argv)
{
    if (command->main)
        return command->main(argc, argv);
    char name[128];
    snprintf(name, sizeof name, "flarestack %s", command->name);
    SCOPED_ARENA struct arena arena = arena_with_limit(ARENA_BYTES);
    struct invocation invocation = {.arena = &arena};
    int status = prepare(command, name, argc, argv, &invocation);
    if (status >= 0)
        return status;

    struct err err;
    bool ok = command->run(&invocation, &err);
    client_free(invocation.client);
    if (!ok) {
        fflush(stdout);
        flags_print_error(name, err.message);
    }
    return invocation.exit_status || ok ? invocation.exit_status : EXIT_FAILURE;
}
