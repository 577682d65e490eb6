#include "cli/admin.h"

#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#include "common/net/message.h"

#define LOG_INTERVAL_NS (5 * NS_PER_SECOND)

static const struct flag output_flags[] = {
    {"output", FLAG_STRING(struct admin_config, output), "text", "How to print the result.", NULL,
     "text|json"},
};

const struct command_flags admin_output_flags = {NULL, output_flags, COUNT_OF(output_flags),
                                                 sizeof(struct admin_config)};

bool admin_wants_json(const struct invocation *invocation)
{
    return strcmp(((const struct admin_config *)invocation->shared_config)->output, "json") == 0;
}

bool admin_print_json(struct arena *arena, const void *message, struct err *err)
{
    struct bytes json;
    if (!message_to_json(arena, message, &json, err))
        return false;
    fwrite(json.data, 1, json.size, stdout);
    putchar('\n');
    return true;
}

static void *call(struct invocation *invocation, struct arena *arena, const char *service,
                  const char *method, const void *request, const ProtobufCMessageDescriptor *output,
                  struct err *err)
{
    char path[96];
    snprintf(path, sizeof path, "/flarestack.v1.%s/%s", service, method);
    void *response = client_call(invocation->client, arena, path, request, output, err);
    if (!response)
        admin_progress_end();
    return response;
}

void *admin_call(struct invocation *invocation, struct arena *arena, const char *method,
                 const void *request, const ProtobufCMessageDescriptor *output, struct err *err)
{
    return call(invocation, arena, "AdminService", method, request, output, err);
}

void *admin_operate(struct invocation *invocation, struct arena *arena, const char *method,
                    const void *request, const ProtobufCMessageDescriptor *output, struct err *err)
{
    return call(invocation, arena, "OperationsService", method, request, output, err);
}

void admin_progress(const char *format, ...)
{
    static int64_t logged_ns;
    bool terminal = isatty(STDERR_FILENO);
    if (!terminal && logged_ns && clock_monotonic_ns() - logged_ns < LOG_INTERVAL_NS)
        return;
    logged_ns = clock_monotonic_ns();
    admin_progress_end();
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (!terminal)
        fputc('\n', stderr);
}

void admin_progress_end(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

bool admin_print_table(struct arena *arena, const struct table *table, struct err *err)
{
    struct buffer out = {.arena = arena};
    struct bytes text;
    table_put(table, terminal_wants_color("auto"), &out);
    if (!buffer_finish(&out, &text, err))
        return false;
    fwrite(text.data, 1, text.size, stdout);
    return true;
}

void admin_print_problems(Admin__ObjectProblem *const *problems, size_t count)
{
    admin_progress_end();
    for (size_t i = 0; i < count; i++) {
        struct err line;
        if (strstr(problems[i]->message, problems[i]->key))
            err_format(&line, ERR_CORRUPT, "%s", problems[i]->message);
        else
            err_format(&line, ERR_CORRUPT, "%s: %s", problems[i]->key, problems[i]->message);
        flags_print_error("problem", line.message);
    }
}

char *admin_counted(uint64_t count, const char *noun, char out[64])
{
    snprintf(out, 64, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
    return out;
}
