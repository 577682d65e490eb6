/* Chooses what a scan reads of one dataset: every sum that the query provably wants whole, the
 * widest first, and the chunks that hold the rest. */
#include "common/base/sort.h"
#include "common/block/cursor.h"
#include "common/block/fields.h"
#include "common/block/scanned.h"

struct planner {
    const struct scanned *scanned;
    const struct scan_query *query;
    const struct scan_visitor *visitor;
    struct scan_plan *plan;
    struct coverage coverage;
    int64_t *duplicate_hour; /* By series: the latest hour seen with a duplicate in it, plus one. */
    const struct sum **candidates;
};

bool coverage_init(struct coverage *coverage, struct arena *arena, const struct dataset *dataset)
{
    *coverage = (struct coverage){ARENA_ARRAY(arena, int64_t, dataset->series.count), 0};
    return coverage->until_hour != NULL;
}

/* Whole sums come before every hour. */
static int64_t sum_hour(const struct sum *sum)
{
    return sum->whole ? -1 : hour_of(sum->range.from_ns);
}

static void cover(struct coverage *coverage, const struct sum *sum)
{
    for (uint32_t i = 0; i < sum->series.count; i++)
        coverage->until_hour[sum->series.items[i]] = sum->whole ? INT64_MAX : sum_hour(sum) + 1;
}

void coverage_advance(struct coverage *coverage, const struct dataset *dataset, const bool *sums,
                      int64_t hour)
{
    for (; coverage->next_sum < dataset->sums.count &&
           sum_hour(&dataset->sums.items[coverage->next_sum]) <= hour;
         coverage->next_sum++)
        if (sums[coverage->next_sum])
            cover(coverage, &dataset->sums.items[coverage->next_sum]);
}

static bool series_suits(const struct planner *p, const struct sum *sum, uint32_t column,
                         uint32_t index)
{
    const struct scanned *scanned = p->scanned;
    const struct verdict *verdict = sieve_verdict(&scanned->sieve, index, column);
    const struct verdict *first = sieve_verdict(&scanned->sieve, sum->series.items[0], column);
    struct id_list sets = scanned->dataset.series.items[index].label_sets;
    bool needs_sets = p->query->needs & SCAN_LABEL_SETS && sets.items[sets.count - 1] != 0;
    /* A labelled sum is sifted as its first series would be. */
    bool selected = sum->labelled ? verdict->possible && verdict->pending == first->pending
                                  : verdict->reach == REACH_ALL && !needs_sets;
    int64_t hour = MAX(sum_hour(sum), 0);
    return selected && !coverage_holds(&p->coverage, index, hour) &&
           p->duplicate_hour[index] <= hour &&
           erasures_reach(&scanned->erasures, index, column, sum->range) == REACH_NONE;
}

static bool sum_suits(const struct planner *p, const struct sum *sum)
{
    const struct dataset *dataset = &p->scanned->dataset;
    int column = p->scanned->columns[sum->group];
    if (column < 0 || !time_range_covers(p->query->range, sum->range) ||
        (p->query->needs & SCAN_WEIGHTS &&
         !column_group_has_snapshot(&dataset->groups.items[sum->group])))
        return false;
    bool wanted = false;
    for (uint32_t i = 0; i < sum->series.count; i++) {
        uint32_t series = sum->series.items[i];
        if (!series_suits(p, sum, (uint32_t)column, series))
            return false;
        wanted |= sieve_verdict(&p->scanned->sieve, series, (uint32_t)column)->reach != REACH_NONE;
    }
    return wanted && p->visitor->takes_sum(p->visitor->context, dataset, sum);
}

static int compare_candidates(const void *left, const void *right)
{
    const struct sum *a = *(const struct sum *const *)left;
    const struct sum *b = *(const struct sum *const *)right;
    if (a->series.count != b->series.count)
        return COMPARE(b->series.count, a->series.count);
    return a->labelled != b->labelled ? COMPARE(a->labelled, b->labelled) : COMPARE(a, b);
}

/* Notes the duplicates up to the end of `hour`, from the mark *next on. */
static void note_duplicates(struct planner *p, size_t *next, int64_t hour)
{
    const struct scanned *scanned = p->scanned;
    for (; *next < scanned->marks.count; ++*next) {
        const struct mark *mark = &scanned->marks.items[*next];
        int64_t its_hour = hour_of(scanned->dataset.chunks.items[mark->chunk].range.from_ns);
        if (its_hour > hour)
            break;
        if (mark->duplicate)
            p->duplicate_hour[mark->series] = its_hour + 1;
    }
}

static void choose_sums(struct planner *p)
{
    const struct dataset *dataset = &p->scanned->dataset;
    const struct sum *sums = dataset->sums.items;
    size_t next_mark = 0;
    for (size_t start = 0, end = 0; start < dataset->sums.count; start = end) {
        int64_t hour = sum_hour(&sums[start]);
        for (; end < dataset->sums.count && sum_hour(&sums[end]) == hour; end++)
            p->candidates[end - start] = &sums[end];
        SORT(p->candidates, end - start, compare_candidates);
        note_duplicates(p, &next_mark, hour < 0 ? INT64_MAX : hour);
        for (size_t i = 0; i < end - start; i++) {
            if (sum_suits(p, p->candidates[i])) {
                p->plan->sums[p->candidates[i] - sums] = p->plan->any = true;
                cover(&p->coverage, p->candidates[i]);
            }
        }
        if (hour < 0) {
            next_mark = 0;
            memset(p->duplicate_hour, 0, dataset->series.count * sizeof *p->duplicate_hour);
        }
    }
}

static enum chunk_want series_want(const struct planner *p, const struct chunk *chunk,
                                   uint32_t index)
{
    const struct scanned *scanned = p->scanned;
    const struct series *series = &scanned->dataset.series.items[index];
    uint32_t column = (uint32_t)scanned->columns[chunk->group];
    enum reach reach = sieve_verdict(&scanned->sieve, index, column)->reach;
    if (reach == REACH_NONE || !(series->columns_used >> column & 1) ||
        !time_range_overlaps(series->range, p->query->range))
        return WANT_NOTHING;
    bool by_totals = !(p->query->needs & ~SCAN_WEIGHTS) && reach == REACH_ALL &&
                     erasures_reach(&scanned->erasures, index, column, chunk->range) == REACH_NONE;
    return by_totals ? WANT_ROWS : WANT_SAMPLES;
}

static void choose_chunks(struct planner *p)
{
    const struct scanned *scanned = p->scanned;
    const struct dataset *dataset = &scanned->dataset;
    uint8_t *wants = p->plan->chunks;
    memset(p->coverage.until_hour, 0, dataset->series.count * sizeof *p->coverage.until_hour);
    for (size_t c = 0, mark = 0; c < dataset->chunks.count; c++) {
        const struct chunk *chunk = &dataset->chunks.items[c];
        if (scanned->columns[chunk->group] < 0 ||
            !time_range_overlaps(chunk->range, p->query->range))
            continue;
        int64_t hour = hour_of(chunk->range.from_ns);
        coverage_advance(&p->coverage, dataset, p->plan->sums, hour);
        for (uint32_t i = 0; i < chunk->series.count && wants[c] != WANT_SAMPLES; i++) {
            if (!coverage_holds(&p->coverage, chunk->series.items[i], hour)) {
                uint8_t want = series_want(p, chunk, chunk->series.items[i]);
                wants[c] = MAX(wants[c], want);
            }
        }
        /* A sum that holds a row of the wrong weight is put right by that row. */
        for (; mark < scanned->marks.count && scanned->marks.items[mark].chunk <= c; mark++) {
            if (scanned->marks.items[mark].chunk == c && !scanned->marks.items[mark].duplicate) {
                uint8_t want = series_want(p, chunk, scanned->marks.items[mark].series);
                wants[c] = MAX(wants[c], want);
            }
        }
        p->plan->any |= wants[c] != WANT_NOTHING;
    }
}

bool scanned_plan(struct arena *arena, const struct scanned *scanned,
                  const struct scan_query *query, const struct scan_visitor *visitor,
                  struct scan_plan *plan, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    const struct dataset *dataset = &scanned->dataset;
    *plan = (struct scan_plan){ARENA_ARRAY(arena, bool, dataset->sums.count),
                               ARENA_ARRAY(arena, uint8_t, dataset->chunks.count), false};
    struct planner p = {
        .scanned = scanned,
        .query = query,
        .visitor = visitor,
        .plan = plan,
        .duplicate_hour = ARENA_ARRAY(&scratch, int64_t, dataset->series.count),
        .candidates = ARENA_ARRAY(&scratch, const struct sum *, dataset->sums.count),
    };
    if (!plan->sums || !plan->chunks || !p.duplicate_hour || !p.candidates ||
        !coverage_init(&p.coverage, &scratch, dataset))
        return arena_error(arena, err);
    if (visitor->takes_sum && !(query->needs & (SCAN_VARIANTS | SCAN_EXTRAS)))
        choose_sums(&p);
    choose_chunks(&p);
    return true;
}
