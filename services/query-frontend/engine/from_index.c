#include "services/query-frontend/engine/from_index.h"

#define MAX_NAMES 8

static struct bytes label_in_index(const char *service, const char *type, struct bytes name)
{
    struct label label = {LABEL_SERVICE, bytes_of(service)};
    return profile_type_label(bytes_of(type), (struct labels){&label, 1}, name);
}

static bool index_has(struct bytes name)
{
    return label_in_index("any", "a:b:c:d:e", name).size;
}

static struct bytes name_at(const struct ask *ask, size_t i)
{
    return (struct bytes){ask->query.group_by[i].data, ask->query.group_by[i].len};
}

static bool index_suffices(const struct ask *ask)
{
    bool suffices = ask->query.kind == BACKEND__KIND__KIND_LABEL_SETS && ask->query.n_group_by &&
                    ask->query.n_group_by <= MAX_NAMES;
    for (size_t i = 0; suffices && i < ask->query.n_group_by; i++)
        suffices = index_has(name_at(ask, i));
    for (size_t i = 0; suffices && i < ask->selector.count; i++)
        suffices = index_has(ask->selector.matchers[i].name);
    return suffices;
}

/* Whether each of the dataset's types is sure to have a row that the query sees. */
static bool is_seen_whole(const struct plan_tenant *tenant, const Backend__Source *source)
{
    struct time_range range = plan_source_range(source);
    for (size_t i = 0; tenant->visibility && i < tenant->visibility->n_deletions; i++) {
        const Stored__Deletion *deletion = tenant->visibility->deletions[i];
        if (deletion->id > source->last_deletion &&
            time_range_overlaps(range, (struct time_range){deletion->from, deletion->to}))
            return false;
    }
    return time_range_covers(tenant->range, range);
}

struct listing {
    const struct ask *ask;
    struct cell_table *cells;
    VEC(bool) listed; /* By label set. */
};

/* Lists the type if `add`. Clears *settled if it is selected and still not listed. */
static bool visit_type(struct listing *l, const char *service, const char *type, bool add,
                       bool *settled, struct err *err)
{
    const struct ask *ask = l->ask;
    for (size_t i = 0; i < ask->selector.count; i++) {
        const struct matcher *matcher = &ask->selector.matchers[i];
        bool accepted;
        if (!matcher_test(matcher, label_in_index(service, type, matcher->name), &accepted, err))
            return false;
        if (!accepted)
            return true;
    }
    struct label labels[MAX_NAMES];
    for (size_t i = 0; i < ask->query.n_group_by; i++)
        labels[i] = (struct label){name_at(ask, i), label_in_index(service, type, name_at(ask, i))};
    uint32_t set;
    bool ok = label_sets_add(&l->cells->label_sets, labels_normalize(labels, ask->query.n_group_by),
                             &set);
    while (ok && l->listed.count <= set)
        ok = VEC_PUSH(l->cells->arena, &l->listed, false);
    if (!ok || (add && !cell_table_at(l->cells, set, 0)))
        return arena_error(l->cells->arena, err);
    l->listed.items[set] |= add;
    *settled &= l->listed.items[set];
    return true;
}

static bool visit_piece(struct listing *l, const struct plan *plan, struct plan_piece *piece,
                        struct err *err)
{
    bool settled = true;
    for (size_t i = 0; i < piece->source_count; i++) {
        const Backend__Source *source = &plan->sources.items[piece->first_source + i];
        const Stored__Dataset *dataset = source->dataset;
        bool whole = is_seen_whole(&plan->tenants.items[piece->tenant], source);
        for (size_t j = 0; j < dataset->n_types; j++)
            if (!visit_type(l, dataset->service, dataset->types[j], whole, &settled, err))
                return false;
    }
    if (settled)
        piece->range.to_ns = piece->range.from_ns;
    return true;
}

bool answer_from_index(const struct ask *ask, struct plan *plan, struct answer *answer,
                       struct err *err)
{
    if (!index_suffices(ask))
        return true;
    struct listing l = {ask, &answer->cells};
    /* A piece at the range's edge may be settled by a later one. */
    for (int round = 0; round < 2; round++)
        VEC_EACH(piece, &plan->pieces)
            if (piece->range.from_ns < piece->range.to_ns && !visit_piece(&l, plan, piece, err))
                return false;
    return true;
}
