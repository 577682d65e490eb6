#include "common/net/tokens.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "common/base/random.h"
#include "common/base/utf8.h"
#include "common/base/yaml_tree.h"
#include "common/net/tenant.h"

static const char *const role_names[] = {
    [ACCESS_INTERNAL] = "internal", [ACCESS_OPEN] = "open",   [ACCESS_READ] = "read",
    [ACCESS_WRITE] = "write",       [ACCESS_ADMIN] = "admin",
};

const char *role_name(enum route_access role)
{
    return role_names[role];
}

bool role_parse(struct bytes name, enum route_access *out)
{
    static const enum route_access roles[] = {ACCESS_READ, ACCESS_WRITE, ACCESS_ADMIN};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (bytes_equal(name, bytes_of(role_names[roles[i]]))) {
            *out = roles[i];
            return true;
        }
    }
    return false;
}

bool grant_covers(const struct grant *grant, const char *tenant)
{
    for (size_t i = 0; i < grant->tenant_count; i++)
        if (strcmp(grant->tenants[i], EVERY_TENANT) == 0 || strcmp(grant->tenants[i], tenant) == 0)
            return true;
    return false;
}

void token_generate(char out[TOKEN_TEXT_BYTES])
{
    uint8_t random[32];
    random_fill(random, sizeof random);
    memcpy(out, TOKEN_PREFIX, sizeof TOKEN_PREFIX);
    bytes_to_hex((struct bytes){random, sizeof random}, out + strlen(TOKEN_PREFIX));
}

bool token_digest(struct bytes secret, uint8_t out[TOKEN_DIGEST_BYTES], struct err *err)
{
    return EVP_Digest(secret.data, secret.size, out, NULL, EVP_sha256(), NULL) ||
           err_set(err, ERR_OVERLOADED, "out of memory");
}

const struct token *tokens_find(const struct tokens *tokens,
                                const uint8_t digest[TOKEN_DIGEST_BYTES])
{
    size_t found = 0; /* One more than the index. */
    for (size_t i = tokens->count; i > 0; i--) {
        const struct token *token = &tokens->items[i - 1];
        size_t same = CRYPTO_memcmp(token->digest, digest, TOKEN_DIGEST_BYTES) == 0;
        size_t mask = 0 - (same & token->has_digest);
        found = (i & mask) | (found & ~mask);
    }
    return found ? &tokens->items[found - 1] : NULL;
}

bool token_check_name(struct bytes name, struct err *err)
{
    bool ok = name.size && name.size <= TOKEN_MAX_NAME_BYTES;
    for (size_t i = 0; i < name.size; i++)
        ok &= name.data[i] >= ' ' && name.data[i] < 0x7f;
    if (!ok)
        return err_set(err, ERR_INVALID, "a token's name is 1 to %d printable ASCII characters",
                       TOKEN_MAX_NAME_BYTES);
    return !bytes_has_prefix(name, BYTES(TOKEN_PREFIX)) ||
           err_set(err, ERR_INVALID,
                   "a name is shown in logs, so it may not begin as a token does");
}

static bool wrong(const struct yaml *node, const char *message, struct err *err)
{
    return err_set(err, ERR_INVALID, "line %zu: %s", node->line, message);
}

static bool read_tenants(struct arena *arena, const struct yaml *list, struct grant *out,
                         struct err *err)
{
    const struct yaml *items = list->kind == YAML_TEXT ? list : list->items;
    size_t count = list->kind == YAML_TEXT ? 1 : list->kind == YAML_LIST ? list->count : 0;
    if (!count || count > TOKEN_MAX_TENANTS)
        return yaml_fail(list, err, "list 1 to %d tenants; \"*\" is all", TOKEN_MAX_TENANTS);
    const char **tenants = ARENA_ARRAY(arena, const char *, count);
    if (!tenants)
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++) {
        if (!tenant_check(items[i].text, err))
            return err_wrap(err, "line %zu", items[i].line);
        tenants[i] = (const char *)items[i].text.data;
    }
    out->tenants = tenants;
    out->tenant_count = count;
    return true;
}

static bool read_field(struct arena *arena, const struct yaml *field, struct token *out,
                       struct err *err)
{
    const char *text = field->kind == YAML_TEXT ? (const char *)field->text.data : "";
    if (strcmp(field->key, "tenants") == 0)
        return read_tenants(arena, field, &out->grant, err);
    if (strcmp(field->key, "name") == 0) {
        out->name = text;
        return token_check_name(bytes_of(text), err) || err_wrap(err, "line %zu", field->line);
    }
    if (strcmp(field->key, "role") == 0)
        return role_parse(bytes_of(text), &out->grant.role) ||
               wrong(field, "the role is read, write or admin", err);
    if (strcmp(field->key, "sha256") == 0) {
        out->has_digest = true;
        return bytes_from_hex(bytes_of(text), out->digest, sizeof out->digest) ||
               wrong(field, "sha256 is 64 hexadecimal digits: the token's hash", err);
    }
    if (strcmp(field->key, "token_file") == 0) {
        out->file = text;
        return (*text && !bytes_has_prefix(field->text, BYTES(TOKEN_PREFIX))) ||
               wrong(field, "token_file is the path of a file that holds the token", err);
    }
    if (strcmp(field->key, "created") == 0) {
        out->created = text;
        return true;
    }
    return wrong(field, "a token's keys are name, role, tenants, sha256, token_file and created",
                 err);
}

static bool read_token(struct arena *arena, const struct yaml *map, struct token *out,
                       struct err *err)
{
    *out = (struct token){.grant.role = ACCESS_OPEN, .line = map->line};
    for (size_t i = 0; map->kind == YAML_MAP && i < map->count; i++)
        if (!read_field(arena, &map->items[i], out, err))
            return false;
    if (!out->name || out->grant.role == ACCESS_OPEN || !out->grant.tenant_count)
        return wrong(map, "a token needs a name, a role and tenants", err);
    return out->has_digest != (out->file != NULL) ||
           wrong(map, "a token needs either sha256 or token_file", err);
}

static bool check_distinct(const struct tokens *earlier, const struct token *token, struct err *err)
{
    for (const struct token *other = earlier->items; other < token; other++) {
        bool same_name = strcmp(other->name, token->name) == 0;
        if (same_name || (other->has_digest && token->has_digest &&
                          memcmp(other->digest, token->digest, TOKEN_DIGEST_BYTES) == 0))
            return err_set(err, ERR_INVALID, "line %zu: line %zu has the same %s", token->line,
                           other->line, same_name ? "name" : "token");
    }
    return true;
}

bool tokens_parse(struct arena *arena, struct bytes text, struct tokens *out, struct err *err)
{
    struct yaml root;
    *out = (struct tokens){0};
    if (!yaml_tree_parse(arena, text, &root, err))
        return false;
    if (root.kind == YAML_NULL)
        return true;
    const struct yaml *list = root.kind == YAML_MAP ? yaml_find(&root, "tokens") : NULL;
    if (!list || root.count != 1 || (list->kind != YAML_LIST && list->kind != YAML_NULL))
        return wrong(&root,
                     "expected a list under \"tokens:\", as `flarestack token create` writes it",
                     err);
    if (list->count > TOKENS_MAX)
        return yaml_fail(list, err, "there are more than %d", TOKENS_MAX);
    out->items = ARENA_ARRAY(arena, struct token, list->count);
    if (!out->items)
        return arena_error(arena, err);
    for (; out->count < list->count; out->count++) {
        struct token *token = &out->items[out->count];
        if (!read_token(arena, &list->items[out->count], token, err) ||
            !check_distinct(out, token, err))
            return false;
    }
    return true;
}

/* `text` is UTF-8. All but printable ASCII is escaped, since YAML alters or refuses much of it. */
static void put_quoted(struct buffer *out, const char *text)
{
    buffer_byte(out, '"');
    for (struct bytes rest = bytes_of(text); rest.size;) {
        uint32_t code = utf8_take(&rest);
        if (code < ' ' || code >= 0x7f)
            buffer_printf(out, "\\U%08x", code);
        else
            buffer_printf(out, code == '"' || code == '\\' ? "\\%c" : "%c", code);
    }
    buffer_byte(out, '"');
}

void token_write(const struct token *token, struct buffer *out)
{
    buffer_text(out, "  - name: ");
    put_quoted(out, token->name);
    buffer_printf(out, "\n    role: %s\n    tenants: [", role_name(token->grant.role));
    for (size_t i = 0; i < token->grant.tenant_count; i++) {
        buffer_text(out, i ? ", " : "");
        put_quoted(out, token->grant.tenants[i]);
    }
    char hex[2 * TOKEN_DIGEST_BYTES + 1];
    bytes_to_hex((struct bytes){token->digest, TOKEN_DIGEST_BYTES}, hex);
    buffer_text(out, token->file ? "]\n    token_file: " : "]\n    sha256: ");
    put_quoted(out, token->file ? token->file : hex);
    if (token->created) {
        buffer_text(out, "\n    created: ");
        put_quoted(out, token->created);
    }
    buffer_byte(out, '\n');
}

void tokens_write(const struct tokens *tokens, struct buffer *out)
{
    buffer_text(out, "tokens:\n");
    for (size_t i = 0; i < tokens->count; i++)
        token_write(&tokens->items[i], out);
}
