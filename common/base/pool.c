#include "common/base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/cgroup.h"

/* Keys hash into lanes, and the lanes that hold tasks form a queue of their own. Two keys that
 * collide share their turns, which costs a little fairness and no memory. */
#define LANE_COUNT 251
#define HEAVY_NICENESS 5
#define STACK_BYTES (8 * MIB)

struct lane {
    struct pool_task *first;
    struct pool_task *last;
    size_t count;
    struct lane *next;
};

struct pool {
    bool heavy;
    const char *name;
    size_t thread_limit;
    size_t queue_limit;

    pthread_mutex_t mutex;
    pthread_cond_t work;
    pthread_cond_t quiet;
    struct lane lanes[LANE_COUNT];
    struct lane *first_lane;
    struct lane *last_lane;
    size_t busy_lanes;
    size_t queued;
    size_t running;
    bool stopping;
    size_t thread_count;
    pthread_t threads[];
};

struct owned_task {
    struct pool_task task;
    void (*run)(void *data);
    void *data;
};

struct pool *pool_new(const char *name, size_t threads, size_t queue_limit)
{
    threads = MAX(threads, 1);
    struct pool *pool = calloc(1, sizeof *pool + threads * sizeof(pthread_t));
    if (!pool)
        return NULL;
    pool->name = name;
    pool->thread_limit = threads;
    pool->queue_limit = MAX(queue_limit, 1);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->work, NULL);
    pthread_cond_init(&pool->quiet, NULL);
    return pool;
}

struct pool *pool_new_heavy(const char *name, size_t threads, size_t queue_limit)
{
    struct pool *pool = pool_new(name, threads, queue_limit);
    if (pool)
        pool->heavy = true;
    return pool;
}

static void lane_line_up(struct pool *pool, struct lane *lane)
{
    lane->next = NULL;
    *(pool->first_lane ? &pool->last_lane->next : &pool->first_lane) = lane;
    pool->last_lane = lane;
}

static struct pool_task *take(struct pool *pool)
{
    struct lane *lane = pool->first_lane;
    struct pool_task *task = lane->first;
    pool->first_lane = lane->next;
    lane->first = task->next;
    if (--lane->count)
        lane_line_up(pool, lane);
    else
        pool->busy_lanes--;
    pool->queued--;
    return task;
}

void pool_mark_thread_heavy(void)
{
    /* On Linux, a nice value is a thread's. */
    id_t main_thread = (id_t)getpid(), thread = (id_t)gettid();
    setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, main_thread) + HEAVY_NICENESS);
}

static void *work(void *data)
{
    struct pool *pool = data;
    char name[16];
    snprintf(name, sizeof name, "%s", pool->name);
    pthread_setname_np(pthread_self(), name);
    if (pool->heavy)
        pool_mark_thread_heavy();

    pthread_mutex_lock(&pool->mutex);
    while (pool->queued || !pool->stopping) {
        if (!pool->queued) {
            pthread_cond_wait(&pool->work, &pool->mutex);
            continue;
        }
        struct pool_task *task = take(pool);
        pool->running++;
        pthread_mutex_unlock(&pool->mutex);
        task->run(task->data);
        pthread_mutex_lock(&pool->mutex);
        if (--pool->running == 0 && pool->queued == 0)
            pthread_cond_broadcast(&pool->quiet);
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

static void add_thread(struct pool *pool)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&pool->threads[pool->thread_count], &attributes, work, pool) == 0)
        pool->thread_count++;
    pthread_attr_destroy(&attributes);
    if (pool->thread_count == 0) {
        fprintf(stderr, "cannot start a thread for %s; raise the limit on processes\n", pool->name);
        abort();
    }
}

static void enqueue(struct pool *pool, struct pool_task *task)
{
    struct lane *lane = &pool->lanes[task->key % LANE_COUNT];
    task->next = NULL;
    *(lane->count ? &lane->last->next : &lane->first) = task;
    lane->last = task;
    if (lane->count++ == 0) {
        pool->busy_lanes++;
        lane_line_up(pool, lane);
    }
    pool->queued++;
    if (pool->queued + pool->running > pool->thread_count &&
        pool->thread_count < pool->thread_limit)
        add_thread(pool);
    pthread_cond_signal(&pool->work);
}

static bool has_room(const struct pool *pool, uint64_t key)
{
    if (pool->queued < pool->queue_limit)
        return true;
    size_t waiting = pool->lanes[key % LANE_COUNT].count;
    size_t share = pool->queue_limit / (pool->busy_lanes + (waiting == 0));
    return waiting < MAX(share, 1) && pool->queued / 2 < pool->queue_limit;
}

bool pool_offer(struct pool *pool, struct pool_task *task, struct err *err)
{
    pthread_mutex_lock(&pool->mutex);
    bool room = has_room(pool, task->key);
    if (room)
        enqueue(pool, task);
    pthread_mutex_unlock(&pool->mutex);
    return room || err_set(err, ERR_OVERLOADED, "too much work is waiting (%s); retry", pool->name);
}

void pool_post(struct pool *pool, struct pool_task *task)
{
    pthread_mutex_lock(&pool->mutex);
    enqueue(pool, task);
    pthread_mutex_unlock(&pool->mutex);
}

static void run_owned(void *data)
{
    struct owned_task owned = *(struct owned_task *)data;
    free(data);
    owned.run(owned.data);
}

bool pool_submit(struct pool *pool, uint64_t key, void (*run)(void *data), void *data,
                 struct err *err)
{
    struct owned_task *owned = malloc(sizeof *owned);
    if (!owned)
        return err_set(err, ERR_OVERLOADED, "out of memory; retry");
    *owned = (struct owned_task){{run_owned, owned, key}, run, data};
    if (pool_offer(pool, &owned->task, err))
        return true;
    free(owned);
    return false;
}

void pool_drain(struct pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    while (pool->queued || pool->running)
        pthread_cond_wait(&pool->quiet, &pool->mutex);
    pthread_mutex_unlock(&pool->mutex);
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pool_drain(pool);
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->mutex);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->work);
    pthread_cond_destroy(&pool->quiet);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

size_t pool_cpu_count(void)
{
    cpu_set_t set;
    size_t count = sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
    size_t quota = cgroup_limits("").cpus;
    return MAX(quota ? MIN(count, quota) : count, 1);
}
