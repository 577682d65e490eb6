/* `flarestack token`: edits a tokens file, which servers follow. No server is called. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/table.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/random.h"
#include "common/net/tenant.h"
#include "common/net/text.h"
#include "common/net/tokens.h"

struct config {
    const char *path;
    struct flag_list tenants;
    const char *role;
    const char *name;
    const char *output;
};

struct tokens_file {
    struct arena *arena;
    char path[PATH_MAX]; /* Past any symbolic link, which is to stay one. */
    int folder;          /* Locked while it is open. */
    struct bytes text;
    struct tokens tokens;
};

static void tokens_file_close(struct tokens_file *file)
{
    if (file->folder >= 0)
        close(file->folder);
}

#define SCOPED_FILE __attribute__((cleanup(tokens_file_close))) struct tokens_file

static bool read_tokens(struct tokens_file *file, const char *path, bool may_be_absent,
                        struct err *err)
{
    if (!file_read(file->arena, path, TOKENS_MAX_FILE_BYTES, &file->text, err))
        return (may_be_absent && err->code == ERR_NOT_FOUND) || err_wrap(err, "%s", path);
    return tokens_parse(file->arena, file->text, &file->tokens, err) || err_wrap(err, "%s", path);
}

/* The lock is on the folder, since the file is replaced. */
static bool open_for_change(struct tokens_file *file, const char *path, bool may_be_absent,
                            struct err *err)
{
    char copy[PATH_MAX];
    if (!realpath(path, file->path))
        snprintf(file->path, sizeof file->path, "%s", path);
    memcpy(copy, file->path, sizeof copy);
    file->folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (file->folder < 0 || flock(file->folder, LOCK_EX) != 0)
        return err_set(err, ERR_IO, "the folder of %s: %s", path, strerror(errno));
    struct stat status;
    if (stat(file->path, &status) == 0 && !S_ISREG(status.st_mode))
        return err_set(err, ERR_INVALID, "%s is not an ordinary file", path);
    return read_tokens(file, file->path, may_be_absent, err);
}

static bool fill(int fd, const char *old_path, struct bytes text)
{
    struct stat old;
    /* A server that runs as another user must still be able to read it. */
    if (stat(old_path, &old) == 0 &&
        (fchown(fd, old.st_uid, old.st_gid) != 0 || fchmod(fd, old.st_mode & 0777) != 0))
        return false;
    return file_write_all(fd, text) && fsync(fd) == 0;
}

static bool replace(const struct tokens_file *file, struct bytes text, struct err *err)
{
    char *temporary = arena_printf(file->arena, "%s.XXXXXX", file->path);
    if (!temporary)
        return arena_error(file->arena, err);
    int fd = mkostemp(temporary, O_CLOEXEC);
    bool ok = fd >= 0 && fill(fd, file->path, text) && rename(temporary, file->path) == 0 &&
              fsync(file->folder) == 0;
    if (!ok)
        err_format(err, ERR_IO, "cannot replace %s: %s", file->path, strerror(errno));
    if (fd >= 0 && !ok)
        unlink(temporary);
    if (fd >= 0)
        close(fd);
    return ok;
}

/* Stores `wanted`. `edited` is the old text with just that change, and so with its comments: it is
 * used if it does mean the same, which in an unusual layout it may not. */
static bool save(const struct tokens_file *file, const struct tokens *wanted,
                 const struct buffer *edited, struct err *err)
{
    struct buffer plain = {file->arena}, meant = {file->arena};
    struct tokens parsed;
    struct bytes text;
    tokens_write(wanted, &plain);
    if (!buffer_finish(&plain, &text, err) || !tokens_parse(file->arena, text, &parsed, err))
        return false;
    if (!edited->failed && tokens_parse(file->arena, buffer_bytes(edited), &parsed, err))
        tokens_write(&parsed, &meant);
    if (bytes_equal(buffer_bytes(&meant), text))
        text = buffer_bytes(edited);
    else if (bytes_find(file->text, BYTES("#")) != SIZE_MAX)
        fputs("The file was laid out anew, without its comments.\n", stderr);
    if (text.size > TOKENS_MAX_FILE_BYTES)
        return err_set(err, ERR_LIMIT, "the file would be larger than a server reads");
    return replace(file, text, err);
}

static bool describe_token(struct arena *arena, const struct config *config, struct token *token,
                           struct err *err)
{
    char now[CLOCK_TEXT_BYTES];
    token->name = config->name
                      ? config->name
                      : arena_printf(arena, "%s-%08x", config->role, (unsigned)random_u64());
    token->created = arena_string(arena, bytes_of(clock_format(clock_now_ns(), now)));
    token->grant = (struct grant){0, config->tenants.items, config->tenants.count};
    if (!token->name || !token->created)
        return arena_error(arena, err);
    if (!config->tenants.count || !role_parse(bytes_of(config->role), &token->grant.role))
        return err_set(err, ERR_INVALID, "a token needs --tenant and --role");
    for (size_t i = 0; i < config->tenants.count; i++)
        if (!tenant_check(bytes_of(config->tenants.items[i]), err))
            return err_wrap(err, "--tenant");
    return token_check_name(bytes_of(token->name), err) || err_wrap(err, "--name");
}

static bool create_run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct arena *arena = invocation->arena;
    SCOPED_FILE file = {arena, .folder = -1};
    struct token token = {.has_digest = true};
    char secret[TOKEN_TEXT_BYTES];
    token_generate(secret);
    if (!describe_token(arena, config, &token, err) ||
        !token_digest(bytes_of(secret), token.digest, err) ||
        !open_for_change(&file, config->path, true, err))
        return false;
    struct tokens wanted = {ARENA_ARRAY(arena, struct token, file.tokens.count + 1)};
    if (!wanted.items)
        return arena_error(arena, err);
    for (; wanted.count < file.tokens.count; wanted.count++) {
        wanted.items[wanted.count] = file.tokens.items[wanted.count];
        if (strcmp(wanted.items[wanted.count].name, token.name) == 0)
            return err_set(err, ERR_EXISTS, "there is a token named \"%s\" already", token.name);
    }
    wanted.items[wanted.count++] = token;

    struct buffer edited = {arena};
    buffer_append(&edited, file.text);
    if (file.text.size && !bytes_has_suffix(file.text, BYTES("\n")))
        buffer_byte(&edited, '\n');
    if (!file.tokens.items)
        buffer_text(&edited, "tokens:\n");
    token_write(&token, &edited);
    if (!save(&file, &wanted, &edited, err))
        return false;
    if (printf("%s\n", secret) < 0 || fflush(stdout) != 0)
        return err_set(err, ERR_IO, "the token was stored but cannot be printed: revoke \"%s\"",
                       token.name);
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "Its name is %s. Only its hash is stored, so keep it now.\n", token.name);
    return true;
}

/* By its name, or by the token itself, which may be all that is known of one that has leaked. */
static bool find_token(const struct tokens *tokens, const char *word, size_t *index,
                       struct err *err)
{
    uint8_t digest[TOKEN_DIGEST_BYTES];
    if (!token_digest(bytes_of(word), digest, err))
        return false;
    const struct token *hashed = tokens_find(tokens, digest);
    for (*index = 0; *index < tokens->count; ++*index)
        if (&tokens->items[*index] == hashed || strcmp(tokens->items[*index].name, word) == 0)
            return true;
    return err_set(err, ERR_NOT_FOUND,
                   "there is no such token; `flarestack token list` gives their names");
}

static bool revoke_run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    SCOPED_FILE file = {invocation->arena, .folder = -1};
    struct tokens *tokens = &file.tokens;
    size_t index;
    if (!open_for_change(&file, config->path, false, err) ||
        !find_token(tokens, invocation->arguments.items[0], &index, err))
        return false;
    struct token gone = tokens->items[index];
    size_t end_line = index + 1 < tokens->count ? tokens->items[index + 1].line : SIZE_MAX;
    struct buffer edited = {invocation->arena};
    struct bytes rest = file.text;
    for (size_t number = 1; rest.size; number++) {
        struct bytes line = bytes_split(&rest, '\n');
        if (number < gone.line || number >= end_line ||
            bytes_has_prefix(bytes_trim(line), BYTES("#"))) {
            buffer_append(&edited, line);
            buffer_byte(&edited, '\n');
        }
    }
    tokens->count--;
    memmove(tokens->items + index, tokens->items + index + 1,
            (tokens->count - index) * sizeof gone);
    if (!save(&file, tokens, &edited, err))
        return false;
    printf("Revoked %s.\n", gone.name);
    return true;
}

static void put_json(const struct tokens *tokens, struct buffer *out)
{
    buffer_text(out, "{\"tokens\":[");
    for (size_t i = 0; i < tokens->count; i++) {
        const struct token *token = &tokens->items[i];
        buffer_text(out, i ? ",{\"name\":" : "{\"name\":");
        json_put_string(out, bytes_of(token->name));
        buffer_printf(out, ",\"role\":\"%s\",\"tenants\":[", role_name(token->grant.role));
        for (size_t k = 0; k < token->grant.tenant_count; k++) {
            buffer_text(out, k ? "," : "");
            json_put_string(out, bytes_of(token->grant.tenants[k]));
        }
        buffer_text(out, "],\"created\":");
        json_put_string(out, bytes_of(token->created));
        buffer_text(out, ",\"token_file\":");
        json_put_string(out, bytes_of(token->file));
        buffer_byte(out, '}');
    }
    buffer_text(out, "]}\n");
}

static void put_table(const struct tokens *tokens, struct buffer *out)
{
    struct table table = table_begin(out->arena, "NAME\tROLE\tTENANTS\tCREATED\tFILE");
    for (size_t i = 0; i < tokens->count; i++) {
        const struct token *token = &tokens->items[i];
        struct buffer tenants = {out->arena};
        for (size_t k = 0; k < token->grant.tenant_count; k++)
            buffer_printf(&tenants, k ? ",%s" : "%s", token->grant.tenants[k]);
        out->failed |= tenants.failed;
        table_cell(&table, STYLE_PLAIN, "%s", token->name);
        table_cell(&table, STYLE_PLAIN, "%s", role_name(token->grant.role));
        table_cell(&table, STYLE_PLAIN, "%.*s", (int)tenants.size, (const char *)tenants.data);
        table_cell(&table, STYLE_PLAIN, "%s", token->created ? token->created : "");
        table_cell(&table, STYLE_PLAIN, "%s", token->file ? token->file : "");
    }
    if (tokens->count)
        table_put(&table, false, out);
    else
        buffer_text(out, "There are no tokens.\n");
}

static bool list_run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct tokens_file file = {invocation->arena};
    struct buffer out = {invocation->arena};
    struct bytes text;
    if (!read_tokens(&file, config->path, false, err))
        return false;
    (strcmp(config->output, "json") == 0 ? put_json : put_table)(&file.tokens, &out);
    return buffer_finish(&out, &text, err) &&
           ((fwrite(text.data, 1, text.size, stdout) == text.size && fflush(stdout) == 0) ||
            err_set(err, ERR_IO, "cannot print the list: %s", strerror(errno)));
}

#define FILE_FLAG                                                                             \
    {                                                                                         \
        "tokens-file", FLAG_STRING(struct config, path), NULL, "The file that servers read.", \
            "FILE", .required = true                                                          \
    }

static const struct flag create_flags[] = {
    FILE_FLAG,
    {"role", FLAG_STRING(struct config, role), NULL,
     "read asks questions, write sends profiles, and admin does both and more.",
     .choices = "read|write|admin", .required = true},
    {"tenant", FLAG_LIST(struct config, tenants), TENANT_ANONYMOUS,
     "Its tenants. '*' is all, and with admin also the cluster itself.", "ID,..."},
    {"name", FLAG_STRING(struct config, name), NULL,
     "What logs and `token revoke` call it. The default is made up.", "NAME"},
};

static const struct flag list_flags[] = {
    FILE_FLAG,
    {"output", FLAG_STRING(struct config, output), "text", "The form of the list.",
     .choices = "text|json"},
};

static const struct flag revoke_flags[] = {FILE_FLAG};

const struct command token_create_command = {
    .name = "token create",
    .summary = "Add a token to a tokens file, and print it once.",
    .examples = "flarestack token create --tokens-file tokens.yaml --tenant shop --role write\n"
                "flarestack token create --tokens-file tokens.yaml --tenant '*' --role admin",
    .flags = create_flags,
    .flag_count = COUNT_OF(create_flags),
    .config_size = sizeof(struct config),
    .run = create_run,
};

const struct command token_list_command = {
    .name = "token list",
    .summary = "List the names, roles and tenants in a tokens file.",
    .flags = list_flags,
    .flag_count = COUNT_OF(list_flags),
    .config_size = sizeof(struct config),
    .run = list_run,
};

const struct command token_revoke_command = {
    .name = "token revoke",
    .arguments = "NAME",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Remove a token from a tokens file, by its name or by the token itself.",
    .flags = revoke_flags,
    .flag_count = COUNT_OF(revoke_flags),
    .config_size = sizeof(struct config),
    .run = revoke_run,
};
