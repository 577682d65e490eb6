/* The handler of FindLeaks. docs/leaks.md has the method. */
#include "common/base/sort.h"
#include "common/base/units.h"
#include "common/profile/amount.h"
#include "services/query-frontend/insight/sites.h"
#include "services/query-frontend/regress/trial.h"
#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/summary.h"

#define LIVES_OF_EACH_SERVICE 3
#define LEAST_BYTES ((int64_t)MIB)
#define LEAST_COUNT 10
/* A life that held this much of what another grew to shows where that one will level off. */
#define SAME_LEVEL 0.9
#define MAX_NOTES 4

struct hunt {
    struct api_call *call;
    const Api__FindLeaksRequest *in;
    size_t most_lives;
    VEC(Api__Leak *) leaks;
    size_t examined;
    size_t passed_over;
    size_t too_short;
    size_t collapsed;
};

/* One type of one service. */
struct survey {
    struct hunt *hunt;
    struct source source;
    const Api__Service *service;
    int64_t least;
    struct sites sites;
    struct lives lives;
    struct history histories[LIVES_MOST];
    size_t count;
};

static bool read_all(struct survey *s, struct history *history, struct err *err)
{
    for (size_t i = 0; i < history->life->count; i++)
        if (!history_read(&s->sites, history, i, err))
            return false;
    return true;
}

/* Most lives are cleared by a few instants from each end. */
static bool screen(struct survey *s, struct history *history, bool *grows, struct err *err)
{
    size_t count = history->life->count;
    *grows = true;
    for (size_t each = 1; *grows && each <= count / 4; each++) {
        if (!history_read(&s->sites, history, each - 1, err) ||
            !history_read(&s->sites, history, count - each, err))
            return false;
        *grows = false;
        for (size_t site = 0; !*grows && site < history->held.count; site++)
            *grows = growth_is_possible(history_of_site(history, site), each, s->least);
    }
    if (!*grows)
        return true;
    if (!read_all(s, history, err))
        return false;
    *grows = false;
    for (size_t site = 0; !*grows && site < history->held.count; site++)
        *grows = growth_is_steady(history_of_site(history, site), s->least, &(double){0});
    return true;
}

struct verdict {
    const struct history *worst; /* NULL if the site does not leak. */
    double per_ns;
    uint32_t growing;
};

static double length_ns(struct readings r)
{
    return (double)(r.times_ns[r.count - 1] - r.times_ns[0]);
}

static bool reaches(struct readings r, double level)
{
    for (size_t i = 0; i < r.count; i++)
        if ((double)r.values[i] >= level)
            return true;
    return false;
}

/* A young process filling its cache looks like a leak. Older ones tell that it is none. */
static struct verdict judge(const struct survey *s, size_t site)
{
    struct verdict verdict = {0};
    bool grows[LIVES_MOST];
    double most = 0, highest = 0, growing_ns = 0, level_ns = 0;
    for (size_t i = 0; i < s->count; i++) {
        struct readings r = history_of_site(&s->histories[i], site);
        double per_ns;
        if (!(grows[i] = growth_is_steady(r, s->least, &per_ns)))
            continue;
        verdict.growing++;
        growing_ns += length_ns(r);
        highest = MAX(highest, (double)r.values[r.count - 1]);
        if (per_ns * length_ns(r) > most) {
            most = per_ns * length_ns(r);
            verdict = (struct verdict){&s->histories[i], per_ns, verdict.growing};
        }
    }
    for (size_t i = 0; verdict.worst && i < s->count; i++) {
        struct readings r = history_of_site(&s->histories[i], site);
        level_ns += !grows[i] && reaches(r, SAME_LEVEL * highest) ? length_ns(r) : 0;
    }
    return level_ns < growing_ns ? verdict : (struct verdict){0};
}

/* What follows copies into the hunt's arena. */

static Api__Selection *select_instants(const struct survey *s, const struct life *life,
                                       size_t first, size_t last)
{
    struct arena *arena = s->hunt->call->arena;
    Api__Selection *selection = ARENA_NEW(arena, Api__Selection);
    struct matcher *kept = ARENA_ARRAY(arena, struct matcher, life->source.selector.count);
    if (!selection || !kept)
        return NULL;
    struct selector selector = {kept};
    for (size_t i = 0; i < life->source.selector.count; i++)
        if (!catalog_knows(&life->source.selector.matchers[i]))
            kept[selector.count++] = life->source.selector.matchers[i];
    struct buffer text = {.arena = arena};
    selector_print(&text, selector);
    buffer_byte(&text, '\0');
    *selection = *s->source.asked;
    selection->service = s->service->name;
    selection->type = arena_string(arena, s->source.selection.type_id);
    selection->selector = (char *)text.data;
    selection->from_ns = life->times_ns[first];
    selection->to_ns = life->times_ns[last] + 1;
    return selection->type && !text.failed ? selection : NULL;
}

static bool put_process(struct arena *arena, const struct life *life, Api__Leak *leak)
{
    leak->process = arena_string(arena, life_process(life));
    leak->labels = api_messages(arena, &api__label__descriptor, life->labels.count);
    for (size_t i = 0; leak->labels && i < life->labels.count; i++) {
        const struct label *label = &life->labels.items[i];
        if (bytes_equal(label->name, LABEL_PROCESS))
            continue;
        Api__Label *copy = leak->labels[leak->n_labels++];
        if (!(copy->name = arena_string(arena, label->name)) ||
            !(copy->value = arena_string(arena, label->value)))
            return false;
    }
    return leak->process && leak->labels;
}

static char *describe(struct arena *arena, const Api__Leak *leak)
{
    size_t last = leak->n_values - 1;
    const char *unit = leak->type->unit;
    int64_t seconds = MAX((leak->times_ns[last] - leak->times_ns[0]) / NS_PER_SECOND, 1);
    return arena_printf(arena,
                        "%s in %s grew from %s to %s of %s in %s, by %s an hour, in %u of %u %s.",
                        leak->function, leak->service, AMOUNT_TEXT(leak->values[0], unit),
                        AMOUNT_TEXT(leak->values[last], unit), leak->type->name,
                        DURATION_TEXT(seconds * NS_PER_SECOND), AMOUNT_TEXT(leak->per_hour, unit),
                        leak->growing_lives, leak->lives, leak->lives == 1 ? "life" : "lives");
}

static Api__Leak *make_leak(const struct survey *s, size_t site, struct verdict verdict)
{
    struct arena *arena = s->hunt->call->arena;
    const struct life *life = verdict.worst->life;
    struct readings r = history_of_site(verdict.worst, site);
    struct source typed = s->source;
    typed.call = s->hunt->call;
    Api__Leak *leak = api_message(arena, &api__leak__descriptor);
    int64_t *numbers = ARENA_ARRAY(arena, int64_t, 2 * r.count);
    if (!leak || !numbers || !(leak->type = summary_type(&typed)) ||
        !(leak->function = arena_string(arena, s->sites.sites.items[site])) ||
        !(leak->baseline = select_instants(s, life, 0, r.count / 4 - 1)) ||
        !(leak->head = select_instants(s, life, r.count - r.count / 4, r.count - 1)) ||
        !put_process(arena, life, leak))
        return NULL;
    leak->type->kind = API__KIND__KIND_SNAPSHOT;
    leak->service = s->service->name;
    leak->per_hour = verdict.per_ns * (double)NS_PER_HOUR;
    leak->times_ns = memcpy(numbers, r.times_ns, r.count * sizeof *numbers);
    leak->values = memcpy(numbers + r.count, r.values, r.count * sizeof *numbers);
    leak->n_times_ns = leak->n_values = r.count;
    leak->growing_lives = verdict.growing;
    leak->lives = (uint32_t)s->count;
    return (leak->message = describe(arena, leak)) ? leak : NULL;
}

static bool report(struct survey *s, struct err *err)
{
    struct arena *arena = s->hunt->call->arena, *scratch = s->source.call->arena;
    size_t count = s->sites.sites.count;
    Api__Leak **by_life = ARENA_ARRAY(scratch, Api__Leak *, s->count * count);
    bool is_worst[LIVES_MOST] = {0};
    if (!by_life)
        return arena_error(scratch, err);
    for (size_t site = 0; site < count; site++) {
        struct verdict verdict = judge(s, site);
        if (!verdict.worst)
            continue;
        size_t life = (size_t)(verdict.worst - s->histories);
        Api__Leak *leak = by_life[life * count + site] = make_leak(s, site, verdict);
        if (!leak || !VEC_PUSH(arena, &s->hunt->leaks, leak))
            return arena_error(arena, err);
        is_worst[life] = true;
    }
    for (size_t life = 0; life < s->count; life++)
        if (is_worst[life] && !history_paths(&s->sites, &s->histories[life], arena,
                                             by_life + life * count, count, err))
            return false;
    return true;
}

static bool examine(struct survey *s, struct err *err)
{
    struct hunt *hunt = s->hunt;
    if (!lives_find(&s->source, s->service, hunt->most_lives, &s->lives, err))
        return false;
    for (; s->count < s->lives.count; s->count++)
        s->histories[s->count].life = &s->lives.items[s->count];
    hunt->examined += s->count;
    hunt->passed_over += s->lives.passed_over;
    hunt->too_short += s->lives.too_short;
    hunt->collapsed +=
        bytes_equal(s->source.type.sample_unit, BYTES("bytes")) ? s->lives.collapsed : 0;

    bool grows = false;
    for (size_t i = 0; !grows && i < s->count; i++)
        if (!screen(s, &s->histories[i], &grows, err))
            return false;
    for (size_t i = 0; grows && i < s->count; i++)
        if (!read_all(s, &s->histories[i], err))
            return false;
    return !grows || report(s, err);
}

static bool survey(struct hunt *hunt, const struct source *whole, const Api__Service *service,
                   struct bytes type_name, struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, hunt->call);
    struct survey s = {hunt, *whole, service, .sites = {&inner.call, {&inner.scratch}}};
    struct selector named = {0}, selector;
    struct text_list types;
    s.source.call = &inner.call;
    if (!api_text_list(&inner.scratch, service->types, service->n_types, &types))
        return arena_error(&inner.scratch, err);
    if (!source_choose_type(&s.source, type_name, types, err) ||
        !selector_add(&inner.scratch, &named, LABEL_SERVICE, MATCH_EQUAL, bytes_of(service->name),
                      err) ||
        !selector_and(&inner.scratch, named, whole->selector, &selector, err) ||
        !source_select(&s.source, selector, err))
        return false;
    bool is_bytes = bytes_equal(s.source.type.sample_unit, BYTES("bytes"));
    s.least = hunt->in->min_growth ? hunt->in->min_growth : is_bytes ? LEAST_BYTES : LEAST_COUNT;
    return s.source.type_unknown || examine(&s, err);
}

static bool is_of_bytes(const Api__Leak *leak)
{
    return strcmp(leak->type->unit, "bytes") == 0;
}

static int compare_leaks(const void *left, const void *right)
{
    const Api__Leak *a = *(Api__Leak *const *)left, *b = *(Api__Leak *const *)right;
    int order = COMPARE(is_of_bytes(b), is_of_bytes(a));
    order = order ? order : COMPARE(b->per_hour, a->per_hour);
    order = order ? order : strcmp(a->service, b->service);
    return order ? order : strcmp(a->function, b->function);
}

static void rank(struct hunt *hunt, Api__FindLeaksResponse *out)
{
    size_t limit = api_limit(hunt->in->limit, API_DEFAULT_ROWS, SIZE_MAX), seen[2] = {0};
    SORT(hunt->leaks.items, hunt->leaks.count, compare_leaks);
    out->leaks = hunt->leaks.items;
    out->leak_count = (uint32_t)hunt->leaks.count;
    out->lives = (uint32_t)hunt->examined;
    VEC_EACH(leak, &hunt->leaks)
        if (seen[is_of_bytes(*leak)]++ < limit)
            out->leaks[out->n_leaks++] = *leak;
}

static bool add_notes(const struct hunt *hunt, const struct source *source, size_t services,
                      Api__FindLeaksResponse *out, struct err *err)
{
    struct arena *arena = hunt->call->arena;
    char **notes = out->notes = ARENA_ARRAY(arena, char *, MAX_NOTES);
    Api__NoMatch *why = NULL;
    if (!notes)
        return arena_error(arena, err);
    if (!services && !explain_selection(source, &why, err))
        return false;
    if (!hunt->examined && !hunt->too_short)
        notes[out->n_notes++] =
            why ? why->message
                : arena_printf(arena, "Nothing in this selection has profiles of %s.",
                               source->asked->type[0] ? "that type" : "live heap or goroutines");
    if (hunt->too_short)
        notes[out->n_notes++] =
            arena_printf(arena, "Lives that are too short to judge, with under %d profiles: %zu.",
                         GROWTH_LEAST_READINGS, hunt->too_short);
    if (hunt->passed_over)
        notes[out->n_notes++] = arena_printf(arena,
                                             "Of %zu lives or more, %zu were examined: the "
                                             "longest, newest and least steady. Select a "
                                             "%s to see others.",
                                             hunt->examined + hunt->passed_over, hunt->examined,
                                             services > 1 ? "service" : "pod");
    if (hunt->collapsed)
        notes[out->n_notes++] = arena_printf(
            arena,
            "Processes without a session ID or PID whose heap fell by half at once: %zu. That is "
            "taken for a sawtooth. If it was a restart, choose a range without it.",
            hunt->collapsed);
    for (size_t i = 0; i < out->n_notes; i++)
        if (!notes[i])
            return arena_error(arena, err);
    return true;
}

bool api_find_leaks(struct api_call *call, const Api__FindLeaksRequest *in,
                    Api__FindLeaksResponse *out, struct err *err)
{
    Api__Selection asked = in->selection ? *in->selection : (Api__Selection)API__SELECTION__INIT;
    if (in->min_growth < 0)
        return err_set(err, ERR_INVALID, "min_growth is negative");
    if (asked.aggregation)
        return err_set(err, ERR_INVALID, "leaks are found in single profiles; give no aggregation");
    if (!asked.from_ns && !asked.to_ns)
        asked.from_ns =
            call->now_ns -
            (call->limits.length_ns ? MIN(call->limits.length_ns, NS_PER_DAY) : NS_PER_DAY);
    struct source source;
    struct catalog services;
    if (!source_open(call, &asked, &source, err) ||
        !source_check_stored(&source, "a search for leaks", err) ||
        !catalog_load(call, source.selection.range, source.selector, &services, err))
        return false;
    struct hunt hunt = {call, in, services.count > 1 ? LIVES_OF_EACH_SERVICE : LIVES_MOST};
    for (size_t i = 0; i < services.count; i++) {
        const Api__Service *service = services.services[i];
        if (asked.type[0] ? !survey(&hunt, &source, service, bytes_of(asked.type), err)
                          : !survey(&hunt, &source, service, BYTES("heap"), err) ||
                                !survey(&hunt, &source, service, BYTES("goroutines"), err))
            return false;
    }
    rank(&hunt, out);
    return add_notes(&hunt, &source, services.count, out, err);
}
