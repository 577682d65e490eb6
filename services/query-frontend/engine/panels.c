#include "services/query-frontend/engine/panels.h"

#include "services/query-frontend/engine/ask.h"

/* Pod by pod, so that only one is held twice. */
static bool move_out(struct panel *panel, struct arena *arena, struct panel *out)
{
    *out = *panel;
    out->arena = arena;
    size_t size = (size_t)panel->window_count * (panel->slot_count + 1) * sizeof(double);
    for (uint32_t i = 0; i < panel->pod_count; i++) {
        if (!(out->pods[i].cells = arena_alloc(arena, size)))
            return false;
        memcpy(out->pods[i].cells, panel->pods[i].cells, size);
        arena_discard(panel->arena, panel->pods[i].cells, size);
    }
    return true;
}

bool engine_panel(struct engine *engine, struct engine_context *context,
                  const struct selection *selection, const struct panel_options *options,
                  struct panel *out, struct err *err)
{
    SCOPED_ASK struct ask ask;
    SCOPED_ANSWER struct answer answer = {arena_child(context->arena)};
    SCOPED_ARENA struct arena scratch = arena_child(context->arena);
    struct buffer buffer = {.arena = &scratch};
    struct bytes encoded;
    outline_encode(options->outline, &buffer);
    if (!ask_begin(&ask, engine, context, BACKEND__KIND__KIND_PANEL, selection, err) ||
        !ask_group_by(&ask, options->instance_labels, err) ||
        !buffer_finish(&buffer, &encoded, err))
        return false;
    ask.query.outline = to_wire(encoded);
    ask.query.max_pods = options->max_pods;
    ask.query.origin = options->origin_ns;
    ask.query.step = options->window_ns;
    struct grid grid = ask_grid(&ask);
    answer.panel = (struct panel){&answer.arena, options->outline->node_count,
                                  (uint32_t)grid_step_count(&grid), options->max_pods};
    return ask_run(&ask, &answer, err) &&
           (move_out(&answer.panel, context->arena, out) || arena_error(context->arena, err));
}
