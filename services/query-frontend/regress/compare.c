#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/sort.h"
#include "services/query-frontend/regress/classes.h"
#include "services/query-frontend/regress/frames.h"
#include "services/query-frontend/regress/inquiry.h"
#include "services/query-frontend/regress/student.h"

/* How a function's part of its handler differs between pods, where the data cannot tell. */
#define USUAL_POD_NOISE 0.03
#define LEAST_POD_NOISE 0.005
/* A new build lays code out anew. */
#define BUILD_NOISE 0.005
/* For each e-fold change in a pod's load. */
#define RUNTIME_LOAD_NOISE 0.5
/* What waking and waiting cost depends on all else that the machine runs. */
#define SCHEDULER_NOISE 0.2
/* A counter and a profile never cover quite the same work. */
#define COUNTER_NOISE 0.01
/* Caches are colder and batches smaller under less load. For each e-fold change in it. */
#define REQUEST_LOAD_NOISE 0.05

#define NOTABLE_SHARE 0.003
#define MAX_NOTABLE 334
#define MAX_NOTES 8
#define LONE_SHARE 0.9
/* No part of a variance is taken to be below zero, so their sum comes out this much too large. */
#define CAUTION 1.3
#define POWER_DEVIATIONS 1.645

static double share_of(const struct inquiry *q, struct slot_list slots)
{
    const struct model *m = &q->model;
    double sum = 0;
    for (uint32_t i = 0; i < slots.count; i++)
        sum += m->selves[slots.items[i]][BASE] + m->selves[slots.items[i]][HEAD];
    return sum / (m->sides[BASE].total + m->sides[HEAD].total);
}

/* Up to a point, the noise of a cost grows with it. */
static double doubt_of(double share)
{
    return pow(fmin(share, 0.1), 2);
}

static double rough_excess(const struct inquiry *q, struct slot_list slots)
{
    double sum = 0;
    for (uint32_t i = 0; i < slots.count; i++)
        sum += model_excess(&q->model, slots.items[i]);
    return sum;
}

bool inquiry_note(struct inquiry *q, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (q->out->notes.count == MAX_NOTES)
        return true;
    struct bytes whole = bytes_of(text);
    char *note = arena_string(q->arena, bytes_slice(whole, 0, bytes_utf8_prefix(whole)));
    return note && VEC_PUSH(q->arena, &q->out->notes, note);
}

static bool holds_classes(const struct model *m, uint32_t index)
{
    return index + 1 < m->class_count &&
           m->classes[index + 1].node < m->outline->nodes[m->classes[index].node].end;
}

/* A timer or a cache's sweep costs each pod the same, and gains share when the load falls. It is
 * no part of a handler. */
static bool is_fixed_cost(const struct inquiry *q, const struct suspect *s)
{
    const struct model *m = &q->model;
    double change = 0, outside = 0, whole = 0;
    for (const uint32_t *slot = s->slots.items; slot < s->slots.items + s->slots.count; slot++) {
        const double *self = m->selves[*slot];
        change += self[HEAD] - self[BASE] * m->sides[HEAD].seconds / m->sides[BASE].seconds;
        outside += s->is_class || !m->class_of[*slot] || holds_classes(m, m->class_of[*slot])
                       ? self[HEAD]
                       : 0;
        whole += self[HEAD];
    }
    return q->load < 0.95 && outside > whole / 2 &&
           fabs(change) < fmax(s->contrast.excess / 5, 3 * sqrt(2 * whole)) &&
           s->contrast.excess > (1 - q->load) * whole / 2;
}

void inquiry_judge(const struct inquiry *q, struct suspect *s)
{
    const struct contrast *c = &s->contrast;
    bool counts = s->is_tested && c->excess >= q->least_excess && !c->faded && !c->gradual &&
                  !is_fixed_cost(q, s);
    s->p_value = counts ? student_tail(c->excess / c->error, c->freedom) : 1;
}

void inquiry_test(struct inquiry *q, struct suspect *s)
{
    struct contrast_side sides[SIDES];
    struct contrast_options options = {q->pod_noise, BUILD_NOISE, 0, q->correlation,
                                       q->options->consecutive};
    struct bytes name = q->model.outline->names[s->name];
    if (frame_is_runtime(name))
        options.whim =
            RUNTIME_LOAD_NOISE * fabs(log(q->load)) + (frame_schedules(name) ? SCHEDULER_NOISE : 0);
    model_gather(&q->model, s->slots, s->is_class, sides);
    s->is_tested = contrast_measure(sides, &options, &s->contrast);
    inquiry_judge(q, s);
}

/* Measures the noise on the larger functions, and then finds what is steady by it. */
static bool calibrate(struct inquiry *q)
{
    struct model *m = &q->model;
    uint32_t name_count = m->outline->name_count, pod_count = 0, cell_count = 0;
    double *noise = ARENA_ARRAY(q->scratch, double, name_count);
    double pods[MAX_NOTABLE], cells[MAX_NOTABLE], correlations[MAX_NOTABLE];
    uint32_t tested = 0;
    if (!noise)
        return false;
    for (struct suspect *s = q->selves + 1; s < q->selves + name_count; s++) {
        if (s->weight < NOTABLE_SHARE)
            continue;
        inquiry_test(q, s);
        const struct contrast *c = &s->contrast;
        if (!s->is_tested)
            continue;
        noise[s->name] = sqrt(fmax(c->error * c->error - 2 * c->expected, 0)) / (c->expected + 1);
        correlations[tested++] = c->correlation;
        /* With fewer samples a pod, sampling would hide the usual noise. */
        if (c->pod_variance >= 0 && c->expected > 2000.0 * m->sides[HEAD].pods)
            pods[pod_count++] = c->pod_variance;
        if (c->dispersion >= 0)
            cells[cell_count++] = c->dispersion;
    }
    if (pod_count >= 3)
        q->pod_noise = fmax(sqrt(median_of(pods, pod_count)), LEAST_POD_NOISE);
    q->correlation = median_of(correlations, tested);
    q->dispersion = fmax(median_of(cells, cell_count), 1);
    double usual = q->pod_noise * sqrt(1.0 / m->sides[BASE].pods + 1.0 / m->sides[HEAD].pods);
    for (uint32_t name = 0; name < name_count; name++)
        noise[name] = fmin(fmax(noise[name], usual), 0.2);

    const struct request_count *requests = q->options->requests;
    double time_scale = m->sides[HEAD].seconds / m->sides[BASE].seconds;
    bool is_counted = requests[BASE].total > 0 && requests[HEAD].total > 0;
    if (!classes_find_steady(m, q->scratch, noise,
                             is_counted ? requests[HEAD].total / requests[BASE].total : time_scale))
        return false;
    q->load = q->options->has_file ? 1 : m->usual_scale / time_scale;
    return true;
}

static void test_selves(struct inquiry *q)
{
    for (struct suspect *s = q->selves + 1; s < q->selves + q->model.outline->name_count; s++) {
        s->is_tested = false;
        s->p_value = 1;
        if (s->weight >= NOTABLE_SHARE || fabs(rough_excess(q, s->slots)) >= q->least_excess / 4)
            inquiry_test(q, s);
    }
}

/* A function that is spread over many small paths can get quicker without any of them showing it,
 * and would then make all others look slower. Returns whether there was one. */
static bool drop_improved(struct inquiry *q)
{
    bool dropped = false;
    for (struct suspect *s = q->selves + 1; s < q->selves + q->model.outline->name_count; s++) {
        if (!s->is_tested || s->slots.count < 4 || s->contrast.excess > -5 * s->contrast.error)
            continue;
        for (uint32_t i = 0; i < s->slots.count; i++) {
            dropped |= q->model.is_steady[s->slots.items[i]];
            q->model.is_steady[s->slots.items[i]] = false;
        }
    }
    if (dropped)
        model_tally(&q->model);
    return dropped;
}

/* The slots below the function's outermost calls, less the calls that hold a class. */
static void list_total(const struct inquiry *q, uint32_t name, const bool *holds_class,
                       struct slot_list *out)
{
    struct slot_list own = q->model.slots_of_name[name];
    out->count = 0;
    for (uint32_t i = 0, past = 0; i < own.count; i++) {
        if (own.items[i] < past || holds_class[own.items[i]])
            continue;
        past = q->model.outline->nodes[own.items[i]].end;
        for (uint32_t slot = own.items[i]; slot < past; slot++)
            out->items[out->count++] = slot;
    }
}

static bool add_total(struct inquiry *q, struct suspect suspect)
{
    uint32_t *kept = ARENA_ARRAY(q->scratch, uint32_t, suspect.slots.count);
    if (!kept)
        return false;
    suspect.slots.items = memcpy(kept, suspect.slots.items, suspect.slots.count * sizeof *kept);
    inquiry_test(q, &suspect);
    return VEC_PUSH(q->scratch, &q->totals, suspect);
}

/* Adds up the doubt of all that could have been tested. */
static bool test_totals(struct inquiry *q, struct slot_list slots, double *doubts)
{
    const struct model *m = &q->model;
    bool *holds_class = ARENA_ARRAY(q->scratch, bool, m->outline->node_count);
    if (!holds_class)
        return false;
    for (uint32_t i = 1; i < m->class_count; i++)
        for (uint32_t node = m->classes[i].node; node; node = m->outline->nodes[node].parent)
            holds_class[node] = true;
    for (uint32_t name = 1; name < m->outline->name_count; name++) {
        list_total(q, name, holds_class, &slots);
        bool calls_others = false;
        for (uint32_t i = 0; !calls_others && i < slots.count; i++)
            calls_others = m->outline->nodes[slots.items[i]].name != name;
        double share = calls_others ? share_of(q, slots) : 0;
        *doubts += doubt_of(share);
        if (calls_others && rough_excess(q, slots) >= q->least_excess / 2 &&
            !add_total(q, (struct suspect){name, true, .slots = slots, .weight = share}))
            return false;
    }
    return true;
}

/* The scale of the other class that grew most, of those that matter. */
static double greatest_other_scale(const struct model *m, const struct traffic_class *except)
{
    double greatest = 0;
    for (const struct traffic_class *c = m->classes; c < m->classes + m->class_count; c++)
        if (c != except && c->steady[BASE] >= 0.05 * m->sides[BASE].total)
            greatest = fmax(greatest, c->scale);
    return greatest > 0 ? greatest : INFINITY;
}

/* The same of the one that grew least. */
static double least_class_scale(const struct model *m)
{
    double least = INFINITY;
    for (const struct traffic_class *c = m->classes; c < m->classes + m->class_count; c++)
        if (c->steady[BASE] >= 0.05 * m->sides[BASE].total)
            least = fmin(least, c->scale);
    return isinf(least) ? m->usual_scale : least;
}

static double request_scale(const struct inquiry *q)
{
    const struct request_count *requests = q->options->requests;
    return requests[BASE].total > 0 ? requests[HEAD].total / requests[BASE].total : 0;
}

/* A class that grew as a whole got more of the traffic, unless the requests say that no other got
 * less, or it is no known handler and grew far too much. */
static bool test_classes(struct inquiry *q, struct slot_list slots)
{
    const struct model *m = &q->model;
    double least = least_class_scale(m), requests = request_scale(q);
    bool mix_held = requests > 0 && least > 0.97 * requests;
    for (uint32_t i = 1; i < m->class_count; i++) {
        const struct traffic_class *c = &m->classes[i];
        double growth = c->scale / least;
        if (growth < 1.15 || c->steady[HEAD] * (1 - 1 / growth) < 0.01 * m->sides[HEAD].total)
            continue;
        slots.count = 0;
        for (uint32_t slot = c->node; slot < m->outline->nodes[c->node].end; slot++)
            if (m->class_of[slot] == i && m->is_steady[slot])
                slots.items[slots.count++] = slot;
        struct suspect s = {m->outline->nodes[c->node].name, true, true, .slots = slots,
                            .weight = share_of(q, slots)};
        if (mix_held || (!c->is_handler && c->scale > 2.5 * greatest_other_scale(m, c))) {
            if (!add_total(q, s))
                return false;
            continue;
        }
        inquiry_test(q, &s);
        if (s.p_value < q->options->false_rate &&
            !inquiry_note(q,
                          "%.160s went from %.1f%% to %.1f%% with all its parts alike, which is "
                          "taken for a shift in traffic.",
                          inquiry_name(q, s.name), 100 * c->whole[BASE] / m->sides[BASE].total,
                          100 * c->whole[HEAD] / m->sides[HEAD].total))
            return false;
    }
    return true;
}

/* A large function needs the most evidence for a given excess, and so gets the most of the rate.
 * The weights of all selves and totals add up to 1 at most. */
static double self_weight(const struct inquiry *q, double share)
{
    return 0.5 * doubt_of(share) / q->self_doubts + 0.1 * share + 0.1 / q->out->function_count;
}

static int compare_evidence(const void *left, const void *right)
{
    const struct suspect *a = *(struct suspect *const *)left, *b = *(struct suspect *const *)right;
    return COMPARE(a->p_value / a->weight, b->p_value / b->weight);
}

static bool consider(struct inquiry *q, struct suspect *s, double weight)
{
    s->weight = weight;
    return s->p_value >= 0.5 || VEC_PUSH(q->scratch, &q->guilty, s);
}

/* Benjamini and Hochberg's procedure, with weights. */
static bool find_guilty(struct inquiry *q, double total_doubts)
{
    for (struct suspect *s = q->selves + 1; s < q->selves + q->model.outline->name_count; s++)
        if (!consider(q, s, self_weight(q, s->weight)))
            return false;
    VEC_EACH(s, &q->totals)
        if (!consider(q, s,
                      0.25 * doubt_of(s->weight) / fmax(total_doubts, doubt_of(1)) +
                          0.05 / q->out->function_count))
            return false;
    SORT(q->guilty.items, q->guilty.count, compare_evidence);
    double least = 1;
    for (size_t rank = q->guilty.count; rank > 0; rank--) {
        struct suspect *s = q->guilty.items[rank - 1];
        s->q_value = least = fmin(least, s->p_value / s->weight / (double)rank);
        if (least <= q->options->false_rate)
            continue;
        q->guilty.count = rank - 1;
        if (!s->is_total)
            q->out->undecided = fmax(q->out->undecided, s->contrast.excess);
    }
    return true;
}

static bool note_oddities(struct inquiry *q)
{
    const struct suspect *worst = NULL;
    double largest = 4 * q->least_excess;
    for (struct suspect *s = q->selves + 1; s < q->selves + q->model.outline->name_count; s++) {
        const struct contrast *c = &s->contrast;
        if (!s->is_tested)
            continue;
        q->out->upper_bound = fmax(q->out->upper_bound, c->excess + POWER_DEVIATIONS * c->error);
        double excess = rough_excess(q, s->slots);
        if (s->p_value >= 0.5 && !s->is_moved && excess > largest &&
            excess > 10 * sqrt(c->expected) && (c->odd_pod || c->odd_window || c->faded)) {
            largest = excess;
            worst = s;
        }
    }
    return !worst ||
           inquiry_note(q, "%.160s cost more %s, which is no regression.",
                        inquiry_name(q, worst->name),
                        worst->contrast.odd_pod ? "in only a few of the pods" : "for only a while");
}

/* If all that is steady is one function, and it cost more in both share and time, it may as well
 * have got slower as the rest quicker. Requests would tell. */
static bool note_lone_reference(struct inquiry *q)
{
    const struct model *m = &q->model;
    double steady = 0, base = m->sides[BASE].total, head = m->sides[HEAD].total;
    for (uint32_t i = 0; i < m->class_count; i++)
        steady += m->classes[i].steady[HEAD];
    for (uint32_t name = 1; !(request_scale(q) > 0) && name < m->outline->name_count; name++) {
        struct slot_list slots = m->slots_of_name[name];
        double own[SIDES] = {0};
        for (const uint32_t *slot = slots.items; slot < slots.items + slots.count; slot++)
            for (int side = 0; m->is_steady[*slot] && side < SIDES; side++)
                own[side] += m->selves[*slot][side];
        double excess = own[HEAD] - own[BASE] * fmax(head / base, m->sides[HEAD].seconds /
                                                                      m->sides[BASE].seconds);
        if (own[HEAD] < LONE_SHARE * steady ||
            excess < fmax(q->least_excess, 5 * sqrt(2 * own[HEAD])))
            continue;
        q->out->undecided = fmax(q->out->undecided, excess);
        return inquiry_note(q,
                            "%.160s went from %.1f%% to %.1f%%. Only counts of requests can tell "
                            "whether it got slower or the rest quicker.",
                            inquiry_name(q, name), 100 * own[BASE] / base, 100 * own[HEAD] / head);
    }
    return true;
}

/* Solves excess = deviations * error(excess), for a function with 1% of the cost. */
static double find_detectable(const struct inquiry *q)
{
    const struct model *m = &q->model;
    double head = m->sides[HEAD].total, cost = 0.01 * head;
    double freedom = fmin(m->sides[BASE].filled_cells + m->sides[HEAD].filled_cells + 30, 80);
    double deviations =
        student_quantile(q->options->false_rate * self_weight(q, 0.01), freedom) + POWER_DEVIATIONS;
    double excess = 0;
    for (int round = 0; round < 30; round++) {
        double variance = q->dispersion * (cost + excess + 2 + cost * head / m->sides[BASE].total) +
                          pow(q->pod_noise * cost, 2) / m->sides[BASE].pods +
                          pow(q->pod_noise * (cost + excess), 2) / m->sides[HEAD].pods;
        excess = fmin(deviations * sqrt(CAUTION * variance), 2 * head);
    }
    return excess < head ? fmax(excess / head, q->options->min_increase) : 0;
}

/* The first and last windows are left out where there are enough, since profiles and the counter
 * begin and end at different moments. */
static void gather_requests(struct inquiry *q, int side, const double *cells, double *cost,
                            double *reference, struct contrast_side *out)
{
    const struct request_count *requests = &q->options->requests[side];
    uint32_t windows = q->model.sides[side].windows, edge = windows >= 6;
    *out = (struct contrast_side){1, requests->windows ? windows : 1, cost, reference};
    reference[0] = requests->windows ? 0 : requests->total;
    for (uint32_t i = 0; i < q->model.sides[side].pods * windows; i++)
        cost[requests->windows ? i % windows : 0] += cells[q->model.sides[side].first_cell + i];
    for (uint32_t w = 0; requests->windows && w < windows; w++) {
        bool counts = w >= edge && w < windows - edge && cost[w] > 0 && requests->windows[w] > 0;
        cost[w] = counts ? cost[w] : 0;
        reference[w] = counts ? requests->windows[w] : 0;
    }
}

/* The change in what the steady slots cost for each request, as a share of the base's. */
static bool change_per_request(struct inquiry *q, struct interval *out, double *p_value)
{
    double rows[SIDES][2][PANEL_MAX_WINDOWS] = {0};
    struct contrast_side sides[SIDES];
    struct contrast c;
    for (int side = 0; side < SIDES; side++)
        gather_requests(q, side, q->model.all_steady_cells, rows[side][0], rows[side][1],
                        &sides[side]);
    double load = request_scale(q) * q->model.sides[BASE].seconds / q->model.sides[HEAD].seconds;
    struct contrast_options options = {
        COUNTER_NOISE, q->options->has_file ? 0 : REQUEST_LOAD_NOISE * fabs(log(load)),
        .consecutive = q->options->consecutive};
    if (!contrast_measure(sides, &options, &c) || !(c.expected - c.excess / 2 > 0))
        return false;
    double base = c.expected - c.excess / 2, margin = student_quantile(0.025, c.freedom) * c.error;
    *out =
        (struct interval){c.excess / base, (c.excess - margin) / base, (c.excess + margin) / base};
    *p_value = c.faded || c.gradual ? 1 : student_tail(c.excess / c.error, c.freedom);
    return true;
}

/* What the side's steady slots would cost if each pod were the median one, over what they do. */
static double median_pod_scale(const struct model *m, int side)
{
    double rates[PANEL_MAX_PODS], whole = 0;
    uint32_t count = 0, windows = m->sides[side].windows;
    for (uint32_t pod = 0; pod < m->sides[side].pods; pod++) {
        double cost = 0;
        for (uint32_t w = 0; w < windows; w++)
            cost += m->all_steady_cells[m->sides[side].first_cell + pod * windows + w];
        whole += cost;
        if (m->sides[side].pod_seconds[pod] > 0)
            rates[count++] = cost / m->sides[side].pod_seconds[pod];
    }
    double median = median_of(rates, count);
    return median > 0 ? median * m->sides[side].seconds / whole : 1;
}

/* A shift in the mix makes some class cheaper for each request, and a sick pod leaves the other
 * pods as they were. A slower release does neither. */
static bool judge_everything(struct inquiry *q, struct interval change, double p_value)
{
    const struct model *m = &q->model;
    double steady = 0;
    for (uint32_t i = 0; i < m->class_count; i++)
        steady += m->classes[i].steady[HEAD];
    double base = steady / (1 + change.value);
    if (p_value >= 0.5 || base * change.value < q->least_excess ||
        least_class_scale(m) / request_scale(q) - 1 < change.value / 2)
        return true;
    bool is_sure = p_value <= q->options->false_rate / 4;
    if ((1 + change.value) * median_pod_scale(m, HEAD) / median_pod_scale(m, BASE) - 1 <
        change.value / 2)
        return !is_sure || inquiry_note(q, "Everything cost more in only a few of the pods, which "
                                           "is no regression.");
    if (!is_sure) {
        /* The counter's own error must not leave every check undecided. */
        q->out->undecided = fmax(q->out->undecided, base * change.low);
        return true;
    }
    base *= m->quantum;
    struct growth everything = {
        0, {1, 1}, {base * change.value, base * change.low, base * change.high}, 4 * p_value};
    return VEC_PUSH(q->arena, &q->out->growths, everything);
}

static bool test_everything(struct inquiry *q)
{
    struct model *m = &q->model;
    struct interval change;
    double p_value;
    if (change_per_request(q, &change, &p_value) && !judge_everything(q, change, p_value))
        return false;
    memset(m->is_steady, true, m->outline->node_count);
    model_tally(m);
    (void)change_per_request(q, &q->out->per_request, &p_value);
    return true;
}

static int compare_growths(const void *left, const void *right)
{
    const struct growth *a = left, *b = right;
    return COMPARE(b->excess.value, a->excess.value);
}

static bool inquire(struct inquiry *q)
{
    struct model *m = &q->model;
    struct comparison *out = q->out;
    struct slot_list room = {ARENA_ARRAY(q->scratch, uint32_t, m->outline->node_count)};
    q->selves = ARENA_ARRAY(q->scratch, struct suspect, m->outline->name_count);
    if (!room.items || !q->selves)
        return false;
    for (uint32_t name = 0; name < m->outline->name_count; name++)
        q->selves[name] = (struct suspect){name, .slots = m->slots_of_name[name],
                                           .weight = share_of(q, m->slots_of_name[name])};
    for (uint32_t name = 1; name < m->outline->name_count; name++)
        q->self_doubts += doubt_of(q->selves[name].weight);
    q->self_doubts = fmax(q->self_doubts, doubt_of(1));
    out->function_count = MAX(m->outline->name_count - 1, 1);
    /* So that it is that share of the head without it. */
    q->least_excess =
        m->sides[HEAD].total * q->options->min_increase / (1 + q->options->min_increase);
    if ((!q->options->fixed_workload && !classes_find(m, q->scratch)) || !calibrate(q))
        return false;
    test_selves(q);
    if (drop_improved(q))
        test_selves(q);
    double total_doubts = 0;
    if (!moves_settle(q) || !test_totals(q, room, &total_doubts) || !test_classes(q, room) ||
        !find_guilty(q, total_doubts) || !note_oddities(q) || !note_lone_reference(q) ||
        !blame_assign(q) || (request_scale(q) > 0 && !test_everything(q)))
        return false;
    SORT(out->growths.items, out->growths.count, compare_growths);
    out->detectable = find_detectable(q);
    out->undecided /= m->sides[HEAD].total;
    out->upper_bound = out->upper_bound > 0 ? out->upper_bound / m->sides[HEAD].total : INFINITY;
    return true;
}

bool compare_panels(struct arena *arena, const struct outline *outline,
                    const struct panel panels[SIDES], const struct compare_options *options,
                    struct comparison *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct inquiry q = {&scratch, arena, options, out, .pod_noise = USUAL_POD_NOISE, .load = 1};
    *out = (struct comparison){0};
    if (!model_init(&q.model, &scratch, outline, panels, options->unit))
        return arena_error(&scratch, err);
    bool has_data = true;
    for (int side = 0; side < SIDES; side++) {
        out->totals[side] = q.model.sides[side].total * q.model.quantum;
        out->filled_cells[side] = q.model.sides[side].filled_cells;
        has_data &= out->totals[side] > 0 && q.model.sides[side].seconds > 0;
    }
    if (!has_data)
        out->upper_bound = INFINITY;
    return !has_data || inquire(&q) || arena_error(scratch.failure ? &scratch : arena, err);
}

double comparison_increase(const struct comparison *comparison, const struct growth *growth,
                           double excess)
{
    double total = comparison->totals[HEAD];
    return excess / fmax(total - growth->excess.value, total / 1000);
}
