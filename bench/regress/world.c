#include "bench/regress/world.h"

#include <math.h>
#include <stdio.h>

/* From fit_noise.py: how a stage's part of its handler varies, over ticks of 30 seconds. Here each
 * function varies that much, half of it together with its stage. The correlation is raised by the
 * bias of a series of 20. */
#define POD_NOISE 0.0076
#define WINDOW_NOISE 0.0386
#define CELL_NOISE 0.0377
#define WINDOW_CORRELATION 0.31
#define TICK_SECONDS 30.0

/* These are chosen, and not fitted. */
#define BUILD_NOISE 0.005
#define NOISE_SPREAD 0.3 /* Some functions are noisier than others. */
#define MIX_JUMP 0.2
#define MIX_DRIFT 0.15
#define MIX_CORRELATION 0.97
#define MIX_BY_POD 0.05
#define POD_SPEED 0.1
#define HELPERS 16
#define LARGEST_CULPRIT 0.1

/* What varies by itself: a handler, a stage or a function. */
struct source {
    double pod, window, cell, correlation, jump;
    double drift;
    double of_side;
    double of_pod[WORLD_MAX_PODS];
    double factors[WORLD_MAX_PODS];
};

struct maker {
    struct world *world;
    uint64_t state;
    double costs[2][WORLD_MAX_NODES];
    uint32_t handler_of[WORLD_MAX_NODES]; /* Nodes. 0 for none. */
    uint32_t stage_of[WORLD_MAX_NODES];
    struct source by_node[WORLD_MAX_NODES];
    struct source by_name[WORLD_MAX_NODES];
    double means[WORLD_MAX_PODS][WORLD_PROFILES][WORLD_MAX_NODES];
    uint32_t sick_name, spike_name, spike_from, spike_to;
};

static double uniform(struct maker *m)
{
    uint64_t z = m->state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return ((double)((z ^ z >> 31) >> 11) + 0.5) / 0x1p53;
}

static uint32_t below(struct maker *m, uint32_t bound)
{
    return (uint32_t)(uniform(m) * bound);
}

static double normal(struct maker *m)
{
    double radius = sqrt(-2 * log(uniform(m)));
    return radius * cos(2 * M_PI * uniform(m));
}

static uint32_t poisson(struct maker *m, double mean)
{
    if (mean > 40)
        return (uint32_t)fmax(mean + sqrt(mean) * normal(m) + 0.5, 0);
    uint32_t count = 0;
    for (double left = uniform(m), chance = exp(-mean); (left -= chance) > 0 && count < 200;)
        chance *= mean / ++count;
    return count;
}

static uint32_t add_name(struct maker *m, const char *prefix)
{
    struct world *w = m->world;
    bool is_whole = prefix[strlen(prefix) - 1] != '_';
    snprintf(w->names[w->name_count], WORLD_NAME_BYTES, is_whole ? "%s" : "%s%u", prefix,
             w->name_count);
    return w->name_count++;
}

static uint32_t add_node(struct maker *m, uint32_t parent, uint32_t name, double cost)
{
    uint32_t node = m->world->node_count++;
    m->world->nodes[node] = (struct world_node){parent, name};
    m->costs[0][node] = cost;
    m->handler_of[node] = m->handler_of[parent];
    m->stage_of[node] = m->stage_of[parent];
    return node;
}

/* Shares `cost` between a stage's own code and up to two levels of callees. */
static void add_stage(struct maker *m, uint32_t handler, double cost)
{
    uint32_t stage = add_node(m, handler, add_name(m, "main.stage_"), cost);
    m->stage_of[stage] = stage;
    uint32_t helper = below(m, HELPERS);
    for (uint32_t node = stage, calls = below(m, 12); calls > 0; calls--) {
        bool is_helper = uniform(m) < 0.35;
        uint32_t name = is_helper ? 1 + helper++ % HELPERS : add_name(m, "main.step_");
        double part = m->costs[0][node] * 0.6 * uniform(m);
        m->costs[0][node] -= part;
        uint32_t callee = add_node(m, node, name, part);
        node = !is_helper && node == stage && uniform(m) < 0.4 ? callee
               : uniform(m) < 0.5                              ? stage
                                                               : node;
    }
}

static void make_tree(struct maker *m)
{
    add_node(m, 0, add_name(m, "root"), 0);
    for (int i = 0; i < HELPERS; i++)
        add_name(m, "example.com/lib.helper_");
    uint32_t collector = add_node(m, 0, add_name(m, "runtime.gcBgMarkWorker"), 0.005);
    m->handler_of[collector] = collector;
    add_node(m, collector, add_name(m, "runtime.scanobject"), 0.05);
    add_node(m, collector, add_name(m, "runtime.greyobject"), 0.02);
    /* Half have a dispatcher that Flarestack does not know by name. */
    uint32_t serve = add_node(m, 0, add_name(m, "example.com/web.serve"), 0.01);
    add_node(m, serve, add_name(m, "example.com/web.read"), 0.03);
    add_node(m, serve, add_name(m, "example.com/web.write"), 0.04);
    const char *router = uniform(m) < 0.5 ? "net/http.HandlerFunc.ServeHTTP" : "main.route";
    uint32_t dispatcher = add_node(m, serve, add_name(m, router), 0.002);
    for (uint32_t i = 0, handlers = 3 + below(m, 7); i < handlers; i++) {
        double cost = 0.4 / (i + 1);
        uint32_t handler = add_node(m, dispatcher, add_name(m, "main.handle_"), cost / 50);
        m->handler_of[handler] = handler;
        for (uint32_t stages = 3 + below(m, 4), k = 0; k < stages; k++)
            add_stage(m, handler, cost / stages * exp(0.7 * normal(m)));
    }
}

static double sum_of(const struct maker *m, const double *costs, const bool *chosen)
{
    double sum = 0;
    for (uint32_t i = 0; i < m->world->node_count; i++)
        sum += !chosen || chosen[i] ? costs[i] : 0;
    return sum;
}

/* Marks the function's self, or for CHANGE_CALLS all below it. False if it does not suit: one that
 * is nearly all one callee has no right answer. */
static bool mark_culprit(struct maker *m, uint32_t node, bool *chosen)
{
    const struct world *w = m->world;
    double largest = m->costs[0][node], below_child[WORLD_MAX_NODES] = {0};
    uint32_t child_of[WORLD_MAX_NODES] = {0};
    for (uint32_t i = 1; i < w->node_count; i++) {
        uint32_t parent = w->nodes[i].parent;
        child_of[i] = parent == node ? i : child_of[parent];
        below_child[child_of[i]] += m->costs[0][i];
        largest = child_of[i] ? fmax(largest, below_child[child_of[i]]) : largest;
        chosen[i] = w->change == CHANGE_CALLS ? i == node || child_of[i]
                                              : w->nodes[i].name == w->nodes[node].name;
    }
    return m->stage_of[node] &&
           (w->change != CHANGE_CALLS || largest < 0.7 * sum_of(m, m->costs[0], chosen));
}

/* Gives the culprit a share that is drawn evenly from 0 to 10%. */
static void choose_culprit(struct maker *m, bool *chosen)
{
    struct world *w = m->world;
    double draw = uniform(m);
    w->change = draw < 0.7 ? CHANGE_SELF : draw < 0.9 ? CHANGE_CALLS : CHANGE_NEW;
    w->culprit_share = w->change == CHANGE_NEW ? 0 : LARGEST_CULPRIT * uniform(m);
    uint32_t node = 0;
    for (int tries = 0; !node || !mark_culprit(m, node, chosen); tries++) {
        node = below(m, w->node_count);
        w->change = tries < 1000 ? w->change : CHANGE_SELF;
    }
    if (w->change == CHANGE_NEW) {
        node = add_node(m, node, add_name(m, "main.added_"), 0);
        memset(chosen, 0, WORLD_MAX_NODES);
        chosen[node] = true;
    }
    w->culprit = w->nodes[node].name;
    double own = sum_of(m, m->costs[0], chosen), rest = sum_of(m, m->costs[0], NULL) - own;
    for (uint32_t i = 0; i < w->node_count; i++)
        m->costs[0][i] *= !chosen[i] ? (1 - w->culprit_share) / rest
                          : own > 0  ? w->culprit_share / own
                                     : 0;
}

/* A step of the service's own, other than the culprit and its callees. */
static uint32_t bystander(struct maker *m, const bool *chosen)
{
    const struct world *w = m->world;
    for (;;) {
        uint32_t node = below(m, w->node_count);
        if (m->stage_of[node] && !chosen[node] && w->nodes[node].name > HELPERS &&
            m->costs[1][node] > 0.001)
            return node;
    }
}

static void make_head(struct maker *m, bool *chosen)
{
    struct world *w = m->world;
    uint32_t count = w->node_count;
    for (uint32_t i = 0; i < count; i++) {
        struct source *mix = &m->by_node[i];
        if (m->handler_of[i] == i && i)
            mix->jump = MIX_JUMP * normal(m) - MIX_JUMP * MIX_JUMP / 2;
        m->costs[1][i] = m->costs[0][i] * exp(m->by_node[m->handler_of[i]].jump);
        /* Any amount, which draw_side() replaces. */
        m->costs[1][i] += chosen[i] && w->change == CHANGE_NEW ? 1e-9 : 0;
    }
    if (uniform(m) < 0.1)
        m->sick_name = w->nodes[bystander(m, chosen)].name;
    if (uniform(m) < 0.1) {
        m->spike_name = w->nodes[bystander(m, chosen)].name;
        m->spike_from = below(m, WORLD_PROFILES - 3);
        m->spike_to = m->spike_from + 1 + below(m, 3);
    }
    if (uniform(m) >= 0.1)
        return;
    uint32_t old = bystander(m, chosen), copies[WORLD_MAX_NODES] = {0};
    for (uint32_t i = old; i < count; i++) {
        struct world_node node = w->nodes[i];
        if (i != old && !copies[node.parent])
            continue;
        copies[i] = i == old ? add_node(m, node.parent, add_name(m, "main.renamed_"), 0)
                             : add_node(m, copies[node.parent], node.name, 0);
        chosen[copies[i]] = chosen[i];
        m->stage_of[copies[i]] = m->stage_of[i];
        m->costs[1][copies[i]] = m->costs[1][i];
        m->costs[1][i] = 0;
    }
}

static void make_sources(struct maker *m)
{
    for (uint32_t i = 0; i < 2 * m->world->node_count; i++) {
        uint32_t at = i / 2;
        struct source *s = i % 2 ? &m->by_name[at] : &m->by_node[at];
        double size =
            m->world->options.noise * M_SQRT1_2 * exp(NOISE_SPREAD * (normal(m) - NOISE_SPREAD));
        if (i % 2 || (at && m->stage_of[at] == at))
            *s = (struct source){POD_NOISE * size, WINDOW_NOISE * size, CELL_NOISE * size,
                                 WINDOW_CORRELATION, BUILD_NOISE * M_SQRT1_2};
        else if (at && m->handler_of[at] == at)
            *s = (struct source){MIX_BY_POD, MIX_DRIFT, CELL_NOISE, MIX_CORRELATION};
        s->drift = s->window * normal(m);
    }
}

static void advance(struct maker *m, struct source *s, bool is_first, uint32_t ticks)
{
    uint32_t pods = m->world->options.pods;
    double drift = 0;
    for (uint32_t tick = 0; s->window > 0 && tick < ticks; tick++) {
        s->drift = s->correlation * s->drift +
                   s->window * sqrt(1 - s->correlation * s->correlation) * normal(m);
        drift += s->drift / ticks;
    }
    s->of_side = is_first ? s->jump * M_SQRT1_2 * normal(m) : s->of_side;
    for (uint32_t pod = 0; pod < pods; pod++) {
        s->of_pod[pod] = is_first ? s->pod * normal(m) : s->of_pod[pod];
        s->factors[pod] =
            s->window > 0
                ? exp(s->of_side + s->of_pod[pod] + drift + s->cell / sqrt(ticks) * normal(m))
                : 1;
    }
}

static void find_means(struct maker *m, int side)
{
    struct world *w = m->world;
    double seconds = w->options.minutes * 60 / WORLD_PROFILES, speeds[WORLD_MAX_PODS];
    double phase = 2 * M_PI * uniform(m);
    uint32_t ticks = (uint32_t)fmax(round(seconds / TICK_SECONDS), 1);
    for (uint32_t pod = 0; pod < w->options.pods; pod++)
        speeds[pod] = 1 + POD_SPEED * normal(m);
    for (uint32_t profile = 0; profile < WORLD_PROFILES; profile++) {
        for (uint32_t i = 0; i < w->node_count; i++) {
            advance(m, &m->by_node[i], !profile, ticks);
            advance(m, &m->by_name[i], !profile, ticks);
        }
        double load = 1 + 0.3 * sin(phase + 2 * M_PI * profile / WORLD_PROFILES);
        bool spikes = side && profile >= m->spike_from && profile < m->spike_to;
        for (uint32_t pod = 0; pod < w->options.pods; pod++) {
            for (uint32_t i = 1; i < w->node_count; i++) {
                uint32_t name = w->nodes[i].name;
                double cost = m->costs[side][i] * m->by_node[m->handler_of[i]].factors[pod] *
                              m->by_node[m->stage_of[i]].factors[pod] *
                              m->by_name[name].factors[pod];
                if (cost > 0 &&
                    ((side && !pod && name == m->sick_name) || (spikes && name == m->spike_name)))
                    cost += 0.3;
                m->means[pod][profile][i] = cost * load * speeds[pod];
            }
        }
    }
}

/* The cores and the increase come out exactly as asked, before sampling. */
static void draw_side(struct maker *m, int side, const bool *chosen)
{
    struct world *w = m->world;
    uint32_t cells = w->options.pods * WORLD_PROFILES;
    double whole = 0, own = 0;
    find_means(m, side);
    for (uint32_t cell = 0; cell < cells; cell++) {
        whole += sum_of(m, m->means[cell / WORLD_PROFILES][cell % WORLD_PROFILES], NULL);
        own += sum_of(m, m->means[cell / WORLD_PROFILES][cell % WORLD_PROFILES], chosen);
    }
    double scale = w->options.cores * w->options.minutes * 60e9 / WORLD_PERIOD_NS / whole;
    double slower = side ? 1 + w->options.increase * whole / own : 1;
    for (uint32_t cell = 0; cell < cells; cell++) {
        uint32_t pod = cell / WORLD_PROFILES, profile = cell % WORLD_PROFILES;
        for (uint32_t i = 1; i < w->node_count; i++)
            w->samples[side][pod][profile][i] =
                poisson(m, m->means[pod][profile][i] * scale * (chosen[i] ? slower : 1));
    }
}

struct world *world_make(struct arena *arena, struct world_options options)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct world *world = ARENA_NEW(arena, struct world);
    struct maker *m = ARENA_NEW(&scratch, struct maker);
    bool chosen[WORLD_MAX_NODES] = {0};
    if (!world || !m)
        return NULL;
    world->options = options;
    m->world = world;
    m->state = options.seed * 0xd1342543de82ef95;
    make_tree(m);
    choose_culprit(m, chosen);
    make_head(m, chosen);
    make_sources(m);
    draw_side(m, 0, chosen);
    draw_side(m, 1, chosen);
    return world;
}
