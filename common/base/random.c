#include "common/base/random.h"

#include <stdlib.h>

void random_fill(void *out, size_t size)
{
    arc4random_buf(out, size);
}

uint64_t random_u64(void)
{
    uint64_t value;
    random_fill(&value, sizeof value);
    return value;
}
