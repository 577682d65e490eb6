#include "services/query-frontend/engine/ask.h"

#include <stdlib.h>

#include "common/base/units.h"
#include "common/block/dataset.h"
#include "common/profile/regex.h"
#include "common/service/metastore_client.h"

#define MAX_GROUP_BY 256
#define LONGEST_TIMEOUT_NS (365 * NS_PER_DAY)

struct engine *engine_new(const struct service_context *context, struct engine_config config)
{
    struct engine *engine = malloc(sizeof *engine);
    if (!engine)
        return NULL;
    *engine = (struct engine){config, metastore_client_new(context->metastore),
                              context->query_backends, context->budget, (unsigned)pool_cpu_count()};
    if (engine->metastore)
        return engine;
    free(engine);
    return NULL;
}

void engine_free(struct engine *engine)
{
    if (engine)
        metastore_client_free(engine->metastore);
    free(engine);
}

struct engine_context engine_context_of(const struct request *request)
{
    return (struct engine_context){request->arena, request->tenants, request->tenant_count,
                                   request->deadline_ns, &request->canceled};
}

void answer_release(struct answer *answer)
{
    arena_release(&answer->arena);
}

void ask_end(struct ask *ask)
{
    ask->context->stats.elapsed_ns += clock_monotonic_ns() - ask->started_ns;
}

bool ask_is_wanted(const struct ask *ask, struct err *err)
{
    const struct engine_context *context = ask->context;
    if (clock_monotonic_ns() < ask->deadline_ns)
        return !context->canceled || !atomic_load(context->canceled) ||
               err_set(err, ERR_CANCELED, "the query was canceled");
    return err_set(err, ERR_TIMEOUT,
                   "the query did not finish in time; narrow it, or raise the client's timeout or "
                   "--query-timeout (%s)",
                   DURATION_TEXT(ask->engine->config.timeout_ns));
}

static bool list_to_wire(struct arena *arena, struct text_list list, ProtobufCBinaryData **items,
                         size_t *count, struct err *err)
{
    if (!(*items = ARENA_ARRAY(arena, ProtobufCBinaryData, list.count)))
        return arena_error(arena, err);
    for (*count = 0; *count < list.count; ++*count)
        (*items)[*count] = to_wire(list.items[*count]);
    return true;
}

static bool set_expression(struct ask *ask, const char *what, struct bytes text,
                           ProtobufCBinaryData *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(ask->context->arena);
    const struct regex *regex;
    *out = to_wire(text);
    return !text.size || regex_compile(&scratch, text, REGEX_SEARCH, &regex, err) ||
           err_wrap(err, "%s", what);
}

static bool set_type(struct ask *ask, struct bytes id, struct err *err)
{
    struct profile_type type;
    if (!profile_type_parse(id, &type, err))
        return false;
    if (!profile_type_id(ask->context->arena, &type, &id))
        return arena_error(ask->context->arena, err);
    if (!bytes_is_utf8(id) || memchr(id.data, '\0', id.size))
        return err_set(err, ERR_INVALID, "the profile type is not UTF-8 text");
    ask->query.type = to_wire(id);
    return true;
}

static bool set_selectors(struct ask *ask, struct text_list texts, struct err *err)
{
    struct arena *arena = ask->context->arena;
    Backend__Query *query = &ask->query;
    if (!list_to_wire(arena, texts, &query->selectors, &query->n_selectors, err))
        return false;
    for (size_t i = 0; i < texts.count; i++) {
        struct selector one;
        if (!selector_parse(arena, texts.items[i], &one, err) ||
            !selector_and(arena, ask->selector, one, &ask->selector, err))
            return false;
    }
    return true;
}

static bool set_filters(struct ask *ask, const struct selection *s, struct err *err)
{
    Backend__Query *query = &ask->query;
    query->include_stripped = s->include_stripped;
    query->span_ids =
        (ProtobufCBinaryData){s->span_id_count * sizeof *s->span_ids, (uint8_t *)s->span_ids};
    query->trace_ids =
        (ProtobufCBinaryData){s->trace_id_count * sizeof *s->trace_ids, (uint8_t *)s->trace_ids};
    return (!s->profile_id_count ||
            ask_for_profiles(ask, s->profile_ids, s->profile_id_count, err)) &&
           list_to_wire(ask->context->arena, s->call_site, &query->call_site, &query->n_call_site,
                        err) &&
           set_expression(ask, "focus", s->focus, &query->focus, err) &&
           set_expression(ask, "ignore", s->ignore, &query->ignore, err) &&
           set_expression(ask, "hide", s->hide, &query->hide, err);
}

int64_t engine_deadline(const struct engine *engine, const struct engine_context *context)
{
    int64_t timeout_ns = engine->config.timeout_ns > 0 ? engine->config.timeout_ns : INT64_MAX;
    int64_t deadline_ns = clock_monotonic_ns() + MIN(timeout_ns, LONGEST_TIMEOUT_NS);
    return context->deadline_ns ? MIN(deadline_ns, context->deadline_ns) : deadline_ns;
}

bool ask_begin(struct ask *ask, struct engine *engine, struct engine_context *context,
               Backend__Kind kind, const struct selection *selection, struct err *err)
{
    *ask = (struct ask){
        .engine = engine,
        .context = context,
        .started_ns = clock_monotonic_ns(),
        .deadline_ns = engine_deadline(engine, context),
        .query = BACKEND__QUERY__INIT,
        .rows = grid_make(selection->range, 0, 0).range,
    };
    ask->query.kind = kind;
    ask->query.from = ask->rows.from_ns;
    ask->query.to = ask->rows.to_ns;

    bool lists = kind == BACKEND__KIND__KIND_LABEL_SETS || kind == BACKEND__KIND__KIND_LABEL_NAMES;
    return ((lists && !selection->type_id.size) || set_type(ask, selection->type_id, err)) &&
           set_selectors(ask, selection->selectors, err) &&
           (lists || set_filters(ask, selection, err));
}

bool ask_group_by(struct ask *ask, struct text_list names, struct err *err)
{
    if (names.count > MAX_GROUP_BY)
        return err_set(err, ERR_INVALID, "a query can name %d labels to group by, not %zu",
                       MAX_GROUP_BY, names.count);
    return list_to_wire(ask->context->arena, names, &ask->query.group_by, &ask->query.n_group_by,
                        err);
}

bool ask_search(struct ask *ask, struct bytes expression, struct err *err)
{
    return set_expression(ask, "search", expression.size ? expression : BYTES("^"),
                          &ask->query.search, err);
}

bool ask_for_profiles(struct ask *ask, const struct profile_id *ids, size_t count, struct err *err)
{
    uint64_t *pairs = ARENA_ARRAY(ask->context->arena, uint64_t, 2 * count);
    if (!pairs)
        return arena_error(ask->context->arena, err);
    for (size_t i = 0; i < count; i++) {
        pairs[2 * i] = (uint64_t)ids[i].time_ns;
        pairs[2 * i + 1] = ids[i].identity;
    }
    ask->query.profile_ids = pairs;
    ask->query.n_profile_ids = 2 * count;
    return true;
}

void ask_for_mean(struct ask *ask)
{
    ask->query.aggregation = BACKEND__AGGREGATION__AGGREGATION_MEAN;
    if (ask->rows.from_ns < ask->rows.to_ns)
        ask->rows = time_range_widen(ask->rows, SNAPSHOT_MAX_WEIGHT_NS);
}

bool labels_for_result(struct arena *arena, struct labels labels, struct labels *out)
{
    struct label *items = ARENA_ARRAY(arena, struct label, labels.count);
    for (size_t i = 0; items && i < labels.count; i++)
        if (!arena_copy(arena, labels.items[i].name, &items[i].name) ||
            !arena_copy(arena, labels.items[i].value, &items[i].value))
            return false;
    *out = (struct labels){items, labels.count};
    return items;
}
