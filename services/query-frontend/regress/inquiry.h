/* inquiry.h: the inside of compare.h. Calls that return a bool fail when an arena refuses. */
#pragma once

#include "services/query-frontend/regress/compare.h"

/* A function's self, or all that it calls too, and how it grew. In samples. */
struct suspect {
    uint32_t name;
    bool is_total;
    bool is_class; /* It is measured across classes. */
    bool is_tested;
    bool is_moved; /* Some of its growth was only moved, and has been taken off. */
    struct slot_list slots;
    struct contrast contrast;
    double weight; /* Its part of the false discovery rate. */
    double p_value;
    double q_value;
};

struct inquiry {
    struct arena *scratch;
    struct arena *arena; /* The result's. */
    const struct compare_options *options;
    struct comparison *out;
    struct model model;
    double pod_noise;
    double dispersion;
    double correlation;
    double load; /* Each pod's work in the head, over that in the base. */
    double least_excess;
    double self_doubts; /* The sum that weights are a part of. */

    struct suspect *selves; /* By name. */
    VEC(struct suspect) totals;
    VEC(struct suspect *) guilty;
};

/* Sets its contrast and its p-value, which is 1 for a growth that does not count. */
void inquiry_test(struct inquiry *q, struct suspect *suspect);
void inquiry_judge(const struct inquiry *q, struct suspect *suspect);

bool inquiry_note(struct inquiry *q, const char *format, ...) PRINTF_LIKE(2) MUST_USE;

static inline const char *inquiry_name(const struct inquiry *inquiry, uint32_t name)
{
    return (const char *)inquiry->model.outline->names[name].data;
}

/* Lowers the excess of the selves that gained what others lost. */
bool moves_settle(struct inquiry *q) MUST_USE;

/* Turns the guilty into growths, counting each sample for one of them at most. */
bool blame_assign(struct inquiry *q) MUST_USE;
