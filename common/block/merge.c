#include "common/block/merge.h"

#include "common/block/fields.h"
#include "common/block/merge_pass.h"
#include "common/block/verify.h"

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

/* One call of merge_run(), or a part of it. */
struct work {
    struct arena *arena;
    struct dataset_ref *refs;
    size_t count;
    struct merge_options options;
    bool is_part;
};

enum outcome {
    DONE,
    FAILED,
    TOO_LARGE,
    CROWDED, /* Too large, and by the sources that are open together. */
};

static enum outcome emit(const struct work *work, struct arena held, struct encoded_dataset dataset,
                         struct err *err)
{
    dataset.is_part = work->is_part;
    return work->options.emit(work->options.context, held, &dataset, err) ? DONE : FAILED;
}

/* Damage must stay under the key that was damaged, where it can be put right. So a source that
 * fails a checksum is not copied but merged, which names it, or does without that page. */
static enum outcome copy(const struct work *work, struct err *err)
{
    const struct dataset_ref *ref = work->refs;
    struct arena held = arena_child(work->arena);
    struct encoded_dataset dataset = {.description = *ref->where};
    if (ref->source.read(ref->source.context, &held, ref->where->offset, ref->where->size,
                         &dataset.bytes, err) &&
        verify_checksums(&held, ref->source.key, &dataset, err))
        return emit(work, held, dataset, err);
    arena_release(&held);
    return err->code == ERR_LIMIT || err->code == ERR_CORRUPT ? TOO_LARGE : FAILED;
}

static enum outcome attempt(const struct work *work, struct err *err)
{
    struct arena held = arena_child(work->arena);
    struct encoded_datasets out = {0};
    bool crowded;
    bool ok = merge_pass(&held, work->refs, work->count, &work->options, &out, &crowded, err);
    if (ok && out.count)
        return emit(work, held, out.items[0], err);
    arena_release(&held);
    if (ok || err->code != ERR_LIMIT)
        return ok ? DONE : FAILED;
    return crowded ? CROWDED : TOO_LARGE;
}

static bool is_instant(struct time_range range)
{
    return range.to_ns - range.from_ns == 1;
}

static enum outcome try_whole(struct work work, struct extent extent, struct err *err)
{
    bool copyable = work.count == 1 && loses_nothing(work.refs, &work.options);
    enum outcome outcome = copyable && work.options.may_copy ? copy(&work, err) : TOO_LARGE;
    if (outcome != TOO_LARGE)
        return outcome;
    if (!is_instant(extent.range) && !copyable &&
        extent.size_bytes > (double)work.options.max_dataset_bytes * EXPECTED_SHRINKAGE)
        return TOO_LARGE;
    if (is_instant(extent.range) && work.count == 1)
        work.options.max_dataset_bytes = SIZE_MAX;
    outcome = attempt(&work, err);
    if (outcome != DONE && outcome != FAILED && work.options.rename && work.count == 1 &&
        is_instant(extent.range)) {
        work.options.rename = NULL;
        work.options.writer.tried = NULL;
        outcome = attempt(&work, err);
    }
    return outcome != DONE && outcome != FAILED && copyable ? copy(&work, err) : outcome;
}

/* An hour's edge where there is one, so that hour sums stay whole. */
static int64_t middle_of(struct time_range range)
{
    int64_t first = hour_of(range.from_ns);
    int64_t last = hour_of(range.to_ns - 1);
    return first == last ? range.from_ns + (range.to_ns - range.from_ns) / 2
                         : (first + (last - first + 1) / 2) * NS_PER_HOUR;
}

/* Whether most sources would be open in both halves of the time. */
static bool most_span(const struct work *work, int64_t middle_ns)
{
    size_t spanning = 0;
    for (const struct dataset_ref *ref = work->refs; ref < work->refs + work->count; ref++)
        spanning += ref->where->min_time < middle_ns && ref->where->max_time >= middle_ns;
    return 2 * spanning > work->count;
}

/* Each level halves a 64-bit range or the sources. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool merge_in_halves(struct work work, struct err *err)
{
    struct extent extent = gather(work.refs, work.count, work.options.range);
    work.count = extent.count;
    enum outcome outcome = work.count ? try_whole(work, extent, err) : DONE;
    if (outcome == DONE || outcome == FAILED)
        return outcome == DONE;
    if (is_instant(extent.range) && work.count == 1)
        return err_wrap(err, "rewriting one profile of object %s", work.refs->source.key);

    work.is_part = true;
    struct work rest = work;
    int64_t middle_ns = middle_of(extent.range);
    if (is_instant(extent.range) ||
        (outcome == CROWDED && work.count > 1 && most_span(&work, middle_ns))) {
        work.count /= 2;
        rest.refs += work.count;
        rest.count -= work.count;
    } else {
        work.options.range = (struct time_range){extent.range.from_ns, middle_ns};
        rest.options.range = (struct time_range){middle_ns, extent.range.to_ns};
    }
    return merge_in_halves(work, err) && merge_in_halves(rest, err);
}

bool merge_run(struct arena *arena, struct dataset_ref *refs, size_t ref_count,
               const struct merge_options *options, struct err *err)
{
    return merge_in_halves((struct work){arena, refs, ref_count, *options}, err);
}
