#include "common/net/status.h"

#include "common/formats/json.h"

static const struct status statuses[] = {
    [ERR_NONE] = {200, 0, "ok"},
    [ERR_INVALID] = {400, 3, "invalid_argument"},
    /* Not resource_exhausted: its 429 asks for a retry, which cannot help. */
    [ERR_LIMIT] = {400, 3, "invalid_argument"},
    [ERR_TOO_LARGE] = {413, 8, "resource_exhausted"},
    [ERR_NOT_FOUND] = {404, 5, "not_found"},
    [ERR_EXISTS] = {409, 6, "already_exists"},
    [ERR_PRECONDITION] = {400, 9, "failed_precondition"},
    [ERR_UNAUTHENTICATED] = {401, 16, "unauthenticated"},
    [ERR_DENIED] = {403, 7, "permission_denied"},
    [ERR_UNIMPLEMENTED] = {501, 12, "unimplemented"},
    [ERR_RATE] = {429, 8, "resource_exhausted"},
    [ERR_UNAVAILABLE] = {503, 14, "unavailable"},
    [ERR_OVERLOADED] = {503, 14, "unavailable"},
    [ERR_IO] = {503, 14, "unavailable"},
    [ERR_TIMEOUT] = {504, 4, "deadline_exceeded"},
    [ERR_CANCELED] = {499, 1, "canceled"},
    [ERR_CORRUPT] = {500, 15, "data_loss"},
    [ERR_INTERNAL] = {500, 13, "internal"},
};

static const struct {
    int http;
    enum err_code code;
    const char *reason;
} reasons[] = {
    {200, ERR_NONE, "OK"},
    {201, ERR_NONE, "Created"},
    {202, ERR_NONE, "Accepted"},
    {204, ERR_NONE, "No Content"},
    {301, ERR_INVALID, "Moved Permanently"},
    {302, ERR_INVALID, "Found"},
    {304, ERR_INVALID, "Not Modified"},
    {400, ERR_INVALID, "Bad Request"},
    {401, ERR_UNAUTHENTICATED, "Unauthorized"},
    {403, ERR_DENIED, "Forbidden"},
    {404, ERR_NOT_FOUND, "Not Found"},
    {405, ERR_INVALID, "Method Not Allowed"},
    {408, ERR_TIMEOUT, "Request Timeout"},
    {409, ERR_EXISTS, "Conflict"},
    {413, ERR_TOO_LARGE, "Content Too Large"},
    {415, ERR_INVALID, "Unsupported Media Type"},
    {417, ERR_INVALID, "Expectation Failed"},
    {422, ERR_INVALID, "Unprocessable Content"},
    {429, ERR_RATE, "Too Many Requests"},
    {431, ERR_TOO_LARGE, "Request Header Fields Too Large"},
    {499, ERR_CANCELED, "Client Closed Request"},
    {500, ERR_INTERNAL, "Internal Server Error"},
    {501, ERR_UNIMPLEMENTED, "Not Implemented"},
    {502, ERR_UNAVAILABLE, "Bad Gateway"},
    {503, ERR_UNAVAILABLE, "Service Unavailable"},
    {504, ERR_TIMEOUT, "Gateway Timeout"},
};

struct status status_of(enum err_code code)
{
    return statuses[(size_t)code < COUNT_OF(statuses) ? code : ERR_INTERNAL];
}

enum err_code status_to_code(struct bytes status_header, int http_status)
{
    for (enum err_code code = ERR_INVALID; code < COUNT_OF(statuses); code++)
        if (bytes_equal(status_header, bytes_of(err_code_name(code))))
            return code;
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].http == http_status)
            return reasons[i].code;
    return http_status / 100 == 2 ? ERR_NONE : http_status < 500 ? ERR_INVALID : ERR_INTERNAL;
}

const char *status_reason(int http_status)
{
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].http == http_status)
            return reasons[i].reason;
    return "Unknown";
}

static struct bytes find_message(struct arena *arena, struct bytes body)
{
    struct err ignored;
    struct json json = json_of(body, arena, &ignored);
    return json_find_member(&json, BYTES("message")) ? json_text(&json) : BYTES("");
}

void status_read_failure(enum err_code code, int http_status, struct bytes body, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(64 * KIB);
    struct bytes message = find_message(&scratch, body);
    if (message.size && bytes_is_utf8(message)) {
        err_format(err, code, "%.*s", (int)MIN(message.size, sizeof err->message), message.data);
        return;
    }
    body = bytes_trim(body);
    bool readable = body.size && body.data[0] != '<' && bytes_is_utf8(body);
    err_format(err, code, "the server answered %d %s%s%.*s", http_status,
               status_reason(http_status), readable ? ": " : "",
               readable ? (int)MIN(body.size, sizeof err->message) : 0,
               readable ? (const char *)body.data : "");
}
