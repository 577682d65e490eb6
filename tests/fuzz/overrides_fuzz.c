/* A tenant's limits either load or name a line, and rules that load can be applied. */
#include <assert.h>

#include "common/service/tenant_limits.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct label items[] = {
        {BYTES_INIT("a"), BYTES_INIT("Äb-1")},
        {BYTES_INIT("service_name"), BYTES_INIT("shop")},
    };
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct tenant_limits limits = tenant_limits_default();
    struct yaml map;
    struct err err;
    if (!yaml_tree_parse(&arena, (struct bytes){data, size}, &map, &err) ||
        !tenant_limits_load(&arena, &map, &limits, &err)) {
        assert(err.code == ERR_LIMIT || strncmp(err.message, "line ", 5) == 0);
        return 0;
    }
    struct labels labels = {items, COUNT_OF(items)};
    bool kept;
    if (relabel_apply(limits.relabeling, &arena, &labels, &kept, &err))
        for (size_t i = 1; i < labels.count; i++)
            assert(bytes_compare(labels.items[i - 1].name, labels.items[i].name) < 0);

    struct rewriter rewriter = {true, limits.frame_rewriting};
    struct symbols symbols;
    uint32_t name;
    if (!symbols_init(&symbols, &arena))
        return 0;
    rewriter_attach(&rewriter, &symbols);
    if (symbols_name(&symbols, BYTES("a.F[go.shape.int].func12"), &name))
        assert(name != 0);
    return 0;
}
