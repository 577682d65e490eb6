#include "common/base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

#include "common/base/bytes.h"
#include "common/base/clock.h"

#define MESSAGE_BYTES 1024
#define ESCAPE_BYTES 6 /* \u001b */

static _Atomic enum log_level threshold = LOG_LEVEL_INFO;
static atomic_bool as_json;

void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_use_json(void)
{
    as_json = true;
}

static void escape(const char *message, char *out)
{
    const unsigned char *valid_until = (const unsigned char *)message;
    for (const unsigned char *c = valid_until; *c; c++) {
        if (c >= valid_until)
            valid_until = c + bytes_utf8_prefix(bytes_of((const char *)c));
        /* A line that is not UTF-8 is not JSON either. */
        if (*c < ' ' || *c == 0x7f || c == valid_until) {
            out += snprintf(out, ESCAPE_BYTES + 1, "\\u%04x", c == valid_until ? 0xfffd : *c);
            continue;
        }
        if (*c == '"' || *c == '\\')
            *out++ = '\\';
        *out++ = (char)*c;
    }
    *out = '\0';
}

void log_write(enum log_level level, const char *component, const char *format, ...)
{
    static const char *const names[] = {"debug", "info", "warn", "error"};
    if (level < threshold)
        return;

    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char escaped[MESSAGE_BYTES * ESCAPE_BYTES];
    char now[CLOCK_TEXT_BYTES];
    escape(message, escaped);
    fprintf(stderr,
            as_json ? "{\"ts\":\"%s\",\"level\":\"%s\",\"component\":\"%s\",\"msg\":\"%s\"}\n"
                    : "ts=%s level=%s component=%s msg=\"%s\"\n",
            clock_format(clock_now_ns(), now), names[level], component, escaped);
}
