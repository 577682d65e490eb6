/* The formats trie and tree. */
#include "tests/fuzz/format_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_format(FORMAT_TRIE, (struct bytes){data, size}, fuzz_options(size));
    check_format(FORMAT_TREE, (struct bytes){data, size}, fuzz_options(size));
    return 0;
}
