#include "services/query-frontend/insight/sites.h"

#include "common/base/hash.h"
#include "services/query-frontend/insight/origin.h"
#include "services/query-frontend/regress/trial.h"

/* One process's stacks at one instant. */
struct instant {
    struct tree tree;
    uint32_t top;
    uint32_t end;
    struct place {
        uint32_t node; /* Of the site. */
        uint32_t name; /* The site's, in sites->names. */
    } * places;        /* By node. */
};

static uint32_t standing_of(struct bytes name)
{
    struct origin origin = origin_of((struct clues){name}, BYTES(""));
    if (origin.category != CATEGORY_OWN && origin.category != CATEGORY_LIBRARY)
        return 0;
    return origin.is_standard ? 1 : 2;
}

static bool meet(struct sites *s, struct bytes name, uint32_t *id)
{
    return intern_add(&s->names, name, id) &&
           (*id < s->roles.count ||
            VEC_PUSH(s->call->arena, &s->roles, (struct function_role){standing_of(name)}));
}

static bool load(struct sites *s, const struct life *life, struct api_call *call, size_t instant,
                 struct instant *out, struct err *err)
{
    if (!life_read(life, call, instant, &out->tree, &out->top, err))
        return false;
    const struct tree_node *nodes = out->tree.nodes;
    out->end = out->top ? nodes[out->top].end : 0;
    if (!(out->places = ARENA_ARRAY(call->arena, struct place, out->end)))
        return arena_error(call->arena, err);
    for (uint32_t i = out->top + 1; i < out->end; i++) {
        struct place own = {i}, above = out->places[nodes[i].parent];
        if (!meet(s, out->tree.names[nodes[i].name], &own.name))
            return arena_error(s->call->arena, err);
        bool is_site =
            !above.node || s->roles.items[own.name].standing >= s->roles.items[above.name].standing;
        out->places[i] = is_site ? own : above;
    }
    return true;
}

static struct held *held_by(struct sites *s, struct history *history, uint32_t name)
{
    struct arena *arena = s->call->arena;
    uint32_t *site = &s->roles.items[name].site;
    if (!*site) {
        if (!VEC_PUSH(arena, &s->sites, intern_key(&s->names, name)))
            return NULL;
        *site = (uint32_t)s->sites.count;
    }
    while (history->held.count < *site)
        if (!VEC_PUSH(arena, &history->held, (struct held){0}))
            return NULL;
    return &history->held.items[*site - 1];
}

bool history_read(struct sites *s, struct history *history, size_t instant, struct err *err)
{
    if (history->read >> instant & 1)
        return true;
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, s->call);
    struct instant now;
    if (!load(s, history->life, &inner.call, instant, &now, err))
        return false;
    for (uint32_t i = now.top + 1; i < now.end; i++) {
        if (!now.tree.nodes[i].self)
            continue;
        struct held *held = held_by(s, history, now.places[i].name);
        if (!held)
            return arena_error(s->call->arena, err);
        held->at[instant] += now.tree.nodes[i].self;
    }
    history->read |= 1u << instant;
    return true;
}

struct readings history_of_site(const struct history *history, size_t site)
{
    static const struct held nothing;
    const struct held *held = site < history->held.count ? &history->held.items[site] : &nothing;
    return (struct readings){history->life->times_ns, held->at, history->life->count};
}

/* By a site's path: how much more it holds at the end. */
struct gains {
    struct intern paths;
    VEC(struct gain) of_path;
};

struct gain {
    double amount;
    struct place place; /* At the end. Its node is 0 if the path is gone. */
};

static bool add_gains(struct gains *gains, const struct instant *at, bool is_end)
{
    struct arena *arena = gains->paths.arena;
    const struct tree_node *nodes = at->tree.nodes;
    uint64_t *paths = ARENA_ARRAY(arena, uint64_t, at->end);
    for (uint32_t i = at->top + 1, id; paths && i < at->end; i++) {
        paths[i] = hash_bytes(at->tree.names[nodes[i].name], paths[nodes[i].parent]);
        if (!nodes[i].self)
            continue;
        if (!intern_borrow(&gains->paths, INTERN_KEY(paths[at->places[i].node]), &id) ||
            (id == gains->of_path.count && !VEC_PUSH(arena, &gains->of_path, (struct gain){0})))
            return false;
        struct gain *gain = &gains->of_path.items[id];
        gain->amount += (is_end ? 1 : -1) * (double)nodes[i].self;
        gain->place = is_end ? at->places[i] : gain->place;
    }
    return paths;
}

static bool put_path(struct arena *arena, const struct tree *tree, uint32_t node, Api__Leak *leak)
{
    leak->n_path = tree->nodes[node].depth - 1;
    leak->path = ARENA_ARRAY(arena, char *, leak->n_path);
    for (size_t i = leak->n_path; leak->path && i--; node = tree->nodes[node].parent)
        if (!(leak->path[i] = arena_string(arena, tree->names[tree->nodes[node].name])))
            return false;
    return leak->path;
}

bool history_paths(struct sites *s, const struct history *history, struct arena *arena,
                   Api__Leak *const *wanted, size_t count, struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, s->call);
    struct instant start, end;
    struct gains gains = {{&inner.scratch}};
    if (!load(s, history->life, &inner.call, 0, &start, err) ||
        !load(s, history->life, &inner.call, history->life->count - 1, &end, err))
        return false;
    struct gain *best = ARENA_ARRAY(&inner.scratch, struct gain, count);
    if (!best || !add_gains(&gains, &start, false) || !add_gains(&gains, &end, true))
        return arena_error(&inner.scratch, err);
    VEC_EACH(gain, &gains.of_path) {
        size_t site = gain->place.node ? s->roles.items[gain->place.name].site : 0;
        if (site && site <= count && gain->amount > best[site - 1].amount)
            best[site - 1] = *gain;
    }
    for (size_t site = 0; site < count; site++)
        if (wanted[site] && best[site].place.node &&
            !put_path(arena, &end.tree, best[site].place.node, wanted[site]))
            return arena_error(arena, err);
    return true;
}
