/* Processes are chosen by a coarse series. Only then is each of their profiles listed. */
#include "services/query-frontend/insight/lives.h"

#include "common/base/sort.h"
#include "common/profile/costs.h"
#include "common/profile/grid.h"
#include "services/query-frontend/regress/regress.h"
#include "services/query-frontend/regress/trial.h"

#define STEPS 120
#define PROFILES_AT_ONCE 50000
#define RULES_OF_CHOICE 3

/* A profile is off the beat if it is later than usual by so many times what one in ten is, within
 * these parts of the usual gap. */
#define LATE_JITTERS 3
#define LATE_LEAST 0.03
#define LATE_MOST 0.5
/* A restart leaves less than this of the floor of the last few profiles. */
#define FALL 0.9
#define FLOOR_PROFILES 8
/* After so many usual gaps, any fall will do. */
#define PAUSE_GAPS 2.5
#define COLLAPSE 0.5

/* A process's total. */
struct level {
    int64_t time_ns;
    int64_t value;
};

/* A process, or one of its lives. */
struct run {
    struct labels labels;
    struct level *levels;
    size_t count;
    size_t profiles;
};

typedef VEC(struct run) run_list;

static struct bytes source_in(struct labels labels)
{
    struct bytes name = labels_get(labels, LABEL_PROCESS);
    bytes_split(&name, ':');
    return name;
}

struct bytes life_process(const struct life *life)
{
    return source_in(life->labels);
}

/* Past the first quarter, in which it may warm up. */
static double movement(const struct run *run)
{
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    for (size_t i = run->count / 4; i < run->count; i++) {
        lowest = MIN(lowest, run->levels[i].value);
        highest = MAX(highest, run->levels[i].value);
    }
    return (double)highest - (double)lowest;
}

static double merit(const struct run *run, size_t rule)
{
    return rule == 0   ? (double)run->profiles
           : rule == 1 ? movement(run)
                       : (double)run->levels->time_ns;
}

static void choose(run_list *runs, size_t most, struct lives *out)
{
    size_t count = MIN(runs->count, most);
    for (size_t i = 0; i < count; i++) {
        size_t best = i, rule = i % RULES_OF_CHOICE;
        double highest = merit(&runs->items[i], rule);
        for (size_t k = i + 1; k < runs->count; k++) {
            double own = merit(&runs->items[k], rule);
            best = own > highest ? k : best;
            highest = MAX(highest, own);
        }
        struct run chosen = runs->items[best];
        runs->items[best] = runs->items[i];
        runs->items[i] = chosen;
    }
    out->passed_over += runs->count - count;
    runs->count = count;
}

static bool keep_if_long(struct arena *arena, struct run run, run_list *runs, struct lives *out)
{
    out->too_short += run.profiles < GROWTH_LEAST_READINGS;
    return run.profiles < GROWTH_LEAST_READINGS || VEC_PUSH(arena, runs, run);
}

static bool names_to_group_by(const struct api_call *call, struct text_list *out)
{
    const struct regress *regress = call->frontend->regress;
    const struct text_list lists[] = {
        {&LABEL_PROCESS, 1}, regress->instance_labels, regress->version_labels};
    struct bytes *names =
        ARENA_ARRAY(call->arena, struct bytes, 1 + lists[1].count + lists[2].count);
    *out = (struct text_list){names};
    for (size_t i = 0; names && i < COUNT_OF(lists); i++)
        for (size_t k = 0; k < lists[i].count; k++)
            names[out->count++] = lists[i].items[k];
    return names;
}

struct census {
    struct api_call *call;
    struct selection whole; /* Without filters on stacks, which would hide profiles. */
    struct text_list group_by;
    uint64_t profiles;
    run_list processes;
};

static bool count_processes(struct census *c, struct lives *out, struct err *err)
{
    struct api_call *call = c->call;
    struct time_range range = c->whole.range;
    int64_t steps = MIN(call->frontend->engine_config.max_points, STEPS);
    struct series_options options = {range.from_ns, (range.to_ns - range.from_ns - 1) / steps + 1,
                                     c->group_by, AGGREGATE_AVERAGE};
    struct series_result result;
    call->context.stats.kind = TYPE_DELTA;
    if (!engine_series(call->frontend->engine, &call->context, &c->whole, &options, &result, err))
        return false;
    if (result.count && call->context.stats.kind != TYPE_SNAPSHOT)
        return err_set(err, ERR_INVALID,
                       "leaks are found in snapshots, such as live heap, and %.*s is not one",
                       BYTES_ARG(c->whole.type_id));
    for (const struct time_series *one = result.series; one < result.series + result.count; one++) {
        struct run run = {one->labels, ARENA_ARRAY(call->arena, struct level, one->point_count)};
        for (; run.levels && run.count < one->point_count; run.count++) {
            const struct point *point = &one->points[run.count];
            run.levels[run.count] =
                (struct level){point->time_ns, point->value / (int64_t)MAX(point->count, 1)};
            run.profiles += point->count;
        }
        c->profiles += run.profiles;
        if (!run.levels || !keep_if_long(call->arena, run, &c->processes, out))
            return arena_error(call->arena, err);
    }
    return true;
}

/* Two profiles of one instant are read as one. Any that came since the count are left out. */
static void add_level(struct run *run, const struct event *event)
{
    if (run->count < run->profiles &&
        (!run->count || run->levels[run->count - 1].time_ns < event->profile.time_ns))
        run->levels[run->count++] = (struct level){event->profile.time_ns, event->value};
}

static bool list_part(struct census *c, struct time_range range, struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, c->call);
    struct selection part = c->whole;
    struct event_result result;
    part.range = range;
    if (!engine_events(c->call->frontend->engine, &inner.call.context, &part, EVENTS_PROFILES,
                       c->group_by, &result, err))
        return false;
    struct run **of_group = ARENA_ARRAY(&inner.scratch, struct run *, result.label_set_count);
    if (!of_group)
        return arena_error(&inner.scratch, err);
    for (size_t i = 0; i < result.label_set_count; i++)
        VEC_EACH(run, &c->processes)
            if (labels_compare(run->labels, result.label_sets[i]) == 0)
                of_group[i] = run;
    for (const struct event *event = result.events; event < result.events + result.count; event++)
        if (of_group[event->group])
            add_level(of_group[event->group], event);
    return true;
}

static bool list_profiles(struct census *c, struct err *err)
{
    VEC_EACH(run, &c->processes) {
        run->count = 0;
        if (!(run->levels = ARENA_ARRAY(c->call->arena, struct level, run->profiles)))
            return arena_error(c->call->arena, err);
    }
    struct time_range rest = c->whole.range;
    int64_t length_ns =
        (rest.to_ns - rest.from_ns) / (int64_t)(c->profiles / PROFILES_AT_ONCE + 1) + 1;
    while (c->processes.count && rest.from_ns < rest.to_ns) {
        int64_t end_ns = rest.from_ns + MIN(length_ns, rest.to_ns - rest.from_ns);
        if (!list_part(c, (struct time_range){rest.from_ns, end_ns}, err))
            return false;
        rest.from_ns = end_ns;
    }
    return true;
}

struct beat {
    double usual_ns;
    double late_ns;
};

static int compare_gaps(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static bool find_beat(struct arena *arena, const struct run *run, struct beat *out)
{
    size_t count = run->count ? run->count - 1 : 0;
    int64_t *gaps = ARENA_ARRAY(arena, int64_t, count + 1);
    if (!gaps)
        return false;
    for (size_t i = 0; i < count; i++)
        gaps[i] = run->levels[i + 1].time_ns - run->levels[i].time_ns;
    SORT(gaps, count, compare_gaps);
    int64_t median_ns = gaps[count / 2], long_ns = gaps[count * 9 / 10];
    double usual_ns = (double)median_ns;
    double slack_ns = LATE_JITTERS * (double)(long_ns - median_ns);
    arena_discard(arena, gaps, (count + 1) * sizeof *gaps);
    *out = (struct beat){
        usual_ns, usual_ns + MIN(MAX(slack_ns, LATE_LEAST * usual_ns), LATE_MOST * usual_ns)};
    return true;
}

/* Whether the level after those of `life` is another's first. */
static bool restarts(struct run life, struct beat beat)
{
    const struct level *next = &life.levels[life.count];
    double gap_ns = (double)(next->time_ns - next[-1].time_ns);
    if (gap_ns <= beat.late_ns)
        return false;
    int64_t lowest = INT64_MAX;
    for (size_t i = life.count - MIN(life.count, (size_t)FLOOR_PROFILES); i < life.count; i++)
        lowest = MIN(lowest, life.levels[i].value);
    return gap_ns >= PAUSE_GAPS * beat.usual_ns ? next->value < next[-1].value
                                                : (double)next->value < FALL * (double)lowest;
}

static bool split(struct arena *arena, const struct run *process, run_list *lives,
                  struct lives *out)
{
    struct beat beat;
    bool collapsed = false;
    if (!find_beat(arena, process, &beat))
        return false;
    for (size_t first = 0; first < process->count;) {
        struct run life = {process->labels, process->levels + first, 1};
        for (; first + life.count < process->count && !restarts(life, beat); life.count++)
            collapsed |= (double)life.levels[life.count].value <
                         COLLAPSE * (double)life.levels[life.count - 1].value;
        life.profiles = life.count;
        first += life.count;
        if (!keep_if_long(arena, life, lives, out))
            return false;
    }
    out->collapsed += collapsed && !source_in(process->labels).size;
    return true;
}

static bool prepare(const struct run *run, const struct source *source, struct life *out,
                    struct err *err)
{
    size_t chosen[GROWTH_MOST_READINGS];
    *out = (struct life){run->labels, *source, .count = growth_choose(run->count, chosen)};
    for (size_t i = 0; i < out->count; i++)
        out->times_ns[i] = run->levels[chosen[i]].time_ns;
    struct selector selector = source->selector;
    for (const struct label *label = run->labels.items;
         label < run->labels.items + run->labels.count; label++)
        if (!bytes_equal(label->name, LABEL_PROCESS) &&
            !selector_add(source->call->arena, &selector, label->name, MATCH_EQUAL, label->value,
                          err))
            return false;
    return source_select(&out->source, selector, err);
}

bool lives_find(const struct source *source, const Api__Service *service, size_t most,
                struct lives *out, struct err *err)
{
    struct arena *arena = source->call->arena;
    struct time_range range = time_range_intersect(
        source->selection.range, (struct time_range){service->first_ns, service->last_ns + 1});
    struct census c = {source->call,
                       {source->selection.type_id, source->selection.selectors, range}};
    run_list lives = {0};
    *out = (struct lives){0};
    if (range.from_ns >= range.to_ns)
        return true;
    if (!names_to_group_by(c.call, &c.group_by))
        return arena_error(arena, err);
    if (!count_processes(&c, out, err))
        return false;
    choose(&c.processes, most, out);
    if (!list_profiles(&c, err))
        return false;
    VEC_EACH(process, &c.processes)
        if (!split(arena, process, &lives, out))
            return arena_error(arena, err);
    choose(&lives, most, out);
    VEC_EACH(life, &lives)
        if (!prepare(life, source, &out->items[out->count++], err))
            return false;
    return true;
}

bool life_read(const struct life *life, struct api_call *call, size_t instant, struct tree *tree,
               uint32_t *top, struct err *err)
{
    struct selection selection = life->source.selection;
    selection.range = (struct time_range){life->times_ns[instant], life->times_ns[instant] + 1};
    struct tree_options options = {AGGREGATE_SUM, .root_labels = {&LABEL_PROCESS, 1}};
    if (!engine_tree(call->frontend->engine, &call->context, &selection, &options, tree, err) ||
        !tree_check_magnitude(tree, err))
        return false;
    struct bytes process = labels_get(life->labels, LABEL_PROCESS);
    *top = 0;
    for (uint32_t i = 1; i < tree->node_count; i = tree->nodes[i].end) {
        struct bytes frame = tree->names[tree->nodes[i].name];
        if (bytes_equal(bytes_slice(frame, LABEL_PROCESS.size + 1, frame.size), process))
            *top = i;
    }
    return true;
}
