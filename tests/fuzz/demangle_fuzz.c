/* A symbol's name, which the agent demangles in its own process. */
#include "common/symbols/demangle.h"
#include "tests/fuzz/frames_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct named_frames frames = {.count = 1};
    if (size && demangle_symbol(&arena, (struct bytes){data, size}, frames.items))
        check_frames(&frames);
    return 0;
}
