#include "common/block/sieve.h"

static bool test_label_sets(struct sieve *sieve, const struct dataset *dataset,
                            struct selector selector, struct err *err)
{
    for (size_t m = 0; m < selector.count; m++) {
        const struct matcher *matcher = &selector.matchers[m];
        bool accepts_absent;
        if (!matcher_test(matcher, BYTES(""), &accepts_absent, err))
            return false;
        for (size_t set = 0; set < dataset->label_sets.count; set++) {
            struct bytes value = labels_get(dataset->label_sets.items[set], matcher->name);
            bool accepted = accepts_absent;
            if (value.size && !matcher_test(matcher, value, &accepted, err))
                return false;
            sieve->accepting[set] |= (uint64_t)accepted << m;
        }
    }
    return true;
}

static bool judge(const struct sieve *sieve, const struct series *series, struct bytes type_id,
                  struct selector selector, struct verdict *verdict, struct err *err)
{
    verdict->possible = true;
    for (size_t m = 0; m < selector.count && verdict->possible; m++) {
        struct bytes value = profile_type_label(type_id, series->labels, selector.matchers[m].name);
        if (value.size == 0)
            verdict->pending |= UINT64_C(1) << m;
        else if (!matcher_test(&selector.matchers[m], value, &verdict->possible, err))
            return false;
    }
    if (!verdict->possible || !verdict->pending) {
        verdict->reach = verdict->possible ? REACH_ALL : REACH_NONE;
        return true;
    }
    uint32_t passed = 0;
    for (uint32_t i = 0; i < series->label_sets.count; i++)
        passed += sieve_passes(sieve, verdict, series->label_sets.items[i]);
    if (passed)
        verdict->reach = passed == series->label_sets.count ? REACH_ALL : REACH_SOME;
    return true;
}

bool sieve_init(struct sieve *sieve, struct arena *arena, const struct dataset *dataset,
                struct selector selector, struct bytes type_id, struct err *err)
{
    sieve->verdicts = ARENA_ARRAY(arena, struct verdict, MAX_COLUMNS * dataset->series.count);
    sieve->accepting = ARENA_ARRAY(arena, uint64_t, dataset->label_sets.count);
    if (!sieve->verdicts || !sieve->accepting)
        return arena_error(arena, err);
    if (!test_label_sets(sieve, dataset, selector, err))
        return false;
    for (size_t s = 0; s < dataset->series.count; s++) {
        const struct series *series = &dataset->series.items[s];
        const struct column_group *group = &dataset->groups.items[series->group];
        for (uint32_t column = 0; column < group->count; column++)
            if ((type_id.size == 0 || bytes_equal(type_id, group->type_ids[column])) &&
                !judge(sieve, series, group->type_ids[column], selector,
                       &sieve->verdicts[s * MAX_COLUMNS + column], err))
                return false;
    }
    return true;
}
