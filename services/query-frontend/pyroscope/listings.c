#include "services/query-frontend/pyroscope/listings.h"

#include "common/base/sort.h"
#include "common/profile/selector.h"

enum {
    LIST_ITEMS = 1,
    SERIES_LABEL_SETS = 2,
    LABELS_PAIRS = 1
};
enum {
    TYPE_ID = 1,
    TYPE_NAME,
    TYPE_SAMPLE = 4,
    TYPE_UNIT,
    TYPE_PERIOD,
    TYPE_PERIOD_UNIT
};
enum {
    STATS_INGESTED = 1,
    STATS_OLDEST,
    STATS_NEWEST
};

/* Older clients put label names into selectors unquoted, so they are shown only plain ones. */
static bool accepts_any_name(const struct request *request)
{
    for (size_t i = 0; i < request->header_count; i++) {
        if (!bytes_equal(request->headers[i].name, BYTES("accept")))
            continue;
        for (struct bytes entries = request->headers[i].value; entries.size;) {
            for (struct bytes entry = bytes_split(&entries, ','); entry.size;) {
                struct bytes parameter = bytes_trim(bytes_split(&entry, ';'));
                if (bytes_equal(parameter, BYTES("allow-utf8-labelnames=true")) ||
                    bytes_equal(parameter, BYTES("allow-utf8-labelnames=\"true\"")))
                    return true;
            }
        }
    }
    return false;
}

#define SELECT_LISTING(call, request, out, err)                                \
    (call_range(call, (request)->start, (request)->end, &(out)->range, err) && \
     call_texts(call, (request)->matchers, (request)->n_matchers, &(out)->selectors, err))

static bool values_between(struct call *call, struct bytes name, int64_t start_ms, int64_t end_ms,
                           struct text_list *out, struct err *err)
{
    struct selection selection = {0};
    return call_range(call, start_ms, end_ms, &selection.range, err) &&
           engine_label_values(call->frontend->engine, &call->context, &selection, name, out, err);
}

bool listing_recent(struct call *call, struct bytes name, struct text_list *out, struct err *err)
{
    int64_t length_ns = call->limits.length_ns ? call->limits.length_ns : NS_PER_HOUR;
    int64_t end_ms = call->now_ns / NS_PER_MS + 1;
    return values_between(call, name, end_ms - MIN(length_ns, NS_PER_HOUR) / NS_PER_MS, end_ms, out,
                          err);
}

bool listing_types(struct call *call, const Querier__V1__ProfileTypesRequest *request,
                   struct buffer *out, struct err *err)
{
    struct text_list ids;
    if (!(request->start || request->end
              ? values_between(call, LABEL_TYPE_ID, request->start, request->end, &ids, err)
              : listing_recent(call, LABEL_TYPE_ID, &ids, err)))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        struct profile_type type;
        if (!profile_type_parse(ids.items[i], &type, err))
            return err_set(err, ERR_CORRUPT, "a stored profile type: %s", err->message);
        size_t mark = wire_begin(out, LIST_ITEMS);
        wire_put_bytes(out, TYPE_ID, ids.items[i]);
        wire_put_bytes(out, TYPE_NAME, type.name);
        wire_put_bytes(out, TYPE_SAMPLE, type.sample_type);
        wire_put_bytes(out, TYPE_UNIT, type.sample_unit);
        wire_put_bytes(out, TYPE_PERIOD, type.period_type);
        wire_put_bytes(out, TYPE_PERIOD_UNIT, type.period_unit);
        wire_end(out, mark);
    }
    return true;
}

bool listing_names(struct call *call, const Types__V1__LabelNamesRequest *request,
                   struct buffer *out, struct err *err)
{
    struct selection selection = {0};
    struct text_list names;
    if (!SELECT_LISTING(call, request, &selection, err) ||
        !engine_label_names(call->frontend->engine, &call->context, &selection, &names, err))
        return false;
    bool any_name = accepts_any_name(call->request);
    for (size_t i = 0; i < names.count; i++)
        if (any_name || label_name_is_plain(names.items[i]))
            wire_put_bytes(out, LIST_ITEMS, names.items[i]);
    return true;
}

bool listing_values(struct call *call, const Types__V1__LabelValuesRequest *request,
                    struct buffer *out, struct err *err)
{
    struct selection selection = {0};
    struct text_list values;
    if (!*request->name)
        return err_set(err, ERR_INVALID, "name is required: the label whose values to list");
    if (!SELECT_LISTING(call, request, &selection, err) ||
        !engine_label_values(call->frontend->engine, &call->context, &selection,
                             bytes_of(request->name), &values, err))
        return false;
    for (size_t i = 0; i < values.count; i++)
        wire_put_bytes(out, LIST_ITEMS, values.items[i]);
    return true;
}

static int compare_sets(const void *a, const void *b)
{
    return labels_compare(*(const struct labels *)a, *(const struct labels *)b);
}

/* The sets stay sorted, but some may become equal. */
static bool hide_unusual_names(struct arena *arena, struct label_set_list *sets)
{
    struct labels *shown = ARENA_ARRAY(arena, struct labels, sets->count);
    if (!shown)
        return false;
    for (size_t i = 0; i < sets->count; i++) {
        struct labels all = shown[i] = sets->items[i];
        for (size_t j = 0; j < all.count; j++)
            if (!label_name_is_plain(all.items[j].name) &&
                !labels_with(arena, shown[i], all.items[j].name, BYTES(""), &shown[i]))
                return false;
    }
    SORT(shown, sets->count, compare_sets);
    sets->items = shown;
    return true;
}

bool listing_series(struct call *call, const Querier__V1__SeriesRequest *request,
                    struct buffer *out, struct err *err)
{
    struct selection selection = {0};
    struct text_list names;
    struct label_set_list sets;
    if (!SELECT_LISTING(call, request, &selection, err) ||
        !call_texts(call, request->label_names, request->n_label_names, &names, err) ||
        !engine_label_sets(call->frontend->engine, &call->context, &selection, names, &sets, err))
        return false;
    if (!accepts_any_name(call->request) && !hide_unusual_names(call->arena, &sets))
        return arena_error(call->arena, err);
    for (size_t i = 0; i < sets.count; i++) {
        if (i && labels_compare(sets.items[i - 1], sets.items[i]) == 0)
            continue;
        size_t mark = wire_begin(out, SERIES_LABEL_SETS);
        for (size_t j = 0; j < sets.items[i].count; j++)
            put_label(out, LABELS_PAIRS, &sets.items[i].items[j]);
        wire_end(out, mark);
    }
    return true;
}

bool listing_stats(struct call *call, const Types__V1__GetProfileStatsRequest *request,
                   struct buffer *out, struct err *err)
{
    (void)request;
    Meta__ListServicesRequest list = META__LIST_SERVICES_REQUEST__INIT;
    Meta__ListServicesResponse *found;
    list.tenant = (char *)call->request->tenant;
    if (!metastore_list_services(call->frontend->metastore, call->arena, &list,
                                 frontend_deadline(call->request), &found, err))
        return false;
    if (!found->n_services)
        return true;
    int64_t oldest_ns = INT64_MAX;
    int64_t newest_ns = 0;
    for (size_t i = 0; i < found->n_services; i++) {
        oldest_ns = MIN(oldest_ns, found->services[i]->min_time);
        newest_ns = MAX(newest_ns, found->services[i]->max_time);
    }
    wire_put_varint(out, STATS_INGESTED, true);
    wire_put_varint(out, STATS_OLDEST, oldest_ns / NS_PER_MS);
    wire_put_varint(out, STATS_NEWEST, newest_ns / NS_PER_MS);
    return true;
}
