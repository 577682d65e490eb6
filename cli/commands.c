#include "cli/command.h"

extern const struct command serve_command;

const struct command *const commands[] = {
    &serve_command,
};

const size_t command_count = COUNT_OF(commands);
