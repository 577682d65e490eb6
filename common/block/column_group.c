#include "common/block/dataset.h"

int column_group_find(const struct column_group *group, struct bytes type_id)
{
    for (uint32_t i = 0; i < group->count; i++)
        if (bytes_equal(group->type_ids[i], type_id))
            return (int)i;
    return -1;
}

int column_group_compare(const struct column_group *a, const struct column_group *b)
{
    for (uint32_t i = 0; i < a->count && i < b->count; i++) {
        int order = bytes_compare(a->type_ids[i], b->type_ids[i]);
        if (order == 0)
            order = COMPARE(a->kinds[i], b->kinds[i]);
        if (order)
            return order;
    }
    return COMPARE(a->count, b->count);
}

bool column_group_has_snapshot(const struct column_group *group)
{
    for (uint32_t i = 0; i < group->count; i++)
        if (group->kinds[i] == TYPE_SNAPSHOT)
            return true;
    return false;
}
