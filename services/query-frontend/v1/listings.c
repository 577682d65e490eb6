/* The handlers of ListTypes, ListLabels and ListLabelValues. */
#include <stdlib.h>

#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/profile_file.h"
#include "services/query-frontend/v1/summary.h"

#define LABEL_TYPE BYTES("__profile_type__")

static enum type_kind kind_named(struct bytes name)
{
    if (bytes_equal(name, BYTES("snapshot")))
        return TYPE_SNAPSHOT;
    return bytes_equal(name, BYTES("cumulative")) ? TYPE_CUMULATIVE : TYPE_DELTA;
}

static bool stored_types(struct source *source, struct text_list *ids, const enum type_kind **kinds,
                         struct err *err)
{
    struct api_call *call = source->call;
    const struct bytes names[] = {LABEL_KIND, LABEL_TYPE};
    struct label_set_list sets;
    source->selection.type_id = (struct bytes){0};
    if (!engine_label_sets(call->frontend->engine, &call->context, &source->selection,
                           (struct text_list){names, COUNT_OF(names)}, &sets, err))
        return false;
    struct bytes *items = ARENA_ARRAY(call->arena, struct bytes, sets.count);
    enum type_kind *found = ARENA_ARRAY(call->arena, enum type_kind, sets.count);
    if (!items || !found)
        return arena_error(call->arena, err);
    for (size_t i = 0; i < sets.count; i++)
        items[i] = labels_get(sets.items[i], LABEL_TYPE);
    *ids = text_list_distinct(items, sets.count);
    for (size_t i = 0; i < sets.count; i++)
        found[text_list_find(*ids, labels_get(sets.items[i], LABEL_TYPE))] =
            kind_named(labels_get(sets.items[i], LABEL_KIND));
    *kinds = found;
    return true;
}

bool api_list_types(struct api_call *call, const Api__ListTypesRequest *in,
                    Api__ListTypesResponse *out, struct err *err)
{
    struct source source;
    struct text_list ids;
    const enum type_kind *kinds;
    if (!source_open_any_type(call, in->selection, &source, err))
        return false;
    if (source.file) {
        ids = profile_file_types(source.file);
        kinds = profile_file_kinds(source.file);
    } else if (!stored_types(&source, &ids, &kinds, err)) {
        return false;
    }
    out->n_types = ids.count;
    return summary_types(call->arena, ids, kinds, &out->types, err);
}

bool api_list_labels(struct api_call *call, const Api__ListLabelsRequest *in,
                     Api__ListLabelsResponse *out, struct err *err)
{
    struct source source;
    struct text_list names;
    if (!source_open_any_type(call, in->selection, &source, err) ||
        !source_label_names(&source, &names, err))
        return false;
    out->names = ARENA_ARRAY(call->arena, char *, names.count);
    if (!out->names)
        return arena_error(call->arena, err);
    for (size_t i = 0; i < names.count; i++)
        if (!bytes_has_prefix(names.items[i], BYTES("__")))
            out->names[out->n_names++] = api_text(names.items[i]);
    return names.count || explain_selection(&source, &out->no_match, err);
}

/* Adds a value to the response, which has room for it, if it has the prefix. */
static Api__LabelValue *offer(const Api__ListLabelValuesRequest *in, struct bytes value,
                              Api__ListLabelValuesResponse *out)
{
    if (!api_has_prefix(value, in->prefix))
        return NULL;
    out->values[out->value_count]->value = api_text(value);
    return out->values[out->value_count++];
}

static bool list_values(struct source *source, const Api__ListLabelValuesRequest *in,
                        Api__ListLabelValuesResponse *out, bool *has_label, struct err *err)
{
    struct text_list values, names = {0};
    if (!source_label_values(source, bytes_of(in->name), &values, err) ||
        (!values.count && !source_label_names(source, &names, err)))
        return false;
    out->values = api_messages(source->call->arena, &api__label_value__descriptor, values.count);
    if (!out->values)
        return arena_error(source->call->arena, err);
    for (size_t i = 0; i < values.count; i++)
        offer(in, values.items[i], out);
    *has_label = values.count;
    return summary_make(source, 0, !values.count && !names.count, &out->summary, err);
}

static int compare_values(const void *a, const void *b)
{
    const Api__LabelValue *left = *(Api__LabelValue *const *)a;
    const Api__LabelValue *right = *(Api__LabelValue *const *)b;
    int order = COMPARE(right->total, left->total);
    return order ? order : strcmp(left->value, right->value);
}

static bool rank_values(struct source *source, const Api__ListLabelValuesRequest *in,
                        Api__ListLabelValuesResponse *out, bool *has_label, struct err *err)
{
    struct bytes name = bytes_of(in->name);
    struct series_result result;
    if (!source_series(source, (struct series_options){.group_by = {&name, 1}}, &result, err))
        return false;
    out->values = api_messages(source->call->arena, &api__label_value__descriptor, result.count);
    if (!out->values)
        return arena_error(source->call->arena, err);
    __int128 sum = 0;
    for (const struct time_series *one = result.series; one < result.series + result.count; one++) {
        Api__LabelValue *value = offer(in, labels_get(one->labels, name), out);
        if (value) {
            value->total = (int64_t)one->sum;
            value->rate = (double)one->sum * summary_rate_scale(source);
        }
        sum += one->sum;
        *has_label |= one->labels.count > 0;
    }
    qsort(out->values, out->value_count, sizeof(Api__LabelValue *), compare_values);
    if (source->aggregation != AGGREGATE_SUM)
        return summary_of_total(source, &out->summary, err);
    int64_t total;
    return tally_narrow(&(struct narrowing){0}, sum, &total, err) &&
           summary_make(source, total, !result.count, &out->summary, err);
}

bool api_list_label_values(struct api_call *call, const Api__ListLabelValuesRequest *in,
                           Api__ListLabelValuesResponse *out, struct err *err)
{
    if (!in->name[0])
        return err_set(err, ERR_INVALID, "name the label whose values are wanted");
    struct source source;
    bool has_label = false;
    bool listed = in->without_cost ? source_open_any_type(call, in->selection, &source, err) &&
                                         list_values(&source, in, out, &has_label, err)
                                   : source_open(call, in->selection, &source, err) &&
                                         rank_values(&source, in, out, &has_label, err);
    if (!listed)
        return false;
    if (!has_label)
        out->value_count = 0;
    out->n_values = api_limit(in->limit, API_DEFAULT_ROWS, out->value_count);
    if (out->value_count || out->summary->no_match)
        return true;
    if (!has_label)
        return explain_label(&source, bytes_of(in->name), &out->summary->no_match, err);
    struct text_list values;
    return source_label_values(&source, bytes_of(in->name), &values, err) &&
           explain_prefix(call->arena, in->prefix, values, &out->summary->no_match, err);
}
