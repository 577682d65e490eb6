/* A frame's name, file, binary and kind, a line each. */
#include <assert.h>

#include "services/query-frontend/insight/origin.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes rest = {data, size};
    struct clues clues;
    clues.name = bytes_split(&rest, '\n');
    clues.file = bytes_split(&rest, '\n');
    clues.binary = bytes_split(&rest, '\n');
    clues.kind = rest;
    struct origin origin = origin_below(ORIGIN_OF_NO_STACK, origin_of(clues, BYTES("shop")));
    assert(origin.category > CATEGORY_NONE && origin.category < CATEGORIES);
    assert(origin.category == CATEGORY_LIBRARY || !origin.library.size);
    /* A library's name is cut at ASCII, and goes into answers. */
    assert(!bytes_is_utf8((struct bytes){data, size}) || bytes_is_utf8(origin.library));
    return 0;
}
