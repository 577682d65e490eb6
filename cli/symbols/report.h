/* report.h: the output of `symbols upload` and `symbols list`: a table of binaries, or JSON. */
#pragma once

#include "cli/command.h"
#include "cli/table.h"
#include "proto/flarestack/v1/query.pb-c.h"

/* The row of --output, for a config with a `const char *output`. */
#define REPORT_FLAG(config)                                                                      \
    {                                                                                            \
        "output", FLAG_STRING(config, output), "text", "Text for people, or JSON for programs.", \
            .choices = "text|json"                                                               \
    }

struct report {
    bool json;
    size_t count;
    struct table table;
    struct buffer text;
};

struct report report_begin(struct arena *arena, const char *output);

/* `note` takes the place of the symbols' own, unless it is NULL. */
void report_add(struct report *report, const Api__Symbols *symbols, const char *note);

/* Writes it to standard output. Text with no row is nothing. */
bool report_end(struct report *report, struct err *err) MUST_USE;
