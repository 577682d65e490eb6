/* All that a process can say of itself: its cgroups' names, environment, name and path. */
#include <assert.h>

#include "bpf-agent/labels.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    struct bytes in = {data, size};
    const char *text = arena_string(&arena, in);
    struct label_facts facts = {.kernel_thread = size % 8 == 0,
                                .name = text,
                                .executable = text,
                                .command_line = text,
                                .environment = text,
                                .placement = placement_of(in)};
    uint8_t *copy = (uint8_t *)arena_string(&arena, in);
    assert(copy && labels_filter_environment(copy, size).size <= size);
    struct process_labels out;
    struct err err;
    if (!labels_of_process(&arena, &facts, (struct labels){0}, (struct relabel_rules){0}, &out,
                           &err))
        return 0;
    assert(out.kept && !out.tenant.size && labels_get(out.labels, LABEL_SERVICE).size);
    for (size_t i = 0; i < out.labels.count; i++)
        assert(bytes_is_utf8(out.labels.items[i].value));
    return 0;
}
