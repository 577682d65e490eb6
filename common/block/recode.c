#include "common/block/recode.h"

#include "common/block/cursor.h"

/* A ranking costs half a byte for each stack, and ten for each row. */
#define FEWEST_USES_PER_STACK 3
#define FEWEST_SAMPLES_PER_ROW 16
/* Making one walks all variants, which a group with a smaller share of them does not repay. */
#define SMALLEST_SHARE 16

struct recoder {
    struct arena *arena;
    struct arena *scratch;
    struct dataset *dataset;
    const uint32_t *first_variant;
    bool may_rank;
    uint32_t *ranks; /* By variant, for the group at hand. */
    struct ranking ranking;
    struct sample_space space;
    struct sample_sorter sorter;
    struct sample_writer writer;
    struct err *err;
};

static uint32_t *rank_of(const struct recoder *r, const struct samples *samples, size_t i)
{
    return &r->ranks[r->first_variant[samples->nodes[i]] + samples->variants[i]];
}

/* Counts in r->ranks how often the group's rows have each variant. */
static bool count_uses(struct recoder *r, uint32_t group, uint64_t *stack_count)
{
    SCOPED_CURSOR struct cursor cursor;
    cursor_init(&cursor, r->scratch, r->dataset, NULL, 0);
    memset(r->ranks, 0, r->dataset->variant_count * sizeof *r->ranks);
    for (size_t c = 0; c < r->dataset->chunks.count; c++) {
        const struct chunk *chunk = &r->dataset->chunks.items[c];
        for (uint32_t row = 0; chunk->group == group && row < chunk->row_count; row++) {
            struct samples samples;
            if (!cursor_open(&cursor, c, r->err) ||
                !cursor_samples(&cursor, row, SAMPLES_VARIANTS, &r->space, &samples, r->err))
                return false;
            for (size_t i = 0; i < samples.count; i++) {
                uint32_t *uses = rank_of(r, &samples, i);
                *stack_count += *uses == 0;
                *uses += *uses < UINT32_MAX;
            }
        }
    }
    return true;
}

/* Leaves `page` absent if a ranking would not pay. */
static bool try_ranking(struct recoder *r, uint32_t group, struct page *page)
{
    uint64_t rows = 0, samples = 0, stacks = 0;
    VEC_EACH(chunk, &r->dataset->chunks) {
        rows += chunk->group == group ? chunk->row_count : 0;
        samples += chunk->group == group ? chunk->sample_count : 0;
    }
    if (rows < FEWEST_USES_PER_STACK || samples < rows * FEWEST_SAMPLES_PER_ROW ||
        samples < r->dataset->variant_count / SMALLEST_SHARE)
        return true;
    return count_uses(r, group, &stacks) && (samples < stacks * FEWEST_USES_PER_STACK ||
                                             ranking_make(r->arena, r->dataset, r->first_variant,
                                                          r->ranks, &r->ranking, page, r->err));
}

static bool put_in_ranks(struct recoder *r, struct samples *samples)
{
    for (size_t i = 0; i < samples->count; i++)
        samples->nodes[i] = *rank_of(r, samples, i);
    samples->variants = NULL;
    return samples_sort(&r->sorter, samples) || arena_error(r->scratch, r->err);
}

static bool recode_chunk(struct recoder *r, size_t index)
{
    SCOPED_CURSOR struct cursor cursor;
    cursor_init(&cursor, r->scratch, r->dataset, NULL, 0);
    struct chunk *chunk = &r->dataset->chunks.items[index];
    if (!cursor_open(&cursor, index, r->err))
        return false;
    for (uint32_t row = 0; row < chunk->row_count; row++) {
        struct samples samples;
        if (!cursor_samples(&cursor, row, SAMPLES_EVERYTHING, &r->space, &samples, r->err) ||
            (r->writer.ranking && !put_in_ranks(r, &samples)))
            return false;
        sample_writer_add(&r->writer, &samples, r->dataset->groups.items[chunk->group].count,
                          cursor.rows[row].time_ns);
    }
    for (size_t i = CHUNK_SAMPLES; i < CHUNK_PAGES; i++)
        arena_discard(r->arena, (void *)chunk->pages[i].data, chunk->pages[i].size);
    return sample_writer_seal(&r->writer, EFFORT_FINAL, r->arena, chunk->pages, r->err);
}

static bool recode_group(struct recoder *r, uint32_t group)
{
    struct page page = {0};
    if (r->may_rank && !try_ranking(r, group, &page))
        return false;
    r->writer.ranking = page.size ? &r->ranking : NULL;
    for (size_t i = 0; i < r->dataset->chunks.count; i++)
        if (r->dataset->chunks.items[i].group == group && !recode_chunk(r, i))
            return false;
    /* Only now, or the old chunks would have been read as ranked. */
    r->dataset->groups.items[group].ranking = page;
    return true;
}

bool recode_chunks(struct arena *arena, struct dataset *dataset, const uint32_t *first_variant,
                   bool may_rank, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct recoder r = {
        .arena = arena,
        .scratch = &scratch,
        .dataset = dataset,
        .first_variant = first_variant,
        .may_rank = may_rank,
        .ranks = arena_alloc(&scratch, dataset->variant_count * sizeof *r.ranks),
        .space.arena = &scratch,
        .sorter.space.arena = &scratch,
        .err = err,
    };
    if (!r.ranks)
        return arena_error(&scratch, err);
    sample_writer_init(&r.writer, &scratch);
    bool ok = true;
    for (uint32_t group = 0; ok && group < dataset->groups.count; group++)
        ok = recode_group(&r, group);
    sample_writer_release(&r.writer);
    return ok;
}
