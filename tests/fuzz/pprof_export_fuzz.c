/* Whatever pprof we read must export as pprof that reads back to the same tree. */
#include <assert.h>

#include "common/formats/pprof.h"
#include "common/formats/pprof_write.h"
#include "common/profile/pgo.h"

static const struct decode_limits unlimited = {16 * MIB, SIZE_MAX, SIZE_MAX, SIZE_MAX, SIZE_MAX};

static bool read_set(struct arena *arena, struct bytes in, struct stack_set *set, struct tree *tree,
                     struct err *err)
{
    struct batch *batch = ARENA_NEW(arena, struct batch);
    struct pprof_result read;
    if (!batch || !batch_init(batch, arena))
        return arena_error(arena, err);
    if (!pprof_read(batch, in, &unlimited, NULL, &read, err))
        return false;
    *set = (struct stack_set){batch->symbols};
    for (size_t i = 0; i < read.profile->samples.count; i++) {
        struct stack_value sample = {read.profile->samples.items[i].stack,
                                     *profile_values(read.profile, i)};
        if (!VEC_PUSH(arena, &set->samples, sample))
            return arena_error(arena, err);
    }
    return stack_set_tree(arena, set, tree, err);
}

static bool export_again(struct arena *arena, const struct stack_set *set, struct tree *tree)
{
    static const struct pprof_header header = {
        {.sample_type = BYTES_INIT("cpu"), .sample_unit = BYTES_INIT("nanoseconds")}};
    struct buffer out = {.arena = arena};
    struct stack_set again;
    struct err err;
    bool ok = pprof_write(&out, set, &header, &err) &&
              read_set(arena, buffer_bytes(&out), &again, tree, &err);
    assert(ok || err.code == ERR_LIMIT);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(256 * MIB);
    struct stack_set set;
    struct tree first, second;
    struct err err;
    if (!read_set(&arena, (struct bytes){data, size}, &set, &first, &err) ||
        !export_again(&arena, &set, &second))
        return 0;
    assert(first.node_count == second.node_count);
    for (uint32_t i = 0; i < first.node_count; i++) {
        const struct tree_node *a = &first.nodes[i], *b = &second.nodes[i];
        assert(a->parent == b->parent && a->self == b->self &&
               bytes_equal(first.names[a->name], second.names[b->name]));
    }
    if (pgo_reduce(&set, size % 4, size & 4, &err) && export_again(&arena, &set, &second))
        assert(first.nodes[0].total == second.nodes[0].total);
    return 0;
}
