/* panels.h: the engine's answer for statistics: cost by node, pod and window. See engine.h. */
#pragma once

#include "common/profile/outline.h"
#include "common/profile/panel.h"
#include "services/query-frontend/engine/engine.h"

struct panel_options {
    const struct outline *outline;
    int64_t origin_ns; /* As for a series. The range has at most PANEL_MAX_WINDOWS. */
    int64_t window_ns;
    uint32_t max_pods;
    struct text_list instance_labels;
};

/* It reads every selected row, and adds values up whatever their kind. */
bool engine_panel(struct engine *engine, struct engine_context *context,
                  const struct selection *selection, const struct panel_options *options,
                  struct panel *out, struct err *err) MUST_USE;
