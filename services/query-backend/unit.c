#include "services/query-backend/unit.h"

#include "services/query-backend/answers.h"

static bool keep_covered(struct unit *unit, struct coverage *covered, struct arena *arena)
{
    coverage_tidy(covered);
    if (!(unit->covered = ARENA_ARRAY(arena, int64_t, 2 * covered->spans.count)))
        return false;
    unit->covered_count = 0;
    VEC_EACH(span, &covered->spans) {
        unit->covered[unit->covered_count++] = span->from_ns;
        unit->covered[unit->covered_count++] = span->to_ns;
    }
    return true;
}

static bool answer_once(struct unit *unit, struct query *query, struct arena *work,
                        struct buffer *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(work);
    bool ok;
    switch (query->wire->kind) {
    case BACKEND__KIND__KIND_TREE:
    case BACKEND__KIND__KIND_STACKS:
        ok = answer_stacks(query, &scratch, out, err);
        break;
    case BACKEND__KIND__KIND_SERIES:
    case BACKEND__KIND__KIND_EVENTS:
        ok = answer_series(query, &scratch, out, err);
        break;
    case BACKEND__KIND__KIND_LABEL_SETS:
    case BACKEND__KIND__KIND_LABEL_NAMES:
        ok = answer_labels(query, &scratch, out, err);
        break;
    case BACKEND__KIND__KIND_PANEL:
        ok = answer_panel(query, &scratch, out, err);
        break;
    default:
        return err_set(err, ERR_UNIMPLEMENTED,
                       "this kind of query needs a newer query-backend; upgrade the backends");
    }
    return ok && (keep_covered(unit, &query->covered, out->arena) || arena_error(out->arena, err));
}

/* The damage may have happened on the way here, or be repaired later. */
static void forget_damaged(const struct query *query, const struct err *err)
{
    for (const struct part *part = query->parts; part < query->parts + query->part_count; part++)
        for (size_t i = 0; i < part->ref_count; i++)
            if (strstr(err->message, part->refs[i].source.key))
                page_cache_forget(query->reads->cache, part->refs[i].source.key);
}

static void keep_stats(struct unit *unit, const struct query *query)
{
    Backend__Stats *stats = &unit->stats;
    stats->datasets = query->stats.datasets;
    stats->rows = query->stats.rows;
    stats->sums = query->stats.sums;
    stats->summed_rows = query->stats.summed_rows;
    stats->samples = query->stats.samples;
    stats->duplicates = query->stats.duplicates;
    stats->bytes = unit->reads.bytes;
    stats->bucket_bytes = unit->reads.bucket_bytes;
    stats->bucket_reads = unit->reads.bucket_reads;
    stats->sampled = query->sampled;
    stats->profilers = query->profilers;
    stats->kind = query->kind;
}

static bool try_unit(struct unit *unit, struct arena *work, struct arena *arena,
                     struct bytes *answer, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(work);
    struct query query;
    backend__stats__init(&unit->stats);
    if (!query_compile(&scratch, unit, &query, err))
        return false;

    SCOPED_SYMBOL_READER struct symbol_reader reader;
    symbol_reader_init(&reader, &scratch, symbol_lookup_source(&unit->symbols));
    query.named.reader = symbol_lookup_is_needed(&unit->symbols) ? &reader : NULL;

    struct buffer out = {.arena = arena};
    bool ok = answer_once(unit, &query, &scratch, &out, err);
    if (!ok && query.groups_by_samples)
        ok = answer_once(unit, &query, &scratch, &out, err);
    if (!ok && err->code == ERR_CORRUPT && unit->reads.cache)
        forget_damaged(&query, err);
    keep_stats(unit, &query);
    return ok && buffer_finish(&out, answer, err);
}

bool unit_run(struct unit *unit, struct arena *work, struct arena *arena, struct bytes *answer,
              struct err *err)
{
    struct page_cache *cache = unit->reads.cache;
    if (try_unit(unit, work, arena, answer, err))
        return true;
    if (err->code != ERR_CORRUPT || !cache)
        return false;
    /* The cache holds pages that no query has checked yet, so only the bucket can tell. */
    unit->reads.cache = NULL;
    bool ok = try_unit(unit, work, arena, answer, err);
    unit->reads.cache = cache;
    return ok;
}
