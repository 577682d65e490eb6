/* Reading a request. reply.c answers it. */
#include "common/net/request.h"

#include "common/base/clock.h"
#include "common/net/exchange.h"

bool request_alive(const struct request *request, struct err *err)
{
    if (request->deadline_ns != INT64_MAX && clock_monotonic_ns() >= request->deadline_ns)
        return err_set(err, ERR_TIMEOUT, "the request's deadline passed");
    return !request->canceled || err_set(err, ERR_CANCELED, "the client went away");
}

static struct bytes find(const struct header *list, size_t count, const char *name, size_t index)
{
    struct bytes wanted = bytes_of(name);
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(list[i].name, wanted) && index-- == 0)
            return list[i].value;
    return (struct bytes){0};
}

struct bytes request_header(const struct request *request, const char *name)
{
    return find(request->headers, request->header_count, name, 0);
}

struct bytes request_param_at(const struct request *request, const char *name, size_t index)
{
    const header_list *params = &exchange_of(request)->params;
    return find(params->items, params->count, name, index);
}

struct bytes request_param(const struct request *request, const char *name)
{
    return request_param_at(request, name, 0);
}
