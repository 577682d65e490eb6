#include "cli/query/save.h"

#include <errno.h>
#include <unistd.h>

#include "cli/query/json_out.h"
#include "cli/query/show.h"
#include "common/base/units.h"

static bool write_file(const char *path, bool may_replace, ProtobufCBinaryData data,
                       struct err *err)
{
    FILE *file = fopen(path, may_replace ? "wbe" : "wbxe");
    if (!file)
        return err_set(err, ERR_IO, "%s: %s%s", path, strerror(errno),
                       errno == EEXIST ? "; name it with --out to replace it" : "");
    bool written = !data.len || fwrite(data.data, 1, data.len, file) == data.len;
    return (fclose(file) == 0 && written) || err_set(err, ERR_IO, "%s: %s", path, strerror(errno));
}

static void report(struct query *query, const char *path, const Api__ExportResponse *response)
{
    struct buffer *out = &query->out;
    if (query->json) {
        json_out_open(out, NULL, '{');
        show_type_json(out, response->summary->type);
        json_out_integer(out, "total", response->summary->total);
        json_out_text(out, "file", path);
        json_out_integer(out, "bytes", (int64_t)response->data.len);
        buffer_byte(out, '}');
        return;
    }
    show_summary(query, "", response->summary);
    buffer_text(out, "Wrote ");
    terminal_put_text(out, bytes_of(path));
    buffer_printf(out, " (%s).\n", SIZE_TEXT(response->data.len));
}

bool save_export(struct query *query, const Api__ExportRequest *request, const char *path,
                 struct err *err)
{
    bool to_stdout = path ? strcmp(path, "-") == 0 : !query->json && !isatty(STDOUT_FILENO);
    if (to_stdout && query->json)
        return err_set(err, ERR_INVALID, "--output json needs --out to name a file");
    const Api__ExportResponse *response =
        query_call(query, &request->base, &api__export_response__descriptor, err);
    if (!response)
        return false;
    if (response->summary->no_match) {
        query_explain(query, "", response->summary);
        return err_set(err, ERR_NOT_FOUND, "nothing was written");
    }
    if (to_stdout) {
        buffer_append(&query->out, (struct bytes){response->data.data, response->data.len});
        return query_end(query, response->summary, NULL, err);
    }
    const char *name = path ? path : response->file_name;
    if (!path && (strchr(name, '/') || name[0] == '.'))
        return err_set(err, ERR_INVALID, "the server suggests the name %s; give --out", name);
    if (!write_file(name, path, response->data, err))
        return false;
    report(query, name, response);
    return query_end(query, response->summary, response->stats, err);
}
