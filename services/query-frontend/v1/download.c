#include "services/query-frontend/v1/download.h"

#include "common/base/units.h"
#include "services/query-frontend/v1/api.h"
#include "services/query-frontend/v1/call.h"
#include "services/query-frontend/v1/export.h"

struct download {
    struct request *request;
    Api__Selection selection;
    Api__ExportRequest export;
};

static bool read_time(const struct request *request, const char *name, struct bytes fallback,
                      int64_t now_ns, int64_t *out, struct err *err)
{
    struct bytes text = request_param(request, name);
    return units_parse_time(text.size ? text : fallback, now_ns, out, err) ||
           err_wrap(err, "%s", name);
}

static bool read_choice(const struct request *request, const char *name,
                        const ProtobufCEnumDescriptor *descriptor, int *out, struct err *err)
{
    struct bytes word = request_param(request, name);
    *out = 0;
    return !word.size || api_enum_value(descriptor, api_text(word), out, err) ||
           err_wrap(err, "%s", name);
}

static bool read_parameters(struct download *download, struct err *err)
{
    const struct request *request = download->request;
    Api__Selection *selection = download->export.selection = &download->selection;
    selection->type = api_text(request_param(request, "type"));
    selection->service = api_text(request_param(request, "service"));
    selection->selector = api_text(request_param(request, "selector"));
    selection->focus = api_text(request_param(request, "focus"));
    selection->ignore = api_text(request_param(request, "ignore"));
    selection->hide = api_text(request_param(request, "hide"));
    selection->file_id = api_text(request_param(request, "file_id"));
    int64_t now_ns = clock_now_ns();
    int format, aggregation;
    if (!read_time(request, "from", BYTES("now-1h"), now_ns, &selection->from_ns, err) ||
        !read_time(request, "to", BYTES("now"), now_ns, &selection->to_ns, err) ||
        !read_choice(request, "format", &api__format__descriptor, &format, err) ||
        !read_choice(request, "aggregation", &api__aggregation__descriptor, &aggregation, err))
        return false;
    selection->aggregation = aggregation;
    download->export.format = format;
    return true;
}

static bool attempt(const struct request *request, const void *data, struct arena *arena,
                    struct bytes *reply, struct err *err)
{
    const struct download *download = data;
    struct api_call call = api_call_of(request, arena);
    Api__ExportResponse out = API__EXPORT_RESPONSE__INIT;
    if (!api_export(&call, &download->export, &out, err))
        return false;
    if (out.summary->no_match) /* A file has no place to say why it is empty. */
        return err_set(err, ERR_NOT_FOUND, "%s", out.summary->no_match->message);
    char disposition[160];
    snprintf(disposition, sizeof(disposition), "attachment; filename=\"%s\"", out.file_name);
    request_add_header(download->request, "content-disposition", disposition);
    request_add_header(download->request, "content-security-policy", "default-src 'none'");
    *reply = (struct bytes){out.data.data, out.data.len};
    return true;
}

static void handle(struct request *request)
{
    struct download download = {request, API__SELECTION__INIT, API__EXPORT_REQUEST__INIT};
    struct err err;
    if (read_parameters(&download, &err))
        frontend_answer(request, attempt, &download, export_content_type(download.export.format));
    else
        request_fail(request, &err);
}

const struct route download_route = {ROUTE_HTTP("GET", "/flarestack/v1/export"), handle,
                                     ACCESS_READ, TENANT_SEVERAL, "Download a selection."};
