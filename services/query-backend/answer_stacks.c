/* A dataset's samples are first added up by slot, which costs one addition each. Its stacks are
 * read only afterwards, and only if anything was found. */
#include "common/base/sort.h"
#include "common/block/page.h"
#include "common/profile/grouping.h"
#include "services/query-backend/answers.h"
#include "services/query-backend/grafter.h"
#include "services/query-backend/grouper.h"
#include "services/query-backend/stack_filter.h"

struct summer {
    struct query *query;
    struct arena *work;
    struct graft_target target;
    struct stack_filter filter;
    struct label_sets groups;
    struct grouper grouper;
    bool by_variant;

    /* Of the dataset at hand. */
    struct arena *scratch;
    struct stack_table table;
    bool has_values;
    struct tally values; /* By slot; or with groups, by node of `pairs`. */
    struct trie pairs;   /* Numbers the paths group, slot. */
};

static bool takes_sum(void *context, const struct dataset *dataset, const struct sum *sum)
{
    return grouper_takes_sum(&((struct summer *)context)->grouper, dataset, sum);
}

static bool begin(void *context, const struct dataset *dataset, struct arena *scratch,
                  struct err *err)
{
    struct summer *s = context;
    s->scratch = scratch;
    s->has_values = false;
    s->values = (struct tally){.arena = scratch};
    return grouper_begin(&s->grouper, dataset, scratch, err);
}

static uint32_t slot_count(const struct summer *s, const struct dataset *dataset)
{
    return s->by_variant ? s->table.variant_count : query_node_count(s->query, dataset);
}

static bool prepare(struct summer *s, const struct dataset *dataset, struct err *err)
{
    s->has_values = true;
    if (s->by_variant && !query_load_stacks(s->query, s->scratch, dataset, true, &s->table, err))
        return false;
    return (s->query->group_by_count ? trie_init(&s->pairs, s->scratch)
                                     : tally_reserve(&s->values, slot_count(s, dataset))) ||
           arena_error(s->scratch, err);
}

static bool add_plainly(struct tally *values, const struct scan_piece *piece)
{
    for (size_t i = 0; i < piece->count; i++)
        if (!tally_add(values, piece->nodes[i], piece->values[i]))
            return false;
    return true;
}

static bool add_in_group(struct summer *s, const struct scan_piece *piece, size_t sample,
                         uint32_t slot, __int128 value)
{
    uint32_t group, pair;
    return (grouper_splits(&s->grouper, piece)
                ? grouper_of_sample(&s->grouper, piece, sample, &group)
                : grouper_of_piece(&s->grouper, piece, &group)) &&
           trie_child(&s->pairs, TRIE_ROOT, group, &pair) &&
           trie_child(&s->pairs, pair, slot, &pair) &&
           tally_reserve(&s->values, (size_t)pair + 1) && tally_add(&s->values, pair, value);
}

static bool add_samples(struct summer *s, const struct scan_piece *piece, int64_t weight,
                        struct err *err)
{
    const struct query *q = s->query;
    const __int128 *weighted = query_is_mean(q) && piece->sum ? piece->weighted : NULL;
    for (size_t i = 0; i < piece->count; i++) {
        if (query_filters_links(q) && !query_accepts_link(q, piece, i))
            continue;
        uint32_t slot = piece->nodes[i];
        if (s->by_variant && !stack_table_variant(s->table.first_variant, slot,
                                                  piece->variants ? piece->variants[i] : 0, &slot))
            return dataset_damaged(piece->dataset, "a sample names no stack", err);
        __int128 value = weighted ? weighted[i] : (__int128)piece->values[i] * weight;
        if (!(q->group_by_count ? add_in_group(s, piece, i, slot, value)
                                : tally_add(&s->values, slot, value)))
            return arena_error(s->work, err);
    }
    return true;
}

static bool add_piece(void *context, const struct scan_piece *piece, struct err *err)
{
    struct summer *s = context;
    const struct query *q = s->query;
    struct weighing weighing = {.weight_ms = 1};
    if (query_is_mean(q) && piece->row && !query_weigh(q, piece, &weighing))
        return true;
    if (!s->has_values && !prepare(s, piece->dataset, err))
        return false;
    if (query_is_mean(q) || query_filters_links(q) || s->by_variant || q->group_by_count)
        return add_samples(s, piece, weighing.weight_ms, err);
    return add_plainly(&s->values, piece) || arena_error(s->scratch, err);
}

static int compare_pairs(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static bool graft_groups(struct summer *s, struct grafter *grafter)
{
    const struct trie_node *pairs = s->pairs.nodes.items;
    uint64_t *order = ARENA_ARRAY(s->scratch, uint64_t, s->pairs.nodes.count);
    if (!order)
        return false;
    size_t count = 0;
    for (uint32_t i = 1; i < s->pairs.nodes.count; i++)
        if (pairs[i].parent != TRIE_ROOT)
            order[count++] = (uint64_t)pairs[i].parent << 32 | i;
    SORT(order, count, compare_pairs);
    for (size_t i = 0; i < count; i++) {
        uint32_t pair = (uint32_t)order[i], group = pairs[pairs[pair].parent].key;
        bool opens_group = i == 0 || order[i - 1] >> 32 != order[i] >> 32;
        if ((opens_group && !grafter_set_root(grafter, s->groups.sets.items[group])) ||
            !grafter_add(grafter, pairs[pair].key, tally_get(&s->values, pair)))
            return false;
    }
    return true;
}

static bool end(void *context, const struct dataset *dataset, struct arena *scratch,
                struct err *err)
{
    struct summer *s = context;
    uint8_t *marks = NULL;
    struct grafter grafter;
    if (!s->has_values)
        return true;
    if ((!s->by_variant && !query_load_stacks(s->query, scratch, dataset, false, &s->table, err)) ||
        (stack_filter_is_needed(s->query) &&
         !stack_filter_mark(&s->filter, &s->table, scratch, &marks, err)))
        return false;
    return (grafter_init(&grafter, s->query, &s->target, &s->table, marks, scratch) &&
            (s->query->group_by_count
                 ? graft_groups(s, &grafter)
                 : grafter_add_all(&grafter, &s->values, slot_count(s, dataset)))) ||
           arena_error(s->work, err);
}

bool answer_stacks(struct query *q, struct arena *work, struct buffer *out, struct err *err)
{
    bool is_tree = q->wire->kind == BACKEND__KIND__KIND_TREE;
    if (q->grid.step_ns || q->wire->grouping > GROUP_BY_UNNAMED ||
        (!is_tree && (q->group_by_count || q->search)))
        return err_set(err, ERR_INVALID, "a unit has options that do not suit its kind");
    struct summer s = {.query = q,
                       .work = work,
                       .filter = stack_filter_of(q, work),
                       .by_variant = graft_needs_variants(q)};
    if (!graft_target_init(&s.target, q, work) || !label_sets_init(&s.groups, work) ||
        !grouper_init(&s.grouper, work, q, &s.groups))
        return arena_error(work, err);
    unsigned needs = SCAN_SAMPLES | (s.by_variant ? SCAN_VARIANTS : 0) | grouper_needs(&s.grouper);
    if (!query_scan(q, work, needs, &(struct scan_visitor){&s, takes_sum, begin, add_piece, end},
                    err))
        return false;
    if (is_tree)
        return tree_builder_encode(&s.target.tree, out) || arena_error(work, err);
    stack_builder_encode(&s.target.stacks, out);
    return true;
}
