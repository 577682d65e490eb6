/* A VM that lies. The input is changes to the pretend one: each is a place of two bytes, and two
 * bytes to put there. It is also read as each compressed table, and as the exported tables. */
#include "common/base/hash.h"
#include "tests/fuzz/hotspot_check.h"

static struct pretend pretend;

static uint64_t find_symbol(void *data, const char *name)
{
    return hash_bytes(bytes_of(name), 0) % 64 * 8;
}

static void check_tables(struct bytes in)
{
    for (unsigned version = 17; version <= 21; version += 4) {
        struct hotspot_raw_scope scope;
        assert(!hotspot_decode_scope(in, version, &scope) || scope.method);
        struct bytes table = hotspot_line_table(in, version);
        assert(!table.size || hotspot_line(table, version, 9) == hotspot_line(in, version, 9));
    }
    struct hotspot_instructions code = {bytes_slice(in, 0, in.size / 2),
                                        bytes_slice(in, in.size / 2, SIZE_MAX)};
    hotspot_prologue_shape(code, 32);
    hotspot_epilogue_shape(code);
    hotspot_ends_in_call(code.before);
    assert(hotspot_loop_tail_bytes(in) <= in.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_tables((struct bytes){data, size});
    pretend_start(&pretend);
    const size_t changeable = offsetof(typeof(pretend.outside), capture.witnesses[8]);
    for (size_t at = 0; at + 4 <= size; at += 4)
        memcpy((uint8_t *)&pretend.outside + (data[at] | data[at + 1] << 8) % (changeable - 1),
               data + at + 2, 2);
    pretend.vm.layout.version = size % 4 == 1 ? 11 : size % 4 == 2 ? 25 : 21;
    size_t allowed = pretend.memory.allowed_reads;
    pretend_walk(&pretend, 0);
    pretend_walk(&pretend, INT64_MAX);

    struct hotspot_layout layout = pretend.vm.layout;
    struct err err;
    assert(!hotspot_read_entries(&pretend.vm) || pretend.vm.entry_count <= HOTSPOT_MAX_ENTRIES);
    assert(!hotspot_layout_locate(&pretend.memory, &layout) || layout.plan.segment_shift < 64);
    if (size % 4 == 3) {
        memcpy(pretend.outside.image, data, MIN(size, PRETEND_END));
        assert(hotspot_layout_read(&pretend.memory, find_symbol, NULL, &layout, &err) || err.code);
    }
    assert(pretend.read_count <= allowed);
    hotspot_cache_clear(&pretend.cache);
    return 0;
}
