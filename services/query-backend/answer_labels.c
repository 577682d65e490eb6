#include "common/profile/cell_table.h"
#include "services/query-backend/answers.h"
#include "services/query-backend/grouper.h"

#define KIND_LABEL BYTES("__kind__")

static const char *const kind_names[] = {
    [TYPE_DELTA] = "delta",
    [TYPE_CUMULATIVE] = "cumulative",
    [TYPE_SNAPSHOT] = "snapshot",
};

struct lister {
    struct query *query;
    struct cell_table table;
    VEC(struct label) labels;
};

static bool add_set(struct lister *l, struct labels labels)
{
    uint32_t group;
    return label_sets_add(&l->table.label_sets, labels, &group) &&
           cell_table_at(&l->table, group, 0);
}

static bool add_chosen(struct lister *l, const struct scan_listing *listing)
{
    const struct query *q = l->query;
    if (!VEC_RESERVE(l->table.arena, &l->labels, q->group_by_count))
        return false;
    for (size_t i = 0; i < q->group_by_count; i++) {
        struct bytes name = q->group_by[i];
        bool is_kind = bytes_equal(name, KIND_LABEL) && listing->kind < COUNT_OF(kind_names);
        l->labels.items[i] =
            (struct label){name, is_kind ? bytes_of(kind_names[listing->kind])
                                         : visible_label(listing->type_id, listing->series->labels,
                                                         listing->sample_labels, name)};
    }
    return add_set(l, labels_normalize(l->labels.items, q->group_by_count));
}

static bool add_all(struct lister *l, const struct scan_listing *listing)
{
    SCOPED_ARENA struct arena scratch = arena_child(l->table.arena);
    struct labels all;
    if (!profile_type_labels(&scratch, listing->type_id, listing->series->labels, &all) ||
        !labels_union(&scratch, all, listing->sample_labels, &all))
        return false;
    if (l->query->wire->kind == BACKEND__KIND__KIND_LABEL_SETS)
        return add_set(l, all);
    for (size_t i = 0; i < all.count; i++)
        if (!add_set(l, (struct labels){&(struct label){all.items[i].name, BYTES("1")}, 1}))
            return false;
    return true;
}

static bool list(void *context, const struct scan_listing *listing, struct err *err)
{
    struct lister *l = context;
    l->query->kind = MAX(l->query->kind, listing->kind);
    return reads_wanted(l->query->reads, err) &&
           ((l->query->group_by_count ? add_chosen : add_all)(l, listing) ||
            arena_error(l->table.arena, err));
}

bool answer_labels(struct query *q, struct arena *work, struct buffer *out, struct err *err)
{
    struct lister l = {q};
    if (!cell_table_init(&l.table, work))
        return arena_error(work, err);
    for (const struct part *part = q->parts; part < q->parts + q->part_count; part++) {
        struct scan_query scan = {q->type_id, part->range, q->selector, part->deletions,
                                  part->deletion_count};
        if (!scan_labels(work, part->refs, part->ref_count, &scan, list, &l, err))
            return false;
        q->stats.datasets += part->ref_count;
    }
    cell_table_encode(&l.table, out);
    return true;
}
