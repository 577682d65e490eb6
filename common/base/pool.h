/* pool.h: a bounded set of worker threads behind a bounded queue. Any thread may call.
 *
 * Threads start when there is work for them. Each task has a fairness key: tasks with one key
 * start in order, and the keys that have work take turns. Use a hash of the tenant, or 0. */
#pragma once

#include <stdint.h>

#include "common/base/err.h"

struct pool;

/* Embed one in the operation that it continues, and fill `run`, `data` and `key`. */
struct pool_task {
    void (*run)(void *data); /* May free the task. */
    void *data;
    uint64_t key;
    struct pool_task *next;
};

/* `name` labels the threads and outlives the pool. NULL when out of memory. */
struct pool *pool_new(const char *name, size_t threads, size_t queue_limit);

/* For work that can fill every core. Its threads run at a lower priority, or under overload the
 * one loop that admits and refuses everybody's requests would fall behind. */
struct pool *pool_new_heavy(const char *name, size_t threads, size_t queue_limit);

/* Gives the calling thread that priority. */
void pool_mark_thread_heavy(void);

/* Runs what is queued, and whatever that queues, then ends the threads. Not from a task. */
void pool_free(struct pool *pool);

/* Offers new work. Fails with ERR_OVERLOADED when `queue_limit` tasks wait, unless this key has
 * less than its share of them: a flood from one key does not shut out the others. */
bool pool_submit(struct pool *pool, uint64_t key, void (*run)(void *data), void *data,
                 struct err *err) MUST_USE;

/* The same, for a task in the caller's memory. */
bool pool_offer(struct pool *pool, struct pool_task *task, struct err *err) MUST_USE;

/* Queues the next step of work that was already admitted, and so is never refused. */
void pool_post(struct pool *pool, struct pool_task *task);

/* Waits until nothing is queued or running. Not from a task. */
void pool_drain(struct pool *pool);

/* The cores that this process may use, by its affinity and its cgroup's quota. At least 1. */
size_t pool_cpu_count(void);
