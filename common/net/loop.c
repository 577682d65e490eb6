#include "common/net/loop.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <uv.h>

#include "common/base/clock.h"

#define MAX_DELAY_MS (INT64_C(1) << 40)

struct loop {
    uv_loop_t uv;
    uv_async_t wake;
    uv_timer_t alarm; /* Set for the first timer. */
    pthread_t thread;
    bool joined;

    pthread_mutex_t mutex;
    pthread_cond_t fired;
    struct pool_task *first_task;
    struct pool_task *last_task;
    struct timer timers; /* The anchor of a ring, in order of due time. */
    const struct timer *firing;
    bool stopping;
};

struct call {
    void (*run)(void *data);
    void *data;
    sem_t done;
};

static _Thread_local const struct loop *current;

static void on_alarm(uv_timer_t *alarm);

bool loop_is_current(const struct loop *loop)
{
    return current == loop;
}

struct uv_loop_s *loop_uv(struct loop *loop)
{
    return &loop->uv;
}

/* On the loop's thread, with the mutex held. */
static void set_alarm(struct loop *loop)
{
    if (loop->timers.next == &loop->timers) {
        uv_timer_stop(&loop->alarm);
        return;
    }
    int64_t left_ns = loop->timers.next->due_ns - clock_monotonic_ns();
    uv_update_time(&loop->uv);
    uv_timer_start(&loop->alarm, on_alarm, (uint64_t)MAX(left_ns, 0) / NS_PER_MS + 1, 0);
}

static void unlink_timer(struct timer *timer)
{
    timer->previous->next = timer->next;
    timer->next->previous = timer->previous;
    timer->pending = false;
}

static void on_alarm(uv_timer_t *alarm)
{
    struct loop *loop = alarm->data;
    int64_t now_ns = clock_monotonic_ns();
    pthread_mutex_lock(&loop->mutex);
    while (loop->timers.next != &loop->timers && loop->timers.next->due_ns <= now_ns) {
        struct timer *timer = loop->timers.next;
        struct pool_task task = timer->task;
        unlink_timer(timer);
        loop->firing = timer;
        pthread_mutex_unlock(&loop->mutex);
        task.run(task.data);
        pthread_mutex_lock(&loop->mutex);
        loop->firing = NULL;
        pthread_cond_broadcast(&loop->fired);
    }
    set_alarm(loop);
    pthread_mutex_unlock(&loop->mutex);
}

static void on_wake(uv_async_t *wake)
{
    struct loop *loop = wake->data;
    pthread_mutex_lock(&loop->mutex);
    struct pool_task *task = loop->first_task;
    loop->first_task = NULL;
    if (loop->stopping)
        uv_stop(&loop->uv);
    set_alarm(loop);
    pthread_mutex_unlock(&loop->mutex);

    while (task) {
        struct pool_task *next = task->next;
        task->run(task->data);
        task = next;
    }
}

static void *run_loop(void *data)
{
    struct loop *loop = data;
    current = loop;
    pthread_setname_np(pthread_self(), "loop");
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_timer_stop(&loop->alarm);
    return NULL;
}

bool loop_new(struct loop **out, struct err *err)
{
    struct loop *loop = calloc(1, sizeof *loop);
    int status = loop ? uv_loop_init(&loop->uv) : UV_ENOMEM;
    if (status != 0) {
        free(loop);
        return err_set(err, ERR_INTERNAL, "cannot make an event loop: %s", uv_strerror(status));
    }
    pthread_mutex_init(&loop->mutex, NULL);
    pthread_cond_init(&loop->fired, NULL);
    loop->timers.next = loop->timers.previous = &loop->timers;
    uv_async_init(&loop->uv, &loop->wake, on_wake);
    uv_timer_init(&loop->uv, &loop->alarm);
    loop->wake.data = loop->alarm.data = loop;
    if (pthread_create(&loop->thread, NULL, run_loop, loop) != 0) {
        loop->joined = true;
        loop_free(loop);
        return err_set(err, ERR_INTERNAL, "cannot start a thread; raise the limit on processes");
    }
    *out = loop;
    return true;
}

void loop_stop(struct loop *loop)
{
    if (loop->joined)
        return;
    pthread_mutex_lock(&loop->mutex);
    loop->stopping = true;
    pthread_mutex_unlock(&loop->mutex);
    uv_async_send(&loop->wake);
    pthread_join(loop->thread, NULL);
    loop->joined = true;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    loop_stop(loop);
    uv_close((uv_handle_t *)&loop->wake, NULL);
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    uv_run(&loop->uv, UV_RUN_NOWAIT);
    uv_loop_close(&loop->uv);
    pthread_cond_destroy(&loop->fired);
    pthread_mutex_destroy(&loop->mutex);
    free(loop);
}

void loop_post(struct loop *loop, struct pool_task *task)
{
    task->next = NULL;
    pthread_mutex_lock(&loop->mutex);
    *(loop->first_task ? &loop->last_task->next : &loop->first_task) = task;
    loop->last_task = task;
    pthread_mutex_unlock(&loop->mutex);
    uv_async_send(&loop->wake);
}

static void run_call(void *data)
{
    struct call *call = data;
    call->run(call->data);
    sem_post(&call->done);
}

void loop_call(struct loop *loop, void (*run)(void *data), void *data)
{
    if (loop_is_current(loop)) {
        run(data);
        return;
    }
    struct call call = {.run = run, .data = data};
    struct pool_task task = {run_call, &call};
    sem_init(&call.done, 0, 0);
    loop_post(loop, &task);
    while (sem_wait(&call.done) != 0)
        continue; /* Interrupted by a signal. */
    sem_destroy(&call.done);
}

/* Searches from whichever end is nearer in time: delays cluster around a few values. */
static struct timer *find_predecessor(struct timer *anchor, int64_t due_ns)
{
    struct timer *at = anchor->previous;
    if (at != anchor && due_ns - anchor->next->due_ns < at->due_ns - due_ns) {
        for (at = anchor; at->next != anchor && at->next->due_ns <= due_ns;)
            at = at->next;
        return at;
    }
    while (at != anchor && at->due_ns > due_ns)
        at = at->previous;
    return at;
}

void timer_start(struct loop *loop, struct timer *timer, int64_t delay_ms, void (*run)(void *data),
                 void *data)
{
    int64_t due_ns = clock_monotonic_ns() + MIN(MAX(delay_ms, 0), MAX_DELAY_MS) * NS_PER_MS;
    pthread_mutex_lock(&loop->mutex);
    if (timer->pending)
        unlink_timer(timer);
    struct timer *before = find_predecessor(&loop->timers, due_ns);
    *timer = (struct timer){{run, data}, due_ns, before->next, before, true};
    before->next = timer->next->previous = timer;
    bool first = before == &loop->timers;
    if (first && loop_is_current(loop))
        set_alarm(loop);
    pthread_mutex_unlock(&loop->mutex);
    if (first && !loop_is_current(loop))
        uv_async_send(&loop->wake);
}

bool timer_cancel(struct loop *loop, struct timer *timer)
{
    pthread_mutex_lock(&loop->mutex);
    while (loop->firing == timer && !loop_is_current(loop))
        pthread_cond_wait(&loop->fired, &loop->mutex);
    bool pending = timer->pending;
    if (pending)
        unlink_timer(timer);
    pthread_mutex_unlock(&loop->mutex);
    return pending;
}
