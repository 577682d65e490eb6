/* loop.h: the process's event loop, on a thread of its own. It does sockets and timers only:
 * whatever runs on it must be quick and must never block. Any thread may call. */
#pragma once

#include <stdint.h>

#include "common/base/pool.h"

struct loop;
struct uv_loop_s;

bool loop_new(struct loop **out, struct err *err) MUST_USE;

/* Runs what was posted, drops pending timers and ends the thread. */
void loop_stop(struct loop *loop);

/* Stops the loop if need be. Close libuv handles first. */
void loop_free(struct loop *loop);

/* Runs the task on the loop's thread, in order of posting, never inside this call. */
void loop_post(struct loop *loop, struct pool_task *task);

/* Runs `run` on the loop's thread and waits for it. */
void loop_call(struct loop *loop, void (*run)(void *data), void *data);

bool loop_is_current(const struct loop *loop);

/* For use on the loop's thread. */
struct uv_loop_s *loop_uv(struct loop *loop);

/* A one-shot timer in the caller's memory. Zero is an idle one. */
struct timer {
    struct pool_task task;
    int64_t due_ns;
    struct timer *next;
    struct timer *previous;
    bool pending;
};

/* Calls `run` on the loop's thread after the delay; `run` may free or restart the timer.
 * Starting a pending timer moves it. */
void timer_start(struct loop *loop, struct timer *timer, int64_t delay_ms, void (*run)(void *data),
                 void *data);

/* True if that kept a pending timer from firing. Either way its callback is not running on
 * return, unless this is called from it; so do not hold a lock that the callback takes. */
bool timer_cancel(struct loop *loop, struct timer *timer);
