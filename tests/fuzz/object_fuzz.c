/* Stored bytes may be anything: verifying, scanning and merging them must stay in bounds. Fuzz
 * builds skip the checksums. An input is a list of edits to a real object, since mutation alone
 * would not find the format. */
#include <assert.h>

#include "common/block/verify.h"
#include "tests/unit/support/world.h"

static struct arena lasting;
static struct world world;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    struct err err;
    lasting = arena_with_limit(GIB);
    world = (struct world){&lasting, 1, 2 * NS_PER_HOUR};
    world_push(&world, 60);
    world_repeat_largest(&world, 30);
    assert(world_merge(&world, 0, world.refs.count, GIB, SIZE_MAX, &err));
    assert(world_rankings(&world) > 0);
    world_retry(&world, 12);
    world_delete(&world, "{route=\"1\"}", (struct time_range){0, WORLD_START_NS + NS_PER_HOUR / 2});
    return 0;
}

static bool ignore(void *context, const struct scan_listing *listing, struct err *err)
{
    return true;
}

static bool discard(void *context, struct arena arena, const struct encoded_dataset *dataset,
                    struct err *err)
{
    arena_release(&arena);
    return true;
}

static void use(struct arena *arena, struct dataset_ref refs[2], uint8_t choice)
{
    struct err err;
    struct answer answer;
    struct scan_stats stats = {0};
    struct scan_query query = {bytes_of(world_types[choice % 4]), TIME_RANGE_ALL,
                               .deletions = world.deletions.items, .deletion_count = choice >> 7,
                               .needs = choice >> 2 & 31};
    world_scan(arena, refs, 2, &query, &answer, &stats, &err);
    scan_labels(arena, refs, 2, &query, ignore, NULL, &err);
    struct merge_options options = {
        .writer = {"tenant", BYTES("shop"), EFFORT_SEGMENT, &(struct sum_options){0}},
        .range = TIME_RANGE_ALL,
        .deletions = query.deletions,
        .deletion_count = query.deletion_count,
        .max_dataset_bytes = SIZE_MAX,
        .emit = discard,
    };
    merge_run(arena, refs, 2, &options, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct dataset_ref refs[2] = {world.refs.items[data[0] % world.refs.count],
                                  world.refs.items[0]};
    struct bytes object;
    assert(arena_copy(&arena, world_object(&refs[0]), &object));
    for (size_t i = 2; i + 3 <= size; i += 3)
        ((uint8_t *)object.data)[(size_t)(data[i] << 8 | data[i + 1]) % object.size] = data[i + 2];

    struct err err;
    struct object_report report;
    refs[0].source = object_in_memory("the/key", &object);
    verify_object(&arena, &refs[0].source, object.size, &report, &err);
    use(&arena, refs, data[1]);
    return 0;
}
