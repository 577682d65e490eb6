#include "services/query-frontend/pyroscope/call.h"

#include <inttypes.h>

enum {
    PAIR_NAME = 1,
    PAIR_VALUE
};

struct call call_of(const struct request *request, struct arena *arena, int64_t now_ns)
{
    struct call call = {
        .frontend = request->state,
        .arena = arena,
        .context = engine_context_of(request),
        .limits = frontend_limits(request),
        .now_ns = now_ns,
        .request = request,
    };
    call.context.arena = arena;
    return call;
}

int64_t call_ms_to_ns(int64_t time_ms)
{
    const int64_t most_ms = INT64_MAX / NS_PER_MS;
    return MIN(MAX(time_ms, -most_ms), most_ms) * NS_PER_MS;
}

bool call_range(const struct call *call, int64_t start_ms, int64_t end_ms, struct time_range *out,
                struct err *err)
{
    if (!start_ms || !end_ms)
        return err_set(err, ERR_INVALID,
                       "missing time range: give both start and end, in Unix milliseconds");
    if (start_ms > end_ms)
        return err_set(err, ERR_INVALID, "the start, %" PRId64 ", is after the end, %" PRId64,
                       start_ms, end_ms);
    *out = (struct time_range){call_ms_to_ns(start_ms), call_ms_to_ns(end_ms) + 1};
    return read_limits_bound(&call->limits, call->now_ns, out, err);
}

bool call_type_id(const struct call *call, const char *given, struct bytes *out, struct err *err)
{
    struct profile_type type;
    return profile_type_parse(bytes_of(given), &type, err) &&
           (profile_type_id(call->arena, &type, out) || arena_error(call->arena, err));
}

bool call_select(const struct call *call, const char *type_id, const char *selector,
                 int64_t start_ms, int64_t end_ms, struct selection *out, struct err *err)
{
    *out = (struct selection){0};
    return call_range(call, start_ms, end_ms, &out->range, err) &&
           call_type_id(call, type_id, &out->type_id, err) &&
           call_texts(call, (char *const *)&selector, 1, &out->selectors, err);
}

bool call_select_site(const struct call *call, const Types__V1__StackTraceSelector *stacks,
                      struct selection *selection, struct err *err)
{
    if (!stacks)
        return true;
    struct bytes *names = ARENA_ARRAY(call->arena, struct bytes, stacks->n_call_site);
    if (!names)
        return arena_error(call->arena, err);
    for (size_t i = 0; i < stacks->n_call_site; i++)
        names[i] = bytes_of(stacks->call_site[i]->name);
    selection->call_site = (struct text_list){names, stacks->n_call_site};
    return true;
}

bool call_texts(const struct call *call, char *const *texts, size_t count, struct text_list *out,
                struct err *err)
{
    struct bytes *items = ARENA_ARRAY(call->arena, struct bytes, count);
    if (!items)
        return arena_error(call->arena, err);
    for (size_t i = 0; i < count; i++)
        items[i] = bytes_of(texts[i]);
    *out = (struct text_list){items, count};
    return true;
}

bool call_max_nodes(const struct call *call, int64_t wanted, size_t *out, struct err *err)
{
    int64_t most = call->limits.max_nodes;
    if (most && (wanted < 0 || wanted > most))
        return err_set(err, ERR_LIMIT,
                       "max_nodes is %" PRId64 ", but must be from 0 to %" PRId64
                       "; ask for fewer, or raise the tenant's max_flamegraph_nodes_max",
                       wanted, most);
    *out = (size_t)(wanted ? MAX(wanted, 0) : call->limits.default_nodes);
    return true;
}
