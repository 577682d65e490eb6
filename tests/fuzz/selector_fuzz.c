/* Whatever parses must print as text that parses to the same matchers, and must be testable. */
#include <assert.h>

#include "common/profile/selector.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct bytes text = {data, size};
    struct selector first, second;
    struct err err;
    if (!selector_parse(&arena, text, &first, &err))
        return 0;

    struct buffer printed = {.arena = &arena};
    selector_print(&printed, first);
    bool parsed = selector_parse(&arena, buffer_bytes(&printed), &second, &err);
    assert(parsed && first.count == second.count);
    for (size_t i = 0; i < first.count; i++) {
        const struct matcher *a = &first.matchers[i], *b = &second.matchers[i];
        assert(a->op == b->op && bytes_equal(a->name, b->name) && bytes_equal(a->value, b->value));
        bool accepted;
        bool tested = matcher_test(a, bytes_slice(text, 0, 64), &accepted, &err);
        assert(tested || err.code == ERR_LIMIT);
    }
    return 0;
}
