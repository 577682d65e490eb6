/* speedscope's JSON. */
#include "tests/fuzz/format_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_format(FORMAT_SPEEDSCOPE, (struct bytes){data, size}, fuzz_options(size));
    return 0;
}
