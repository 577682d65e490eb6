/* err.h: the one error type. A fallible call returns false and fills it.
 * The code is for programs; the message tells a person what failed and what to change. */
#pragma once

#include <stdbool.h>

#include "common/base/macros.h"

enum err_code {
    ERR_NONE,
    ERR_INVALID,         /* The caller's input is malformed or contradicts itself. */
    ERR_LIMIT,           /* The input or its result passes a limit; a retry cannot help. */
    ERR_TOO_LARGE,       /* The same, for the size of a request's body. */
    ERR_NOT_FOUND,       /* No such object, record or route. */
    ERR_EXISTS,          /* A conflicting write came first. */
    ERR_PRECONDITION,    /* The system is in a state that forbids this. */
    ERR_UNAUTHENTICATED, /* The caller did not say who it is. */
    ERR_DENIED,          /* The caller may not do this. */
    ERR_UNIMPLEMENTED,   /* A known call or format version that this build does not serve. */
    ERR_RATE,            /* A tenant's rate or quota is used up. Retryable. */
    ERR_OVERLOADED,      /* Memory or a queue is full for now. Retryable. */
    ERR_UNAVAILABLE,     /* A peer is down or has no leader. Retryable. */
    ERR_IO,              /* A disk or bucket operation failed. Retryable. */
    ERR_TIMEOUT,         /* The deadline passed. Retryable. */
    ERR_CANCELED,        /* The caller went away. */
    ERR_CORRUPT,         /* Stored bytes fail their checks. */
    ERR_INTERNAL,        /* A fault of ours. */
};

struct err {
    enum err_code code;
    char message[512];
};

void err_format(struct err *err, enum err_code code, const char *format, ...) PRINTF_LIKE(3);
void err_prefix(struct err *err, const char *format, ...) PRINTF_LIKE(2);

/* The value of the macros below, in a form that compilers can see through. */
static inline bool err_failed(void)
{
    return false;
}

/* Fills `err` and yields false. The arguments may refer to err->message. */
#define err_set(err, code, ...) (err_format(err, code, __VA_ARGS__), err_failed())

/* Puts "context: " before the message, keeps the code and yields false. */
#define err_wrap(err, ...) (err_prefix(err, __VA_ARGS__), err_failed())

/* Whether the same request may succeed later. */
bool err_retryable(enum err_code code);

/* A stable lower-case word, for logs and metric labels. */
const char *err_code_name(enum err_code code);
