/* scheduler.h: hands compaction jobs and deletes to the workers that poll. For the leader.
 *
 * Jobs are in the state, but their leases are only in the leader's memory, on its monotonic
 * clock: a renewal writes nothing, and a new leader starts every lease afresh. An expired lease
 * ends the job through Raft, and that is what fences its worker off. Any thread may call. */
#pragma once

#include <sys/queue.h>

#include "services/metastore/core.h"
#include "services/metastore/plan.h"

struct scheduler;

/* Fill the first five members. It stays where it is until `done`, which may free it. */
struct poll {
    const Meta__PollJobRequest *request;
    struct arena *arena;
    const atomic_bool *canceled;
    /* Fires once, on the scheduler's thread. The response is in the arena. */
    void (*done)(void *data, const Meta__PollJobResponse *response, const struct err *err);
    void *data;

    int64_t until_ns;
    TAILQ_ENTRY(poll) link;
};

bool scheduler_start(struct core *core, struct scheduler **out, struct err *err) MUST_USE;
/* Every poll has been answered. */
void scheduler_stop(struct scheduler *self);
void scheduler_free(struct scheduler *self);
void scheduler_wake(struct scheduler *self);

void scheduler_poll(struct scheduler *self, struct poll *poll);

/* These fail with ERR_PRECONDITION once the lease is lost. */
bool scheduler_renew(struct scheduler *self, const Meta__RenewJobRequest *request, struct err *err)
    MUST_USE;
bool scheduler_complete(struct scheduler *self, const Meta__CompleteJobRequest *request,
                        struct err *err) MUST_USE;

bool scheduler_fail(struct scheduler *self, const Meta__FailJobRequest *request, struct err *err)
    MUST_USE;
bool scheduler_confirm_deleted(struct scheduler *self, const Meta__ConfirmDeletedRequest *request,
                               struct err *err) MUST_USE;

/* Ends every wait for the data that `settling` covers, for the next few seconds, and fills in
 * what is left to do and whether that is nothing. */
bool scheduler_settle(struct scheduler *self, struct settling settling, Admin__SettleResponse *out,
                      struct err *err) MUST_USE;
/* Lets waits count again. */
void scheduler_settled(struct scheduler *self, struct settling settling);
