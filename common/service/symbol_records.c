#include "common/service/symbol_records.h"

#include <ctype.h>
#include <stdio.h>

#define IDS_PER_CALL 256

bool symbol_id_of(struct bytes text, struct symbol_id *out)
{
    if (!text.size || text.size > SYMBOL_ID_MAX_BYTES)
        return false;
    bool is_hex = true;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return false;
        is_hex &= isxdigit(text.data[i]) != 0;
    }
    for (size_t i = 0; i < text.size; i++)
        out->text[i] = (char)(is_hex ? tolower(text.data[i]) : text.data[i]);
    out->text[text.size] = '\0';
    return true;
}

static bool find_some(struct metastore_client *metastore, struct arena *arena, const char *tenant,
                      const struct bytes *ids, size_t count, int64_t deadline_ns,
                      struct symbol_place *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct symbol_id *spelled = ARENA_ARRAY(&scratch, struct symbol_id, count);
    Meta__FindSymbolsRequest request = META__FIND_SYMBOLS_REQUEST__INIT;
    request.tenant = (char *)tenant;
    request.n_ids = count;
    if (!spelled || !(request.ids = ARENA_ARRAY(&scratch, char *, count)))
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++)
        request.ids[i] = symbol_id_of(ids[i], &spelled[i]) ? spelled[i].text : "";

    Meta__FindSymbolsResponse *response;
    if (!metastore_find_symbols(metastore, &scratch, &request, deadline_ns, &response, err)) {
        if (err->code == ERR_NOT_FOUND) /* The route: a replica of the release before leads. */
            err->code = ERR_UNAVAILABLE;
        return err_wrap(err, "asking the metastore for symbols");
    }
    if (response->n_files != count)
        return err_set(err, ERR_INTERNAL, "the metastore answered for other symbols");
    for (size_t i = 0; i < count; i++) {
        const Meta__SymbolFile *file = response->files[i];
        memset(&out[i], 0, sizeof out[i]);
        snprintf(out[i].blob.text, sizeof out[i].blob.text, "%s", file->blob);
        out[i].has_lines = symbol_detail_of(file->sources) == DETAIL_LINES;
        out[i].size_bytes = file->table_bytes;
    }
    return true;
}

bool symbol_records_find(struct metastore_client *metastore, struct arena *arena,
                         const char *tenant, const struct bytes *ids, size_t count,
                         int64_t deadline_ns, struct symbol_place *out, struct err *err)
{
    for (size_t at = 0; at < count; at += IDS_PER_CALL)
        if (!find_some(metastore, arena, tenant, ids + at, MIN(count - at, IDS_PER_CALL),
                       deadline_ns, out + at, err))
            return false;
    return true;
}
