/* The text of `perf script`. */
#include "tests/fuzz/format_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_format(FORMAT_PERF_SCRIPT, (struct bytes){data, size}, fuzz_options(size));
    return 0;
}
