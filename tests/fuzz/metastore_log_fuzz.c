/* Any run of commands must apply or be refused, and leave an index that can be read and planned.
 * The input is commands, each after its size as a varint. The seeds hold valid keys and job IDs. */
#include <assert.h>

#include "common/base/reader.h"
#include "common/net/message.h"
#include "services/metastore/agenda.h"
#include "tests/unit/support/index_rig.h"

/* Kept between inputs, since preparing the statements costs far more than running them. */
static struct index_rig *rig;
static struct agenda *agenda;

static void empty_the_index(void)
{
    static uint64_t index_id = 1;
    State__Identity identity = STATE__IDENTITY__INIT;
    identity.cluster_id = "c";
    identity.index_id = rig->state->header.index_id + 1;
    index_apply(rig, STATE_COMMAND(BEGIN_REBUILD, begin_rebuild, &identity));
    rig->state->header = (struct state_header){"c", ++index_id << 32, .epoch = 1};
    arena_release(&rig->arena);
}

static void apply(struct bytes encoded)
{
    struct err err;
    const State__Command *command =
        message_unpack(&rig->arena, &state__command__descriptor, encoded, &err);
    if (command && command->kind_case != STATE__COMMAND__KIND__NOT_SET)
        index_apply(rig, *command);
}

static void read_everything(void)
{
    struct db *db = rig->state->db;
    struct arena *arena = &rig->arena;
    struct err err;
    struct plan plan;
    uint64_t days;
    struct plan_context context = {rig->now_ns, 0, GIB, GIB, {INT64_MAX, rig->now_ns}};
    Meta__QueryRequest query = {.tenant = "a", .from = INT64_MIN, .to = INT64_MAX, .type = ""};
    bool succeeded = (lookup_query(db, arena, &query, &(Meta__QueryResponse){0}, &err) ||
                      err.code == ERR_CORRUPT) &&
                     lookup_summary(db, arena, &(Admin__InspectIndexResponse){0}, &err) &&
                     lookup_objects(db, arena, &(Meta__ListObjectsRequest){.after = ""},
                                    &(Meta__ListObjectsResponse){0}, &err) &&
                     agenda_unsettled_days(agenda, arena, context, true, &days, &err) &&
                     agenda_next(agenda, arena, context, &plan, &err);
    assert(succeeded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct err err;
    bool ready = rig || (!index_rig_setup((void **)&rig) && agenda_new(rig->state, &agenda, &err));
    assert(ready);
    empty_the_index();
    struct reader reader = reader_of((struct bytes){data, size});
    for (struct bytes command; reader_sized(&reader, &command);)
        apply(command);
    read_everything();

    struct outcome outcome;
    bool applied = state_apply(rig->state, (struct bytes){data, size}, &outcome, &err);
    assert(applied || err.code != ERR_INTERNAL);
    return 0;
}
