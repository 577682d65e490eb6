/* command.h: a subcommand of `flarestack`. To add one, define a `const struct command` in
 * cli/<name>.c, and give it a declaration and a row in cli/commands.c. */
#pragma once

#include "common/base/flags.h"
#include "common/net/client.h"

struct invocation {
    const void *config;         /* The command's own flags, parsed. */
    const void *shared_config;  /* Those of its `shared` table. */
    struct flag_list arguments; /* Positional; their number has been checked. */
    struct arena *arena;        /* Freed when the command returns. */

    /* With `uses_client`: from --url, --tenant, --token and --timeout. */
    struct client *client;
    struct client_options client_options;

    int exit_status; /* A command may set it. Otherwise it is 0, or 1 after a failure. */
};

/* Flags that several commands have in common. */
struct command_flags {
    const char *title;
    const struct flag *flags;
    size_t flag_count;
    size_t config_size;
};

struct command {
    const char *name;      /* "top", or several words: "admin settle". */
    const char *arguments; /* For --help: "FILE...". NULL if it takes none. */
    size_t min_arguments;
    size_t max_arguments; /* 0 with `arguments`: any number. */
    const char *summary;  /* One line. */
    const char *examples; /* Optional lines that end --help. */

    const struct flag *flags;
    size_t flag_count;
    size_t config_size;
    const struct command_flags *shared; /* Optional. */
    bool uses_client;

    /* The caller prints a failure, made safe for a terminal. */
    bool (*run)(struct invocation *invocation, struct err *err);

    /* Instead of `run` and the flags, for a command that parses what follows its name itself. */
    int (*main)(int argc, char **argv);
};

/* Every command, in the order of --help. */
extern const struct command *const commands[];
extern const size_t command_count;

/* The flags of `uses_client`, for shell completions. */
extern const struct command_flags command_client_flags;

/* " --url U --tenant T", as far as they differ from the defaults and quoted for a shell, to put
 * in a command that is suggested to the user. Never the token. */
const char *command_client_arguments(const struct invocation *invocation);

/* `word`, in single quotes if a shell needs them. In the invocation's arena. */
const char *command_shell_quote(const struct invocation *invocation, const char *word);

/* Parses the arguments that follow the command's name, runs it and returns the exit status. */
int command_run(const struct command *command, int argc, char **argv);
