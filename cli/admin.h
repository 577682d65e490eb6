/* admin.h: what the `flarestack admin` commands share. Results go to standard output; progress
 * and problems go to standard error. */
#pragma once

#include "cli/command.h"
#include "cli/table.h"
#include "common/base/clock.h"
#include "proto/flarestack/v1/admin.pb-c.h"

struct admin_config {
    const char *output;
};

/* --output, for invocation->shared_config. */
extern const struct command_flags admin_output_flags;
bool admin_wants_json(const struct invocation *invocation);
bool admin_print_json(struct arena *arena, const void *message, struct err *err) MUST_USE;

/* Calls a method of flarestack.v1.AdminService. The response is in `arena`; NULL on failure. */
void *admin_call(struct invocation *invocation, struct arena *arena, const char *method,
                 const void *request, const ProtobufCMessageDescriptor *output, struct err *err)
    MUST_USE;

/* The same for flarestack.v1.OperationsService. */
void *admin_operate(struct invocation *invocation, struct arena *arena, const char *method,
                    const void *request, const ProtobufCMessageDescriptor *output, struct err *err)
    MUST_USE;

/* All of `admin rebuild`, for a command that has --output. */
bool admin_rebuild(struct invocation *invocation, struct err *err) MUST_USE;

/* A terminal gets one line that changes; a log gets a line every few seconds. */
void admin_progress(const char *format, ...) PRINTF_LIKE(1);
void admin_progress_end(void);

bool admin_print_table(struct arena *arena, const struct table *table, struct err *err) MUST_USE;
void admin_print_problems(Admin__ObjectProblem *const *problems, size_t count);

/* These texts last until the end of the enclosing block. */
#define TIME_TEXT(time_ns) clock_format(time_ns, (char[CLOCK_TEXT_BYTES]){0})
/* "1 object", "2 objects". */
#define COUNTED(count, noun) admin_counted(count, noun, (char[64]){0})
char *admin_counted(uint64_t count, const char *noun, char out[64]);
