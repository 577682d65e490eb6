/* Call frame programs and expressions, and the records of the BPF ring. The first byte is the size
 * of the shared entry, and the function's entry follows that. */
#include <assert.h>

#include "bpf-agent/unwind/cfi.h"
#include "tests/fuzz/unwind_check.h"

static void check_record(struct bytes in)
{
    struct raw_sample sample;
    if (!raw_sample_parse(in, &sample))
        return;
    struct walk walk = walk_start(&sample);
    for (int steps = 0;
         steps < 16 && walk_follow_link(&walk, walk.registers[REGISTER_BP]) == WALK_STEPPED;
         steps++)
        continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = {data, size};
    struct raw_sample sample = fuzz_sample(0x1000);
    struct walk walk = walk_start(&sample);
    uint64_t value;
    check_record(in);
    cfi_evaluate(in, &walk, NULL, &value);

    size_t split = size ? 1 + (size_t)data[0] : 0;
    struct cfi_common common;
    struct cfi_function function;
    if (!cfi_parse_common((struct cfi_bytes){bytes_slice(in, 1, split)}, &common) ||
        !cfi_parse_function((struct cfi_bytes){bytes_slice(in, split, size), 0x2000}, &common,
                            &function))
        return 0;
    for (uint64_t offset = 0; offset < 100000; offset = 7 * offset + 1) {
        struct cfi_row row;
        walk = walk_start(&sample);
        if (cfi_find_row(&common, &function, function.start + offset, &row) &&
            cfi_step(&row.rules, (struct bytes){row.expressions, row.expression_bytes}, &walk) ==
                WALK_STEPPED)
            assert(walk_knows(&walk, REGISTER_IP) && walk_knows(&walk, REGISTER_SP));
    }
    return 0;
}
