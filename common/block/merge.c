#include "common/block/merge.h"

#include "common/block/fields.h"
#include "common/block/merge_pass.h"

/* Sources repeat each other's symbols, so they may be this many times the cap and still fit. */
#define EXPECTED_SHRINKAGE 3

struct extent {
    size_t count;
    struct time_range range; /* Of their rows, as far as the descriptions tell. */
    double size_bytes;       /* Taking each source as spread evenly over its time. */
};

/* Moves the sources that reach into `range` to the front. */
static struct extent gather(struct dataset_ref *refs, size_t count, struct time_range range)
{
    struct extent extent = {0};
    for (size_t i = 0; i < count; i++) {
        struct dataset_ref ref = refs[i];
        struct time_range all = dataset_ref_range(&ref);
        struct time_range part = {MAX(MAX(all.from_ns, range.from_ns), 0),
                                  MIN(all.to_ns, range.to_ns)};
        if (part.from_ns >= part.to_ns)
            continue;
        range_extend(&extent.range, part);
        extent.size_bytes += (double)ref.where->size * (double)(part.to_ns - part.from_ns) /
                             (double)((uint64_t)all.to_ns - (uint64_t)all.from_ns);
        refs[i] = refs[extent.count];
        refs[extent.count++] = ref;
    }
    return extent;
}

static bool loses_nothing(const struct dataset_ref *ref, const struct merge_options *options)
{
    struct time_range range = dataset_ref_range(ref);
    for (size_t i = 0; i < options->deletion_count; i++)
        if (options->deletions[i].id > ref->last_deletion &&
            time_range_overlaps(options->deletions[i].range, range))
            return false;
    return time_range_covers(options->range, range);
}

static bool copy(struct arena *arena, const struct dataset_ref *ref,
                 const struct merge_options *options, struct err *err)
{
    struct arena held = arena_child(arena);
    struct encoded_dataset dataset = {.description = *ref->where};
    if (ref->source.read(ref->source.context, &held, ref->where->offset, ref->where->size,
                         &dataset.bytes, err))
        return options->emit(options->context, held, &dataset, err);
    arena_release(&held);
    return false;
}

/* Sets *too_large, and succeeds, if the work has to be split. */
static bool attempt(struct arena *arena, const struct dataset_ref *refs, size_t count,
                    const struct merge_options *options, bool *too_large, struct err *err)
{
    struct arena held = arena_child(arena);
    struct encoded_datasets out = {0};
    bool ok = merge_pass(&held, refs, count, options, &out, err);
    *too_large = !ok && err->code == ERR_LIMIT;
    if (ok && out.count)
        return options->emit(options->context, held, &out.items[0], err);
    arena_release(&held);
    return ok || *too_large;
}

/* An hour's edge where there is one, so that hour sums stay whole. */
static int64_t middle_of(struct time_range range)
{
    int64_t first = hour_of(range.from_ns);
    int64_t last = hour_of(range.to_ns - 1);
    return first == last ? range.from_ns + (range.to_ns - range.from_ns) / 2
                         : (first + (last - first + 1) / 2) * NS_PER_HOUR;
}

/* Each level halves a 64-bit range or the sources. */
// NOLINTNEXTLINE(misc-no-recursion)
bool merge_run(struct arena *arena, struct dataset_ref *refs, size_t ref_count,
               const struct merge_options *options, struct err *err)
{
    struct extent extent = gather(refs, ref_count, options->range);
    if (extent.count == 0)
        return true;
    bool copyable = extent.count == 1 && loses_nothing(&refs[0], options);
    if (copyable && options->may_copy)
        return copy(arena, &refs[0], options, err);

    bool one_instant = extent.range.to_ns - extent.range.from_ns == 1;
    bool indivisible = one_instant && extent.count == 1;
    struct merge_options part = *options;
    if (indivisible)
        part.max_dataset_bytes = SIZE_MAX;
    bool too_large = !one_instant && !copyable &&
                     extent.size_bytes > (double)options->max_dataset_bytes * EXPECTED_SHRINKAGE;
    if (!too_large && !attempt(arena, refs, extent.count, &part, &too_large, err))
        return false;
    if (!too_large)
        return true;
    if (copyable)
        return copy(arena, &refs[0], options, err);
    if (indivisible)
        return err_wrap(err, "rewriting one profile of object %s", refs[0].source.key);

    if (one_instant)
        return merge_run(arena, refs, extent.count / 2, options, err) &&
               merge_run(arena, refs + extent.count / 2, extent.count - extent.count / 2, options,
                         err);
    part.range = (struct time_range){extent.range.from_ns, middle_of(extent.range)};
    if (!merge_run(arena, refs, extent.count, &part, err))
        return false;
    part.range = (struct time_range){part.range.to_ns, extent.range.to_ns};
    return merge_run(arena, refs, extent.count, &part, err);
}
