/* tokens.h: the tokens file, as values. Nothing here reads or writes a file.
 *
 *     tokens:
 *       - name: shop
 *         role: write
 *         tenants: [shop, billing]      # "*" is every tenant
 *         sha256: 9f86d081...           # of the token; or
 *         token_file: /run/secrets/shop # which holds the token itself
 *         created: 2026-01-31T09:00:00.000Z
 *
 * A token is random, not chosen by a person, so a plain SHA-256 is as hard to undo as a slow hash.
 * No error repeats a value or an unknown key, since a token may have been pasted in its place. */
#pragma once

#include "common/base/buffer.h"
#include "common/net/route.h"

#define TOKENS_MAX 2000
#define TOKENS_MAX_FILE_BYTES MIB
#define TOKENS_ARENA_BYTES (16 * MIB) /* For parsing one. */
#define TOKEN_MAX_TENANTS 1000
#define TOKEN_MAX_NAME_BYTES 200
#define TOKEN_MIN_BYTES 16
#define TOKEN_MAX_BYTES 4096
#define TOKEN_DIGEST_BYTES 32
#define TOKEN_PREFIX "fst_"
#define TOKEN_TEXT_BYTES (sizeof TOKEN_PREFIX + 64)
#define EVERY_TENANT "*"

/* What somebody may do. */
struct grant {
    enum route_access role; /* ACCESS_READ, ACCESS_WRITE or ACCESS_ADMIN. */
    const char *const *tenants;
    size_t tenant_count;
};

struct token {
    const char *name;
    struct grant grant;
    const char *file;    /* NULL if the entry has the digest. */
    const char *created; /* NULL if unknown. */
    bool has_digest;
    uint8_t digest[TOKEN_DIGEST_BYTES];
    size_t line;
};

struct tokens {
    struct token *items;
    size_t count;
};

/* The result lives in `arena`. Fails with ERR_INVALID, naming the line. */
bool tokens_parse(struct arena *arena, struct bytes text, struct tokens *out, struct err *err)
    MUST_USE;

/* Append a whole file, and one element of its list. */
void tokens_write(const struct tokens *tokens, struct buffer *out);
void token_write(const struct token *token, struct buffer *out);

/* NULL if there is none. The time taken depends on neither whether nor where it is found. */
const struct token *tokens_find(const struct tokens *tokens,
                                const uint8_t digest[TOKEN_DIGEST_BYTES]);

/* A new secret, of 256 random bits. */
void token_generate(char out[TOKEN_TEXT_BYTES]);

bool token_digest(struct bytes secret, uint8_t out[TOKEN_DIGEST_BYTES], struct err *err) MUST_USE;
bool token_check_name(struct bytes name, struct err *err) MUST_USE;

/* "read", "write" and "admin"; role_name() also knows "open" and "internal". */
bool role_parse(struct bytes name, enum route_access *out) MUST_USE;
const char *role_name(enum route_access role);

/* With EVERY_TENANT as `tenant`, whether it has them all. */
bool grant_covers(const struct grant *grant, const char *tenant);
