#include "common/bucket/keys.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/random.h"

#define EPOCH_DIGITS 16
#define SET_SIZE (KEY_SET_BYTES - 1)
#define PART_BYTES 240 /* With one more escape and a closing "_" it still fits a file name. */

static bool stands_for_itself(uint8_t c)
{
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-';
}

static bool append(struct key *key, const char *text, struct err *err)
{
    size_t size = strlen(key->text);
    size_t more = strlen(text);
    if (size + more > BUCKET_KEY_MAX_BYTES)
        return err_set(err, ERR_INVALID, "the key would be longer than %d bytes",
                       BUCKET_KEY_MAX_BYTES);
    memcpy(key->text + size, text, more + 1);
    return true;
}

static bool append_escaped(struct key *key, const char *what, const char *text, size_t max_size,
                           struct err *err)
{
    size_t size = strlen(text);
    if (size == 0 || size > max_size)
        return err_set(err, ERR_INVALID, "a %s has 1 to %zu bytes, not %zu", what, max_size, size);
    char escaped[KEY_NAME_MAX_BYTES * 4];
    char *at = escaped;
    const char *part = escaped;
    for (size_t i = 0; i < size; i++) {
        if (at - part >= PART_BYTES)
            part = at = stpcpy(at, "_/");
        if (stands_for_itself((uint8_t)text[i])) {
            *at++ = text[i];
        } else {
            *at++ = '_';
            bytes_to_hex(bytes_slice(bytes_of(text), i, i + 1), at);
            at += 2;
        }
    }
    *at = '\0';
    return append(key, escaped, err);
}

void key_new_set(uint64_t epoch, char out[KEY_SET_BYTES])
{
    snprintf(out, KEY_SET_BYTES, "%016" PRIx64 "-%016" PRIx64 "%016" PRIx64, epoch, random_u64(),
             random_u64());
}

void key_new_segment(uint64_t epoch, struct key *out)
{
    key_new_set(epoch, stpcpy(out->text, KEY_SEGMENTS_PREFIX));
}

bool key_tenant_prefix(const char *tenant, struct key *out, struct err *err)
{
    *out = (struct key){KEY_TENANTS_PREFIX};
    return append_escaped(out, "tenant ID", tenant, KEY_TENANT_MAX_BYTES, err) &&
           append(out, "/", err);
}

static bool key_blocks_prefix(const char *tenant, struct key *out, struct err *err)
{
    return key_tenant_prefix(tenant, out, err) && append(out, "blocks/", err);
}

static bool key_records_prefix(const char *tenant, struct key *out, struct err *err)
{
    return key_tenant_prefix(tenant, out, err) && append(out, "records/", err);
}

static bool parse_set(struct bytes set, uint64_t *epoch)
{
    if (set.size != SET_SIZE)
        return false;
    *epoch = 0;
    for (size_t i = 0; i < SET_SIZE; i++) {
        uint8_t c = set.data[i];
        bool digit = c >= '0' && c <= '9';
        if (i == EPOCH_DIGITS ? c != '-' : !digit && (c < 'a' || c > 'f'))
            return false;
        if (i < EPOCH_DIGITS)
            *epoch = *epoch << 4 | (uint64_t)(digit ? c - '0' : c - 'a' + 10);
    }
    return true;
}

bool key_block(const char *tenant, const char *set, uint32_t ordinal, struct key *out,
               struct err *err)
{
    uint64_t epoch;
    if (!parse_set(bytes_of(set), &epoch))
        return err_set(err, ERR_INVALID, "\"%.*s\" does not name a set of blocks",
                       BYTES_ARG(bytes_of(set)));
    char suffix[16];
    snprintf(suffix, sizeof suffix, "-%" PRIu32, ordinal);
    return key_blocks_prefix(tenant, out, err) && append(out, set, err) && append(out, suffix, err);
}

bool key_record(const char *tenant, const char *name, struct key *out, struct err *err)
{
    return key_records_prefix(tenant, out, err) &&
           append_escaped(out, "record's name", name, KEY_NAME_MAX_BYTES, err);
}

static bool take(struct bytes *rest, struct bytes prefix)
{
    if (!bytes_has_prefix(*rest, prefix))
        return false;
    *rest = bytes_slice(*rest, prefix.size, SIZE_MAX);
    return true;
}

/* Reads up to the slash that ends the text. Lenient: key_parse() checks by making the key again. */
static bool take_escaped(struct bytes *rest, char *out, size_t max_size)
{
    for (size_t size = 0; rest->size && rest->data[0] != '/';) {
        if (take(rest, BYTES("_/")))
            continue;
        uint8_t byte = rest->data[0];
        bool escaped = byte == '_';
        if (size == max_size || (escaped && !bytes_from_hex(bytes_slice(*rest, 1, 3), &byte, 1)))
            return false;
        out[size++] = (char)byte;
        *rest = bytes_slice(*rest, escaped ? 3 : 1, SIZE_MAX);
    }
    return true;
}

static bool take_set(struct bytes *rest, struct key_parts *out)
{
    if (!parse_set(bytes_slice(*rest, 0, SET_SIZE), &out->epoch))
        return false;
    memcpy(out->set, rest->data, SET_SIZE);
    *rest = bytes_slice(*rest, SET_SIZE, SIZE_MAX);
    return true;
}

static bool parse_tenant_key(struct bytes rest, struct key_parts *out, struct key *remade)
{
    struct err ignored;
    if (!take_escaped(&rest, out->tenant, KEY_TENANT_MAX_BYTES))
        return false;
    if (take(&rest, BYTES("/records/"))) {
        out->kind = KEY_KIND_RECORD;
        return take_escaped(&rest, out->name, KEY_NAME_MAX_BYTES) &&
               key_record(out->tenant, out->name, remade, &ignored);
    }
    int64_t ordinal;
    if (!take(&rest, BYTES("/blocks/")) || !take_set(&rest, out) || !take(&rest, BYTES("-")) ||
        !bytes_to_i64(rest, &ordinal))
        return false;
    out->kind = KEY_KIND_BLOCK;
    out->ordinal = (uint32_t)ordinal;
    return key_block(out->tenant, out->set, out->ordinal, remade, &ignored);
}

bool key_parse(const char *key, struct key_parts *out)
{
    *out = (struct key_parts){.kind = KEY_KIND_CLUSTER};
    struct bytes rest = bytes_of(key);
    if (take(&rest, BYTES(KEY_SEGMENTS_PREFIX))) {
        out->kind = KEY_KIND_SEGMENT;
        return take_set(&rest, out) && rest.size == 0;
    }
    if (take(&rest, BYTES(KEY_TENANTS_PREFIX))) {
        struct key remade;
        return parse_tenant_key(rest, out, &remade) && strcmp(remade.text, key) == 0;
    }
    return strcmp(key, KEY_CLUSTER) == 0;
}
