#include "common/base/budget.h"

#include <assert.h>

bool budget_take(struct budget *budget, size_t size_bytes)
{
    if (!budget)
        return true;
    size_t used = atomic_load(&budget->used_bytes);
    do {
        if (size_bytes > budget->limit_bytes - used)
            return false;
    } while (!atomic_compare_exchange_weak(&budget->used_bytes, &used, used + size_bytes));
    return true;
}

void budget_give(struct budget *budget, size_t size_bytes)
{
    if (!budget)
        return;
    size_t before = atomic_fetch_sub(&budget->used_bytes, size_bytes);
    assert(before >= size_bytes);
}

size_t budget_used(const struct budget *budget)
{
    return atomic_load(&budget->used_bytes);
}
