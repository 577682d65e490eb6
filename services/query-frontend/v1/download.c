#include "services/query-frontend/v1/download.h"

#include "common/base/units.h"
#include "services/query-frontend/v1/api.h"
#include "services/query-frontend/v1/call.h"

static bool read_time(const struct api_call *call, const char *name, struct bytes fallback,
                      int64_t *out, struct err *err)
{
    struct bytes text = request_param(call->request, name);
    return units_parse_time(text.size ? text : fallback, call->now_ns, out, err) ||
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

static bool answer(struct request *request, Api__ExportResponse *out, struct err *err)
{
    struct api_call call = api_call_of(request);
    Api__Selection selection = API__SELECTION__INIT;
    selection.type = api_text(request_param(request, "type"));
    selection.service = api_text(request_param(request, "service"));
    selection.selector = api_text(request_param(request, "selector"));
    selection.focus = api_text(request_param(request, "focus"));
    selection.ignore = api_text(request_param(request, "ignore"));
    selection.hide = api_text(request_param(request, "hide"));
    selection.file_id = api_text(request_param(request, "file_id"));
    int format, aggregation;
    if (!read_time(&call, "from", BYTES("now-1h"), &selection.from_ns, err) ||
        !read_time(&call, "to", BYTES("now"), &selection.to_ns, err) ||
        !read_choice(request, "format", &api__format__descriptor, &format, err) ||
        !read_choice(request, "aggregation", &api__aggregation__descriptor, &aggregation, err))
        return false;
    selection.aggregation = aggregation;
    Api__ExportRequest in = API__EXPORT_REQUEST__INIT;
    in.selection = &selection;
    in.format = format;
    /* A file has no place to say why it is empty. */
    return api_export(&call, &in, out, err) &&
           (!out->summary->no_match ||
            err_set(err, ERR_NOT_FOUND, "%s", out->summary->no_match->message));
}

static void handle(struct request *request)
{
    Api__ExportResponse out = API__EXPORT_RESPONSE__INIT;
    struct err err;
    if (!answer(request, &out, &err)) {
        request_fail(request, &err);
        return;
    }
    char disposition[160];
    snprintf(disposition, sizeof(disposition), "attachment; filename=\"%s\"", out.file_name);
    request_add_header(request, "content-disposition", disposition);
    request_add_header(request, "content-security-policy", "default-src 'none'");
    request_reply_http(request, 200, out.content_type, (struct bytes){out.data.data, out.data.len});
}

const struct route download_route = {ROUTE_HTTP("GET", "/flarestack/v1/export"), handle,
                                     ACCESS_READ, TENANT_SEVERAL, "Download a selection."};
