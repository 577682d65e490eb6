/* A rename, an extracted function and an inlined one all move cost between functions, of which
 * one exists on only one side. Those that share a caller, or are that caller, are a family. */
#include <math.h>

#include "services/query-frontend/regress/inquiry.h"

#define ABSENT_SHARE 0.05
#define LOSS_DEVIATIONS 3.0
/* Sizes within this factor are taken for the same cost under another name. */
#define ALIKE 1.25

struct mover {
    struct suspect *suspect;
    uint32_t caller; /* The last on its costliest path that both sides have. */
    bool is_one_sided;
    double left;  /* Of its gain or loss, what is not yet accounted for. */
    double taken; /* The rest. */
    const struct mover *source;
};

struct movers {
    VEC(struct mover) gains;
    VEC(struct mover) losses;
};

static bool is_one_sided(const struct model *m, const double sides[SIDES])
{
    double base = sides[BASE] * m->usual_scale;
    return fmin(base, sides[HEAD]) <= ABSENT_SHARE * fmax(base, sides[HEAD]);
}

static struct mover describe(const struct model *m, struct suspect *s)
{
    const struct outline_node *nodes = m->outline->nodes;
    double sums[SIDES] = {0};
    uint32_t main = s->slots.items[0];
    for (const uint32_t *slot = s->slots.items; slot < s->slots.items + s->slots.count; slot++) {
        sums[BASE] += m->selves[*slot][BASE];
        sums[HEAD] += m->selves[*slot][HEAD];
        main = fabs(model_excess(m, *slot)) > fabs(model_excess(m, main)) ? *slot : main;
    }
    uint32_t above = nodes[main].parent;
    while (above && is_one_sided(m, m->totals[above]))
        above = nodes[above].parent;
    return (struct mover){s, nodes[above].name, is_one_sided(m, sums), fabs(s->contrast.excess)};
}

static bool are_related(const struct mover *gain, const struct mover *loss)
{
    if (gain->is_one_sided)
        return gain->caller == loss->caller || gain->caller == loss->suspect->name;
    return loss->is_one_sided && loss->caller == gain->suspect->name;
}

static void transfer(struct mover *gain, struct mover *loss, double amount)
{
    if (amount > gain->taken)
        gain->source = loss;
    gain->left -= amount;
    gain->taken += amount;
    loss->left -= amount;
}

/* Among `related` ones, or else between functions that each exist on one side only. */
static void pair_by_size(struct movers *movers, bool related)
{
    for (;;) {
        struct mover *best_gain = NULL, *best_loss = NULL;
        double best = log(ALIKE);
        VEC_EACH(gain, &movers->gains)
            VEC_EACH(loss, &movers->losses) {
                bool may_pair =
                    !gain->source && loss->left > 0 &&
                    (related ? are_related(gain, loss) : gain->is_one_sided && loss->is_one_sided);
                if (may_pair && fabs(log(gain->left / loss->left)) < best) {
                    best = fabs(log(gain->left / loss->left));
                    best_gain = gain;
                    best_loss = loss;
                }
            }
        if (!best_gain)
            return;
        transfer(best_gain, best_loss, fmin(best_gain->left, best_loss->left));
    }
}

static void share_out(struct movers *movers, struct mover *loss)
{
    double wanted = 0;
    VEC_EACH(gain, &movers->gains)
        wanted += are_related(gain, loss) ? gain->left : 0;
    double part = wanted > 0 ? fmin(loss->left / wanted, 1) : 0;
    VEC_EACH(gain, &movers->gains)
        if (are_related(gain, loss))
            transfer(gain, loss, gain->left * part);
}

bool moves_settle(struct inquiry *q)
{
    struct movers movers = {0};
    for (struct suspect *s = q->selves + 1; s < q->selves + q->model.outline->name_count; s++) {
        const struct contrast *c = &s->contrast;
        if (!s->is_tested || fabs(c->excess) < fmax(q->least_excess / 4, 1))
            continue;
        struct mover mover = describe(&q->model, s);
        if (c->excess > 0 ? !VEC_PUSH(q->scratch, &movers.gains, mover)
                          : (mover.is_one_sided || c->excess < -LOSS_DEVIATIONS * c->error) &&
                                !VEC_PUSH(q->scratch, &movers.losses, mover))
            return false;
    }
    pair_by_size(&movers, true);
    VEC_EACH(loss, &movers.losses)
        share_out(&movers, loss);
    VEC_EACH(gain, &movers.gains)
        gain->source = gain->taken > gain->left / 4 ? gain->source : NULL;
    pair_by_size(&movers, false);

    VEC_EACH(gain, &movers.gains) {
        if (!gain->source)
            continue;
        struct suspect *s = gain->suspect, *source = gain->source->suspect;
        s->is_moved = true;
        s->contrast.excess = gain->left;
        s->contrast.error = hypot(s->contrast.error, source->contrast.error);
        inquiry_judge(q, s);
        if (gain->taken >= 2 * q->least_excess &&
            !inquiry_note(q, "%.1f%% of the cost only moved, from %.160s to %.160s.",
                          100 * gain->taken / q->model.sides[HEAD].total,
                          inquiry_name(q, source->name), inquiry_name(q, s->name)))
            return false;
    }
    return true;
}
