#include "cli/command.h"

extern const struct command serve_command;
extern const struct command upload_command;

const struct command *const commands[] = {
    &serve_command,
    &upload_command,
};

const size_t command_count = COUNT_OF(commands);
