/* Commands, barriers and changes of membership, from the caller's thread to Raft's and back. */
#include <stdlib.h>

#include "services/metastore/consensus_private.h"

/* libraft has no bound of its own, and its latency grows without one. */
#define MAX_OUTSTANDING 1024

struct operation {
    struct consensus *consensus;
    struct pool_task task;
    TAILQ_ENTRY(operation) link;
    consensus_done *done;
    void *data;

    struct raft_buffer entry;
    struct raft_apply apply;
    struct outcome outcome;

    enum member_change change_kind;
    uint64_t member;
    struct raft_change change;
};

/* Shared by the waiting thread and the operation, either of which may leave first. */
struct waiter {
    pthread_mutex_t lock;
    pthread_cond_t finished;
    bool one_has_left;
    struct outcome outcome;
    struct err err;
};

static void finish(struct operation *operation, int status)
{
    struct err err;
    if (status == RAFT_NOTLEADER || status == RAFT_LEADERSHIPLOST)
        err_format(&err, ERR_UNAVAILABLE, "this metastore replica is not the leader");
    else if (status != 0)
        err_format(&err, ERR_UNAVAILABLE, "the metastore's log: %s", raft_strerror(status));
    operation->consensus->outstanding--;
    operation->done(operation->data, &operation->outcome, status ? &err : NULL);
    free(operation);
}

static bool leads(struct consensus *self)
{
    return self->running && raft_state(&self->raft) == RAFT_LEADER;
}

static void command_on_applied(struct raft_apply *apply, int status, void *result)
{
    struct operation *operation = CONTAINER_OF(apply, struct operation, apply);
    TAILQ_REMOVE(&operation->consensus->commands, operation, link);
    finish(operation, status);
}

static void command_start(void *data)
{
    struct operation *operation = data;
    struct consensus *self = operation->consensus;
    int status = leads(self) ? raft_apply(&self->raft, &operation->apply, &operation->entry, 1,
                                          command_on_applied)
                             : RAFT_NOTLEADER;
    if (status == 0) {
        TAILQ_INSERT_TAIL(&self->commands, operation, link);
        return;
    }
    /* After any other failure libraft may have freed it. */
    if (status == RAFT_NOTLEADER)
        raft_free(operation->entry.base);
    finish(operation, status);
}

void consensus_deliver(struct consensus *self, raft_index index, const struct outcome *outcome)
{
    for (struct operation *operation = TAILQ_FIRST(&self->commands); operation;
         operation = TAILQ_NEXT(operation, link))
        if (operation->apply.index == index)
            operation->outcome = *outcome;
}

static void barrier_on_applied(struct raft_barrier *barrier, int status);

static void finish_readers(struct consensus *self, int status)
{
    struct operation *reader = TAILQ_FIRST(&self->readers);
    TAILQ_INIT(&self->readers);
    while (reader) {
        struct operation *next = TAILQ_NEXT(reader, link);
        finish(reader, status);
        reader = next;
    }
}

/* A barrier costs a write to the log, so the readers that come during one share the next. */
static void barrier_start(struct consensus *self)
{
    if (!TAILQ_EMPTY(&self->readers) || TAILQ_EMPTY(&self->waiting_readers))
        return;
    TAILQ_CONCAT(&self->readers, &self->waiting_readers, link);
    int status = leads(self) ? raft_barrier(&self->raft, &self->barrier, barrier_on_applied)
                             : RAFT_NOTLEADER;
    if (status != 0)
        finish_readers(self, status);
}

static void barrier_on_applied(struct raft_barrier *barrier, int status)
{
    struct consensus *self = CONTAINER_OF(barrier, struct consensus, barrier);
    finish_readers(self, status);
    barrier_start(self);
}

static void read_start(void *data)
{
    struct operation *operation = data;
    struct consensus *self = operation->consensus;
    /* Nobody can depose the only voter, so it reads on with a full or stalled disk. */
    if (leads(self) && consensus_voter_count(self) == 1) {
        finish(operation, 0);
        return;
    }
    TAILQ_INSERT_TAIL(&self->waiting_readers, operation, link);
    barrier_start(self);
}

static void change_on_applied(struct raft_change *change, int status)
{
    struct operation *operation = CONTAINER_OF(change, struct operation, change);
    operation->consensus->changing = false;
    finish(operation, status);
}

static int change_submit(struct operation *operation)
{
    struct raft *raft = &operation->consensus->raft;
    char name[MEMBER_NAME_BYTES];
    consensus_member_name(operation->member, name);
    if (operation->change_kind == MEMBER_ADD)
        return raft_add(raft, &operation->change, operation->member, name, change_on_applied);
    if (operation->change_kind == MEMBER_PROMOTE)
        return raft_assign(raft, &operation->change, operation->member, RAFT_VOTER,
                           change_on_applied);
    return raft_remove(raft, &operation->change, operation->member, change_on_applied);
}

static void change_start(void *data)
{
    struct operation *operation = data;
    struct consensus *self = operation->consensus;
    int status = RAFT_NOTLEADER;
    if (leads(self))
        status = self->changing ? RAFT_CANTCHANGE : change_submit(operation);
    if (status == 0)
        self->changing = true;
    else
        finish(operation, status);
}

/* Takes wanted->entry, unless it fails. */
static bool post(struct consensus *self, const struct operation *wanted, struct err *err)
{
    struct operation *operation = NULL;
    if (self->outstanding++ < MAX_OUTSTANDING)
        operation = malloc(sizeof *operation);
    if (!operation) {
        self->outstanding--;
        return err_set(err, ERR_OVERLOADED, "too many changes are waiting for the metastore's log");
    }
    *operation = *wanted;
    operation->consensus = self;
    operation->task.data = operation;
    loop_post(self->loop, &operation->task);
    return true;
}

bool consensus_submit(struct consensus *self, const State__Command *command, consensus_done *done,
                      void *data, struct err *err)
{
    size_t size = state_entry_size(command);
    struct operation operation = {
        .task.run = command_start, .done = done, .data = data, .entry = {raft_malloc(size), size}};
    if (!operation.entry.base)
        return err_set(err, ERR_OVERLOADED, "out of memory for an entry of the metastore's log");
    state_entry_write(command, operation.entry.base);
    if (post(self, &operation, err))
        return true;
    raft_free(operation.entry.base);
    return false;
}

static struct waiter *waiter_new(struct err *err)
{
    struct waiter *waiter = malloc(sizeof *waiter);
    if (waiter)
        *waiter = (struct waiter){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    else
        err_format(err, ERR_OVERLOADED, "out of memory");
    return waiter;
}

/* With the lock held. */
static void waiter_leave(struct waiter *waiter)
{
    bool last = waiter->one_has_left;
    waiter->one_has_left = true;
    pthread_cond_signal(&waiter->finished);
    pthread_mutex_unlock(&waiter->lock);
    if (last)
        free(waiter);
}

static void waiter_on_done(void *data, const struct outcome *outcome, const struct err *err)
{
    struct waiter *waiter = data;
    pthread_mutex_lock(&waiter->lock);
    waiter->outcome = *outcome;
    if (err)
        waiter->err = *err;
    waiter_leave(waiter);
}

/* Takes the waiter. `posted` says whether there is an operation to wait for. */
static bool waiter_wait(struct waiter *waiter, bool posted, int64_t deadline_ns,
                        struct outcome *outcome, struct err *err)
{
    if (!posted) {
        free(waiter);
        return false;
    }
    struct timespec until = {deadline_ns / NS_PER_SECOND, deadline_ns % NS_PER_SECOND};
    pthread_mutex_lock(&waiter->lock);
    while (!waiter->one_has_left &&
           pthread_cond_clockwait(&waiter->finished, &waiter->lock, CLOCK_MONOTONIC, &until) == 0)
        ;
    bool succeeded = waiter->one_has_left && waiter->err.code == ERR_NONE;
    if (!waiter->one_has_left)
        err_format(err, ERR_UNAVAILABLE, "the metastore's log did not answer in time");
    else if (!succeeded)
        *err = waiter->err;
    else if (outcome)
        *outcome = waiter->outcome;
    waiter_leave(waiter);
    return succeeded;
}

bool consensus_apply(struct consensus *self, const State__Command *command, int64_t deadline_ns,
                     struct outcome *outcome, struct err *err)
{
    struct waiter *waiter = waiter_new(err);
    return waiter &&
           waiter_wait(waiter, consensus_submit(self, command, waiter_on_done, waiter, err),
                       deadline_ns, outcome, err);
}

static bool run(struct consensus *self, struct operation *operation, int64_t deadline_ns,
                struct err *err)
{
    struct waiter *waiter = waiter_new(err);
    operation->done = waiter_on_done;
    operation->data = waiter;
    return waiter && waiter_wait(waiter, post(self, operation, err), deadline_ns, NULL, err);
}

bool consensus_catch_up(struct consensus *self, int64_t deadline_ns, struct err *err)
{
    return run(self, &(struct operation){.task.run = read_start}, deadline_ns, err);
}

bool consensus_change(struct consensus *self, enum member_change change, uint64_t id,
                      int64_t deadline_ns, struct err *err)
{
    struct operation operation = {.task.run = change_start, .change_kind = change, .member = id};
    return run(self, &operation, deadline_ns, err);
}
