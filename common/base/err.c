#include "common/base/err.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void err_format(struct err *err, enum err_code code, const char *format, ...)
{
    char message[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    err->code = code;
    memcpy(err->message, message, strlen(message) + 1);
}

void err_prefix(struct err *err, const char *format, ...)
{
    /* Half the room at most, so that the cause survives a long context. */
    char context[sizeof err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    err_format(err, err->code, "%s: %s", context, err->message);
}

bool err_retryable(enum err_code code)
{
    return code == ERR_RATE || code == ERR_OVERLOADED || code == ERR_UNAVAILABLE ||
           code == ERR_IO || code == ERR_TIMEOUT;
}

const char *err_code_name(enum err_code code)
{
    static const char *const names[] = {
        [ERR_NONE] = "ok",
        [ERR_INVALID] = "invalid",
        [ERR_LIMIT] = "limit",
        [ERR_TOO_LARGE] = "too_large",
        [ERR_NOT_FOUND] = "not_found",
        [ERR_EXISTS] = "exists",
        [ERR_PRECONDITION] = "precondition",
        [ERR_UNAUTHENTICATED] = "unauthenticated",
        [ERR_DENIED] = "denied",
        [ERR_UNIMPLEMENTED] = "unimplemented",
        [ERR_RATE] = "rate",
        [ERR_OVERLOADED] = "overloaded",
        [ERR_UNAVAILABLE] = "unavailable",
        [ERR_IO] = "io",
        [ERR_TIMEOUT] = "timeout",
        [ERR_CANCELED] = "canceled",
        [ERR_CORRUPT] = "corrupt",
        [ERR_INTERNAL] = "internal",
    };
    return (size_t)code < COUNT_OF(names) ? names[code] : "internal";
}
