/* Any run of commands must apply or be refused, and leave an index that can be read and planned.
 * The input is commands, each after its size as a varint. */
#include <assert.h>

#include "common/base/reader.h"
#include "common/net/message.h"
#include "services/metastore/agenda.h"
#include "tests/unit/support/index_rig.h"

/* A valid key is too much to guess, so an object with a short one is given one. */
static void lend_key(struct index_rig *rig, Stored__Object *object)
{
    if (strlen(object->key) > 1)
        return;
    Stored__Object *model = object->level ? index_block(rig, "a", 1) : index_segment(rig);
    object->key = model->key;
    object->epoch = model->epoch;
    object->lineage = model->lineage;
}

static void apply(struct index_rig *rig, struct bytes encoded)
{
    struct err err;
    State__Command *command =
        message_unpack(&rig->arena, &state__command__descriptor, encoded, &err);
    if (!command || command->kind_case == STATE__COMMAND__KIND__NOT_SET)
        return;
    if (command->kind_case == STATE__COMMAND__KIND_COMMIT)
        lend_key(rig, command->commit);
    for (size_t i = 0;
         command->kind_case == STATE__COMMAND__KIND_ADOPT && i < command->adopt->n_objects; i++)
        lend_key(rig, command->adopt->objects[i]);
    index_apply(rig, *command);
}

static void read_everything(struct index_rig *rig)
{
    struct db *db = rig->state->db;
    struct err err;
    struct agenda *agenda;
    struct plan plan;
    struct plan_context context = {rig->now_ns, 0, GIB, GIB, {INT64_MAX, rig->now_ns}};
    index_query(rig, "a", TIME_RANGE_ALL);
    bool succeeded = lookup_summary(db, &rig->arena, &(Admin__InspectIndexResponse){0}, &err) &&
                     lookup_objects(db, &rig->arena, &(Meta__ListObjectsRequest){.after = ""},
                                    &(Meta__ListObjectsResponse){0}, &err) &&
                     agenda_new(rig->state, &agenda, &err) &&
                     agenda_next(agenda, &rig->arena, context, &plan, &err);
    assert(succeeded);
    agenda_free(agenda);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct index_rig *rig;
    index_rig_setup((void **)&rig);
    struct reader reader = reader_of((struct bytes){data, size});
    for (struct bytes command; reader_sized(&reader, &command);)
        apply(rig, command);
    read_everything(rig);

    struct outcome outcome;
    struct err err;
    bool applied = state_apply(rig->state, (struct bytes){data, size}, &outcome, &err);
    assert(applied || err.code != ERR_INTERNAL);
    return index_rig_teardown((void **)&rig);
}
