#include "common/net/tenant.h"

#include <stdlib.h>

static bool is_allowed(uint8_t c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           (c && strchr("!-_.*'()", c));
}

bool tenant_check(struct bytes id, struct err *err)
{
    if (id.size == 0)
        return err_set(err, ERR_INVALID, "a tenant ID cannot be empty");
    if (id.size > TENANT_MAX_BYTES)
        return err_set(err, ERR_INVALID, "a tenant ID has at most %d bytes, and this one has %zu",
                       TENANT_MAX_BYTES, id.size);
    for (size_t i = 0; i < id.size; i++) {
        if (is_allowed(id.data[i]))
            continue;
        bool printable = id.data[i] >= ' ' && id.data[i] < 0x7f;
        return err_set(err, ERR_INVALID,
                       printable ? "a tenant ID cannot hold the character '%c'; %s"
                                 : "a tenant ID cannot hold the byte 0x%02x; %s",
                       id.data[i], "use only A-Z a-z 0-9 ! - _ . * ' ( )");
    }
    if (bytes_equal(id, BYTES(".")) || bytes_equal(id, BYTES("..")))
        return err_set(err, ERR_INVALID, "a tenant ID cannot be \".\" or \"..\"");
    return true;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool tenant_parse_list(struct arena *arena, struct bytes text, const char *const **ids,
                       size_t *count, struct err *err)
{
    size_t written = 1;
    for (size_t i = 0; i < text.size; i++)
        written += text.data[i] == '|';
    if (written > TENANT_MAX_PER_REQUEST)
        return err_set(err, ERR_INVALID, "a request can name at most %d tenants",
                       TENANT_MAX_PER_REQUEST);
    const char **list = ARENA_ARRAY(arena, const char *, written);
    if (!list)
        return arena_error(arena, err);
    for (size_t i = 0; i < written; i++) {
        struct bytes id = bytes_split(&text, '|');
        if (!tenant_check(id, err))
            return false;
        list[i] = arena_string(arena, id);
        if (!list[i])
            return arena_error(arena, err);
    }
    qsort((void *)list, written, sizeof *list, compare_ids);
    *count = 1;
    for (size_t i = 1; i < written; i++)
        if (strcmp(list[i], list[*count - 1]) != 0)
            list[(*count)++] = list[i];
    *ids = list;
    return true;
}
