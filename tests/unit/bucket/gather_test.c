/* Reads that overlap, from a store that holds them back and fails on request. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/wait.h"
#include "common/bucket/driver.h"
#include "common/bucket/gather.h"

#include <cmocka.h>

#define AT_ONCE 16 /* The caller and its helpers. */
#define READS 100
#define PATIENCE_NS NS_PER_MINUTE

/* An object's bytes are their own offsets. */
struct store {
    struct bucket bucket;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t awaited; /* No read ends before so many have begun. */
    size_t begun;
    size_t open;
    size_t most_open;
};

static bool get(struct bucket *bucket, const char *key, struct download *download,
                int64_t deadline_ns, struct err *err)
{
    struct store *store = CONTAINER_OF(bucket, struct store, bucket);
    pthread_mutex_lock(&store->lock);
    store->begun++;
    store->open++;
    store->most_open = MAX(store->most_open, store->open);
    pthread_cond_broadcast(&store->changed);
    while (store->begun < store->awaited && wait_on(&store->changed, &store->lock, deadline_ns))
        continue;
    store->open--;
    pthread_mutex_unlock(&store->lock);
    *download->data = (uint8_t)download->offset;
    return strcmp(key, "missing") != 0 || err_set(err, ERR_NOT_FOUND, "no such object");
}

static const struct bucket_driver remote = {.get = get};

struct rig {
    struct store store;
    struct gathered reads[READS];
    uint8_t data[READS];
    struct err err;
};

/* The reads from `first_missing` on fail. */
static bool gather(struct rig *rig, size_t first_missing)
{
    *rig = (struct rig){{{&remote}, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, AT_ONCE}};
    for (size_t i = 0; i < READS; i++)
        rig->reads[i] =
            (struct gathered){i < first_missing ? "key" : "missing", i, 1, &rig->data[i]};
    return bucket_gather(&rig->store.bucket, rig->reads, READS, clock_monotonic_ns() + PATIENCE_NS,
                         &rig->err);
}

/* Four calls need more helpers than the process may have, unless each gives its own back. */
static void reads_overlap_in_call_after_call(void **state)
{
    for (int call = 0; call < 4; call++) {
        struct rig rig;
        assert_true(gather(&rig, READS));
        assert_int_equal(rig.store.most_open, AT_ONCE);
        assert_int_equal(rig.store.begun, READS);
        for (size_t i = 0; i < READS; i++)
            assert_true(rig.reads[i].done && rig.data[i] == i);
    }
}

static void no_read_begins_after_a_failure(void **state)
{
    struct rig rig;
    assert_false(gather(&rig, 20));
    assert_int_equal(rig.err.code, ERR_NOT_FOUND);
    assert_non_null(strstr(rig.err.message, "\"missing\""));
    assert_in_range(rig.store.begun, 21, 20 + AT_ONCE);
    assert_int_equal(rig.store.open, 0);
    for (size_t i = 0; i < READS; i++)
        assert_int_equal(rig.reads[i].done, i < 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_overlap_in_call_after_call),
        cmocka_unit_test(no_read_begins_after_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
