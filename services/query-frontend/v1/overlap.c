#include "services/query-frontend/v1/overlap.h"

#include "common/profile/regex.h"
#include "common/profile/selector.h"

/* Longer lists are split, so that each expression compiles. */
#define EXPRESSION_BYTES 4096

struct totals {
    __int128 own;
    __int128 agent;
};

bool overlap_holds(const struct overlap *overlap, const struct selection *selection)
{
    const struct selection *of = &overlap->of;
    return overlap->known && bytes_equal(of->type_id, selection->type_id) &&
           of->range.from_ns == selection->range.from_ns &&
           of->range.to_ns == selection->range.to_ns &&
           of->selectors.items == selection->selectors.items;
}

/* A service's own profiler knows its runtime, labels and spans better. But it may cover only a few
 * of its replicas, or a little of the range. */
static enum profiler choose(const struct overlap *overlap, struct totals totals)
{
    if (!totals.own || !totals.agent)
        return 0;
    if (overlap->preferred)
        return overlap->preferred;
    return totals.agent > 2 * totals.own ? PROFILER_AGENT : PROFILER_OWN;
}

static bool ban(struct overlap *overlap, const struct intern *services, const struct totals *totals,
                enum profiler chosen, struct selector *selector, struct err *err)
{
    struct buffer names = {.arena = services->arena};
    struct bytes label =
        bytes_of(chosen == PROFILER_OWN ? PROFILER_AGENT_SERVICE : PROFILER_OWN_SERVICE);
    for (uint32_t i = 0; i < services->keys.count; i++) {
        if (choose(overlap, totals[i]) == chosen) {
            if (!overlap->service_count++)
                overlap->first_service = intern_key(services, i);
            overlap->chosen |= chosen;
            buffer_text(&names, names.size ? "|" : "");
            regex_put_literal(&names, intern_key(services, i));
        }
        if (names.failed)
            return arena_error(names.arena, err);
        if (!names.size || (names.size < EXPRESSION_BYTES && i + 1 < services->keys.count))
            continue;
        if (!selector_add(names.arena, selector, label, MATCH_NOT_REGEX, buffer_bytes(&names), err))
            return err_wrap(err, "choosing between the agent's profiles and services' own");
        names.size = 0;
    }
    return true;
}

bool overlap_find(struct api_call *call, const struct selection *selection, struct overlap *overlap,
                  struct err *err)
{
    /* Without the filters on stacks, so that setting one does not change the choice. */
    struct selection whole = *selection;
    whole.focus = whole.ignore = whole.hide = (struct bytes){0};
    whole.call_site = (struct text_list){0};
    const struct bytes names[] = {LABEL_SERVICE, BYTES(PROFILER_LABEL)};
    struct series_result result;
    if (!engine_series(call->frontend->engine, &call->context, &whole,
                       &(struct series_options){.group_by = {names, COUNT_OF(names)}}, &result,
                       err))
        return false;
    struct intern services = {.arena = call->arena};
    struct totals *totals = ARENA_ARRAY(call->arena, struct totals, result.count);
    if (!totals)
        return arena_error(call->arena, err);
    for (const struct time_series *one = result.series; one < result.series + result.count; one++) {
        uint32_t id;
        if (!intern_borrow(&services, labels_get(one->labels, LABEL_SERVICE), &id))
            return arena_error(call->arena, err);
        *(profiler_of(one->labels) == PROFILER_AGENT ? &totals[id].agent : &totals[id].own) +=
            one->sum;
    }

    *overlap = (struct overlap){.preferred = overlap->preferred, .known = true, .of = *selection};
    struct selector selector = {0};
    if (!ban(overlap, &services, totals, PROFILER_OWN, &selector, err) ||
        !ban(overlap, &services, totals, PROFILER_AGENT, &selector, err))
        return false;
    struct buffer printed = {.arena = call->arena};
    selector_print(&printed, selector);
    return buffer_finish(&printed, &overlap->ban, err);
}

bool overlap_apply(struct arena *arena, const struct overlap *overlap, struct selection *selection,
                   struct err *err)
{
    struct text_list before = selection->selectors;
    if (!overlap->service_count)
        return true;
    struct bytes *texts = ARENA_ARRAY(arena, struct bytes, before.count + 1);
    if (!texts)
        return arena_error(arena, err);
    for (size_t i = 0; i < before.count; i++)
        texts[i] = before.items[i];
    texts[before.count] = overlap->ban;
    selection->selectors = (struct text_list){texts, before.count + 1};
    return true;
}

char *overlap_note(struct arena *arena, const struct overlap *overlap)
{
    if (overlap->service_count > 1)
        return arena_printf(arena,
                            "%zu services are profiled by both themselves and the agent, and each "
                            "counts once. Select on " PROFILER_LABEL " to choose.",
                            overlap->service_count);
    bool own = overlap->chosen == PROFILER_OWN;
    return arena_printf(arena,
                        "The service %.*s is profiled by both itself and the agent. These are %s "
                        "profiles; {" PROFILER_LABEL "%s\"" PROFILER_AGENT_VALUE "\"} selects %s.",
                        BYTES_ARG(overlap->first_service), own ? "its own" : "the agent's",
                        own ? "=" : "!=", own ? "the agent's" : "its own");
}
