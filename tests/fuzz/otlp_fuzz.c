/* OTLP in protobuf, of every revision. */
#include "tests/fuzz/format_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_format(FORMAT_OTLP, (struct bytes){data, size}, fuzz_options(size));
    return 0;
}
