/* model.h: two panels as a table of samples, and what each cost in it should be measured against.
 *
 * More traffic scales every stack alike, and a shift in its mix scales whole handlers. So the
 * outline is cut into classes, one for each handler, and a cost is compared with the rest of its
 * class, as far as that is steady: unchanged between the sides but for the class's scale. */
#pragma once

#include "common/profile/outline.h"
#include "common/profile/panel.h"
#include "services/query-frontend/regress/contrast.h"

#define MODEL_MAX_CLASSES 64

/* Class 0 is the root's, and has whatever no other has. */
struct traffic_class {
    uint32_t node;
    bool
        is_handler; /* A known dispatcher calls it. Otherwise its place in the tree is the guess. */
    double scale;   /* From the base to the head. */
    double whole[SIDES];
    double steady[SIDES];
    double *steady_cells;
};

struct slot_list {
    uint32_t *items;
    uint32_t count;
};

struct model {
    const struct outline *outline;
    double quantum; /* The value of one sample. */

    struct {
        uint32_t pods;
        uint32_t windows;
        uint32_t first_cell;
        uint32_t filled_cells;
        double total;
        double seconds; /* That its profiles cover, over all pods. */
        double pod_seconds[PANEL_MAX_PODS];
    } sides[SIDES];
    uint32_t cell_count;
    float *cells;            /* Slot by slot. */
    double (*selves)[SIDES]; /* By slot, over all cells. */
    double (*totals)[SIDES];
    struct slot_list *slots_of_name;

    double usual_scale; /* That of most costs. */
    struct traffic_class classes[MODEL_MAX_CLASSES];
    uint32_t class_count;
    uint8_t *class_of;
    bool *is_steady;
    double *all_steady_cells;

    double *cost; /* What model_gather() gives, by cell. */
    double *reference;
    double *own_cells;
};

/* Both panels count `outline`, which outlives the model; they need not. `unit` is the profile
 * type's. Everything starts in one class, and steady. False when the arena refuses. */
bool model_init(struct model *model, struct arena *arena, const struct outline *outline,
                const struct panel panels[SIDES], const char *unit) MUST_USE;

/* After a change to `class_of` or `is_steady`. */
void model_tally(struct model *model);

/* The head's self less the base's at its class's scale. */
static inline double model_excess(const struct model *model, uint32_t slot)
{
    return model->selves[slot][HEAD] -
           model->selves[slot][BASE] * model->classes[model->class_of[slot]].scale;
}

/* The cost of some slots and their reference, which last until the next call. With `across`, the
 * reference is all that is steady, in any class. Slots that have no reference are left out. */
void model_gather(struct model *model, struct slot_list slots, bool across,
                  struct contrast_side out[SIDES]);
