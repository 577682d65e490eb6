#include "common/block/deletion.h"

#include <inttypes.h>

#include "common/profile/regex.h"

/* A deletion stays for good, so an expression that ran away on one label's value would fail its
 * tenant's queries and compaction for good. */
static bool parse_selector(struct arena *arena, const char *text, struct selector *out,
                           struct err *err)
{
    if (!selector_parse(arena, bytes_of(text), out, err))
        return false;
    struct matcher *matchers = ARENA_ARRAY(arena, struct matcher, out->count);
    if (!matchers)
        return arena_error(arena, err);
    for (size_t i = 0; i < out->count; i++) {
        matchers[i] = out->matchers[i];
        if (matchers[i].regex &&
            !regex_compile(arena, matchers[i].value, REGEX_WHOLE_SURELY, &matchers[i].regex, err))
            return false;
    }
    out->matchers = matchers;
    return true;
}

bool deletions_parse(struct arena *arena, Stored__Deletion *const *stored, size_t count,
                     struct deletion **out, struct err *err)
{
    struct deletion *deletions = *out = ARENA_ARRAY(arena, struct deletion, count);
    if (!deletions)
        return arena_error(arena, err);
    for (size_t i = 0; i < count; i++) {
        deletions[i].id = stored[i]->id;
        deletions[i].range = (struct time_range){stored[i]->from, stored[i]->to};
        if (!parse_selector(arena, stored[i]->selector, &deletions[i].selector, err))
            return err_wrap(err, "deletion %" PRIu64, stored[i]->id);
    }
    return true;
}

bool erasures_find(struct arena *arena, const struct dataset *dataset, uint64_t last_applied,
                   const struct deletion *deletions, size_t count, struct bytes type_id,
                   struct erasures *out, struct err *err)
{
    *out = (struct erasures){0};
    for (size_t i = 0; i < count; i++) {
        struct erasure erasure = {.range = deletions[i].range};
        if (deletions[i].id <= last_applied || !time_range_overlaps(erasure.range, dataset->range))
            continue;
        if (!sieve_init(&erasure.sieve, arena, dataset, deletions[i].selector, type_id, err))
            return false;
        if (!VEC_PUSH(arena, out, erasure))
            return arena_error(arena, err);
    }
    return true;
}

enum reach erasures_reach(const struct erasures *erasures, uint32_t series, uint32_t column,
                          struct time_range range)
{
    enum reach widest = REACH_NONE;
    VEC_EACH(erasure, erasures)
        if (time_range_overlaps(erasure->range, range))
            widest = MAX(widest, sieve_verdict(&erasure->sieve, series, column)->reach);
    return widest;
}

bool erasures_cover(const struct erasures *erasures, uint32_t series, uint32_t column,
                    uint32_t label_set, struct time_range range)
{
    for (bool advanced = true; advanced && range.from_ns < range.to_ns;) {
        advanced = false;
        VEC_EACH(erasure, erasures) {
            const struct verdict *verdict = sieve_verdict(&erasure->sieve, series, column);
            if (time_range_holds(erasure->range, range.from_ns) &&
                sieve_passes(&erasure->sieve, verdict, label_set)) {
                range.from_ns = erasure->range.to_ns;
                advanced = true;
            }
        }
    }
    return range.from_ns >= range.to_ns;
}
