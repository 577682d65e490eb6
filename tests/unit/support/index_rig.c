#include "tests/unit/support/index_rig.h"

#include <assert.h>
#include <stdlib.h>

#include "common/bucket/keys.h"

static char *types[] = {"cpu", "wall"};

static void must(bool succeeded)
{
    assert(succeeded);
}

int index_rig_setup(void **state)
{
    struct index_rig *rig = *state = calloc(1, sizeof *rig);
    struct err err;
    rig->arena = arena_with_limit(GIB);
    rig->now_ns = RIG_MIDNIGHT_NS + 12 * NS_PER_HOUR;
    must(state_new(&rig->state, &err));
    State__Identity identity = STATE__IDENTITY__INIT;
    identity.cluster_id = "0123456789abcdef0123456789abcdef";
    identity.index_id = 1;
    return (int)index_apply(rig, STATE_COMMAND(INITIALIZE, initialize, &identity));
}

int index_rig_teardown(void **state)
{
    struct index_rig *rig = *state;
    state_free(rig->state);
    arena_release(&rig->arena);
    free(rig);
    return 0;
}

enum err_code index_apply(struct index_rig *rig, State__Command command)
{
    command.time = rig->now_ns;
    size_t size = state_entry_size(&command);
    uint8_t *entry = malloc(size);
    struct err err;
    must(size % 8 == 0);
    state_entry_write(&command, entry);
    must(state_apply(rig->state, (struct bytes){entry, size}, &rig->outcome, &err));
    free(entry);
    return rig->outcome.refusal.code;
}

Stored__Object *index_segment(struct index_rig *rig)
{
    Stored__Object *object = lookup_message(&rig->arena, &stored__object__descriptor);
    struct key key;
    object->epoch = rig->state->header.epoch;
    key_new_segment(object->epoch, &key);
    object->key = arena_string(&rig->arena, bytes_of(key.text));
    return object;
}

static void name_block(struct index_rig *rig, Stored__Object *block, const char *tenant, char *set,
                       uint32_t ordinal, bool last)
{
    struct key key;
    struct err err;
    must(key_block(tenant, set, ordinal, &key, &err));
    block->key = arena_string(&rig->arena, bytes_of(key.text));
    block->lineage->set = set;
    block->lineage->ordinal = ordinal;
    block->lineage->last = last;
}

Stored__Object *index_block(struct index_rig *rig, const char *tenant, uint32_t level)
{
    Stored__Object *block = index_segment(rig);
    block->level = level;
    block->lineage = lookup_message(&rig->arena, &stored__lineage__descriptor);
    name_block(rig, block, tenant, block->key + strlen(KEY_SEGMENTS_PREFIX), 0, true);
    return block;
}

void index_make_siblings(struct index_rig *rig, Stored__Object **blocks, size_t count)
{
    for (uint32_t i = 0; i < count; i++)
        name_block(rig, blocks[i], blocks[i]->datasets[0]->tenant, blocks[0]->lineage->set, i,
                   i + 1 == count);
}

void index_add_dataset(struct index_rig *rig, Stored__Object *object, const char *tenant,
                       const char *service, int64_t min_ns, int64_t max_ns, uint64_t size)
{
    Stored__Dataset *dataset = lookup_message(&rig->arena, &stored__dataset__descriptor);
    dataset->tenant = (char *)tenant;
    dataset->service = (char *)service;
    dataset->types = types;
    dataset->n_types = COUNT_OF(types);
    dataset->min_time = min_ns;
    dataset->max_time = max_ns;
    dataset->offset = object->size;
    dataset->size = dataset->rows = size;
    object->size += size;
    Stored__Dataset **grown = ARENA_ARRAY(&rig->arena, Stored__Dataset *, object->n_datasets + 1);
    for (size_t i = 0; i < object->n_datasets; i++)
        grown[i] = object->datasets[i];
    grown[object->n_datasets++] = dataset;
    object->datasets = grown;
}

Meta__CommitResult index_commit(struct index_rig *rig, Stored__Object *segment)
{
    index_apply(rig, STATE_COMMAND(COMMIT, commit, segment));
    return (Meta__CommitResult)rig->outcome.value;
}

Stored__Object *index_push(struct index_rig *rig, const char *tenant, int64_t time_ns)
{
    Stored__Object *segment = index_segment(rig);
    index_add_dataset(rig, segment, tenant, "web", time_ns, time_ns, 100);
    must(index_commit(rig, segment) == META__COMMIT_RESULT__COMMIT_RESULT_COMMITTED);
    return segment;
}

State__EndJob index_start_job(struct index_rig *rig, char **keys, size_t count)
{
    State__StartJob start = STATE__START_JOB__INIT;
    start.token = ++rig->next_token;
    start.sources = keys;
    start.n_sources = count;
    index_apply(rig, STATE_COMMAND(START_JOB, start_job, &start));
    State__EndJob job = STATE__END_JOB__INIT;
    job.id = rig->outcome.value;
    job.token = start.token;
    return job;
}

enum err_code index_complete(struct index_rig *rig, State__EndJob job, Stored__Object **outputs,
                             size_t count)
{
    job.outputs = outputs;
    job.n_outputs = count;
    return index_apply(rig, STATE_COMMAND(COMPLETE_JOB, complete_job, &job));
}

void index_advance_epoch(struct index_rig *rig)
{
    State__AdvanceEpoch advance = STATE__ADVANCE_EPOCH__INIT;
    advance.from = rig->state->header.epoch;
    must(index_apply(rig, STATE_COMMAND(ADVANCE_EPOCH, advance_epoch, &advance)) == ERR_NONE);
}

void index_set_cutoff(struct index_rig *rig, const char *tenant, int64_t time_ns)
{
    State__Cutoff cutoff = STATE__CUTOFF__INIT;
    cutoff.tenant = (char *)tenant;
    cutoff.time = time_ns;
    must(index_apply(rig, STATE_COMMAND(SET_CUTOFF, set_cutoff, &cutoff)) == ERR_NONE);
}

Stored__Deletion index_reserve(struct index_rig *rig, const char *tenant, const char *selector,
                               struct time_range times)
{
    Stored__Deletion deletion = STORED__DELETION__INIT;
    deletion.tenant = (char *)tenant;
    deletion.selector = (char *)selector;
    deletion.from = times.from_ns;
    deletion.to = times.to_ns;
    must(index_apply(rig, STATE_COMMAND(RESERVE_DELETION, reserve_deletion, &deletion)) ==
         ERR_NONE);
    deletion.id = rig->outcome.value;
    return deletion;
}

Meta__QueryResponse index_query(struct index_rig *rig, const char *tenant, struct time_range times)
{
    Meta__QueryRequest request = META__QUERY_REQUEST__INIT;
    Meta__QueryResponse response = META__QUERY_RESPONSE__INIT;
    struct err err;
    request.tenant = (char *)tenant;
    request.from = times.from_ns;
    request.to = times.to_ns;
    must(lookup_query(rig->state->db, &rig->arena, &request, &response, &err));
    return response;
}

bool index_is_live(struct index_rig *rig, const char *key)
{
    return DB_NUMBER(rig->state->db, 0, "SELECT 1 FROM objects WHERE key = ?", DB_TEXT(key));
}

bool index_is_tombstoned(struct index_rig *rig, const char *key)
{
    return DB_NUMBER(rig->state->db, 0, "SELECT 1 FROM tombstones WHERE key = ?", DB_TEXT(key));
}
