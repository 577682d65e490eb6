/* A JFR file, and after the word LABELS the Java SDK's snapshot. */
#include "tests/fuzz/format_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = {data, size};
    const struct bytes divider = BYTES("LABELS");
    struct format_options options = fuzz_options(size);
    size_t at = bytes_find(in, divider);
    if (at != SIZE_MAX)
        options.jfr_labels = bytes_slice(in, at + divider.size, size);
    check_format(FORMAT_JFR, bytes_slice(in, 0, at), options);
    return 0;
}
