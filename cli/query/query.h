/* query.h: what the query commands share: their flags, the selection that those make, the call,
 * and the output, which is gathered in `out` and written at the end.
 *
 *     struct query query;
 *     if (!query_begin(invocation, &query, err))
 *         return false;
 *     request.selection = &query.selection;
 *     response = query_call(&query, &request.base, &api__..._response__descriptor, err);
 *     ...
 *     return query_end(&query, response->summary, response->stats, err);
 */
#pragma once

#include "cli/command.h"
#include "common/base/buffer.h"
#include "services/query-frontend/query_frontend.h"

extern const struct command_flags query_flags;

struct view_config {
    const char *group;
    struct flag_list root_labels;
    bool fold_recursion;
};

/* Rows for the flags of a config with a `struct view_config view`. */
#define VIEW_FLAGS(config)                                                             \
    {"group", FLAG_STRING(config, view.group), "function", "What a frame stands for.", \
     .choices = "function|line|file|package|binary"},                                  \
        {"root-label", FLAG_LIST(config, view.root_labels), NULL,                      \
         "Put this label's value above the stacks, as a frame.", "NAME"},              \
    {                                                                                  \
        "fold-recursion", FLAG_BOOL(config, view.fold_recursion), NULL,                \
            "Show a function that calls itself as one frame."                          \
    }

struct query {
    struct invocation *invocation;
    struct arena *arena;
    int64_t now_ns;
    Api__Selection selection;
    bool local; /* Every selection is a file, so no server is asked. */
    bool from_given;
    bool json;
    bool color;
    struct buffer out;
};

bool query_begin(struct invocation *invocation, struct query *out, struct err *err) MUST_USE;

/* The same for a command whose one argument, if it is given, is a file to read. */
bool query_begin_with_file(struct invocation *invocation, struct query *out, struct err *err)
    MUST_USE;

/* Makes the selection that of a file. "-" is standard input. */
bool query_select_file(struct query *query, const char *path, Api__Selection *selection,
                       struct err *err) MUST_USE;

/* Reads the value of the flag `name`, unless it is NULL. */
bool query_read_time(const struct query *query, const char *name, const char *text, int64_t *out,
                     struct err *err) MUST_USE;

Api__View query_view(const struct view_config *config);

/* The row of --limit, for a config with a `const char *limit`. It is text, to tell 0 from unset. */
#define LIMIT_FLAG(config, help)                                  \
    {                                                             \
        "limit", FLAG_STRING(config, limit), NULL,                \
            help " 0 is all, which is the default for JSON.", "N" \
    }

/* Its value for a request. Unless it is given, text has `rows`. */
bool query_limit(const struct query *query, const char *limit, uint32_t rows, uint32_t *out,
                 struct err *err) MUST_USE;

/* Returns the response, or NULL. Its method is the one that takes this request. */
void *query_call(struct query *query, const ProtobufCMessage *request,
                 const ProtobufCMessageDescriptor *output, struct err *err) MUST_USE;

/* Writes the output, and on standard error the summary's notes and why it is empty. The summary
 * and the stats may be NULL. */
bool query_end(struct query *query, const Api__Summary *summary, const Api__Stats *stats,
               struct err *err) MUST_USE;

/* The part of that which goes to standard error. `prefix` starts each line. */
void query_explain(const struct query *query, const char *prefix, const Api__Summary *summary);

/* A flag that may be unset, for a field of a request. */
static inline char *query_text(const char *flag)
{
    return flag ? (char *)flag : "";
}

/* The rest of a `struct command`, in a file with `flags`, `struct config` and `run`. */
#define QUERY_COMMAND(argument_words, most_arguments)                                            \
    .arguments = (argument_words), .max_arguments = (most_arguments), .flags = flags,            \
    .flag_count = COUNT_OF(flags), .config_size = sizeof(struct config), .shared = &query_flags, \
    .uses_client = true, .run = run
