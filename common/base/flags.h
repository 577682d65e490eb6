/* flags.h: options from const tables, which also drive --help.
 *
 *     struct config { size_t cache_bytes; int64_t interval_ns; };
 *     static const struct flag flags[] = {
 *         {"cache-size", FLAG_SIZE(struct config, cache_bytes), "64MiB", "Memory for pages."},
 *         {"interval", FLAG_DURATION(struct config, interval_ns), "1m", "Time between rounds."},
 *     };
 *
 * The strongest source wins: `--cache-size 1GiB` or `--cache-size=1GiB`, then the variable
 * FLARESTACK_CACHE_SIZE, then the key `cache-size` in the YAML file named by --config, then
 * the default. A boolean is `--x` or `--x=false`. A list is comma-separated, repeated, or both. */
#pragma once

#include <stdio.h>

#include "common/base/arena.h"

enum flag_type {
    FLAG_TYPE_STRING,
    FLAG_TYPE_BOOL,
    FLAG_TYPE_INT,
    FLAG_TYPE_DOUBLE,
    FLAG_TYPE_SIZE,
    FLAG_TYPE_DURATION,
    FLAG_TYPE_LIST,
    FLAG_TYPE_REPEATED,
};

struct flag_list {
    const char **items;
    size_t count;
};

/* Each gives a row's type and offset, and compiles only for a member of the right type. */
#define FLAG_MEMBER(kind, c_type, config, member) \
    kind, _Generic(((config *)0)->member, typeof(c_type) : offsetof(config, member))
#define FLAG_STRING(config, member) FLAG_MEMBER(FLAG_TYPE_STRING, const char *, config, member)
#define FLAG_BOOL(config, member) FLAG_MEMBER(FLAG_TYPE_BOOL, bool, config, member)
/* Not negative. */
#define FLAG_INT(config, member) FLAG_MEMBER(FLAG_TYPE_INT, int64_t, config, member)
#define FLAG_DOUBLE(config, member) FLAG_MEMBER(FLAG_TYPE_DOUBLE, double, config, member)
#define FLAG_SIZE(config, member) FLAG_MEMBER(FLAG_TYPE_SIZE, size_t, config, member)
/* In nanoseconds. */
#define FLAG_DURATION(config, member) FLAG_MEMBER(FLAG_TYPE_DURATION, int64_t, config, member)
#define FLAG_LIST(config, member) FLAG_MEMBER(FLAG_TYPE_LIST, struct flag_list, config, member)
/* A list that is not split at commas. */
#define FLAG_REPEATED(config, member) \
    FLAG_MEMBER(FLAG_TYPE_REPEATED, struct flag_list, config, member)

struct flag {
    const char *name; /* Without the dashes. */
    enum flag_type type;
    size_t offset;
    const char *fallback; /* The default, as a user would write it. NULL leaves the member. */
    const char *help;     /* One or two sentences. */
    const char *value;    /* What --help calls the value. NULL: a word for its type. */
    const char *choices;  /* For a string: the only values allowed, as "text|json". */
    bool required;
};

/* A table and the struct that it fills. A name in several sets fills each of them. */
struct flag_set {
    const char *title; /* Heads its part of --help. May be NULL. */
    const struct flag *flags;
    size_t count;
    void *config;
};

struct flag_program {
    const char *name;      /* "flarestack upload" */
    const char *arguments; /* "FILE...". NULL: it takes no positional arguments. */
    const char *summary;
    const char *examples; /* Lines that end --help. May be NULL. */
    const struct flag_set *sets;
    size_t set_count;
};

struct flag_result {
    struct flag_list arguments; /* Positional ones, and everything after `--`. */
    bool help;                  /* If either is set, nothing else was checked. */
    bool version;
};

/* `argv` holds the arguments alone, without the program's name. Values live in `arena` or
 * `argv`. Fails with ERR_INVALID, naming the flag, its source and the nearest known name. */
bool flags_parse(struct arena *arena, const struct flag_program *program, int argc,
                 char *const *argv, struct flag_result *out, struct err *err) MUST_USE;

/* For a main(): answers --help, --version and mistakes itself. Returns -1 to go on, or else
 * the exit status. */
int flags_parse_or_explain(struct arena *arena, const struct flag_program *program, int argc,
                           char *const *argv, struct flag_list *arguments);

void flags_print_help(const struct flag_program *program, FILE *out);

/* Writes "program: message" on standard error, with what a terminal would obey escaped. */
void flags_print_error(const char *program, const char *message);

/* Of the candidates offered in turn, keeps the one that `word` is most likely a slip for.
 * Start with {.word = word}; `best` stays NULL if none is near. */
struct suggestion {
    const char *word;
    const char *best;
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
