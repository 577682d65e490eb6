#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <semaphore.h>
#include <string.h>

#include "common/base/pool.h"

#include <cmocka.h>

static sem_t entered, may_leave;
static char order[32];

static void block(void *data)
{
    sem_post(&entered);
    sem_wait(&may_leave);
}

static void note(void *letter)
{
    strncat(order, letter, 1);
}

/* A pool whose threads are all held up. */
static struct pool *blocked_pool(size_t threads, size_t queue_limit)
{
    struct pool *pool = pool_new("test", threads, queue_limit);
    struct err err;
    order[0] = '\0';
    sem_init(&entered, 0, 0);
    sem_init(&may_leave, 0, 0);
    for (size_t i = 0; i < threads; i++) {
        assert_true(pool_submit(pool, 0, block, NULL, &err));
        sem_wait(&entered);
    }
    return pool;
}

static void a_flood_from_one_key_neither_shuts_out_nor_delays_another(void **state)
{
    struct pool *pool = blocked_pool(1, 4);
    struct err err;
    for (const char *letter = "abcd"; *letter; letter++)
        assert_true(pool_submit(pool, 1, note, (void *)letter, &err));
    assert_false(pool_submit(pool, 1, note, "e", &err));
    assert_int_equal(err.code, ERR_OVERLOADED);
    assert_true(pool_submit(pool, 2, note, "X", &err));
    assert_true(pool_submit(pool, 2, note, "Y", &err));
    assert_false(pool_submit(pool, 2, note, "Z", &err));
    struct pool_task admitted = {note, "f", 1};
    pool_post(pool, &admitted);
    sem_post(&may_leave);
    pool_free(pool);
    assert_string_equal(order, "aXbYcdf");
}

struct chain {
    struct pool *pool;
    struct pool_task task;
    int left;
};

static void continue_chain(void *data)
{
    struct chain *chain = data;
    if (--chain->left)
        pool_post(chain->pool, &chain->task);
}

static void freeing_runs_what_tasks_go_on_to_queue(void **state)
{
    struct chain chain = {blocked_pool(3, 1), {continue_chain, &chain}, 1000};
    pool_post(chain.pool, &chain.task);
    for (int i = 0; i < 3; i++)
        sem_post(&may_leave);
    pool_free(chain.pool);
    assert_int_equal(chain.left, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_from_one_key_neither_shuts_out_nor_delays_another),
        cmocka_unit_test(freeing_runs_what_tasks_go_on_to_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
