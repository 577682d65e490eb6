#include "services/query-frontend/regress/classes.h"

#include <math.h>

#include "common/base/sort.h"
#include "services/query-frontend/regress/frames.h"

#define TRUNK_SHARE 0.6
#define LEAST_CLASS_SHARE 0.004
/* What a class must have on each side besides its largest part: a fair share, or else enough
 * samples to be a good reference all the same. */
#define FAIR_REST_SHARE 0.1
#define LEAST_REST_SAMPLES 30.0
#define LEAST_REST_SHARE 0.005
#define AMPLE_REST_SAMPLES 500.0

#define MAX_SCALES 24
/* What a change costs, as half a squared deviation: so one is assumed from 3.5 deviations on. */
#define CHANGE_COST 6.0f
/* Beyond this many samples a slot's vote on the usual scale hardly grows. */
#define FULL_VOTE_SAMPLES 400.0

struct site {
    double own[SIDES]; /* Its total, less that of the classes below it. */
    uint32_t heaviest; /* Of its children, by that. */
    bool is_dispatched;
    bool is_class;
};

static double both(const double sides[SIDES])
{
    return sides[BASE] + sides[HEAD];
}

static struct bytes name_at(const struct model *m, uint32_t node)
{
    return m->outline->names[m->outline->nodes[node].name];
}

/* The inner workings of one library call are a single part. */
static bool has_parts(const struct model *m, const struct site *sites, uint32_t top)
{
    double whole = both(sites[top].own);
    double most = whole - fmin(FAIR_REST_SHARE * whole,
                               fmax(LEAST_REST_SHARE * whole, 2 * AMPLE_REST_SAMPLES));
    bool is_own = !frame_is_standard(name_at(m, top));
    uint32_t fork = top;
    while (sites[fork].heaviest && both(sites[sites[fork].heaviest].own) > most) {
        fork = sites[fork].heaviest;
        if (is_own && frame_is_standard(name_at(m, fork)) && !frame_dispatches(name_at(m, fork)))
            return false;
    }
    const double *child = sites[sites[fork].heaviest].own;
    const double *largest =
        sites[fork].heaviest && both(child) > both(m->selves[fork]) ? child : m->selves[fork];
    return both(largest) <= most && sites[top].own[BASE] - largest[BASE] >= LEAST_REST_SAMPLES &&
           sites[top].own[HEAD] - largest[HEAD] >= LEAST_REST_SAMPLES;
}

static bool may_begin_class(const struct model *m, const struct site *sites, uint32_t node,
                            double least_share)
{
    uint32_t parent = m->outline->nodes[node].parent;
    double whole = both(m->totals[0]);
    return both(sites[node].own) >= least_share * whole &&
           (frame_dispatches(name_at(m, parent)) ||
            (!sites[parent].is_dispatched && both(m->totals[parent]) >= TRUNK_SHARE * whole));
}

/* Returns how many classes there are besides the root's. */
static uint32_t mark_classes(const struct model *m, struct site *sites, double least_share)
{
    const struct outline_node *nodes = m->outline->nodes;
    uint32_t count = 0;
    for (uint32_t i = 0; i < m->outline->node_count; i++)
        sites[i] = (struct site){{m->selves[i][BASE], m->selves[i][HEAD]},
                                 .is_dispatched = i && (sites[nodes[i].parent].is_dispatched ||
                                                        frame_dispatches(name_at(m, i)))};
    for (uint32_t i = m->outline->node_count - 1; i > 0; i--) {
        struct site *parent = &sites[nodes[i].parent];
        if (may_begin_class(m, sites, i, least_share) && has_parts(m, sites, i)) {
            sites[i].is_class = true;
            count++;
            continue;
        }
        parent->own[BASE] += sites[i].own[BASE];
        parent->own[HEAD] += sites[i].own[HEAD];
        if (!parent->heaviest || both(sites[i].own) > both(sites[parent->heaviest].own))
            parent->heaviest = i;
    }
    return count;
}

bool classes_find(struct model *m, struct arena *arena)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct site *sites = ARENA_ARRAY(&scratch, struct site, m->outline->node_count);
    if (!sites)
        return false;
    double least_share = LEAST_CLASS_SHARE;
    while (mark_classes(m, sites, least_share) >= MODEL_MAX_CLASSES)
        least_share *= 1.5;
    for (uint32_t i = 1; i < m->outline->node_count; i++) {
        uint32_t parent = m->outline->nodes[i].parent;
        m->class_of[i] = sites[i].is_class ? (uint8_t)m->class_count : m->class_of[parent];
        if (!sites[i].is_class)
            continue;
        m->classes[m->class_count].node = i;
        m->classes[m->class_count++].is_handler = sites[parent].is_dispatched || !parent;
    }
    model_tally(m);
    return true;
}

struct vote {
    double scale;
    double weight;
    double samples;
    uint32_t slot;
};

static int compare_scales(const void *a, const void *b)
{
    return COMPARE(((const struct vote *)a)->scale, ((const struct vote *)b)->scale);
}

static int compare_samples(const void *a, const void *b)
{
    return COMPARE(((const struct vote *)b)->samples, ((const struct vote *)a)->samples);
}

/* The weighted median, in which `likely` has half a vote to break ties with. */
static double usual_scale(struct vote *votes, size_t count, double likely)
{
    double heaviest = 0, sum = 0;
    for (size_t i = 0; i < count; i++) {
        heaviest = fmax(heaviest, votes[i].weight);
        sum += votes[i].weight;
    }
    votes[count] = (struct vote){likely, heaviest / 2};
    SORT(votes, count + 1, compare_scales);
    size_t at = 0;
    for (double left = (sum + heaviest / 2) / 2; at < count && left > votes[at].weight; at++)
        left -= votes[at].weight;
    return votes[at].scale;
}

static size_t collect_votes(const struct model *m, struct vote *votes)
{
    size_t count = 0;
    for (uint32_t i = 0; i < m->outline->node_count; i++) {
        double base = m->selves[i][BASE], head = m->selves[i][HEAD];
        double samples = base > 0 && head > 0 ? 1 / (1 / base + 1 / head) : 0;
        if (samples >= 2)
            votes[count++] =
                (struct vote){head / base, samples / (samples + FULL_VOTE_SAMPLES), samples, i};
    }
    return count;
}

/* Sankoff's parsimony: each node takes one of its class's candidate scales, and pays for differing
 * from its caller, as each self pays for differing from its node. */
struct parsimony {
    struct model *model;
    const double *noise;
    struct {
        double items[MAX_SCALES];
        uint32_t count;
    } scales[MODEL_MAX_CLASSES];
    float (*costs)[MAX_SCALES];
    uint8_t *choices;
};

static float misfit(const struct parsimony *p, uint32_t slot, double scale)
{
    const double *self = p->model->selves[slot];
    double noise =
        p->noise[p->model->outline->nodes[slot].name] * (self[HEAD] + scale * self[BASE]);
    double off = self[HEAD] - scale * self[BASE];
    return (float)(off * off / (scale * both(self) + noise * noise / 4 + 1) / 2);
}

static void choose_candidates(struct parsimony *p, struct vote *votes, size_t count)
{
    const struct model *m = p->model;
    for (uint32_t i = 0; i < m->class_count; i++) {
        p->scales[i].items[p->scales[i].count++] = m->usual_scale;
        p->scales[i].items[p->scales[i].count++] = m->classes[i].scale;
    }
    SORT(votes, count, compare_samples);
    for (const struct vote *vote = votes; vote < votes + count; vote++) {
        __auto_type scales = &p->scales[m->class_of[vote->slot]];
        bool is_known = scales->count == MAX_SCALES;
        for (uint32_t k = 0; !is_known && k < scales->count; k++)
            is_known = fabs(scales->items[k] / vote->scale - 1) < 0.004;
        if (!is_known)
            scales->items[scales->count++] = vote->scale;
    }
}

static uint8_t cheapest(const float *costs, uint32_t count)
{
    uint8_t best = 0;
    for (uint32_t k = 1; k < count; k++)
        best = costs[k] < costs[best] ? (uint8_t)k : best;
    return best;
}

static void add_costs(struct parsimony *p)
{
    const struct model *m = p->model;
    for (uint32_t i = m->outline->node_count; i-- > 0;) {
        const __auto_type scales = &p->scales[m->class_of[i]];
        float *costs = p->costs[i];
        for (uint32_t k = 0; both(m->selves[i]) > 0 && k < scales->count; k++)
            costs[k] += fminf(misfit(p, i, scales->items[k]), CHANGE_COST);
        if (m->classes[m->class_of[i]].node == i) {
            for (uint32_t k = 0; k < scales->count; k++) {
                double distance = fabs(log(scales->items[k] / m->usual_scale));
                costs[k] += CHANGE_COST * (float)(0.9 * distance / (distance + 0.1));
            }
            continue;
        }
        float changed = costs[cheapest(costs, scales->count)] + CHANGE_COST;
        for (uint32_t k = 0; k < scales->count; k++)
            p->costs[m->outline->nodes[i].parent][k] += fminf(costs[k], changed);
    }
}

static void mark_steady(struct parsimony *p)
{
    struct model *m = p->model;
    for (uint32_t i = 0; i < m->outline->node_count; i++) {
        const __auto_type scales = &p->scales[m->class_of[i]];
        uint32_t top = m->classes[m->class_of[i]].node;
        uint8_t best = cheapest(p->costs[i], scales->count);
        uint8_t above = i == top ? best : p->choices[m->outline->nodes[i].parent];
        p->choices[i] = p->costs[i][above] <= p->costs[i][best] + CHANGE_COST ? above : best;
        m->is_steady[i] = p->choices[i] == p->choices[top] &&
                          misfit(p, i, scales->items[p->choices[i]]) <= CHANGE_COST;
    }
}

bool classes_find_steady(struct model *m, struct arena *arena, const double *noise,
                         double likely_scale)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint32_t count = m->outline->node_count;
    struct parsimony p = {m, noise, .costs = arena_array(&scratch, count, sizeof *p.costs),
                          ARENA_ARRAY(&scratch, uint8_t, count)};
    struct vote *votes = ARENA_ARRAY(&scratch, struct vote, count + 1);
    if (!p.costs || !p.choices || !votes)
        return false;
    size_t vote_count = collect_votes(m, votes);
    if (vote_count)
        m->usual_scale = usual_scale(votes, vote_count, likely_scale);
    choose_candidates(&p, votes, collect_votes(m, votes));
    add_costs(&p);
    mark_steady(&p);
    model_tally(m);
    return true;
}
