#include "services/metastore/succession.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "services/metastore/routine.h"

#define LOOK_NS (250 * NS_PER_MS)
#define STALLED_NS NS_PER_SECOND
#define PATIENCE_NS (2 * NS_PER_SECOND)
#define MAX_PATIENCE_NS (16 * NS_PER_SECOND)

struct succession {
    struct core *core;
    struct routine *routine;
    int64_t fit_ns; /* When it last had no reason to give way. */
    int64_t patience_ns;
    int64_t sequence; /* Of the index, when it last gave way. */
    size_t turn;
};

/* NULL if there is nothing that another replica might do better. */
static const char *handicap(const struct core *core, const struct consensus_view *view)
{
    if (!view->leads)
        return NULL;
    if (view->disk_full)
        return "its disk is full";
    if (view->stalled_ns > STALLED_NS)
        return "a write to its log hangs";
    return core->bucket_reached_term == view->term ? NULL : "it cannot read the bucket";
}

static int64_t succession_step(void *data)
{
    struct succession *self = data;
    struct consensus_view view = consensus_view(self->core->consensus);
    const char *reason = handicap(self->core, &view);
    int64_t now_ns = clock_monotonic_ns();
    if (!reason) {
        self->fit_ns = now_ns;
        return LOOK_NS;
    }
    /* If nothing has been done since, the others are no better off, and elections will not help. */
    int64_t sequence = state_header(self->core->state).sequence;
    if (sequence != self->sequence)
        self->patience_ns = PATIENCE_NS;
    if (now_ns - self->fit_ns < self->patience_ns)
        return LOOK_NS;
    if (consensus_give_way(self->core->consensus, self->turn++))
        log_warn("metastore", "handing the lead to another replica, because %s", reason);
    self->fit_ns = now_ns;
    self->sequence = sequence;
    self->patience_ns = MIN(2 * self->patience_ns, MAX_PATIENCE_NS);
    return LOOK_NS;
}

bool succession_start(struct core *core, struct succession **out, struct err *err)
{
    struct succession *self = *out = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct succession){core, .fit_ns = clock_monotonic_ns(), .patience_ns = PATIENCE_NS};
    return routine_start("succession", succession_step, self, &self->routine, err);
}

void succession_free(struct succession *self)
{
    if (self)
        routine_free(self->routine);
    free(self);
}
