/* Each piece is cut into shares, one for each group and perhaps span. What then becomes of a
 * share depends on the query: it goes into a cell, or becomes an event or a snapshot. */
#include "common/base/hash.h"
#include "common/base/sort.h"
#include "common/profile/cell_table.h"
#include "services/query-backend/answers.h"
#include "services/query-backend/grouper.h"
#include "services/query-backend/stack_filter.h"

struct share {
    __int128 total; /* Of the samples that pass the filters. */
    __int128 value; /* The part of it in the query's function, if it has one. */
    __int128 self;
    uint32_t group;
    struct span_id span;
    struct trace_id trace;
};

struct charter {
    struct query *query;
    struct arena *work;
    struct cell_table table;
    struct stack_filter filter;
    struct grouper grouper;
    bool by_span;
    bool reads_samples;
    VEC(struct share) shares;
    VEC(uint32_t) share_of_group; /* Believed only if that share has the group. */

    /* Of the dataset at hand. */
    struct arena *scratch;
    uint8_t *marks;
    uint32_t *series_sets; /* By series: its labels in the table, plus one. */
};

static bool is_snapshots(const struct query *q)
{
    return q->wire->aggregation == BACKEND__AGGREGATION__AGGREGATION_SNAPSHOTS;
}

static bool takes_sum(void *context, const struct dataset *dataset, const struct sum *sum)
{
    const struct charter *c = context;
    const Backend__Query *wire = c->query->wire;
    /* Where rows' totals would do for a mean, they are cheaper than a sum's samples. */
    bool suits = query_is_mean(c->query)
                     ? c->reads_samples && !wire->apart
                     : wire->aggregation == BACKEND__AGGREGATION__AGGREGATION_SUM;
    return suits && !wire->events && grouper_takes_sum(&c->grouper, dataset, sum);
}

static bool begin(void *context, const struct dataset *dataset, struct arena *scratch,
                  struct err *err)
{
    struct charter *c = context;
    c->scratch = scratch;
    c->marks = NULL;
    if (!(c->series_sets = ARENA_ARRAY(scratch, uint32_t, dataset->series.count)))
        return arena_error(scratch, err);
    return grouper_begin(&c->grouper, dataset, scratch, err);
}

static bool load_marks(struct charter *c, const struct dataset *dataset, struct err *err)
{
    struct stack_table table;
    return c->marks || !stack_filter_is_needed(c->query) ||
           (query_load_stacks(c->query, c->scratch, dataset, false, &table, err) &&
            stack_filter_mark(&c->filter, &table, c->scratch, &c->marks, err));
}

static struct share *new_share(struct charter *c, uint32_t group)
{
    return VEC_PUSH(c->work, &c->shares, (struct share){.group = group})
               ? &c->shares.items[c->shares.count - 1]
               : NULL;
}

static struct share *share_of_group(struct charter *c, uint32_t group)
{
    while (c->share_of_group.count <= group)
        if (!VEC_PUSH(c->work, &c->share_of_group, 0))
            return NULL;
    uint32_t *index = &c->share_of_group.items[group];
    if (*index < c->shares.count && c->shares.items[*index].group == group)
        return &c->shares.items[*index];
    *index = (uint32_t)c->shares.count;
    return new_share(c, group);
}

/* With spans, each sample has a share of its own at first. */
static struct share *share_of_sample(struct charter *c, const struct scan_piece *piece, size_t i)
{
    uint32_t group;
    if (!(grouper_splits(&c->grouper, piece) ? grouper_of_sample(&c->grouper, piece, i, &group)
                                             : grouper_of_piece(&c->grouper, piece, &group)))
        return NULL;
    if (!c->by_span)
        return share_of_group(c, group);
    struct share *share = new_share(c, group);
    if (share && piece->extras) {
        memcpy(&share->span, piece->extras[i].span_id, sizeof share->span);
        memcpy(&share->trace, piece->extras[i].trace_id, sizeof share->trace);
    }
    return share;
}

static bool passes(const struct charter *c, const struct scan_piece *piece, size_t i)
{
    return (!c->marks || c->marks[piece->nodes[i]] & NODE_KEPT) &&
           (!query_filters_links(c->query) || query_accepts_link(c->query, piece, i));
}

/* Stored weighted values may be anything, but fewer than 2^32 plain ones cannot overflow. */
static inline void add_sample(const struct charter *c, const struct scan_piece *piece, size_t i,
                              struct share *share)
{
    unsigned mark = c->query->wire->function.len ? c->marks[piece->nodes[i]] : NODE_IN_FUNCTION;
    if (UNLIKELY(piece->sum && query_is_mean(c->query))) {
        share->value = wide_add(share->value, mark & NODE_IN_FUNCTION ? piece->weighted[i] : 0);
        share->self = wide_add(share->self, mark & NODE_AT_FUNCTION ? piece->weighted[i] : 0);
        return;
    }
    share->total += piece->values[i];
    share->value += mark & NODE_IN_FUNCTION ? piece->values[i] : 0;
    share->self += mark & NODE_AT_FUNCTION ? piece->values[i] : 0;
}

static int compare_spans(const struct share *a, const struct share *b)
{
    return a->group != b->group ? COMPARE(a->group, b->group)
                                : memcmp(&a->span, &b->span, sizeof a->span);
}

static int compare_shares(const void *left, const void *right)
{
    const struct share *a = left, *b = right;
    int order = compare_spans(a, b);
    return order ? order : memcmp(&b->trace, &a->trace, sizeof a->trace);
}

static void join_spans(struct charter *c)
{
    struct share *shares = c->shares.items;
    SORT(shares, c->shares.count, compare_shares);
    size_t kept = 0;
    for (size_t i = 0; i < c->shares.count; i++) {
        if (kept && compare_spans(&shares[kept - 1], &shares[i]) == 0) {
            shares[kept - 1].value += shares[i].value;
            shares[kept - 1].self += shares[i].self;
        } else {
            shares[kept++] = shares[i];
        }
    }
    c->shares.count = kept;
}

static bool cut_into_shares(struct charter *c, const struct scan_piece *piece)
{
    c->shares.count = 0;
    struct share *share = NULL;
    if (!c->by_span && !grouper_splits(&c->grouper, piece)) {
        if (!(share = share_of_sample(c, piece, 0)))
            return false;
        if (!c->reads_samples)
            share->total = share->value = piece->total;
        for (size_t i = 0; c->reads_samples && i < piece->count; i++)
            if (passes(c, piece, i))
                add_sample(c, piece, i, share);
        return true;
    }
    for (size_t i = 0; i < piece->count; i++) {
        if (!piece->values[i] && !piece->sum)
            continue;
        if (!(share = share_of_sample(c, piece, i)))
            return false;
        if (passes(c, piece, i))
            add_sample(c, piece, i, share);
    }
    if (c->by_span)
        join_spans(c);
    return true;
}

static bool add_to_cell(struct charter *c, const struct share *share, uint32_t step, int64_t weight,
                        uint64_t count)
{
    if (!share->value && !share->self && !count)
        return true;
    struct cell *cell = cell_table_at(&c->table, share->group, step);
    if (cell)
        cell_add(cell, share->value * weight, share->self * weight, count);
    return cell;
}

static bool add_timed_samples(struct charter *c, const struct scan_piece *piece)
{
    const struct grid *grid = &c->query->grid;
    for (size_t i = 0; piece->extras && i < piece->count; i++) {
        int64_t time_ns = piece->extras[i].time_ns;
        if (!time_ns || !time_range_holds(grid->range, time_ns) || !passes(c, piece, i))
            continue;
        struct share share = {0};
        add_sample(c, piece, i, &share);
        if (!grouper_of_sample(&c->grouper, piece, i, &share.group) ||
            !add_to_cell(c, &share, grid_step_at(grid, time_ns), 1, 0))
            return false;
    }
    return true;
}

static bool add_to_mean(struct charter *c, const struct scan_piece *piece,
                        const struct share *share)
{
    const struct query *q = c->query;
    if (q->wire->apart && !cell_table_cover(&c->table, share->group, snapshot_stretch(piece)))
        return false;
    for (struct weighing w = {0}; query_weigh(q, piece, &w); w.step++)
        if (!add_to_cell(c, share, w.step, w.weight_ms, 0))
            return false;
    return true;
}

static bool series_set(struct charter *c, const struct scan_piece *piece, uint32_t *out)
{
    uint32_t *known = &c->series_sets[piece->series];
    if (!*known) {
        if (!label_sets_add(&c->table.label_sets,
                            piece->dataset->series.items[piece->series].labels, out))
            return false;
        *known = *out + 1;
    }
    *out = *known - 1;
    return true;
}

static bool add_snapshot(struct charter *c, const struct scan_piece *piece,
                         const struct share *share)
{
    const struct row *row = piece->row;
    uint64_t process =
        labels_hash(piece->dataset->series.items[row->series].labels, c->query->tenant_hash);
    struct snapshot snapshot = {
        .profile = {row->time_ns, row->identity},
        .process = hash_bytes(piece->dataset->sources.items[row->source], process),
        .total = (int64_t)share->total,
        .value = (int64_t)share->value,
        .self = (int64_t)share->self,
        .group = share->group,
        .weight_ms = (uint32_t)MIN(piece->weight_ms, SNAPSHOT_MAX_WEIGHT_NS / NS_PER_MS),
        .stated = row->duration_ns > 0,
    };
    return VEC_PUSH(c->work, &c->table.snapshots, snapshot);
}

/* As an item of a list, or as the exemplar of its step if it is the best so far. */
static bool add_event(struct charter *c, const struct scan_piece *piece, const struct share *share)
{
    static const struct span_id no_span;
    if (!share->value || (c->by_span && memcmp(&share->span, &no_span, sizeof no_span) == 0))
        return true;
    const struct row *row = piece->row;
    struct event event = {{row->time_ns, row->identity},
                          (int64_t)share->value,
                          share->group,
                          .span = share->span,
                          .trace = share->trace};
    if (c->query->wire->kind == BACKEND__KIND__KIND_EVENTS)
        return series_set(c, piece, &event.labels) && VEC_PUSH(c->work, &c->table.events, event);
    struct cell *cell =
        cell_table_at(&c->table, share->group, grid_step_at(&c->query->grid, row->time_ns));
    return cell &&
           (!cell_prefers(&c->table, cell, &event) ||
            (series_set(c, piece, &event.labels) && cell_set_exemplar(&c->table, cell, &event)));
}

static bool add_share(struct charter *c, const struct scan_piece *piece, const struct share *share)
{
    const struct query *q = c->query;
    if (!piece->row)
        return add_to_cell(c, share, grid_step_at(&q->grid, piece->sum->range.from_ns), 1, 0);
    if (query_is_mean(q))
        return add_to_mean(c, piece, share);
    if (is_snapshots(q))
        return add_snapshot(c, piece, share);
    int64_t time_ns = piece->row->time_ns;
    if (!time_range_holds(q->grid.range, time_ns))
        return true;
    bool counts = q->wire->aggregation == BACKEND__AGGREGATION__AGGREGATION_AVERAGE &&
                  (share == c->shares.items || share[-1].group != share->group);
    return (q->wire->kind == BACKEND__KIND__KIND_EVENTS ||
            add_to_cell(c, share, grid_step_at(&q->grid, time_ns), 1, counts)) &&
           (!q->wire->events || add_event(c, piece, share));
}

static bool fits(__int128 value)
{
    return value == (int64_t)value;
}

static bool add_piece(void *context, const struct scan_piece *piece, struct err *err)
{
    struct charter *c = context;
    const struct query *q = c->query;
    if (!load_marks(c, piece->dataset, err))
        return false;
    if (q->wire->sample_times)
        return add_timed_samples(c, piece) || arena_error(c->work, err);
    if (!cut_into_shares(c, piece))
        return arena_error(c->work, err);
    VEC_EACH(share, &c->shares) {
        if (piece->row && !(fits(share->total) && fits(share->value) && fits(share->self)))
            return tally_overflow(err);
        if (!add_share(c, piece, share))
            return arena_error(c->work, err);
    }
    return true;
}

bool answer_series(struct query *q, struct arena *work, struct buffer *out, struct err *err)
{
    struct charter c = {.query = q,
                        .work = work,
                        .filter = stack_filter_of(q, work),
                        .by_span = q->wire->events == BACKEND__EVENTS__EVENTS_SPANS};
    if (!cell_table_init(&c.table, work) || !grouper_init(&c.grouper, work, q, &c.table.label_sets))
        return arena_error(work, err);
    unsigned needs = grouper_needs(&c.grouper) | (stack_filter_is_needed(q) ? SCAN_SAMPLES : 0) |
                     (c.by_span || q->wire->sample_times ? SCAN_EXTRAS : 0);
    c.reads_samples = needs || q->groups_by_samples || query_filters_links(q);
    if (!query_scan(q, work, needs | (is_snapshots(q) ? SCAN_WEIGHTS : 0),
                    &(struct scan_visitor){&c, takes_sum, begin, add_piece}, err))
        return false;
    cell_table_encode(&c.table, out);
    return true;
}
