#include "services/metastore/replica.h"

#include "common/base/units.h"

#define STALLED_NS (3 * NS_PER_SECOND)

static void on_news(void *data)
{
    struct replica *self = data;
    if (!self->assembled)
        return;
    members_wake(self->core.members);
    keeper_wake(self->keeper);
    scheduler_wake(self->scheduler);
}

bool replica_open(struct replica *self, const char *data_dir, uint16_t slot, struct err *err)
{
    struct core *core = &self->core;
    pthread_mutex_init(&core->standing_lock, NULL);
    pthread_mutex_init(&core->progress_lock, NULL);
    pthread_mutex_init(&core->records_lock, NULL);
    pthread_mutex_init(&core->retention_lock, NULL);
    pthread_mutex_init(&core->backup.lock, NULL);
    self->slot = slot;
    if (!disk_open(data_dir, &core->disk, err) || !state_new(&core->state, err))
        return false;
    self->raft.directory = disk_directory(core->disk);
    self->raft.state = core->state;
    self->raft.on_news = on_news;
    self->raft.data = self;
    if (!consensus_new(&self->raft, &core->consensus, err))
        return false;
    struct members_config members = {slot, &self->raft, core->consensus, core->bucket, core->disk};
    if (!members_start(&members, &core->members, err) || !keeper_start(core, &self->keeper, err) ||
        !scheduler_start(core, &self->scheduler, err) ||
        (self->raft.peer_count > 1 && !succession_start(core, &self->succession, err)))
        return false;
    self->assembled = true;
    on_news(self);
    return true;
}

void replica_drain(struct replica *self)
{
    self->core.stopping = true;
    scheduler_wake(self->scheduler);
}

void replica_close(struct replica *self)
{
    struct core *core = &self->core;
    core->stopping = true;
    succession_free(self->succession);
    /* First, so that no thread is left waiting for the log. */
    consensus_stop(core->consensus);
    members_stop(core->members);
    keeper_stop(self->keeper);
    scheduler_stop(self->scheduler);
    consensus_free(core->consensus);
    scheduler_free(self->scheduler);
    keeper_free(self->keeper);
    members_free(core->members);
    db_free(core->backup.entries);
    state_free(core->state);
    disk_free(core->disk);
}

bool replica_ready(struct replica *self, struct err *why)
{
    struct consensus_view view = consensus_view(self->core.consensus);
    if (view.stalled_ns > STALLED_NS)
        return err_set(why, ERR_UNAVAILABLE, "a write to the metastore's log has taken %s so far",
                       DURATION_TEXT(view.stalled_ns));
    if (!(view.has_leader && view.votes) && members_absence(self->core.members, why))
        return err_wrap(why, "%s", view.has_leader ? "it has no vote" : "it has no leader");
    if (view.leads || !view.has_leader)
        return core_serves(&self->core, why);
    return view.votes || err_set(why, ERR_UNAVAILABLE, "this metastore replica is catching up");
}
