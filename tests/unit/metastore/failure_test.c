/* The state machine without memory, and on bad input. A replica that cannot apply an entry must
 * stop, since going on would set it apart from the others. */
#include <setjmp.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdint.h>

#include "tests/unit/support/index_rig.h"

#include <cmocka.h>

static sqlite3_mem_methods real;
static long countdown = -1;

static bool is_due(void)
{
    return countdown >= 0 && countdown-- == 0;
}

static void *failing_malloc(int size)
{
    return is_due() ? NULL : real.xMalloc(size);
}

static void *failing_realloc(void *old, int size)
{
    return is_due() ? NULL : real.xRealloc(old, size);
}

/* As arena_fail_after(), for SQLite. */
static long sqlite_fail_after(long count)
{
    long left = countdown;
    countdown = count;
    return left;
}

static Stored__Object *with_dataset(struct index_rig *rig, Stored__Object *object)
{
    index_add_dataset(rig, object, "a", "web", rig->now_ns, rig->now_ns, 100);
    return object;
}

/* Fails the first allocation of a commit, then the second, and so on. Gives how many stopped it. */
static long fail_each_allocation(long (*fail_after)(long))
{
    long stops = 0;
    for (long count = 0, left = -1; left < 0; count++) {
        struct index_rig *rig;
        assert_int_equal(index_rig_setup((void **)&rig), 0);
        Stored__Object *segment = with_dataset(rig, index_segment(rig));
        State__Command command = STATE_COMMAND(COMMIT, commit, segment);
        size_t size = state_entry_size(&command);
        uint8_t *entry = arena_alloc(&rig->arena, size);
        state_entry_write(&command, entry);

        struct err err;
        fail_after(count);
        bool applied = state_apply(rig->state, (struct bytes){entry, size}, &rig->outcome, &err);
        left = fail_after(-1);
        if (applied) {
            assert_int_equal(rig->outcome.refusal.code, ERR_NONE);
            assert_int_equal(rig->outcome.value, META__COMMIT_RESULT__COMMIT_RESULT_COMMITTED);
            assert_int_equal(index_query(rig, "a", TIME_RANGE_ALL).n_objects, 1);
        } else {
            assert_int_equal(err.code, ERR_OVERLOADED);
            assert_true(left < 0);
            stops++;
        }
        index_rig_teardown((void **)&rig);
    }
    return stops;
}

static void a_commit_is_whole_or_stops_the_replica(void **state)
{
    assert_true(fail_each_allocation(arena_fail_after) > 0);
    assert_true(fail_each_allocation(sqlite_fail_after) > 0);
}

static void a_malformed_object_is_refused_and_leaves_no_entry(void **state)
{
    struct index_rig *rig = *state;
    Stored__Object *objects[7];
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        objects[i] = with_dataset(rig, index_segment(rig));
    objects[0]->datasets[0]->tenant = "";
    objects[1]->datasets[0]->max_time--;
    objects[2]->datasets[0]->offset = UINT64_MAX;
    objects[3]->datasets[0]->size++;
    objects[4]->n_datasets = 0;
    objects[5]->last_deletion = UINT64_MAX;
    objects[6]->key = "cluster";
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        assert_int_equal(index_apply(rig, STATE_COMMAND(COMMIT, commit, objects[i])), ERR_INVALID);
        assert_false(index_is_live(rig, objects[i]->key));
    }
}

static void a_snapshot_that_is_cut_short_is_refused(void **state)
{
    struct index_rig *rig = *state;
    struct bytes snapshot;
    struct err err;
    index_push(rig, "a", rig->now_ns);
    assert_true(state_snapshot(rig->state, &snapshot, &err));
    for (size_t size = snapshot.size / 2; size; size /= 8) {
        struct state *other;
        assert_true(state_new(&other, &err));
        assert_false(state_restore(other, bytes_slice(snapshot, 0, size), &err));
        state_free(other);
    }
    db_image_free(snapshot);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, index_rig_setup, index_rig_teardown)

int main(void)
{
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real);
    sqlite3_mem_methods failing = real;
    failing.xMalloc = failing_malloc;
    failing.xRealloc = failing_realloc;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &failing);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_commit_is_whole_or_stops_the_replica),
        TEST(a_malformed_object_is_refused_and_leaves_no_entry),
        TEST(a_snapshot_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
