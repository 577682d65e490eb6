/* Opening, watching and closing libraft. */
#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/net/tls.h"
#include "services/metastore/consensus_private.h"
#include "services/metastore/raft_transport.h"
#include "services/metastore/routine.h"

/* libraft keeps two more segments allocated ahead, which is what outlasts a full disk. */
#define SEGMENT_BYTES (2 * MIB)
#define HEARTBEAT_MS 50
#define CONNECT_RETRY_MS 200
#define DISK_RETRY_MS 500
/* Entries kept behind a snapshot, so that a follower that restarts seldom needs a whole one. */
#define TRAILING_ENTRIES 512
#define TRAILING_ENTRIES_ALONE 8
#define HAND_OVER_NS (500 * NS_PER_MS)
#define WAIT_STEP_NS (2 * NS_PER_MS)

void consensus_member_name(uint64_t id, char out[MEMBER_NAME_BYTES])
{
    snprintf(out, MEMBER_NAME_BYTES, "member-%u", MEMBER_SLOT(id));
}

size_t consensus_voter_count(const struct consensus *self)
{
    size_t count = 0;
    for (unsigned i = 0; i < self->raft.configuration.n; i++)
        count += self->raft.configuration.servers[i].role == RAFT_VOTER;
    return count;
}

/* With the lock held. NULL if there is none. */
static struct contact *contact_of(struct consensus *self, uint16_t slot)
{
    for (size_t i = 0; i < COUNT_OF(self->contacts); i++)
        if (self->contacts[i].slot == slot)
            return &self->contacts[i];
    return NULL;
}

void consensus_learn_address(struct consensus *self, uint16_t slot, const char *address)
{
    struct contact *learnt = self->contacts + self->config.peer_count;
    pthread_mutex_lock(&self->lock);
    struct contact *contact = contact_of(self, slot);
    if (!contact) {
        contact = learnt;
        for (struct contact *at = learnt; at < self->contacts + COUNT_OF(self->contacts); at++)
            if (at->learnt_ns < contact->learnt_ns)
                contact = at;
    }
    if (contact >= learnt) {
        contact->slot = slot;
        contact->learnt_ns = clock_monotonic_ns();
        snprintf(contact->address, sizeof contact->address, "%s", address);
    }
    pthread_mutex_unlock(&self->lock);
}

static void read_address(struct consensus *self, uint16_t slot, bool dialling,
                         char out[CONSENSUS_ADDRESS_MAX_BYTES + 1])
{
    pthread_mutex_lock(&self->lock);
    struct contact *contact = contact_of(self, slot);
    snprintf(out, CONSENSUS_ADDRESS_MAX_BYTES + 1, "%s", contact ? contact->address : "");
    if (contact && dialling)
        contact->dialled_ns = clock_monotonic_ns();
    pthread_mutex_unlock(&self->lock);
}

void consensus_address(struct consensus *self, uint16_t slot,
                       char out[CONSENSUS_ADDRESS_MAX_BYTES + 1])
{
    read_address(self, slot, false, out);
}

static int transport_connect(struct raft_uv_transport *transport, struct raft_uv_connect *request,
                             raft_id id, const char *name, raft_uv_connect_cb done)
{
    struct consensus *self = CONTAINER_OF(transport, struct consensus, transport);
    char address[CONSENSUS_ADDRESS_MAX_BYTES + 1];
    read_address(self, MEMBER_SLOT(id), true, address);
    if (!address[0])
        return RAFT_NOCONNECTION;
    return self->connect_by_tcp(transport, request, id, address, done);
}

static int transport_listen_nowhere(struct raft_uv_transport *transport, raft_uv_accept_cb accept)
{
    return 0;
}

/* A peer is dialled again and again for as long as it is down. A leader knows better, since the
 * voters answer its heartbeats. */
static bool is_reachable(struct consensus *self, const struct raft_server *server, int64_t now_ns)
{
    uint64_t id = server->id;
    pthread_mutex_lock(&self->lock);
    const struct contact *contact = contact_of(self, MEMBER_SLOT(id));
    bool reachable = contact && now_ns - contact->dialled_ns > 2 * NS_PER_SECOND;
    if (contact && id != self->raft.id && server->role == RAFT_VOTER &&
        raft_state(&self->raft) == RAFT_LEADER)
        reachable = contact->heard_ns > contact->dialled_ns &&
                    now_ns - contact->heard_ns < 2 * NS_PER_SECOND;
    pthread_mutex_unlock(&self->lock);
    return reachable;
}

static struct consensus_view look(struct consensus *self, int64_t now_ns)
{
    struct raft *raft = &self->raft;
    raft_id leader;
    const char *address;
    raft_leader(raft, &leader, &address);
    struct consensus_view view = {
        .leads = raft_state(raft) == RAFT_LEADER,
        .has_leader = leader != 0,
        .has_followed = self->has_followed,
        .votes = raft_role(raft) == RAFT_VOTER,
        .term = raft_current_term(raft),
        .last_index = raft_last_index(raft),
        .applied_index = raft_last_applied(raft),
        .snapshots = self->snapshots,
        .disk_full = self->io.capacity < SEGMENT_BYTES / KIB / 2,
        .clock_check = self->clock_check,
        .clock_skew_ns = self->clock_skew_ns,
        .member_count = MIN(raft->configuration.n, CONSENSUS_MAX_MEMBERS),
    };
    for (size_t i = 0; i < view.member_count; i++) {
        const struct raft_server *server = &raft->configuration.servers[i];
        view.members[i] = (struct consensus_member){server->id, server->role == RAFT_VOTER,
                                                    is_reachable(self, server, now_ns)};
    }
    return view;
}

static void publish_view(uv_check_t *handle)
{
    struct consensus *self = CONTAINER_OF(handle, struct consensus, after_events);
    int64_t now_ns = clock_monotonic_ns();
    struct consensus_view view = look(self, now_ns);
    bool news = view.leads != self->view.leads || view.term != self->view.term ||
                view.clock_check != self->view.clock_check;
    raft_index stored = self->raft.last_stored;
    pthread_mutex_lock(&self->lock);
    self->view = view;
    if (stored != self->stored || stored >= raft_last_index(&self->raft))
        self->flowing_ns = now_ns;
    pthread_mutex_unlock(&self->lock);
    self->stored = stored;
    if (news && self->config.on_news)
        self->config.on_news(self->config.data);
}

struct consensus_view consensus_view(struct consensus *self)
{
    pthread_mutex_lock(&self->lock);
    struct consensus_view view = self->view;
    view.stalled_ns = self->flowing_ns ? clock_monotonic_ns() - self->flowing_ns : 0;
    pthread_mutex_unlock(&self->lock);
    return view;
}

bool consensus_new(const struct consensus_config *config, struct consensus **out, struct err *err)
{
    consensus_guard_memory();
    struct consensus *self = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    if (!loop_new(&self->loop, err)) {
        free(self);
        return false;
    }
    self->config = *config;
    for (size_t i = 0; i < config->peer_count; i++) {
        self->contacts[i].slot = config->peers[i].slot;
        snprintf(self->contacts[i].address, sizeof self->contacts[i].address, "%s",
                 config->peers[i].address);
    }
    pthread_mutex_init(&self->lock, NULL);
    TAILQ_INIT(&self->commands);
    TAILQ_INIT(&self->readers);
    TAILQ_INIT(&self->waiting_readers);
    *out = self;
    return true;
}

struct starting {
    struct consensus *consensus;
    uint64_t id;
    const uint64_t *founders;
    size_t founder_count;
    struct err *err;
    bool succeeded;
};

static bool has_secret(const struct consensus *self)
{
    return tls_config_of(self->config.tls)->cluster_secret_file != NULL;
}

static bool open_transport(struct consensus *self, struct err *err)
{
    self->transport.version = 1;
    if (has_secret(self) ? !raft_transport_init(&self->transport, self->loop, self->config.tls,
                                                self->config.listen)
                         : raft_uv_tcp_init(&self->transport, loop_uv(self->loop)) != 0)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->connect_by_tcp = self->transport.connect;
    self->transport.connect = transport_connect;
    if (!self->config.listen[0])
        self->transport.listen = transport_listen_nowhere;
    else if (!has_secret(self) &&
             raft_uv_tcp_set_bind_address(&self->transport, self->config.listen) != 0)
        return err_set(err, ERR_INVALID, "cannot listen on %s; check --raft-listen",
                       self->config.listen);
    return true;
}

/* libraft files a change of membership under the index of the first entry that came with it. It
 * then never sees it committed: its snapshots keep the members from before, and as the leader it
 * refuses every further change. So the message ends there, and the leader sends the rest again. */
static void end_before_change(struct consensus *self, struct raft_append_entries *message)
{
    for (unsigned i = 1; i < message->n_entries; i++)
        if (message->entries[i].type == RAFT_CHANGE &&
            message->prev_log_index + 1 + i > raft_commit_index(&self->raft))
            message->n_entries = i;
}

static void note_heard(struct consensus *self, uint64_t id)
{
    pthread_mutex_lock(&self->lock);
    struct contact *contact = contact_of(self, MEMBER_SLOT(id));
    if (contact)
        contact->heard_ns = clock_monotonic_ns();
    pthread_mutex_unlock(&self->lock);
}

static void drop(struct raft_message *message)
{
    if (message->type == RAFT_INSTALL_SNAPSHOT) {
        raft_configuration_close(&message->install_snapshot.conf);
        raft_free(message->install_snapshot.data.base);
    } else if (message->type == RAFT_APPEND_ENTRIES && message->append_entries.n_entries) {
        raft_free(message->append_entries.entries[0].batch);
        raft_free(message->append_entries.entries);
    }
}

static void io_receive(struct raft_io *io, struct raft_message *message)
{
    struct consensus *self = CONTAINER_OF(io, struct consensus, io);
    if (message->type == RAFT_APPEND_ENTRIES)
        end_before_change(self, &message->append_entries);
    if (message->type == RAFT_APPEND_ENTRIES_RESULT)
        note_heard(self, message->server_id);
    /* libraft ignores a snapshot that arrives while it installs another, but never frees it. */
    if (strcmp(strchrnul(message->server_address, '/'), self->generation) != 0 ||
        (message->type == RAFT_INSTALL_SNAPSHOT && self->raft.snapshot.installing))
        drop(message);
    else
        self->receive(io, message);
}

static int io_start(struct raft_io *io, unsigned tick_ms, raft_io_tick_cb tick,
                    raft_io_recv_cb receive)
{
    struct consensus *self = CONTAINER_OF(io, struct consensus, io);
    self->receive = receive;
    return self->start_io(io, tick_ms, tick, io_receive);
}

static bool open_log(struct consensus *self, uint64_t id, struct err *err)
{
    const char *directory = self->config.directory;
    if (raft_uv_init(&self->io, loop_uv(self->loop), directory, &self->transport) != 0)
        return err_set(err, ERR_IO, "opening %s: %s", directory, self->io.errmsg);
    raft_uv_set_segment_size(&self->io, SEGMENT_BYTES);
    raft_uv_set_connect_retry_delay(&self->io, CONNECT_RETRY_MS);
    raft_uv_set_disk_retry(&self->io, DISK_RETRY_MS);
    /* It would set a damaged segment aside, and with it entries that were acknowledged. */
    raft_uv_set_auto_recovery(&self->io, false);
    self->start_io = self->io.start;
    self->io.start = io_start;

    char name[MEMBER_NAME_BYTES];
    consensus_member_name(id, name);
    snprintf(name + strlen(name), sizeof name - strlen(name), "%s", self->generation);
    self->fsm = consensus_fsm(self);
    consensus_guard_writes(false);
    bool made = raft_init(&self->raft, &self->io, &self->fsm, id, name) == 0;
    consensus_guard_writes(true);
    if (!made)
        return err_set(err, ERR_IO, "opening %s: %s", directory, raft_errmsg(&self->raft));
    self->opened = true;
    uv_check_init(loop_uv(self->loop), &self->after_events);
    raft_set_pre_vote(&self->raft, true);
    if (self->config.peer_count > 1) {
        raft_set_election_timeout(&self->raft, ELECTION_TIMEOUT_MS);
        raft_set_heartbeat_timeout(&self->raft, HEARTBEAT_MS);
    }
    /* Its own threshold would refuse barriers and retention along with the commits. */
    raft_set_capacity_threshold(&self->raft, 0);
    raft_set_snapshot_trailing(&self->raft, self->config.peer_count > 1 ? TRAILING_ENTRIES
                                                                        : TRAILING_ENTRIES_ALONE);
    return true;
}

static bool found(const struct starting *starting)
{
    struct raft *raft = &starting->consensus->raft;
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    int status = 0;
    for (size_t i = 0; i < starting->founder_count && status == 0; i++) {
        char name[MEMBER_NAME_BYTES];
        consensus_member_name(starting->founders[i], name);
        status = raft_configuration_add(&configuration, starting->founders[i], name, RAFT_VOTER);
    }
    if (status == 0)
        status = raft_bootstrap(raft, &configuration);
    raft_configuration_close(&configuration);
    return status == 0 || status == RAFT_CANTBOOTSTRAP ||
           err_set(starting->err, ERR_IO, "making the Raft log: %s", raft_strerror(status));
}

static bool load(struct consensus *self, struct err *err)
{
    int status = raft_start(&self->raft);
    if (status == 0) {
        if (self->config.listen[0] && !has_secret(self))
            raft_transport_warn_if_exposed(self->config.listen);
        return true;
    }
    const char *cause =
        self->restore_failure.code ? self->restore_failure.message : raft_errmsg(&self->raft);
    if (!cause[0] && self->config.listen[0])
        return err_set(err, ERR_IO, "cannot listen on %s; check --raft-listen",
                       self->config.listen);
    return err_set(err, ERR_IO,
                   "loading %s: %s. If it is damaged, move it away: one replica of several then "
                   "rejoins, and a lone one needs `flarestack admin rebuild`",
                   self->config.directory, cause);
}

static void start_on_loop(void *data)
{
    struct starting *starting = data;
    struct consensus *self = starting->consensus;
    if (self->stopping) {
        err_format(starting->err, ERR_CANCELED, "the metastore is stopping");
        return;
    }
    if (!open_transport(self, starting->err) || !open_log(self, starting->id, starting->err) ||
        (starting->founder_count && !found(starting)) || !load(self, starting->err))
        return;
    self->running = starting->succeeded = true;
    self->started_ns = clock_now_ns();
    uv_check_start(&self->after_events, publish_view);
    publish_view(&self->after_events);
}

static int is_entries(const struct dirent *file)
{
    return isdigit((unsigned char)file->d_name[0]) || strncmp(file->d_name, "open-", 5) == 0 ||
           strncmp(file->d_name, "snapshot-", 9) == 0;
}

/* Founding writes a term and then the first entry. After a crash between the two, libraft
 * would refuse to found again, and a lone replica would never lead. */
static void forget_half_founded_log(const char *directory)
{
    struct dirent **files;
    int count = scandir(directory, &files, is_entries, NULL);
    for (int i = 0; i < count; i++)
        free(files[i]);
    if (count >= 0)
        free((void *)files);
    for (int copy = 1; copy <= 2 && count == 0; copy++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/metadata%d", directory, copy);
        unlink(path);
    }
}

bool consensus_start(struct consensus *self, uint64_t id, uint64_t generation,
                     const uint64_t *founders, size_t founder_count, struct err *err)
{
    if (generation)
        snprintf(self->generation, sizeof self->generation, "/%llx",
                 (unsigned long long)generation);
    if (founder_count)
        forget_half_founded_log(self->config.directory);
    struct starting starting = {self, id, founders, founder_count, err};
    loop_call(self->loop, start_on_loop, &starting);
    return starting.succeeded;
}

struct succession {
    struct consensus *consensus;
    uint64_t id;
};

/* libraft's own choice may be a voter that is down. */
static uint64_t choose_successor(struct consensus *self)
{
    uint64_t best = 0;
    raft_index best_index = 0;
    for (size_t i = 0; i < self->view.member_count; i++) {
        const struct consensus_member *member = &self->view.members[i];
        raft_index index;
        if (member->id != self->raft.id && member->votes && member->reachable &&
            raft_match_index(&self->raft, member->id, &index) == 0 && index > best_index) {
            best = member->id;
            best_index = index;
        }
    }
    return best;
}

static void hand_over(void *data)
{
    const struct succession *succession = data;
    struct consensus *self = succession->consensus;
    if (self->running && raft_state(&self->raft) == RAFT_LEADER &&
        consensus_voter_count(self) > 1 && !raft_transferee(&self->raft))
        (void)raft_transfer(&self->raft, &self->transfer,
                            succession->id ? succession->id : choose_successor(self), NULL);
}

void consensus_transfer(struct consensus *self, uint64_t id)
{
    loop_call(self->loop, hand_over, &(struct succession){self, id});
}

struct giving_way {
    struct consensus *consensus;
    size_t turn;
    bool asked;
};

static void give_way_on_loop(void *data)
{
    struct giving_way *giving = data;
    struct consensus *self = giving->consensus;
    if (!self->running)
        return;
    struct consensus_view view = look(self, clock_monotonic_ns());
    uint64_t heirs[CONSENSUS_MAX_MEMBERS];
    size_t count = 0;
    for (size_t i = 0; i < view.member_count; i++)
        if (view.members[i].votes && view.members[i].reachable &&
            view.members[i].id != self->raft.id)
            heirs[count++] = view.members[i].id;
    giving->asked =
        view.leads && count &&
        raft_transfer(&self->raft, &self->transfer, heirs[giving->turn % count], NULL) == 0;
}

bool consensus_give_way(struct consensus *self, size_t turn)
{
    struct giving_way giving = {self, turn};
    loop_call(self->loop, give_way_on_loop, &giving);
    return giving.asked;
}

static void mark_closed(struct consensus *self)
{
    pthread_mutex_lock(&self->lock);
    self->closed = true;
    self->view = (struct consensus_view){0};
    pthread_mutex_unlock(&self->lock);
}

static void close_on_raft_closed(struct raft *raft)
{
    mark_closed(CONTAINER_OF(raft, struct consensus, raft));
}

static void close_on_handle_closed(uv_handle_t *handle)
{
    struct consensus *self = CONTAINER_OF(handle, struct consensus, after_events);
    raft_close(&self->raft, close_on_raft_closed);
}

static void close_on_loop(void *data)
{
    struct consensus *self = data;
    self->running = false;
    self->stopping = true;
    if (self->opened)
        uv_close((uv_handle_t *)&self->after_events, close_on_handle_closed);
    else
        mark_closed(self);
    self->opened = false;
}

static bool is_closed(struct consensus *self)
{
    pthread_mutex_lock(&self->lock);
    bool closed = self->closed;
    pthread_mutex_unlock(&self->lock);
    return closed;
}

void consensus_stop(struct consensus *self)
{
    if (!self || is_closed(self))
        return;
    if (consensus_view(self).member_count > 1) {
        consensus_transfer(self, 0);
        int64_t until_ns = clock_monotonic_ns() + HAND_OVER_NS;
        while (consensus_view(self).leads && clock_monotonic_ns() < until_ns)
            routine_sleep(WAIT_STEP_NS);
    }
    loop_call(self->loop, close_on_loop, self);
    while (!is_closed(self))
        routine_sleep(WAIT_STEP_NS);
}

void consensus_free(struct consensus *self)
{
    if (!self)
        return;
    consensus_stop(self);
    loop_free(self->loop);
    if (self->io.impl)
        raft_uv_close(&self->io);
    if (has_secret(self))
        raft_transport_free(&self->transport);
    else if (self->transport.impl)
        raft_uv_tcp_close(&self->transport);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
