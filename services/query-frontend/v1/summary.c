#include "services/query-frontend/v1/summary.h"

#include "common/base/units.h"
#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/profile_file.h"
#include "services/query-frontend/v1/type_names.h"

static Api__ProfileType *type_message(struct arena *arena, struct bytes id, enum type_kind kind,
                                      struct text_list ids)
{
    static const Api__Kind kinds[] = {
        [TYPE_DELTA] = API__KIND__KIND_DELTA,
        [TYPE_CUMULATIVE] = API__KIND__KIND_CUMULATIVE,
        [TYPE_SNAPSHOT] = API__KIND__KIND_SNAPSHOT,
    };
    Api__ProfileType *type = api_message(arena, &api__profile_type__descriptor);
    if (!type)
        return NULL;
    type->id = arena_string(arena, id);
    type->name =
        arena_string(arena, type_name_shortest(id, ids.count ? ids : (struct text_list){&id, 1}));
    type->unit = arena_string(arena, profile_type_label(id, (struct labels){0}, BYTES("__unit__")));
    type->kind = kinds[kind];
    return type->id && type->name && type->unit ? type : NULL;
}

Api__ProfileType *summary_type(const struct source *source)
{
    return type_message(source->call->arena, source->selection.type_id, source->type.kind,
                        source->type_ids);
}

bool summary_types(struct arena *arena, struct text_list ids, const enum type_kind *kinds,
                   Api__ProfileType ***out, struct err *err)
{
    Api__ProfileType **types = *out = ARENA_ARRAY(arena, Api__ProfileType *, ids.count);
    if (!types)
        return arena_error(arena, err);
    struct bytes usual = type_name_choose(BYTES(""), ids);
    for (size_t i = 0, next = 1; i < ids.count; i++) {
        size_t place = bytes_equal(ids.items[i], usual) ? 0 : next++;
        types[place] = type_message(arena, ids.items[i], kinds[i], ids);
        if (!types[place])
            return arena_error(arena, err);
    }
    return true;
}

double summary_rate_scale(const struct source *source)
{
    struct time_range range = source->selection.range;
    if (source->type.kind != TYPE_DELTA || range.from_ns >= range.to_ns)
        return 0;
    bool is_time = bytes_equal(source->type.sample_unit, BYTES("nanoseconds"));
    return (is_time ? 1 : (double)NS_PER_SECOND) / (double)(range.to_ns - range.from_ns);
}

bool summary_note(struct arena *arena, Api__Summary *summary, char *text, struct err *err)
{
    char **notes = ARENA_ARRAY(arena, char *, summary->n_notes + 1);
    if (!text || !notes)
        return arena_error(arena, err);
    for (size_t i = 0; i < summary->n_notes; i++)
        notes[i] = summary->notes[i];
    notes[summary->n_notes++] = text;
    summary->notes = notes;
    return true;
}

static bool add_notes(const struct source *source, Api__Summary *summary, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct bytes rival =
        type_name_rival(bytes_of(source->asked->type), source->type_ids, source->selection.type_id);
    char *notes[6];
    size_t count = 0;
    if (rival.size)
        notes[count++] =
            arena_printf(arena, "The type %s is left out. Give its ID to see it.", api_text(rival));
    if (source->range_cut)
        notes[count++] = arena_printf(arena, "The range is cut to the last %s: max_query_lookback.",
                                      DURATION_TEXT(source->call->limits.lookback_ns));
    if (!source->file && source->call->context.stats.sampled)
        notes[count++] = "Sampling dropped some of these profiles as they arrived.";
    if (!source->file && source->type.kind != TYPE_DELTA && source->aggregation == AGGREGATE_SUM)
        notes[count++] = "These profiles repeat one another, so their sum grows with their number.";
    if (source->overlap.service_count)
        notes[count++] = overlap_note(arena, &source->overlap);
    if (source->file && profile_file_note(source->file)[0])
        notes[count++] = profile_file_note(source->file);
    for (size_t i = 0; i < count; i++)
        if (!summary_note(arena, summary, notes[i], err))
            return false;
    return true;
}

bool summary_make(struct source *source, int64_t total, bool empty, Api__Summary **out,
                  struct err *err)
{
    static const Api__Aggregation aggregations[] = {
        [AGGREGATE_SUM] = API__AGGREGATION__AGGREGATION_SUM,
        [AGGREGATE_MEAN] = API__AGGREGATION__AGGREGATION_MEAN,
        [AGGREGATE_PEAK] = API__AGGREGATION__AGGREGATION_PEAK,
        [AGGREGATE_LAST] = API__AGGREGATION__AGGREGATION_LAST,
    };
    struct arena *arena = source->call->arena;
    Api__Summary *summary = *out = api_message(arena, &api__summary__descriptor);
    if (!summary)
        return arena_error(arena, err);
    if (source->selection.type_id.size && !source->type_unknown) {
        summary->type = summary_type(source);
        if (!summary->type)
            return arena_error(arena, err);
    }
    summary->aggregation = aggregations[source->aggregation];
    summary->from_ns = source->selection.range.from_ns;
    summary->to_ns = source->selection.range.to_ns;
    summary->total = total;
    summary->rate = (double)total * summary_rate_scale(source);
    return add_notes(source, summary, err) &&
           (!empty || explain_selection(source, &summary->no_match, err));
}

bool summary_of_tree(struct source *source, const struct tree *tree, Api__Summary **out,
                     struct err *err)
{
    return summary_make(source, tree->nodes->total, tree->node_count == 1 && !tree->nodes->self,
                        out, err);
}

bool summary_of_total(struct source *source, Api__Summary **out, struct err *err)
{
    int64_t total;
    bool empty;
    return source_total(source, &total, &empty, err) &&
           summary_make(source, total, empty, out, err);
}
