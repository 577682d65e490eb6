/* Whatever reads must keep within the limits, and must encode unless its total overflows. */
#include <assert.h>

#include "common/block/encode.h"
#include "common/formats/pprof.h"
#include "common/profile/rewrite.h"

static void check_depths(const struct batch *batch, const struct profile *profile, size_t limit)
{
    VEC_EACH(sample, &profile->samples) {
        size_t depth = 0;
        for (uint32_t node = sample->stack; node != TRIE_ROOT; depth++)
            node = batch->symbols.stacks.nodes.items[node].parent;
        assert(depth <= limit);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct label service = {BYTES_INIT("service_name"), BYTES_INIT("fuzz")};
    static const struct rewriter rewriter = {.builtin = true};
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    /* The size picks the settings, so that any pprof file is a seed as it is. */
    struct pprof_options options = {(enum pprof_naming)(size % 3), true};
    struct decode_limits limits = {MIB, 10000, 8, size % 4 ? 200 : 3, size % 5 ? 1000 : 5};
    struct batch batch;
    struct pprof_result result;
    struct err err;
    if (!batch_init(&batch, &arena))
        return 0;
    rewriter_attach(&rewriter, &batch.symbols);
    if (!pprof_read(&batch, (struct bytes){data, size}, &limits, &options, &result, &err)) {
        assert(err.code == ERR_INVALID || err.code == ERR_LIMIT);
        return 0;
    }
    struct profile *profile = result.profile;
    assert(profile->values.count == profile->samples.count * profile->type_count);
    check_depths(&batch, profile, limits.depth);

    struct encoded_datasets datasets = {0};
    profile->labels = (struct labels){&service, 1};
    profile->time_ns = MIN(profile->time_ns, INT64_MAX - 1);
    bool encoded = encode_batch(&arena, &batch, "tenant", &datasets, &err);
    assert(encoded || err.code == ERR_INVALID || err.code == ERR_LIMIT);
    return 0;
}
