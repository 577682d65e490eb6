#include <inttypes.h>

#include "common/base/sort.h"
#include "common/block/dataset.h"
#include "services/query-frontend/engine/instants.h"

static Backend__Events wire_events(enum event_kind kind)
{
    if (kind == EVENTS_NONE)
        return BACKEND__EVENTS__EVENTS_NONE;
    return kind == EVENTS_SPANS ? BACKEND__EVENTS__EVENTS_SPANS : BACKEND__EVENTS__EVENTS_PROFILES;
}

static bool set_grid(struct ask *ask, const struct series_options *options, struct err *err)
{
    if (options->step_ns < 0)
        return err_set(err, ERR_INVALID, "the step is negative");
    ask->query.origin = options->origin_ns;
    ask->query.step = options->step_ns;
    struct grid grid = ask_grid(ask);
    int64_t most = ask->engine->config.max_points;
    most = most > 0 ? MIN(most, INT32_MAX) : INT32_MAX;
    return grid_step_count(&grid) <= (uint64_t)most ||
           err_set(err, ERR_LIMIT,
                   "the step makes %" PRIu64 " points, and the limit is %" PRId64
                   "; use a longer step, or raise --max-query-points",
                   grid_step_count(&grid), most);
}

static bool set_options(struct ask *ask, const struct series_options *options, struct err *err)
{
    enum aggregation aggregation = options->aggregation;
    if (options->sample_times && (aggregation != AGGREGATE_SUM || options->exemplars))
        return err_set(err, ERR_INVALID, "a timeline of samples has only sums, and no exemplars");
    if (options->exemplars && aggregation != AGGREGATE_SUM && aggregation != AGGREGATE_AVERAGE)
        return err_set(err, ERR_INVALID, "a mean, a peak or a last value has no exemplars");
    ask->query.function = to_wire(options->function);
    ask->query.events = wire_events(options->exemplars);
    ask->query.apart = options->apart && aggregation == AGGREGATE_MEAN;
    ask->query.sample_times = options->sample_times;
    if (options->sample_times && ask->rows.from_ns < ask->rows.to_ns)
        ask->rows = time_range_widen(ask->rows, LONGEST_RECORDING_NS);
    if (aggregation == AGGREGATE_AVERAGE)
        ask->query.aggregation = BACKEND__AGGREGATION__AGGREGATION_AVERAGE;
    if (aggregation == AGGREGATE_MEAN)
        ask_for_mean(ask);
    return set_grid(ask, options, err) && ask_group_by(ask, options->group_by, err);
}

static struct labels *copy_label_sets(struct arena *arena, const struct label_sets *table)
{
    struct labels *sets = ARENA_ARRAY(arena, struct labels, table->sets.count);
    for (size_t i = 0; sets && i < table->sets.count; i++)
        if (!labels_for_result(arena, table->sets.items[i], &sets[i]))
            return NULL;
    return sets;
}

/* By step, then by labels: the order in which a mean is rounded. */
static int compare_cells(const void *left, const void *right, void *sets)
{
    const struct cell *a = left, *b = right;
    const struct labels *labels = sets;
    return a->step != b->step ? COMPARE(a->step, b->step)
                              : labels_compare(labels[a->group], labels[b->group]);
}

/* Leaves in each cell what its point will show. Unless they are apart, the groups of a step add
 * up to its rounded mean. */
static bool narrow_cells(struct answer *answer, const struct grid *grid, struct err *err)
{
    struct cell_table *table = &answer->cells;
    struct cell *cells = table->cells.items;
    if (table->cells.count)
        qsort_r(cells, table->cells.count, sizeof *cells, compare_cells,
                table->label_sets.sets.items);
    struct narrowing values = {0}, selves = {0};
    VEC_EACH(coverage, &table->covered)
        coverage_tidy(coverage);
    for (size_t i = 0; i < table->cells.count; i++) {
        bool is_apart = cells[i].group < table->covered.count;
        if (i == 0 || cells[i].step != cells[i - 1].step || is_apart)
            values = selves = (struct narrowing){
                coverage_ms(is_apart ? &table->covered.items[cells[i].group] : &answer->covered,
                            grid_step_range(grid, cells[i].step))};
        int64_t value, self;
        if (!tally_narrow(&values, cells[i].value, &value, err) ||
            !tally_narrow(&selves, cells[i].self, &self, err))
            return false;
        cells[i].value = value;
        cells[i].self = self;
    }
    return true;
}

static int compare_series(const void *left, const void *right)
{
    const struct time_series *a = left, *b = right;
    return a->sum != b->sum ? COMPARE(b->sum, a->sum) : labels_compare(a->labels, b->labels);
}

static bool add_point(struct arena *arena, const struct cell_table *table, const struct grid *grid,
                      const struct cell *cell, struct time_series *series)
{
    struct event *exemplar = cell->exemplar ? ARENA_NEW(arena, struct event) : NULL;
    if (exemplar)
        *exemplar = table->events.items[cell->exemplar - 1];
    series->points[series->point_count++] =
        (struct point){grid_step_time(grid, cell->step), (int64_t)cell->value, (int64_t)cell->self,
                       cell->count, exemplar};
    series->sum += cell->value;
    return exemplar || !cell->exemplar;
}

static bool make_series(struct arena *arena, const struct cell_table *table,
                        const struct grid *grid, struct series_result *out)
{
    size_t set_count = table->label_sets.sets.count;
    struct labels *sets = copy_label_sets(arena, &table->label_sets);
    struct time_series *series = ARENA_ARRAY(arena, struct time_series, set_count);
    struct point *points = ARENA_ARRAY(arena, struct point, table->cells.count);
    if (!sets || !series || !points)
        return false;
    VEC_EACH(cell, &table->cells)
        series[cell->group].point_count++;
    for (size_t i = 0; i < set_count; i++) {
        size_t room = series[i].point_count;
        series[i] = (struct time_series){sets[i], points};
        points += room;
    }
    VEC_EACH(cell, &table->cells)
        if ((cell->value || cell->self) &&
            !add_point(arena, table, grid, cell, &series[cell->group]))
            return false;

    *out = (struct series_result){series, 0, sets};
    for (size_t i = 0; i < set_count; i++)
        if (series[i].point_count)
            series[out->count++] = series[i];
    SORT(series, out->count, compare_series);
    return true;
}

static bool run_series(struct ask *ask, enum aggregation aggregation, struct answer *answer,
                       struct err *err)
{
    struct instants instants;
    if (aggregation != AGGREGATE_PEAK && aggregation != AGGREGATE_LAST)
        return ask_run(ask, answer, err);
    if (!cell_table_init(&answer->cells, &answer->arena))
        return arena_error(&answer->arena, err);
    return instants_find(ask, aggregation == AGGREGATE_PEAK, &answer->cells, &instants, err);
}

static bool series_together(struct engine *engine, struct engine_context *context,
                            const struct selection *selection, const struct series_options *options,
                            struct series_result *out, struct err *err)
{
    SCOPED_ASK struct ask ask;
    SCOPED_ANSWER struct answer answer = {arena_child(context->arena)};
    if (!ask_begin(&ask, engine, context, BACKEND__KIND__KIND_SERIES, selection, err) ||
        !set_options(&ask, options, err) || !run_series(&ask, options->aggregation, &answer, err))
        return false;
    struct grid grid = ask_grid(&ask);
    if (!narrow_cells(&answer, &grid, err))
        return false;
    if (!make_series(context->arena, &answer.cells, &grid, out))
        return arena_error(context->arena, err);
    out->covered_ms = coverage_ms(&answer.covered, grid.range);
    return true;
}

/* The selection's selectors, and one more for a group. */
static bool select_group(struct arena *arena, struct text_list names, struct labels group,
                         struct text_list *selectors, struct err *err)
{
    struct selector selector = {0};
    for (size_t i = 0; i < names.count; i++)
        if (!selector_add(arena, &selector, names.items[i], MATCH_EQUAL,
                          labels_get(group, names.items[i]), err))
            return false;
    struct bytes *texts = ARENA_ARRAY(arena, struct bytes, selectors->count + 1);
    if (!texts)
        return arena_error(arena, err);
    for (size_t i = 0; i < selectors->count; i++)
        texts[i] = selectors->items[i];
    *selectors = (struct text_list){texts, selectors->count + 1};
    struct buffer text = {.arena = arena};
    selector_print(&text, selector);
    return buffer_finish(&text, &texts[selectors->count - 1], err);
}

static bool series_apart(struct engine *engine, struct engine_context *context,
                         const struct selection *selection, const struct series_options *options,
                         struct series_result *out, struct err *err)
{
    struct selection near = *selection;
    near.range = time_range_widen(near.range, SNAPSHOT_MAX_WEIGHT_NS);
    struct label_set_list groups;
    if (!engine_label_sets(engine, context, &near, options->group_by, &groups, err))
        return false;
    if (groups.count < 2)
        return series_together(engine, context, selection, options, out, err);
    *out = (struct series_result){ARENA_ARRAY(context->arena, struct time_series, groups.count)};
    if (!out->series)
        return arena_error(context->arena, err);

    struct series_options whole = *options;
    whole.group_by.count = 0;
    for (size_t i = 0; i < groups.count; i++) {
        struct selection alone = *selection;
        struct series_result one;
        if (!select_group(context->arena, options->group_by, groups.items[i], &alone.selectors,
                          err) ||
            !series_together(engine, context, &alone, &whole, &one, err))
            return false;
        if (one.count) {
            out->series[out->count] = one.series[0];
            out->series[out->count++].labels = groups.items[i];
        }
    }
    SORT(out->series, out->count, compare_series);
    return true;
}

bool engine_series(struct engine *engine, struct engine_context *context,
                   const struct selection *selection, const struct series_options *options,
                   struct series_result *out, struct err *err)
{
    bool at_instants =
        options->aggregation == AGGREGATE_PEAK || options->aggregation == AGGREGATE_LAST;
    if (!options->apart || !options->group_by.count || !at_instants)
        return series_together(engine, context, selection, options, out, err);
    /* One timeout for all the queries. */
    int64_t own_deadline_ns = context->deadline_ns;
    context->deadline_ns = engine_deadline(engine, context);
    bool ok = series_apart(engine, context, selection, options, out, err);
    context->deadline_ns = own_deadline_ns;
    return ok;
}

static int compare_events(const void *left, const void *right, void *sets)
{
    const struct event *a = left, *b = right;
    const struct labels *labels = sets;
    int order = profile_id_compare(&a->profile, &b->profile);
    if (order == 0)
        order = memcmp(&a->span, &b->span, sizeof a->span);
    return order ? order : labels_compare(labels[a->group], labels[b->group]);
}

bool engine_events(struct engine *engine, struct engine_context *context,
                   const struct selection *selection, enum event_kind kind,
                   struct text_list group_by, struct event_result *out, struct err *err)
{
    SCOPED_ASK struct ask ask;
    SCOPED_ANSWER struct answer answer = {arena_child(context->arena)};
    if (!ask_begin(&ask, engine, context, BACKEND__KIND__KIND_EVENTS, selection, err))
        return false;
    ask.query.events = wire_events(kind);
    if (!ask_group_by(&ask, group_by, err) || !ask_run(&ask, &answer, err))
        return false;

    const struct cell_table *table = &answer.cells;
    struct labels *sets = copy_label_sets(context->arena, &table->label_sets);
    struct event *events = ARENA_ARRAY(context->arena, struct event, table->events.count);
    if (!sets || !events)
        return arena_error(context->arena, err);
    if (table->events.count)
        memcpy(events, table->events.items, table->events.count * sizeof *events);
    qsort_r(events, table->events.count, sizeof *events, compare_events, sets);
    *out = (struct event_result){events, table->events.count, sets, table->label_sets.sets.count};
    return true;
}
