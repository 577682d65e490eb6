/* Any query at all, run by a backend over real datasets: it fails cleanly, or its answer decodes.
 * The first bytes stand in for the type and the times, which mutation would not find. */
#include <assert.h>
#include <stdlib.h>

#include "common/net/message.h"
#include "common/profile/cell_table.h"
#include "common/profile/grid.h"
#include "common/profile/stack_set.h"
#include "common/profile/tree_builder.h"
#include "tests/unit/support/shelf.h"

static struct arena lasting;
static struct shelf shelf;

static void clean_up(void)
{
    shelf_remove(&shelf);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    struct err err;
    lasting = arena_with_limit(GIB);
    struct world world = {&lasting, 1, 2 * NS_PER_HOUR};
    world_push(&world, 80);
    assert(world_merge(&world, 0, world.refs.count, GIB, SIZE_MAX, &err));
    world_retry(&world, 2);
    shelf_fill(&shelf, &world);
    return atexit(clean_up);
}

static bool decode(struct arena *arena, const Backend__Query *query, struct bytes answer,
                   struct err *err)
{
    struct tree_builder tree;
    struct stack_builder stacks;
    struct cell_table cells;
    struct grid grid =
        grid_make((struct time_range){query->from, query->to}, query->origin, query->step);
    assert(tree_builder_init(&tree, arena) && stack_builder_init(&stacks, arena) &&
           cell_table_init(&cells, arena));
    if (query->kind == BACKEND__KIND__KIND_TREE)
        return tree_builder_merge(&tree, answer, err);
    if (query->kind == BACKEND__KIND__KIND_STACKS)
        return stack_builder_merge(&stacks, answer, err);
    return cell_table_merge(&cells, answer, (uint32_t)MAX(grid_step_count(&grid), 1), err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(32 * MIB);
    struct bytes answer, rest = bytes_slice((struct bytes){data, size}, 4, size);
    struct err err;
    Backend__Query *query = message_unpack(&arena, &backend__query__descriptor, rest, &err);
    if (size < 4 || !query)
        return 0;
    const char *type = world_types[data[0] % COUNT_OF(world_types)];
    query->type = (ProtobufCBinaryData){strlen(type), (uint8_t *)type};
    query->kind = query->kind ? query->kind : (Backend__Kind)(1 + data[0] / 4 % 6);
    query->from = query->from ? query->from : WORLD_START_NS + (data[1] - 60) * NS_PER_MINUTE;
    query->to = query->to ? query->to : WORLD_START_NS + data[2] * NS_PER_MINUTE;
    query->step = query->step ? query->step : data[3] * NS_PER_MINUTE;
    if (shelf_run(&shelf, query, &(struct unit){0}, &arena, &answer, &err))
        assert(decode(&arena, query, answer, &err) || err.code == ERR_LIMIT);
    else
        assert(err.code == ERR_INVALID || err.code == ERR_LIMIT || err.code == ERR_UNIMPLEMENTED);
    return 0;
}
