/* Perf maps and jitdumps, and the history that they are read into. */
#include <assert.h>

#include "bpf-agent/runtimes/perfmap/history.h"

static void check(struct bytes file, bool is_dump)
{
    struct budget budget = {.limit_bytes = 32 * KIB};
    struct history history = {&budget};
    struct listing listing = {is_dump};
    struct listed_code code;
    for (int64_t now_ns = 1;; now_ns++) {
        uint64_t offset = listing.offset;
        struct bytes window = bytes_slice(file, offset, offset + LISTING_WINDOW_BYTES);
        if (!listing_next(&listing, window, &code)) {
            assert(listing.damaged || window.size < LISTING_WINDOW_BYTES);
            break;
        }
        assert(listing.offset > offset);
        assert(bytes_equal(code.name,
                           bytes_slice(file, code.name_offset, code.name_offset + code.name.size)));
        history_add(&history, &code, now_ns - 1, now_ns);
        const struct history_function *found = history_find(&history, code.start, now_ns);
        assert(!found || code.start - found->start < found->size_bytes);

        struct bytes name,
            lines = bytes_slice(file, code.lines.offset, code.lines.offset + code.lines.size_bytes);
        uint32_t line;
        assert(!listing_find_line(lines, code.start + 5, &name, &line) || name.size < lines.size);
    }
    history_clear(&history, 0);
    assert(budget_used(&budget) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check((struct bytes){data, size}, false);
    check((struct bytes){data, size}, true);
    return 0;
}
