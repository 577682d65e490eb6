#include "common/base/sort.h"
#include "common/block/cursor.h"
#include "common/block/fields.h"
#include "common/block/scanned.h"

#define AHEAD_BYTES MIB

/* The scan of one dataset. */
struct pass {
    struct arena *arena;
    const struct scanned *scanned;
    const struct scan_query *query;
    const struct scan_visitor *visitor;
    struct scan_stats *stats;
    struct scan_plan plan;
    struct sample_space space;
    struct err *err;
};

static unsigned parts_needed(const struct pass *pass, uint32_t column)
{
    return 1U << column | (pass->query->needs & SCAN_VARIANTS ? SAMPLES_VARIANTS : 0) |
           (pass->query->needs & SCAN_EXTRAS ? SAMPLES_EXTRAS : 0);
}

/* Keeps the samples that the selector accepts and no deletion hides, and adds them up. */
static bool sift(const struct pass *pass, struct scan_piece *piece, uint32_t column,
                 struct samples *samples)
{
    const struct scanned *scanned = pass->scanned;
    const struct verdict *verdict = sieve_verdict(&scanned->sieve, piece->series, column);
    const struct row *row = piece->row;
    bool erasing = row && erasures_reach_row(&scanned->erasures, row, column) != REACH_NONE;
    size_t kept = 0;
    piece->total = 0;
    for (size_t i = 0; i < samples->count; i++) {
        uint32_t set = samples->label_sets ? samples->label_sets[i] : 0;
        if (!sieve_passes(&scanned->sieve, verdict, set) ||
            (erasing && erasures_cover(&scanned->erasures, piece->series, column, set,
                                       (struct time_range){row->time_ns, row->time_ns + 1})))
            continue;
        if (__builtin_add_overflow(piece->total, samples->values[column][i], &piece->total))
            return err_set(pass->err, ERR_LIMIT,
                           "the values add up to more than 64 bits hold; select less");
        samples_move(samples, kept++, i);
    }
    samples->count = kept;
    return true;
}

static bool has_values(const struct scan_piece *piece)
{
    for (size_t i = 0; piece->total == 0 && i < piece->count; i++)
        if (piece->values[i] || (piece->weighted && piece->weighted[i]))
            return true;
    return piece->total != 0;
}

static bool hand_over(const struct pass *pass, struct scan_piece *piece, uint32_t column,
                      const struct samples *samples)
{
    const struct dataset *dataset = piece->dataset = &pass->scanned->dataset;
    piece->kind = dataset->groups.items[dataset->series.items[piece->series].group].kinds[column];
    piece->count = samples->count;
    piece->nodes = samples->nodes;
    piece->values = samples->values[column];
    piece->label_sets = samples->label_sets;
    piece->variants = samples->variants;
    piece->extras = samples->extras;
    piece->weighted = samples->weighted[column];
    if (!has_values(piece))
        return true;
    pass->stats->samples += samples->count;
    pass->stats->rows += piece->row != NULL;
    pass->stats->sums += piece->sum != NULL;
    pass->stats->summed_rows += piece->sum ? piece->sum->row_count : 0;
    return pass->visitor->piece(pass->visitor->context, piece, pass->err);
}

static bool fetch_sum(const struct pass *pass, struct page_window *window, size_t index,
                      struct bytes *out)
{
    const struct dataset *dataset = &pass->scanned->dataset;
    struct page page = dataset->sums.items[index].page;
    uint64_t until = 0;
    bool missing = !page_is_at_hand(window, page);
    for (size_t i = index + 1; missing && i < dataset->sums.count; i++)
        if (pass->plan.sums[i] &&
            !page_read_along(page, dataset->sums.items[i].page, AHEAD_BYTES, &until))
            break;
    return page_fetch(window, dataset, page, until, out, pass->err);
}

static bool scan_sums(struct pass *pass)
{
    __attribute__((cleanup(page_window_release))) struct page_window window = {
        arena_child(pass->arena)};
    const struct dataset *dataset = &pass->scanned->dataset;
    unsigned weighted = pass->query->needs & SCAN_WEIGHTS ? SAMPLES_WEIGHTED : 0;
    for (size_t i = 0; i < dataset->sums.count; i++) {
        if (!pass->plan.sums[i])
            continue;
        const struct sum *sum = &dataset->sums.items[i];
        uint32_t column = (uint32_t)pass->scanned->columns[sum->group];
        struct scan_piece piece = {
            .sum = sum, .series = sum->series.items[0], .total = sum->totals[column]};
        struct samples samples = {0};
        struct bytes page;
        if ((pass->query->needs || sum->labelled) &&
            (!fetch_sum(pass, &window, i, &page) ||
             !sum_samples(dataset, sum, page, 1U << column | weighted, &pass->space, &samples,
                          pass->err) ||
             (sum->labelled && !sift(pass, &piece, column, &samples))))
            return false;
        if (!hand_over(pass, &piece, column, &samples))
            return false;
    }
    return true;
}

static bool scan_row(struct pass *pass, struct cursor *cursor, uint32_t index, int64_t weight_ms)
{
    const struct scanned *scanned = pass->scanned;
    const struct row *row = &cursor->rows[index];
    uint32_t column = (uint32_t)scanned->columns[scanned->dataset.series.items[row->series].group];
    enum reach selected = sieve_verdict(&scanned->sieve, row->series, column)->reach;
    if (selected == REACH_NONE || !time_range_holds(pass->query->range, row->time_ns))
        return true;
    enum reach erased = erasures_reach_row(&scanned->erasures, row, column);
    if (erased == REACH_ALL)
        return true;

    struct scan_piece piece = {
        .row = row, .series = row->series, .total = row->totals[column], .weight_ms = weight_ms};
    struct samples samples = {0};
    bool partial = selected == REACH_SOME || erased == REACH_SOME;
    if ((partial || pass->query->needs & ~SCAN_WEIGHTS) &&
        !cursor_samples(cursor, index, parts_needed(pass, column), &pass->space, &samples,
                        pass->err))
        return false;
    return (!partial || sift(pass, &piece, column, &samples)) &&
           hand_over(pass, &piece, column, &samples);
}

/* The mark of a row, or NULL. Rows must be asked for in order. */
static const struct mark *find_mark(const struct scanned *scanned, size_t *next, uint32_t chunk,
                                    uint32_t row)
{
    for (; *next < scanned->marks.count; ++*next) {
        const struct mark *mark = &scanned->marks.items[*next];
        if (mark->chunk > chunk || (mark->chunk == chunk && mark->row >= row))
            return mark->chunk == chunk && mark->row == row ? mark : NULL;
    }
    return NULL;
}

static bool scan_chunks(struct pass *pass)
{
    const struct dataset *dataset = &pass->scanned->dataset;
    SCOPED_CURSOR struct cursor cursor;
    cursor_init(&cursor, pass->arena, dataset, pass->plan.chunks, AHEAD_BYTES);
    struct coverage coverage;
    if (!coverage_init(&coverage, pass->arena, dataset))
        return arena_error(pass->arena, pass->err);
    size_t next_mark = 0;
    for (uint32_t c = 0; c < dataset->chunks.count; c++) {
        if (pass->plan.chunks[c] == WANT_NOTHING)
            continue;
        int64_t hour = hour_of(dataset->chunks.items[c].range.from_ns);
        coverage_advance(&coverage, dataset, pass->plan.sums, hour);
        if (!cursor_open(&cursor, c, pass->err))
            return false;
        for (uint32_t i = 0; i < dataset->chunks.items[c].row_count; i++) {
            const struct row *row = &cursor.rows[i];
            const struct mark *mark = find_mark(pass->scanned, &next_mark, c, i);
            bool summed = coverage_holds(&coverage, row->series, hour);
            if (mark ? mark->duplicate : summed)
                continue;
            int64_t weight_ms = mark ? mark->weight_ms : row->weight_ms;
            if (!scan_row(pass, &cursor, i, summed ? weight_ms - row->weight_ms : weight_ms))
                return false;
        }
    }
    return true;
}

static bool scan_dataset(struct pass pass)
{
    SCOPED_ARENA struct arena scratch = arena_child(pass.arena);
    const struct scan_visitor *visitor = pass.visitor;
    const struct dataset *dataset = &pass.scanned->dataset;
    struct scan_query query = *pass.query;
    pass.query = &query;
    pass.arena = pass.space.arena = &scratch;
    if (visitor->refine && !visitor->refine(visitor->context, dataset, &query.needs, pass.err))
        return false;
    if (!scanned_plan(&scratch, pass.scanned, pass.query, visitor, &pass.plan, pass.err))
        return false;
    pass.stats->datasets++;
    return !pass.plan.any ||
           ((!visitor->begin || visitor->begin(visitor->context, dataset, &scratch, pass.err)) &&
            scan_sums(&pass) && scan_chunks(&pass) &&
            (!visitor->end || visitor->end(visitor->context, dataset, &scratch, pass.err)));
}

/* The datasets of a cluster are open together, since they may share profiles or senders. */
static bool scan_cluster(struct pass pass, const struct dataset_ref *const *refs, size_t count)
{
    SCOPED_ARENA struct arena scratch = arena_child(pass.arena);
    struct scanned *datasets = ARENA_ARRAY(&scratch, struct scanned, count);
    if (!datasets)
        return arena_error(&scratch, pass.err);
    for (size_t i = 0; i < count; i++)
        if (!scanned_open(&scratch, refs[i], pass.query, &datasets[i], pass.err))
            return false;
    if (!scanned_mark(&scratch, datasets, count, pass.query, pass.stats, pass.err))
        return false;
    for (pass.scanned = datasets; pass.scanned < datasets + count; pass.scanned++)
        if (!scan_dataset(pass))
            return false;
    return true;
}

static int compare_refs(const void *left, const void *right)
{
    const struct dataset_ref *a = *(const struct dataset_ref *const *)left;
    const struct dataset_ref *b = *(const struct dataset_ref *const *)right;
    int order = strcmp(a->where->service, b->where->service);
    if (order == 0)
        order = COMPARE(a->where->min_time, b->where->min_time);
    return order ? order : COMPARE(a, b);
}

static size_t cluster_size(const struct dataset_ref *const *refs, size_t count, unsigned needs)
{
    int64_t margin_ns = needs & SCAN_WEIGHTS ? SNAPSHOT_MAX_WEIGHT_NS + NS_PER_MS : 0;
    int64_t last_ns = refs[0]->where->max_time;
    size_t size = 1;
    for (; size < count && strcmp(refs[size]->where->service, refs[0]->where->service) == 0 &&
           refs[size]->where->min_time <= MIN(last_ns, MAX_TIME_NS) + margin_ns;
         size++)
        last_ns = MAX(last_ns, refs[size]->where->max_time);
    return size;
}

bool scan_run(struct arena *arena, const struct dataset_ref *refs, size_t ref_count,
              const struct scan_query *query, const struct scan_visitor *visitor,
              struct scan_stats *stats, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    const struct dataset_ref **sorted =
        ARENA_ARRAY(&scratch, const struct dataset_ref *, ref_count);
    if (!sorted)
        return arena_error(&scratch, err);
    size_t count = 0;
    for (size_t i = 0; i < ref_count; i++)
        if (time_range_overlaps(dataset_ref_range(&refs[i]), scan_horizon(query)) &&
            ref_has_type(&refs[i], query->type_id))
            sorted[count++] = &refs[i];
    SORT(sorted, count, compare_refs);

    struct pass pass = {
        .arena = &scratch, .query = query, .visitor = visitor, .stats = stats, .err = err};
    for (size_t start = 0, size; start < count; start += size) {
        size = cluster_size(sorted + start, count - start, query->needs);
        if (!scan_cluster(pass, sorted + start, size))
            return false;
    }
    return true;
}
