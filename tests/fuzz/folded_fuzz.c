/* Folded stacks and lines, with text decoding and format detection. */
#include "tests/fuzz/format_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_format(FORMAT_DETECT, (struct bytes){data, size}, fuzz_options(size));
    check_format(FORMAT_LINES, (struct bytes){data, size}, fuzz_options(size));
    return 0;
}
