#include "services/query-backend/query.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/sort.h"
#include "common/profile/profiler.h"
#include "common/profile/regex.h"
#include "services/query-backend/stack_filter.h"

/* How far from its row's time the stretch that a snapshot stands for can reach. */
#define REACH_NS (SNAPSHOT_MAX_WEIGHT_NS + NS_PER_MS)

static int compare_spans(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct span_id));
}

static int compare_traces(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct trace_id));
}

static bool compile_ids(struct arena *arena, struct query *q, struct err *err)
{
    const Backend__Query *wire = q->wire;
    if (wire->n_profile_ids % 2 || wire->span_ids.len % sizeof *q->span_ids ||
        wire->trace_ids.len % sizeof *q->trace_ids)
        return err_set(err, ERR_INVALID, "a list of IDs is cut short");
    q->profile_id_count = wire->n_profile_ids / 2;
    q->span_id_count = wire->span_ids.len / sizeof *q->span_ids;
    q->trace_id_count = wire->trace_ids.len / sizeof *q->trace_ids;
    q->profile_ids = ARENA_ARRAY(arena, struct profile_id, q->profile_id_count);
    q->span_ids = (struct span_id *)arena_string(arena, wire_bytes(wire->span_ids));
    q->trace_ids = (struct trace_id *)arena_string(arena, wire_bytes(wire->trace_ids));
    if (!q->profile_ids || !q->span_ids || !q->trace_ids)
        return arena_error(arena, err);
    for (size_t i = 0; i < q->profile_id_count; i++)
        q->profile_ids[i] =
            (struct profile_id){(int64_t)wire->profile_ids[2 * i], wire->profile_ids[2 * i + 1]};
    SORT(q->profile_ids, q->profile_id_count, profile_id_compare);
    SORT(q->span_ids, q->span_id_count, compare_spans);
    SORT(q->trace_ids, q->trace_id_count, compare_traces);
    return true;
}

static bool compile_regex(struct arena *arena, ProtobufCBinaryData text, const struct regex **out,
                          struct err *err)
{
    return !text.len || regex_compile(arena, wire_bytes(text), REGEX_SEARCH, out, err);
}

static bool compile_texts(struct arena *arena, struct query *q, struct err *err)
{
    const Backend__Query *wire = q->wire;
    for (size_t i = 0; i < wire->n_selectors; i++) {
        struct selector one;
        if (!selector_parse(arena, wire_bytes(wire->selectors[i]), &one, err) ||
            !selector_and(arena, q->selector, one, &q->selector, err))
            return false;
    }
    if (!(q->group_by = ARENA_ARRAY(arena, struct bytes, wire->n_group_by)))
        return arena_error(arena, err);
    for (; q->group_by_count < wire->n_group_by; q->group_by_count++)
        q->group_by[q->group_by_count] = wire_bytes(wire->group_by[q->group_by_count]);
    return compile_regex(arena, wire->focus, &q->focus, err) &&
           compile_regex(arena, wire->ignore, &q->ignore, err) &&
           compile_regex(arena, wire->hide, &q->hide, err) &&
           compile_regex(arena, wire->search, &q->search, err);
}

static bool compile_part(struct arena *arena, struct reads *reads, const Backend__Part *wire,
                         struct part *out, struct err *err)
{
    *out = (struct part){
        .range = grid_make((struct time_range){wire->from, wire->to}, 0, 0).range,
        .refs = ARENA_ARRAY(arena, struct dataset_ref, wire->n_sources),
        .ref_count = wire->n_sources,
        .deletion_count = wire->n_deletions,
    };
    if (!out->refs)
        return arena_error(arena, err);
    for (size_t i = 0; i < wire->n_sources; i++) {
        const Backend__Source *source = wire->sources[i];
        if (!source->dataset)
            return err_set(err, ERR_INVALID, "a source names no dataset");
        out->refs[i] = (struct dataset_ref){.where = source->dataset, source->last_deletion};
        if (!reads_source(reads, arena, source->key, source->dataset, &out->refs[i].source))
            return arena_error(arena, err);
        reads_expect(reads, &out->refs[i].source);
    }
    return deletions_parse(arena, wire->deletions, wire->n_deletions, &out->deletions, err);
}

bool query_compile(struct arena *arena, struct unit *unit, struct query *out, struct err *err)
{
    const Backend__RunRequest *request = unit->request;
    const Backend__Query *wire = request->query;
    if (request->version > UNIT_VERSION)
        return err_set(err, ERR_UNIMPLEMENTED,
                       "this query needs a newer query-backend; upgrade the backends");
    if (!wire || wire->step < 0)
        return err_set(err, ERR_INVALID, "a unit has no query, or a negative step");
    *out = (struct query){
        .wire = wire,
        .reads = &unit->reads,
        .tenant_hash = hash_bytes(bytes_of(unit->tenant), 0),
        .parts = ARENA_ARRAY(arena, struct part, request->n_parts),
        .part_count = request->n_parts,
        .type_id = wire_bytes(wire->type),
        .grid = grid_make((struct time_range){wire->from, wire->to}, wire->origin, wire->step),
    };
    if (grid_step_count(&out->grid) > INT32_MAX)
        return err_set(err, ERR_INVALID, "a unit has too many steps");
    if (!out->parts)
        return arena_error(arena, err);
    unit->reads.last = NULL;
    for (size_t i = 0; i < request->n_parts; i++)
        if (!compile_part(arena, &unit->reads, request->parts[i], &out->parts[i], err))
            return false;
    return compile_ids(arena, out, err) && compile_texts(arena, out, err);
}

bool query_accepts_link(const struct query *q, const struct scan_piece *piece, size_t sample)
{
    const struct sample_extra *extra = piece->extras ? &piece->extras[sample] : NULL;
    return extra &&
           (!q->span_id_count || bsearch(extra->span_id, q->span_ids, q->span_id_count,
                                         sizeof *q->span_ids, compare_spans)) &&
           (!q->trace_id_count || bsearch(extra->trace_id, q->trace_ids, q->trace_id_count,
                                          sizeof *q->trace_ids, compare_traces));
}

/* A gap ends with the row's own millisecond, so that a range which holds the row sees it. */
struct time_range snapshot_stretch(const struct scan_piece *piece)
{
    int64_t at_ns = piece->row->time_ns / NS_PER_MS * NS_PER_MS;
    int64_t length_ns = MIN(piece->weight_ms * NS_PER_MS, SNAPSHOT_MAX_WEIGHT_NS);
    if (piece->row->duration_ns > 0)
        return (struct time_range){at_ns, at_ns + length_ns};
    return (struct time_range){at_ns + NS_PER_MS - length_ns, at_ns + NS_PER_MS};
}

/* Whether every stretch of the rows in `range` lies in one step, whatever their weights are. */
static bool is_deep_in_a_step(const struct query *q, struct time_range range)
{
    return grid_holds_in_one_step(&q->grid, time_range_widen(range, REACH_NS));
}

bool query_weigh(const struct query *q, const struct scan_piece *piece, struct weighing *next)
{
    /* Only here may sums have been used, so only here can the weight be a mere correction. */
    int64_t time_ns = piece->row->time_ns;
    if (is_deep_in_a_step(q, (struct time_range){time_ns, time_ns + 1})) {
        uint32_t step = grid_step_at(&q->grid, time_ns);
        bool is_new = next->step <= step;
        *next = (struct weighing){step, piece->weight_ms};
        return is_new && piece->weight_ms;
    }
    struct time_range stretch = snapshot_stretch(piece);
    struct time_range inside = time_range_intersect(stretch, q->grid.range);
    if (inside.from_ns >= inside.to_ns)
        return false;
    uint32_t first = grid_step_at(&q->grid, inside.from_ns);
    uint32_t last = grid_step_at(&q->grid, inside.to_ns - 1);
    for (next->step = MAX(next->step, first); next->step <= last; next->step++)
        if ((next->weight_ms =
                 time_range_shared_ms(stretch, grid_step_range(&q->grid, next->step))))
            return true;
    return false;
}

/* Stands between the scan and the visitor. Without a visitor it only notes what is covered. */
struct relay {
    struct query *query;
    const struct scan_visitor *visitor;
    bool used_sums;
    bool names; /* The visitor looks at stacks, and there may be symbols. */
};

bool query_load_stacks(const struct query *q, struct arena *scratch, const struct dataset *dataset,
                       bool detail, struct stack_table *out, struct err *err)
{
    if (!q->named.is_loaded)
        return dataset_load_stacks(scratch, dataset, detail, out, err);
    *out = q->named.table;
    return true;
}

static bool relay_refine(void *context, const struct dataset *dataset, unsigned *needs,
                         struct err *err)
{
    const struct relay *relay = context;
    struct named_stacks *named = &relay->query->named;
    bool wants_detail = *needs & SCAN_VARIANTS, needs_detail = false;
    if (relay->names && !naming_needs_detail(named->reader, dataset, &needs_detail, err))
        return false;
    *named = (struct named_stacks){named->reader, NULL, wants_detail || needs_detail, wants_detail};
    *needs |= needs_detail ? SCAN_VARIANTS : 0;
    return true;
}

/* Write-path sampling leaves rows without stacks for the profiles that it drops: with their totals
 * where this is "true", and as mere markers otherwise. */
static struct bytes sampled_label(const struct dataset *dataset, uint32_t series)
{
    return labels_get(dataset->series.items[series].labels, BYTES("__sampled__"));
}

static bool is_sampled_alike(const struct dataset *dataset, struct id_list series)
{
    struct bytes first = sampled_label(dataset, series.items[0]);
    for (uint32_t i = 1; i < series.count; i++)
        if (!bytes_equal(sampled_label(dataset, series.items[i]), first))
            return false;
    return true;
}

/* Notes any sign of sampling, and says whether the piece counts. */
static bool survives_sampling(struct query *q, const struct scan_piece *piece)
{
    uint32_t own = piece->series;
    struct id_list series = piece->sum ? piece->sum->series : (struct id_list){&own, 1};
    for (uint32_t i = 0; !q->sampled && i < series.count; i++)
        q->sampled =
            labels_get(piece->dataset->series.items[series.items[i]].labels, BYTES("__sampling__"))
                .size;
    struct bytes sampled = sampled_label(piece->dataset, piece->series);
    q->sampled |= sampled.size != 0;
    return !sampled.size || (q->wire->include_stripped && bytes_equal(sampled, BYTES("true")));
}

static unsigned profilers_of(const struct scan_piece *piece)
{
    uint32_t own = piece->series;
    struct id_list series = piece->sum ? piece->sum->series : (struct id_list){&own, 1};
    unsigned profilers = 0;
    for (uint32_t i = 0; i < series.count; i++)
        profilers |= profiler_of(piece->dataset->series.items[series.items[i]].labels);
    return profilers;
}

static bool relay_takes_sum(void *context, const struct dataset *dataset, const struct sum *sum)
{
    const struct relay *relay = context;
    const struct query *q = relay->query;
    return relay->visitor && relay->visitor->takes_sum && !q->profile_id_count &&
           (query_is_mean(q) ? is_deep_in_a_step(q, sum->range)
                             : grid_holds_in_one_step(&q->grid, sum->range)) &&
           is_sampled_alike(dataset, sum->series) &&
           relay->visitor->takes_sum(relay->visitor->context, dataset, sum);
}

static bool relay_begin(void *context, const struct dataset *dataset, struct arena *scratch,
                        struct err *err)
{
    const struct scan_visitor *visitor = ((struct relay *)context)->visitor;
    ((struct relay *)context)->query->named.scratch = scratch;
    return !visitor || !visitor->begin || visitor->begin(visitor->context, dataset, scratch, err);
}

static bool relay_end(void *context, const struct dataset *dataset, struct arena *scratch,
                      struct err *err)
{
    const struct scan_visitor *visitor = ((struct relay *)context)->visitor;
    return !visitor || !visitor->end || visitor->end(visitor->context, dataset, scratch, err);
}

static bool relay_piece(void *context, const struct scan_piece *piece, struct err *err)
{
    struct relay *relay = context;
    struct query *q = relay->query;
    if (!reads_wanted(q->reads, err))
        return false;
    if (q->profile_id_count) {
        struct profile_id id = {piece->row->time_ns, piece->row->identity};
        if (!bsearch(&id, q->profile_ids, q->profile_id_count, sizeof id, profile_id_compare))
            return true;
    }
    if (!survives_sampling(q, piece))
        return true;
    q->kind = MAX(q->kind, piece->kind);
    q->profilers |= profilers_of(piece);
    relay->used_sums |= piece->sum != NULL;
    if (query_is_mean(q) && !relay->used_sums &&
        !coverage_add(&q->covered, snapshot_stretch(piece)))
        return arena_error(q->covered.arena, err);
    if (!relay->names)
        return !relay->visitor || relay->visitor->piece(relay->visitor->context, piece, err);
    struct scan_piece named = *piece;
    return named_stacks_translate(&q->named, &named, err) &&
           relay->visitor->piece(relay->visitor->context, &named, err);
}

static bool scan_parts(struct relay *relay, struct arena *arena, unsigned needs,
                       struct scan_stats *stats, struct err *err)
{
    const struct query *q = relay->query;
    const struct scan_visitor visitor = {relay,       relay_takes_sum, relay_begin,
                                         relay_piece, relay_end,       relay_refine};
    for (const struct part *part = q->parts; part < q->parts + q->part_count; part++) {
        struct scan_query scan = {q->type_id,      part->range,          q->selector,
                                  part->deletions, part->deletion_count, needs};
        if (!scan_run(arena, part->refs, part->ref_count, &scan, &visitor, stats, err))
            return false;
    }
    return true;
}

bool query_scan(struct query *q, struct arena *arena, unsigned needs,
                const struct scan_visitor *visitor, struct err *err)
{
    needs |= (query_filters_links(q) ? SCAN_EXTRAS : 0) | (query_is_mean(q) ? SCAN_WEIGHTS : 0) |
             (q->groups_by_samples ? SCAN_LABEL_SETS : 0);
    q->covered = (struct coverage){.arena = arena};
    q->stats = (struct scan_stats){0};
    bool sees_stacks = q->wire->kind == BACKEND__KIND__KIND_TREE ||
                       q->wire->kind == BACKEND__KIND__KIND_STACKS || stack_filter_is_needed(q);
    q->reads->wants_stacks = sees_stacks;
    struct relay relay = {q, visitor, .names = q->named.reader && sees_stacks};
    if (!scan_parts(&relay, arena, needs, &q->stats, err))
        return false;
    if (!query_is_mean(q) || !relay.used_sums)
        return true;
    /* A sum does not say when its rows were. Their pages do, and are small. */
    return scan_parts(&(struct relay){q}, arena, SCAN_WEIGHTS, &(struct scan_stats){0}, err);
}
