#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "services/segment-writer/flusher.h"

#include <cmocka.h>
#include <ftw.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/block/object.h"
#include "common/bucket/keys.h"

#define MAX_COMMITS 512
#define CLUSTER_ID "0123abcd"

/* A real folder, and a metastore that does as it is told. */
static struct {
    char folder[64];
    struct store store;
    struct flusher *flusher;
    sem_t answered;
    _Atomic uint64_t epoch;
    enum err_code commit_failure;
    bool always_refuses;
    _Atomic size_t commit_count;
    struct commit {
        struct key key;
        size_t datasets;
        bool was_in_bucket;
    } commits[MAX_COMMITS];
} rig;

struct push {
    Stored__Dataset description;
    Writer__Entry entry;
    Writer__Entry *entries[1];
    Writer__WriteRequest message;
    struct write write;
    atomic_bool canceled;
    _Atomic int answers;
    enum err_code code;
    size_t commits_at_answer;
};

static bool get_cluster(struct metastore_client *client, struct arena *arena,
                        const Meta__GetClusterRequest *request, int64_t deadline_ns,
                        Meta__GetClusterResponse **response, struct err *err)
{
    *response = ARENA_NEW(arena, Meta__GetClusterResponse);
    (*response)->cluster_id = CLUSTER_ID;
    (*response)->epoch = rig.epoch;
    return true;
}

static bool commit(struct metastore_client *client, struct arena *arena,
                   const Meta__CommitRequest *request, int64_t deadline_ns,
                   Meta__CommitResponse **response, struct err *err)
{
    const Stored__Object *object = request->object;
    if (rig.commit_failure)
        return err_set(err, rig.commit_failure, "told to fail");
    *response = ARENA_NEW(arena, Meta__CommitResponse);
    (*response)->epoch = rig.epoch;
    (*response)->result = META__COMMIT_RESULT__COMMIT_RESULT_EPOCH_CLOSED;
    if (object->epoch != rig.epoch || rig.always_refuses)
        return true;

    struct commit *made = &rig.commits[rig.commit_count++];
    struct bucket_entry entry;
    snprintf(made->key.text, sizeof made->key.text, "%s", object->key);
    made->datasets = object->n_datasets;
    made->was_in_bucket = bucket_head(rig.store.bucket, object->key, &entry, 0, err) &&
                          entry.size_bytes == object->size;
    (*response)->result = META__COMMIT_RESULT__COMMIT_RESULT_COMMITTED;
    return true;
}

static void put(const char *key, const char *text)
{
    struct err err;
    assert_true(bucket_put(rig.store.bucket, key, bytes_of(text), 0, &err));
}

static int set_up(void **state)
{
    memset(&rig, 0, sizeof rig);
    strcpy(rig.folder, "file:///tmp/flusher-test-XXXXXX");
    struct err err;
    assert_non_null(mkdtemp(rig.folder + strlen("file://")));
    assert_true(bucket_open(rig.folder, &rig.store.bucket, &err));
    put(KEY_CLUSTER, CLUSTER_ID "\n");
    rig.store.catalog = (struct catalog){get_cluster, commit};
    rig.epoch = 1;
    return sem_init(&rig.answered, 0, 0);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static int tear_down(void **state)
{
    flusher_free(rig.flusher);
    bucket_free(rig.store.bucket);
    return nftw(rig.folder + strlen("file://"), remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void start(int64_t interval_ns, size_t full_bytes)
{
    struct err err;
    struct flusher_config config = {&rig.store, interval_ns, full_bytes, 4 * MIB};
    assert_true(flusher_new(&config, &rig.flusher, &err));
}

static void on_done(struct write *write, const struct err *err)
{
    struct push *push = write->data;
    push->code = err ? err->code : ERR_NONE;
    push->commits_at_answer = rig.commit_count;
    push->answers++;
    sem_post(&rig.answered);
}

static void prepare(struct push *push, const char *tenant, const char *data)
{
    static char *types[] = {"process_cpu:cpu:nanoseconds:cpu:nanoseconds"};
    *push = (struct push){
        STORED__DATASET__INIT, WRITER__ENTRY__INIT, {&push->entry}, WRITER__WRITE_REQUEST__INIT};
    push->description.tenant = (char *)tenant;
    push->description.service = "app";
    push->description.types = types;
    push->description.n_types = 1;
    push->entry.description = &push->description;
    push->entry.data = (ProtobufCBinaryData){strlen(data), (uint8_t *)data};
    push->message.entries = push->entries;
    push->message.n_entries = 1;
    push->write = (struct write){&push->message, clock_monotonic_ns() + NS_PER_HOUR,
                                 &push->canceled, on_done, push};
}

static void add(struct push *push, const char *tenant, const char *data)
{
    struct err err;
    prepare(push, tenant, data);
    assert_true(flusher_add(rig.flusher, &push->write, &err));
}

static void await(size_t answers)
{
    while (answers--)
        assert_int_equal(sem_wait(&rig.answered), 0);
}

static enum err_code push_one(void)
{
    struct push push;
    add(&push, "a", "data");
    await(1);
    return push.code;
}

static size_t stored_segments(void)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct bucket_page page;
    struct err err;
    assert_true(bucket_list(rig.store.bucket, KEY_SEGMENTS_PREFIX, NULL, &arena, &page, 0, &err));
    return page.count;
}

static void tenants_share_an_object_that_is_put_then_committed_then_answered(void **state)
{
    static const char *const tenants[] = {"a", "b", "a"};
    static const char *const data[] = {"first", "2nd", "the third"};
    struct push pushes[3];
    start(NS_PER_HOUR, MIB);
    for (size_t i = 0; i < 3; i++)
        add(&pushes[i], tenants[i], data[i]);
    flusher_hurry(rig.flusher);
    await(3);
    assert_int_equal(rig.commit_count, 1);
    assert_true(rig.commits[0].was_in_bucket);

    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const char *key = rig.commits[0].key.text;
    struct bytes body;
    Stored__Object *object;
    struct err err;
    assert_true(bucket_get(rig.store.bucket, key, &arena, &body, 0, &err));
    struct object_source source = object_in_memory(key, &body);
    assert_true(object_read_footer(&arena, &source, body.size, &object, &err));
    assert_int_equal(object->n_datasets, 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(pushes[i].code, ERR_NONE);
        assert_int_equal(pushes[i].commits_at_answer, 1);
        assert_string_equal(object->datasets[i]->tenant, tenants[i]);
        assert_int_equal(object->datasets[i]->size, strlen(data[i]));
        assert_memory_equal(body.data + object->datasets[i]->offset, data[i], strlen(data[i]));
    }
}

static void a_failed_put_is_neither_committed_nor_acknowledged(void **state)
{
    struct err err;
    start(0, MIB);
    put("segments", "a file where the folder should be");
    assert_int_equal(push_one(), ERR_IO);
    assert_int_equal(rig.commit_count, 0);
    assert_true(bucket_delete(rig.store.bucket, "segments", 0, &err));
    assert_int_equal(push_one(), ERR_NONE);
}

/* The commit may have been applied, with only its answer lost. */
static void a_failed_commit_is_retryable_and_keeps_its_object(void **state)
{
    static const enum err_code failures[] = {ERR_UNAVAILABLE, ERR_TIMEOUT, ERR_INVALID,
                                             ERR_PRECONDITION, ERR_CANCELED};
    start(0, MIB);
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        rig.commit_failure = failures[i];
        assert_true(err_retryable(push_one()));
        assert_int_equal(stored_segments(), i + 1);
    }
}

static void a_closed_epoch_gets_a_new_key(void **state)
{
    start(0, MIB);
    assert_int_equal(push_one(), ERR_NONE);
    rig.epoch = 5;
    assert_int_equal(push_one(), ERR_NONE);
    struct key_parts parts;
    assert_true(rig.commits[1].was_in_bucket && key_parse(rig.commits[1].key.text, &parts));
    assert_int_equal(parts.epoch, 5);

    rig.always_refuses = true;
    assert_int_equal(push_one(), ERR_UNAVAILABLE);
    assert_int_equal(rig.commit_count, 2);
}

static void another_clusters_bucket_gets_nothing(void **state)
{
    struct err err;
    start(0, MIB);
    put(KEY_CLUSTER, "ffffffff\n");
    assert_true(err_retryable(push_one()));
    assert_true(bucket_delete(rig.store.bucket, KEY_CLUSTER, 0, &err));
    assert_true(err_retryable(push_one()));
    assert_int_equal(stored_segments(), 0);
}

static void a_full_flush_does_not_wait(void **state)
{
    struct push pushes[2];
    start(NS_PER_HOUR, 8);
    add(&pushes[0], "a", "1234");
    add(&pushes[1], "a", "5678");
    await(2);
    assert_int_equal(rig.commit_count, 1);
}

static void stopping_flushes_all_but_what_was_canceled(void **state)
{
    struct push kept, dropped;
    start(NS_PER_HOUR, MIB);
    add(&dropped, "a", "x");
    add(&kept, "a", "y");
    dropped.canceled = true;
    flusher_free(rig.flusher);
    rig.flusher = NULL;
    assert_true(kept.answers == 1 && kept.code == ERR_NONE);
    assert_true(dropped.answers == 1 && dropped.code == ERR_CANCELED);
    assert_int_equal(rig.commits[0].datasets, 1);
}

static void a_bad_write_is_refused_alone(void **state)
{
    struct push pushes[5];
    start(0, MIB);
    for (size_t i = 0; i < COUNT_OF(pushes); i++)
        prepare(&pushes[i], i ? "a" : "../b", "data");
    pushes[1].entry.description = NULL;
    pushes[2].description.min_time = 1;
    pushes[3].description.head_size = 5;
    pushes[4].message.n_entries = 0;
    for (size_t i = 0; i < COUNT_OF(pushes); i++) {
        struct err err;
        assert_false(flusher_add(rig.flusher, &pushes[i].write, &err));
        assert_false(err_retryable(err.code));
    }
    assert_int_equal(push_one(), ERR_NONE);
    assert_int_equal(rig.commits[0].datasets, 1);
}

static void each_of_many_writes_is_stored_and_answered_once(void **state)
{
    static struct push pushes[MAX_COMMITS];
    start(NS_PER_MS, 64);
    for (size_t i = 0; i < COUNT_OF(pushes); i++) {
        add(&pushes[i], "a", "data");
        usleep(i % 50 ? 0 : 2000);
    }
    await(COUNT_OF(pushes));
    size_t datasets = 0;
    for (size_t i = 0; i < rig.commit_count; i++)
        datasets += rig.commits[i].datasets;
    assert_int_equal(datasets, COUNT_OF(pushes));
    for (size_t i = 0; i < COUNT_OF(pushes); i++)
        assert_true(pushes[i].answers == 1 && pushes[i].code == ERR_NONE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(tenants_share_an_object_that_is_put_then_committed_then_answered),
        TEST(a_failed_put_is_neither_committed_nor_acknowledged),
        TEST(a_failed_commit_is_retryable_and_keeps_its_object),
        TEST(a_closed_epoch_gets_a_new_key),
        TEST(another_clusters_bucket_gets_nothing),
        TEST(a_full_flush_does_not_wait),
        TEST(stopping_flushes_all_but_what_was_canceled),
        TEST(a_bad_write_is_refused_alone),
        TEST(each_of_many_writes_is_stored_and_answered_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
