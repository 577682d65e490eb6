/* `flarestack ready`: a health check for images that have no HTTP client. */
#include <stdio.h>

#include "cli/command.h"

static bool ready_run(struct invocation *invocation, struct err *err)
{
    struct client_request request = {"GET", "/ready"};
    struct bytes reply = {0};
    if (client_send(invocation->client, invocation->arena, &request, &reply, err)) {
        puts("ready");
        return true;
    }
    if (!bytes_has_prefix(reply, BYTES("not ready")))
        return false;
    struct bytes first_reason = bytes_split(&reply, '\n');
    return err_set(err, ERR_UNAVAILABLE, "%.*s", (int)first_reason.size, first_reason.data);
}

const struct command ready_command = {
    .name = "ready",
    .summary = "Ask a server or a single service whether it can do its job, and if not, why.",
    .examples = "flarestack ready\n"
                "flarestack ready --url http://127.0.0.1:4043 --timeout 3s",
    .uses_client = true,
    .run = ready_run,
};
