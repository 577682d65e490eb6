/* The state machine: the life of keys and jobs, deletions and cut-offs, and its formats. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include "tests/unit/support/index_rig.h"

#include <cmocka.h>

#define COMMITTED META__COMMIT_RESULT__COMMIT_RESULT_COMMITTED
#define EPOCH_CLOSED META__COMMIT_RESULT__COMMIT_RESULT_EPOCH_CLOSED
#define KEY_TOMBSTONED META__COMMIT_RESULT__COMMIT_RESULT_KEY_TOMBSTONED
#define NOON (RIG_MIDNIGHT_NS + 12 * NS_PER_HOUR)

static size_t live_objects(struct index_rig *rig)
{
    return index_query(rig, "a", TIME_RANGE_ALL).n_objects;
}

static Stored__Object *uncommitted(struct index_rig *rig)
{
    Stored__Object *segment = index_segment(rig);
    index_add_dataset(rig, segment, "a", "web", NOON, NOON, 100);
    return segment;
}

static Stored__Object *block_at(struct index_rig *rig, int64_t min_ns, int64_t max_ns)
{
    Stored__Object *block = index_block(rig, "a", 1);
    index_add_dataset(rig, block, "a", "web", min_ns, max_ns, 50);
    return block;
}

static Stored__Object *compact(struct index_rig *rig, Stored__Object *source, Stored__Object *block)
{
    assert_int_equal(index_complete(rig, index_start_job(rig, &source->key, 1), &block, 1),
                     ERR_NONE);
    return block;
}

static State__Keys keys_of(Stored__Object *object)
{
    State__Keys keys = STATE__KEYS__INIT;
    keys.keys = &object->key;
    keys.n_keys = 1;
    return keys;
}

static void collect(struct index_rig *rig, Stored__Object *object)
{
    State__Keys keys = keys_of(object);
    assert_int_equal(index_apply(rig, STATE_COMMAND(COLLECT_ORPHANS, collect_orphans, &keys)), 0);
}

static void repeated_commit_adds_one_entry(void **state)
{
    struct index_rig *rig = *state;
    assert_int_equal(index_commit(rig, index_push(rig, "a", NOON)), COMMITTED);
    assert_int_equal(live_objects(rig), 1);
}

static void commit_from_a_closed_or_future_epoch_adds_nothing(void **state)
{
    struct index_rig *rig = *state;
    Stored__Object *slow = uncommitted(rig);
    Stored__Object *slower = uncommitted(rig);
    index_advance_epoch(rig);
    assert_int_equal(index_commit(rig, slow), COMMITTED);
    index_advance_epoch(rig);
    assert_int_equal(index_commit(rig, slower), EPOCH_CLOSED);
    assert_int_equal(rig->outcome.epoch, 3);
    assert_int_equal(index_commit(rig, slow), COMMITTED);

    rig->state->header.epoch++;
    Stored__Object *future = uncommitted(rig);
    rig->state->header.epoch--;
    assert_int_equal(index_commit(rig, future), EPOCH_CLOSED);
    assert_int_equal(live_objects(rig), 1);
}

static void commit_of_a_compacted_key_adds_nothing_even_once_it_is_deleted(void **state)
{
    struct index_rig *rig = *state;
    Stored__Object *segment = index_push(rig, "a", NOON);
    compact(rig, segment, block_at(rig, NOON, NOON));
    assert_int_equal(index_commit(rig, segment), KEY_TOMBSTONED);
    State__Keys keys = keys_of(segment);
    assert_int_equal(index_apply(rig, STATE_COMMAND(CONFIRM_DELETED, confirm_deleted, &keys)), 0);
    assert_false(index_is_tombstoned(rig, segment->key));
    for (int epoch = 0; epoch < 3; epoch++, index_advance_epoch(rig))
        assert_int_not_equal(index_commit(rig, segment), COMMITTED);
    assert_int_equal(live_objects(rig), 1);
}

static void only_unused_keys_of_closed_epochs_are_orphans(void **state)
{
    struct index_rig *rig = *state;
    Stored__Object *live = index_push(rig, "a", NOON);
    Stored__Object *orphan = uncommitted(rig);
    index_advance_epoch(rig);
    collect(rig, orphan);
    assert_false(index_is_tombstoned(rig, orphan->key));
    index_advance_epoch(rig);
    collect(rig, orphan);
    collect(rig, live);
    assert_true(index_is_tombstoned(rig, orphan->key));
    assert_false(index_is_tombstoned(rig, live->key));
}

static void running_job_keeps_its_epoch_open(void **state)
{
    struct index_rig *rig = *state;
    State__EndJob job = index_start_job(rig, &index_push(rig, "a", NOON)->key, 1);
    Stored__Object *output = block_at(rig, NOON, NOON);
    for (int i = 0; i < 3; i++)
        index_advance_epoch(rig);
    collect(rig, output);
    assert_int_equal(index_complete(rig, job, &output, 1), ERR_NONE);
    assert_true(index_is_live(rig, output->key));
}

static void source_is_in_one_job_at_a_time_and_never_after_its_swap(void **state)
{
    struct index_rig *rig = *state;
    char *keys[] = {index_push(rig, "a", NOON)->key, index_push(rig, "a", NOON)->key};
    State__EndJob first = index_start_job(rig, &keys[1], 1);
    assert_int_equal(index_start_job(rig, keys, 2).id, 0);
    assert_int_equal(index_complete(rig, first, NULL, 0), ERR_NONE);
    assert_int_equal(index_start_job(rig, keys, 2).id, 0);
    assert_int_not_equal(index_start_job(rig, keys, 1).id, 0);
}

static void worker_that_lost_its_lease_is_fenced_off(void **state)
{
    struct index_rig *rig = *state;
    Stored__Object *segment = index_push(rig, "a", NOON);
    Stored__Object *late = block_at(rig, NOON, NOON);
    Stored__Object *timely = block_at(rig, NOON, NOON);
    State__EndJob lost = index_start_job(rig, &segment->key, 1);
    assert_int_equal(index_apply(rig, STATE_COMMAND(FAIL_JOB, fail_job, &lost)), ERR_NONE);
    State__EndJob held = index_start_job(rig, &segment->key, 1);
    assert_int_equal(index_complete(rig, lost, &late, 1), ERR_PRECONDITION);
    lost.id = held.id;
    assert_int_equal(index_complete(rig, lost, &late, 1), ERR_PRECONDITION);

    for (int repeat = 0; repeat < 2; repeat++)
        assert_int_equal(index_complete(rig, held, &timely, 1), ERR_NONE);
    assert_int_equal(live_objects(rig), 1);
    assert_true(index_is_live(rig, timely->key));
    assert_true(index_is_tombstoned(rig, segment->key));
}

static void swap_needs_a_complete_set_that_replaces_only_its_sources(void **state)
{
    struct index_rig *rig = *state;
    Stored__Object *segment = index_push(rig, "a", NOON);
    Stored__Object *bystander = index_push(rig, "a", NOON);
    State__EndJob job = index_start_job(rig, &segment->key, 1);
    Stored__Object *outputs[] = {block_at(rig, NOON, NOON), block_at(rig, 0, 0)};
    assert_int_equal(index_complete(rig, job, outputs, 2), ERR_INVALID);
    index_make_siblings(rig, outputs, 2);
    assert_int_equal(index_complete(rig, job, outputs, 1), ERR_INVALID);
    assert_int_equal(index_complete(rig, job, outputs + 1, 1), ERR_INVALID);
    outputs[1]->lineage->replaces = &bystander->key;
    outputs[1]->lineage->n_replaces = 1;
    assert_int_equal(index_complete(rig, job, outputs, 2), ERR_INVALID);
    assert_false(index_is_live(rig, outputs[0]->key));
    assert_true(index_is_live(rig, segment->key));

    outputs[1]->lineage->replaces = &segment->key;
    assert_int_equal(index_complete(rig, job, outputs, 2), ERR_NONE);
    assert_int_equal(live_objects(rig), 3);
}

static void block_may_not_cross_midnight_or_hold_another_tenant(void **state)
{
    struct index_rig *rig = *state;
    State__EndJob job = index_start_job(rig, &index_push(rig, "a", NOON)->key, 1);
    Stored__Object *block = block_at(rig, RIG_MIDNIGHT_NS - 1, RIG_MIDNIGHT_NS);
    assert_int_equal(index_complete(rig, job, &block, 1), ERR_INVALID);
    block = block_at(rig, NOON, NOON);
    index_add_dataset(rig, block, "b", "web", NOON, NOON, 1);
    assert_int_equal(index_complete(rig, job, &block, 1), ERR_INVALID);
}

static enum err_code activate(struct index_rig *rig, Stored__Deletion *deletion)
{
    return index_apply(rig, STATE_COMMAND(ACTIVATE_DELETION, activate_deletion, deletion));
}

static void deletions_take_effect_only_once_stored_and_in_order(void **state)
{
    struct index_rig *rig = *state;
    struct time_range times = {NOON, NOON + 10};
    Stored__Deletion first = index_reserve(rig, "a", "{pod=\"1\"}", times);
    Stored__Deletion second = index_reserve(rig, "a", "{pod=\"2\"}", times);
    assert_int_equal(index_reserve(rig, "a", first.selector, times).id, 1);
    assert_int_equal(activate(rig, &second), ERR_UNAVAILABLE);
    const Meta__Visibility *seen = index_query(rig, "a", times).visibility;
    assert_int_equal(seen->n_deletions + seen->last_deletion, 0);

    assert_int_equal(activate(rig, &first), ERR_NONE);
    assert_int_equal(activate(rig, &second), ERR_NONE);
    assert_int_equal(activate(rig, &first), ERR_NONE);
    seen = index_query(rig, "a", times).visibility;
    assert_int_equal(seen->n_deletions, 2);
    assert_string_equal(seen->deletions[1]->selector, second.selector);
    seen = index_query(rig, "a", (struct time_range){times.to_ns, INT64_MAX}).visibility;
    assert_int_equal(seen->n_deletions, 0);
    assert_int_equal(seen->last_deletion, 2);
    assert_int_equal(index_query(rig, "b", times).visibility->n_deletions, 0);
}

static void cutoff_drops_what_lies_wholly_before_it_and_never_moves_back(void **state)
{
    struct index_rig *rig = *state;
    Stored__Object *old = compact(rig, index_push(rig, "a", 1), block_at(rig, NOON - 9, NOON - 1));
    Stored__Object *edge = compact(rig, index_push(rig, "a", 1), block_at(rig, NOON - 9, NOON));
    Stored__Object *shared = index_segment(rig);
    index_add_dataset(rig, shared, "a", "web", NOON - 1, NOON - 1, 1);
    index_add_dataset(rig, shared, "b", "web", NOON - 1, NOON - 1, 1);
    assert_int_equal(index_commit(rig, shared), COMMITTED);

    index_set_cutoff(rig, "a", NOON);
    index_set_cutoff(rig, "a", NOON - 100);
    index_push(rig, "a", NOON - 1);
    assert_true(index_is_tombstoned(rig, old->key));
    Meta__QueryResponse found = index_query(rig, "a", TIME_RANGE_ALL);
    assert_int_equal(found.visibility->cutoff, NOON);
    assert_int_equal(found.n_objects, 1);
    assert_string_equal(found.objects[0]->key, edge->key);
    assert_int_equal(index_query(rig, "b", TIME_RANGE_ALL).n_objects, 1);
    index_set_cutoff(rig, "b", NOON);
    assert_true(index_is_tombstoned(rig, shared->key));
}

static void cutoff_that_passes_a_running_job_drops_its_output(void **state)
{
    struct index_rig *rig = *state;
    State__EndJob job = index_start_job(rig, &index_push(rig, "a", NOON)->key, 1);
    Stored__Object *output = block_at(rig, NOON, NOON);
    index_set_cutoff(rig, "a", NOON + 1);
    assert_int_equal(index_complete(rig, job, &output, 1), ERR_NONE);
    assert_true(index_is_tombstoned(rig, output->key));
}

static void restored_snapshot_goes_on_as_the_original_does(void **state)
{
    struct index_rig *rig = *state;
    Stored__Object *segment = index_push(rig, "a", NOON);
    State__EndJob job = index_start_job(rig, &segment->key, 1);
    Stored__Object *stale = uncommitted(rig);
    Stored__Object *output = block_at(rig, NOON, NOON);
    index_advance_epoch(rig);
    struct state_header before = state_header(rig->state);
    struct bytes snapshot;
    struct err err;
    assert_true(state_snapshot(rig->state, &snapshot, &err));
    index_push(rig, "a", NOON);
    assert_true(state_restore(rig->state, snapshot, &err));
    db_image_free(snapshot);

    assert_int_equal(state_header(rig->state).sequence, before.sequence);
    assert_string_equal(state_header(rig->state).cluster_id, before.cluster_id);
    assert_int_equal(index_complete(rig, job, &output, 1), ERR_NONE);
    index_advance_epoch(rig);
    assert_int_equal(index_commit(rig, stale), EPOCH_CLOSED);
    assert_int_equal(live_objects(rig), 1);
}

static void snapshot_of_a_newer_schema_is_refused_by_name(void **state)
{
    struct index_rig *rig = *state;
    struct bytes snapshot;
    struct err err;
    assert_true(state_snapshot(rig->state, &snapshot, &err));
    db_image_free(snapshot);
    DB_RUN(rig->state->db, "UPDATE header SET version = 2");
    assert_true(db_save(rig->state->db, &snapshot, &err));
    assert_false(state_restore(rig->state, snapshot, &err));
    assert_non_null(strstr(err.message, "schema version 2"));
    db_image_free(snapshot);
}

/* These bytes are the format: version 1, the size, then an AdvanceEpoch from 1 (field 8). */
static void entry_may_gain_fields_but_not_a_version_or_a_command(void **state)
{
    struct index_rig *rig = *state;
    uint8_t entry[16] = {1, 0, 0, 0, 6, 0, 0, 0, 8 << 3 | 2, 4, 1 << 3, 1, 15 << 3, 7};
    struct bytes bytes = {entry, sizeof entry};
    struct outcome outcome;
    struct err err;
    assert_true(state_apply(rig->state, bytes, &outcome, &err));
    assert_int_equal(outcome.epoch, 2);

    entry[0] = 2;
    assert_false(state_apply(rig->state, bytes, &outcome, &err));
    assert_non_null(strstr(err.message, "version 2"));
    memcpy(entry, (uint8_t[]){1, 0, 0, 0, 3, 0, 0, 0, 0x9a, 6, 0}, 11);
    assert_false(state_apply(rig->state, bytes, &outcome, &err));
    assert_int_equal(err.code, ERR_UNIMPLEMENTED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, index_rig_setup, index_rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(repeated_commit_adds_one_entry),
        TEST(commit_from_a_closed_or_future_epoch_adds_nothing),
        TEST(commit_of_a_compacted_key_adds_nothing_even_once_it_is_deleted),
        TEST(only_unused_keys_of_closed_epochs_are_orphans),
        TEST(running_job_keeps_its_epoch_open),
        TEST(source_is_in_one_job_at_a_time_and_never_after_its_swap),
        TEST(worker_that_lost_its_lease_is_fenced_off),
        TEST(swap_needs_a_complete_set_that_replaces_only_its_sources),
        TEST(block_may_not_cross_midnight_or_hold_another_tenant),
        TEST(deletions_take_effect_only_once_stored_and_in_order),
        TEST(cutoff_drops_what_lies_wholly_before_it_and_never_moves_back),
        TEST(cutoff_that_passes_a_running_job_drops_its_output),
        TEST(restored_snapshot_goes_on_as_the_original_does),
        TEST(snapshot_of_a_newer_schema_is_refused_by_name),
        TEST(entry_may_gain_fields_but_not_a_version_or_a_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
