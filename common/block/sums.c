#include "common/block/sums.h"

#include "common/base/hash.h"
#include "common/base/sort.h"
#include "common/block/adder.h"
#include "common/block/fields.h"

/* A sum must be this many times smaller than what it replaces. Most queries select releases
 * and cover whole datasets, so those sums need to gain less. */
#define WHOLE_RELEASE_GAIN 2
#define OTHER_GAIN 4
#define FEWEST_ROWS 4

/* Building a sum inflates every chunk that holds one of its series, and walks the whole tree. One
 * whose own samples are a smaller share of that work than this is not tried. */
#define SMALLEST_SHARE 64

/* A series that has rows in the interval at hand. */
struct member {
    uint32_t group;
    uint32_t series;
    uint64_t release;
    uint64_t rows;
    uint64_t samples;
    uint64_t chunk_samples; /* Of all the chunks that it is in. */
};

struct builder {
    struct arena *arena;
    struct arena *scratch;
    struct dataset *dataset;
    const struct sum_options *options;
    enum effort effort;
    struct adder *adder;
    struct sample_writer writer;
    uint32_t *member_of; /* By series: its member plus one. */
    VEC(struct member) members;
    struct sum interval; /* `whole`, and the hour in `range`. */
    uint64_t interval_samples;
    struct err *err;
};

static uint64_t release_of(const struct sum_options *options, struct labels labels)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < labels.count; i++) {
        bool instance = false;
        for (size_t j = 0; j < options->instance_label_count && !instance; j++)
            instance = bytes_equal(labels.items[i].name, options->instance_labels[j]);
        if (!instance)
            hash = labels_hash((struct labels){&labels.items[i], 1}, hash);
    }
    return hash;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    if (a->group != b->group)
        return COMPARE(a->group, b->group);
    return a->release != b->release ? COMPARE(a->release, b->release)
                                    : COMPARE(a->series, b->series);
}

static bool count_chunk(struct builder *b, struct cursor *cursor, size_t index)
{
    const struct chunk *chunk = &b->dataset->chunks.items[index];
    for (uint32_t i = 0; i < chunk->series.count; i++) {
        uint32_t series = chunk->series.items[i];
        if (!b->member_of[series]) {
            struct member member = {
                chunk->group, series,
                release_of(b->options, b->dataset->series.items[series].labels)};
            if (!VEC_PUSH(b->scratch, &b->members, member))
                return arena_error(b->scratch, b->err);
            b->member_of[series] = (uint32_t)b->members.count;
        }
        b->members.items[b->member_of[series] - 1].chunk_samples += chunk->sample_count;
    }
    if (!cursor_open(cursor, index, b->err))
        return false;
    for (const struct row *row = cursor->rows; row < cursor->rows + chunk->row_count; row++) {
        b->members.items[b->member_of[row->series] - 1].rows++;
        b->members.items[b->member_of[row->series] - 1].samples += row->sample_count;
    }
    b->interval_samples += chunk->sample_count;
    return true;
}

static bool find_members(struct builder *b, size_t from, size_t to)
{
    SCOPED_CURSOR struct cursor cursor;
    cursor_init(&cursor, b->scratch, b->dataset, NULL, 0);
    b->members.count = b->interval_samples = 0;
    for (size_t i = from; i < to; i++)
        if (!count_chunk(b, &cursor, i))
            return false;
    VEC_EACH(member, &b->members)
        b->member_of[member->series] = 0;
    SORT(b->members.items, b->members.count, compare_members);
    return true;
}

static struct member add_members(const struct member *members, size_t count)
{
    struct member all = {0};
    for (size_t i = 0; i < count; i++) {
        all.rows += members[i].rows;
        all.samples += members[i].samples;
        all.chunk_samples += members[i].chunk_samples;
    }
    return all;
}

static bool keep(struct builder *b, struct sum sum, const struct samples *samples)
{
    struct page pages[CHUNK_PAGES];
    sample_writer_add(&b->writer, samples, b->dataset->groups.items[sum.group].count, 0);
    if (!sample_writer_seal(&b->writer, b->effort, b->arena, pages, b->err))
        return false;
    sum.page = pages[CHUNK_SAMPLES];
    uint32_t *series = ARENA_ARRAY(b->arena, uint32_t, sum.series.count);
    if (!series)
        return arena_error(b->arena, b->err);
    sum.series.items = memcpy(series, sum.series.items, sum.series.count * sizeof *series);
    return VEC_PUSH(b->arena, &b->dataset->sums, sum) || arena_error(b->arena, b->err);
}

/* *cost is the number of samples that a query for these members reads, and falls if the sum is
 * kept, which it is if that divides the cost by `gain`. */
static bool try_sum(struct builder *b, const struct member *members, size_t count, bool labelled,
                    unsigned gain, uint64_t *cost)
{
    struct member all = add_members(members, count);
    uint64_t work = MIN(all.chunk_samples, b->interval_samples) + b->dataset->node_count / 4;
    if (all.rows < FEWEST_ROWS || all.samples < work / SMALLEST_SHARE)
        return true;

    SCOPED_ARENA struct arena scratch = arena_child(b->scratch);
    struct sum sum = b->interval;
    sum.group = members[0].group;
    sum.labelled = labelled;
    sum.series = (struct id_list){ARENA_ARRAY(&scratch, uint32_t, count), (uint32_t)count};
    if (!sum.series.items)
        return arena_error(&scratch, b->err);
    for (size_t i = 0; i < count; i++)
        sum.series.items[i] = members[i].series;
    sort_unique_u32(sum.series.items, count);

    struct samples samples;
    bool fits;
    if (!adder_run(b->adder, &sum, *cost / gain, &samples, &fits, b->err))
        return false;
    if (fits)
        *cost = sum.sample_count;
    return !fits || keep(b, sum, &samples);
}

static bool has_sample_labels(const struct builder *b, const struct member *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct id_list sets = b->dataset->series.items[members[i].series].label_sets;
        if (sets.items[sets.count - 1] != 0)
            return true;
    }
    return false;
}

static unsigned release_gain(const struct builder *b)
{
    return b->interval.whole ? WHOLE_RELEASE_GAIN : OTHER_GAIN;
}

static bool sum_release(struct builder *b, const struct member *members, size_t count,
                        uint64_t *cost)
{
    uint64_t labelled_cost = *cost = add_members(members, count).samples;
    if (!try_sum(b, members, count, false, release_gain(b), cost))
        return false;
    /* Over one hour, finer sums are hardly smaller than their rows. */
    struct time_range span = b->dataset->range;
    if (!b->interval.whole || hour_of(span.from_ns) == hour_of(span.to_ns - 1))
        return true;
    if (has_sample_labels(b, members, count) &&
        !try_sum(b, members, count, true, OTHER_GAIN, &labelled_cost))
        return false;
    for (size_t i = 0; count > 1 && i < count; i++) {
        uint64_t series_cost = members[i].samples;
        if (!try_sum(b, &members[i], 1, false, OTHER_GAIN, &series_cost))
            return false;
    }
    return true;
}

static bool sum_group(struct builder *b, const struct member *members, size_t count)
{
    uint64_t cost = 0;
    size_t releases = 0;
    for (size_t start = 0, end = 0; start < count; start = end, releases++) {
        while (end < count && members[end].release == members[start].release)
            end++;
        uint64_t release_cost;
        if (!sum_release(b, members + start, end - start, &release_cost))
            return false;
        cost += release_cost;
    }
    return releases == 1 || try_sum(b, members, count, false, release_gain(b), &cost);
}

static bool sum_interval(struct builder *b, size_t from, size_t to, bool whole)
{
    b->interval = (struct sum){.whole = whole, .range = b->dataset->chunks.items[from].range};
    if (!find_members(b, from, to))
        return false;
    const struct member *members = b->members.items;
    for (size_t start = 0, end = 0; start < b->members.count; start = end) {
        while (end < b->members.count && members[end].group == members[start].group)
            end++;
        if (!sum_group(b, members + start, end - start))
            return false;
    }
    return true;
}

bool sums_build(struct arena *arena, struct dataset *dataset, const struct sum_options *options,
                enum effort effort, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct builder b = {
        .arena = arena,
        .scratch = &scratch,
        .dataset = dataset,
        .options = options,
        .effort = effort,
        .adder = adder_new(&scratch, dataset),
        .member_of = ARENA_ARRAY(&scratch, uint32_t, dataset->series.count),
        .err = err,
    };
    if (!b.adder || !b.member_of)
        return arena_error(&scratch, err);
    sample_writer_init(&b.writer, &scratch);
    size_t count = dataset->chunks.count;
    if (!sum_interval(&b, 0, count, true))
        return false;
    for (size_t from = 0, to = 0; to < count;) {
        dataset_hour_chunks(dataset, hour_of(dataset->chunks.items[to].range.from_ns), &from, &to);
        if (to - from < count && !sum_interval(&b, from, to, false))
            return false;
    }
    return true;
}
