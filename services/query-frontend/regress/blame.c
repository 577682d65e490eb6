/* One slower function makes its callers grow, and one that calls more makes its callees grow. Of
 * all that grew, the cause is the one whose slots fit a single factor best. Its slots are then
 * taken, and the rest must stand without them. */
#include <math.h>

#include "services/query-frontend/regress/frames.h"
#include "services/query-frontend/regress/inquiry.h"
#include "services/query-frontend/regress/student.h"

/* A caller must fit this much better than a function's self, to be named in its place. */
#define SELF_ADVANTAGE 1.12
#define MOST 0.8

struct court {
    struct inquiry *inquiry;
    const struct model *model;
    bool *is_taken;
    struct amounts {
        double expected;
        double actual;
    } * by_name;
};

static void add_amounts(const struct model *m, uint32_t slot, struct amounts *sum)
{
    sum->actual += m->selves[slot][HEAD];
    sum->expected += m->selves[slot][HEAD] - model_excess(m, slot);
}

/* How much better two Poisson counts are explained by two means than by one. */
static double deviance(struct amounts a)
{
    double mean = (a.expected + a.actual) / 2;
    if (a.actual <= a.expected)
        return 0;
    return a.actual * log(a.actual / mean) +
           (a.expected > 0 ? a.expected * log(a.expected / mean) : 0);
}

static struct amounts amounts_of(const struct court *c, struct slot_list slots)
{
    struct amounts sum = {0};
    for (uint32_t i = 0; i < slots.count; i++)
        add_amounts(c->model, slots.items[i], &sum);
    return sum;
}

static struct amounts amounts_below(const struct court *c, uint32_t node)
{
    struct amounts sum = {0};
    for (uint32_t slot = node; slot < c->model->outline->nodes[node].end; slot++)
        if (!c->is_taken[slot])
            add_amounts(c->model, slot, &sum);
    return sum;
}

static double excess_of(struct amounts amounts)
{
    return amounts.actual - amounts.expected;
}

static uint32_t main_node(const struct court *c, const struct suspect *s)
{
    uint32_t best = s->slots.items[0];
    double most = -INFINITY;
    for (const uint32_t *slot = s->slots.items; slot < s->slots.items + s->slots.count; slot++) {
        if (c->model->outline->nodes[*slot].name != s->name)
            continue;
        double excess =
            s->is_total ? excess_of(amounts_below(c, *slot)) : model_excess(c->model, *slot);
        if (excess > most) {
            most = excess;
            best = *slot;
        }
    }
    return best;
}

/* Of two with the same slots, the one with fewer is the callee. */
static double fit_of(const struct court *c, const struct suspect *s)
{
    struct amounts amounts = amounts_of(c, s->slots);
    amounts.expected = s->is_moved ? amounts.actual - s->contrast.excess : amounts.expected;
    if (s->is_class)
        return 0;
    return deviance(amounts) * (s->is_total ? 1 : SELF_ADVANTAGE) * (1 - 1e-9 * s->slots.count);
}

/* Whether the functions below it grew alike, and did not just get their cost from elsewhere. */
static bool is_cause_of_callees(struct court *c, const struct suspect *s)
{
    const struct inquiry *q = c->inquiry;
    const struct model *m = c->model;
    memset(c->by_name, 0, m->outline->name_count * sizeof *c->by_name);
    for (const uint32_t *slot = s->slots.items; slot < s->slots.items + s->slots.count; slot++)
        add_amounts(m, *slot, &c->by_name[m->outline->nodes[*slot].name]);
    struct amounts whole = amounts_of(c, s->slots);
    double part = whole.actual / (whole.actual + whole.expected);
    double misfit = 0, signal = 0, supported = 0;
    for (uint32_t name = 0; name < m->outline->name_count; name++) {
        struct amounts a = c->by_name[name];
        double sum = a.actual + a.expected;
        if (!(sum > 0))
            continue;
        double variance =
            q->dispersion * sum / 4 + pow(q->pod_noise * sum, 2) / 8 / m->sides[HEAD].pods;
        misfit += pow(a.actual - part * sum, 2) / variance - 2 * fmin(sum / 10, 1);
        signal += pow((part - 0.5) * sum, 2) / variance;

        const struct suspect *self = &q->selves[name];
        struct amounts all = amounts_of(c, self->slots);
        double overall = self->is_moved ? self->contrast.excess : excess_of(all);
        double slack = self->is_tested ? self->contrast.error : sqrt(all.actual + all.expected);
        supported += fmin(excess_of(a), fmax(overall, 0) + 2 * slack);
    }
    return misfit <= 0.1 * signal && supported >= 0.7 * excess_of(whole);
}

static struct bytes name_at(const struct court *c, uint32_t node)
{
    return c->model->outline->names[c->model->outline->nodes[node].name];
}

/* The node of the service's own code that called into the library, and in *entry what it called.
 * 0 if there is none. */
static uint32_t own_caller(const struct court *c, uint32_t node, uint32_t *entry)
{
    for (*entry = node; node && frame_is_standard(name_at(c, node));
         node = c->model->outline->nodes[node].parent)
        *entry = node;
    return node;
}

/* A standard library is the same in both releases. When a whole call into it grew, and for one
 * caller alone, the change is that caller's. */
static uint32_t leave_library(const struct court *c, const struct suspect *s, uint32_t node)
{
    const struct outline_node *nodes = c->model->outline->nodes;
    uint32_t entry, ignored, caller = own_caller(c, node, &entry);
    bool has_inside = nodes[entry].end > entry + 1 || frame_is_runtime(name_at(c, entry));
    if (caller == node || !caller || !has_inside || nodes[node].is_tip)
        return node;
    struct amounts through = {0}, whole = amounts_of(c, s->slots);
    for (const uint32_t *slot = s->slots.items; slot < s->slots.items + s->slots.count; slot++) {
        uint32_t at = *slot;
        while (at && nodes[at].name != s->name)
            at = nodes[at].parent;
        if (nodes[own_caller(c, at, &ignored)].name == nodes[caller].name)
            add_amounts(c->model, *slot, &through);
    }
    return excess_of(through) >= MOST * excess_of(whole) &&
                   deviance(amounts_below(c, entry)) >= MOST * MOST * deviance(whole)
               ? caller
               : node;
}

static void set_shares(const struct model *m, struct growth *growth)
{
    struct slot_list calls = m->slots_of_name[m->outline->nodes[growth->node].name];
    for (uint32_t i = 0, past = 0; i < calls.count; i++) {
        if (calls.items[i] < past)
            continue;
        past = m->outline->nodes[calls.items[i]].end;
        for (int side = 0; side < SIDES; side++)
            growth->shares[side] += m->totals[calls.items[i]][side] / m->sides[side].total;
    }
}

static bool convict(struct court *c, const struct suspect *s)
{
    const struct model *m = c->model;
    struct comparison *out = c->inquiry->out;
    double excess = s->contrast.excess * m->quantum;
    double margin = student_quantile(0.025, s->contrast.freedom) * s->contrast.error * m->quantum;
    uint32_t node = s->is_class ? m->classes[m->class_of[s->slots.items[0]]].node
                                : leave_library(c, s, main_node(c, s));
    for (uint32_t i = 0; i < s->slots.count; i++)
        c->is_taken[s->slots.items[i]] = true;
    VEC_EACH(known, &out->growths) {
        if (m->outline->nodes[known->node].name != m->outline->nodes[node].name)
            continue;
        margin = hypot(margin, known->excess.high - known->excess.value);
        excess += known->excess.value;
        known->excess = (struct interval){excess, excess - margin, excess + margin};
        return true;
    }
    struct growth growth = {node, .excess = {excess, excess - margin, excess + margin}, s->q_value};
    set_shares(m, &growth);
    return VEC_PUSH(c->inquiry->arena, &out->growths, growth);
}

/* Takes the taken slots off its list. What is left must be significant by itself. */
static bool still_stands(struct court *c, struct suspect *s)
{
    uint32_t before = s->slots.count;
    s->slots.count = 0;
    for (uint32_t i = 0; i < before; i++)
        if (!c->is_taken[s->slots.items[i]])
            s->slots.items[s->slots.count++] = s->slots.items[i];
    if (s->slots.count == before)
        return true;
    if (s->is_moved || !s->slots.count ||
        (!s->is_class && excess_of(amounts_of(c, s->slots)) < c->inquiry->least_excess / 2))
        return false;
    inquiry_test(c->inquiry, s);
    return s->p_value <= s->weight * c->inquiry->options->false_rate;
}

bool blame_assign(struct inquiry *q)
{
    const struct outline *outline = q->model.outline;
    struct court c = {q, &q->model, ARENA_ARRAY(q->scratch, bool, outline->node_count),
                      ARENA_ARRAY(q->scratch, struct amounts, outline->name_count)};
    struct suspect *open = ARENA_ARRAY(q->scratch, struct suspect, q->guilty.count);
    if (!c.is_taken || !c.by_name || !open)
        return false;
    /* Copies, whose lists can shrink. */
    size_t count = q->guilty.count;
    for (size_t i = 0; i < count; i++) {
        open[i] = *q->guilty.items[i];
        if (!(open[i].slots.items = ARENA_ARRAY(q->scratch, uint32_t, open[i].slots.count)))
            return false;
        memcpy(open[i].slots.items, q->guilty.items[i]->slots.items,
               open[i].slots.count * sizeof(uint32_t));
    }
    while (count && q->out->growths.count < COMPARE_MAX_FINDINGS) {
        size_t best = 0, kept = 0;
        double best_fit = -1;
        for (size_t i = 0; i < count; i++) {
            double fit = fit_of(&c, &open[i]);
            best = fit > best_fit ? i : best;
            best_fit = fmax(fit, best_fit);
        }
        struct suspect chosen = open[best];
        open[best] = open[--count];
        if (chosen.is_total && !chosen.is_class && !is_cause_of_callees(&c, &chosen))
            continue;
        if (!convict(&c, &chosen))
            return false;
        for (size_t i = 0; i < count; i++)
            if (still_stands(&c, &open[i]))
                open[kept++] = open[i];
        count = kept;
    }
    return true;
}
