#include "cli/command.h"

extern const struct command admin_settle_command;
extern const struct command admin_verify_command;
extern const struct command admin_rebuild_command;
extern const struct command serve_command;
extern const struct command upload_command;

const struct command *const commands[] = {
    &serve_command,
    &upload_command,
    &admin_settle_command,
    &admin_verify_command,
    &admin_rebuild_command,
};

const size_t command_count = COUNT_OF(commands);
