/* V8's .cpuprofile. */
#include "tests/fuzz/format_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_format(FORMAT_CPUPROFILE, (struct bytes){data, size}, fuzz_options(size));
    return 0;
}
