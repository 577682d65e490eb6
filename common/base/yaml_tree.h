/* yaml_tree.h: a YAML document as a tree that knows its line numbers. Aliases and `<<` merges are
 * resolved. Every failure is ERR_INVALID and begins "line N: ", or is the arena's error. */
#pragma once

#include "common/base/arena.h"

#define YAML_MAX_DEPTH 64

enum yaml_kind {
    YAML_NULL, /* Serves as an empty text, list or map. */
    YAML_TEXT,
    YAML_LIST,
    YAML_MAP,
};

struct yaml {
    enum yaml_kind kind;
    size_t line;
    const char *key;          /* Of a map's member, and unique there. Otherwise "". */
    struct bytes text;        /* Followed by a NUL. */
    const struct yaml *items; /* A list's elements or a map's members, in order. */
    size_t count;
};

/* The result lives in `arena`. An empty document is YAML_NULL. */
bool yaml_tree_parse(struct arena *arena, struct bytes text, struct yaml *out, struct err *err)
    MUST_USE;

/* A map's member, or NULL. */
const struct yaml *yaml_find(const struct yaml *map, const char *key);

/* Fills `err` with "line N: key: ...". */
void yaml_describe(const struct yaml *node, struct err *err, const char *format, ...)
    PRINTF_LIKE(3);
#define yaml_fail(node, err, ...) (yaml_describe(node, err, __VA_ARGS__), err_failed())

bool yaml_expect(const struct yaml *node, enum yaml_kind kind, struct err *err) MUST_USE;

/* Expects a map with no keys but those of the NULL-terminated list. */
bool yaml_expect_keys(const struct yaml *map, const char *const *keys, struct err *err) MUST_USE;

/* Each leaves *out alone if `node` is NULL. Numbers may not be negative. */
bool yaml_text(const struct yaml *node, struct bytes *out, struct err *err) MUST_USE;
bool yaml_bool(const struct yaml *node, bool *out, struct err *err) MUST_USE;
bool yaml_int(const struct yaml *node, int64_t *out, struct err *err) MUST_USE;
bool yaml_double(const struct yaml *node, double *out, struct err *err) MUST_USE;
bool yaml_duration(const struct yaml *node, int64_t *out_ns, struct err *err) MUST_USE;
