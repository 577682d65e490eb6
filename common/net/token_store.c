#include "common/net/token_store.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/net/watched.h"

struct token_set {
    struct arena arena;
    struct tokens tokens;
    struct err flaw; /* Of the first token_file that cannot be used. */
};

struct token_store {
    const char *path;
    pthread_mutex_t mutex; /* For the rest. */
    struct token_set set;
    struct watched file;
    struct watched named_files;
    struct err reported; /* The mistake that was last logged. */
};

static bool read_named_file(struct tokens *tokens, struct token *token, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(MIB);
    struct bytes secret;
    if (!file_read(&scratch, token->file, TOKEN_MAX_BYTES, &secret, err))
        return false;
    secret = bytes_trim(secret);
    bool ok = secret.size >= TOKEN_MIN_BYTES;
    for (size_t i = 0; i < secret.size; i++)
        ok &= secret.data[i] >= ' ' && secret.data[i] < 0x7f;
    if (!ok)
        return err_set(err, ERR_INVALID, "a token is one line of at least %d ASCII characters",
                       TOKEN_MIN_BYTES);
    if (!token_digest(secret, token->digest, err))
        return false;
    const struct token *twin = tokens_find(tokens, token->digest);
    token->has_digest = !twin;
    return !twin || err_set(err, ERR_INVALID, "\"%s\" has the same token", twin->name);
}

static void read_named_files(struct token_store *store)
{
    struct token_set *set = &store->set;
    struct token *end = set->tokens.items ? set->tokens.items + set->tokens.count : NULL;
    set->flaw = (struct err){ERR_NONE};
    store->named_files = (struct watched){0};
    for (struct token *token = set->tokens.items; token != end; token++)
        token->has_digest = !token->file;
    for (struct token *token = set->tokens.items; token != end; token++) {
        struct err err;
        watched_add(&store->named_files, token->file);
        if (token->file && !read_named_file(&set->tokens, token, &err) && !set->flaw.code)
            err_format(&set->flaw, ERR_INVALID, "the token_file of \"%s\": %s", token->name,
                       err.message);
    }
}

/* Makes each token_file relative to the tokens file's folder, and not to the process's. */
static bool resolve_paths(const char *path, struct token_set *set, struct err *err)
{
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; slash && i < set->tokens.count; i++) {
        struct token *token = &set->tokens.items[i];
        if (!token->file || token->file[0] == '/')
            continue;
        token->file = arena_printf(&set->arena, "%.*s/%s", (int)(slash - path), path, token->file);
        if (!token->file)
            return arena_error(&set->arena, err);
    }
    return true;
}

static bool read_set(const char *path, struct token_set *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(4 * TOKENS_MAX_FILE_BYTES);
    struct bytes text;
    *out = (struct token_set){arena_with_limit(TOKENS_ARENA_BYTES)};
    if (file_read(&scratch, path, TOKENS_MAX_FILE_BYTES, &text, err) &&
        tokens_parse(&out->arena, text, &out->tokens, err) && resolve_paths(path, out, err))
        return true;
    arena_release(&out->arena);
    return false;
}

static struct watched look_at_file(const struct token_store *store)
{
    struct watched file = {0};
    watched_add(&file, store->path);
    return file;
}

bool token_store_new(const char *path, struct token_store **out, struct err *err)
{
    struct token_store *store = calloc(1, sizeof *store);
    if (!store)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    store->path = path;
    store->file = look_at_file(store);
    pthread_mutex_init(&store->mutex, NULL);
    if (read_set(path, &store->set, err)) {
        read_named_files(store);
        *err = store->set.flaw;
    } else if (err->code == ERR_NOT_FOUND) {
        err_format(err, ERR_NOT_FOUND, "%s; `flarestack token create` makes it", err->message);
    }
    if (err->code) {
        token_store_free(store);
        return false;
    }
    watched_report(WATCHED_TOKENS, true);
    *out = store;
    return true;
}

void token_store_free(struct token_store *store)
{
    if (!store)
        return;
    arena_release(&store->set.arena);
    pthread_mutex_destroy(&store->mutex);
    free(store);
}

static bool same_token(const struct token *a, const struct token *b)
{
    bool same = strcmp(a->name, b->name) == 0 && a->grant.role == b->grant.role &&
                a->grant.tenant_count == b->grant.tenant_count &&
                (a->file ? b->file && strcmp(a->file, b->file) == 0
                         : !b->file && memcmp(a->digest, b->digest, sizeof a->digest) == 0);
    for (size_t i = 0; same && i < a->grant.tenant_count; i++)
        same = strcmp(a->grant.tenants[i], b->grant.tenants[i]) == 0;
    return same;
}

/* Logs each of `these` that is not among `those`. Files keep their order, so each search starts
 * where the last one ended. */
static void log_missing(const struct tokens *these, const struct tokens *those, const char *fate)
{
    size_t next = 0;
    for (size_t i = 0; i < these->count; i++) {
        const struct token *token = &these->items[i];
        bool found = false;
        for (size_t k = 0; k < those->count && !found; k++)
            found = same_token(token, &those->items[next++ % those->count]);
        if (!found)
            log_info("audit", "the %s token \"%s\" was %s", role_name(token->grant.role),
                     token->name, fate);
    }
}

static void reload(struct token_store *store)
{
    struct token_set fresh;
    struct err err;
    store->file = look_at_file(store);
    bool parsed = read_set(store->path, &fresh, &err);
    if (parsed) {
        log_missing(&store->set.tokens, &fresh.tokens, "revoked");
        log_missing(&fresh.tokens, &store->set.tokens, "added");
        arena_release(&store->set.arena);
        store->set = fresh;
    }
    read_named_files(store);
    if (parsed)
        err = store->set.flaw;
    if (err.code && strcmp(err.message, store->reported.message) != 0)
        log_error("tokens", "%s: --tokens-file: %s",
                  parsed ? "one token is disabled" : "keeping the old tokens", err.message);
    store->reported = err;
    watched_report(WATCHED_TOKENS, !err.code);
}

void token_store_refresh(struct token_store *store)
{
    if (!store)
        return;
    pthread_mutex_lock(&store->mutex);
    struct watched named_files = {0};
    for (size_t i = 0; i < store->set.tokens.count; i++)
        watched_add(&named_files, store->set.tokens.items[i].file);
    /* A read may have failed for want of memory or descriptors, which passes by itself. */
    bool retry = err_retryable(store->reported.code);
    if (retry || watched_differs(store->file, look_at_file(store)) ||
        watched_differs(store->named_files, named_files))
        reload(store);
    pthread_mutex_unlock(&store->mutex);
}

static bool copy_token(const struct token *token, struct arena *arena, const char **name,
                       struct grant *grant)
{
    const char **tenants = ARENA_ARRAY(arena, const char *, token->grant.tenant_count);
    *name = arena_string(arena, bytes_of(token->name));
    *grant = (struct grant){token->grant.role, tenants, token->grant.tenant_count};
    bool ok = tenants && *name;
    for (size_t i = 0; ok && i < grant->tenant_count; i++)
        ok = (tenants[i] = arena_string(arena, bytes_of(token->grant.tenants[i]))) != NULL;
    return ok;
}

bool token_store_find(struct token_store *store, struct bytes secret, struct arena *arena,
                      const char **name, struct grant *grant, struct err *err)
{
    uint8_t digest[TOKEN_DIGEST_BYTES];
    if (!token_digest(secret, digest, err))
        return false;
    pthread_mutex_lock(&store->mutex);
    if (watched_differs(store->file, look_at_file(store)))
        reload(store);
    const struct token *token = tokens_find(&store->set.tokens, digest);
    bool copied = token && copy_token(token, arena, name, grant);
    pthread_mutex_unlock(&store->mutex);
    if (!token)
        return err_set(err, ERR_UNAUTHENTICATED, "the token is unknown, or was revoked");
    return copied || arena_error(arena, err);
}
