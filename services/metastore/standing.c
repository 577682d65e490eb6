#include "services/metastore/standing.h"

#include <stdio.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "services/metastore/lookup.h"
#include "services/metastore/record_file.h"
#include "services/metastore/steady_read.h"

#define ID_RAW_BYTES ((CLUSTER_ID_BYTES - 1) / 2)
#define ADVICE "Check --data-dir and --bucket, or run `flarestack admin rebuild`"

void standing_new_cluster_id(char id[CLUSTER_ID_BYTES])
{
    uint8_t raw[ID_RAW_BYTES];
    random_fill(raw, sizeof raw);
    bytes_to_hex((struct bytes){raw, sizeof raw}, id);
}

bool standing_read_cluster_id(struct core *core, char id[CLUSTER_ID_BYTES], struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct bytes file;
    uint8_t raw[ID_RAW_BYTES];
    id[0] = '\0';
    uint64_t term = consensus_view(core->consensus).term;
    bool found = steady_read_file(core->bucket, KEY_CLUSTER, &arena, &file, err);
    if (!found && err->code != ERR_NOT_FOUND && err->code != ERR_LIMIT)
        return false;
    core->bucket_reached_term = term;
    if (found && bytes_from_hex(bytes_trim(file), raw, sizeof raw))
        bytes_to_hex((struct bytes){raw, sizeof raw}, id);
    return true;
}

/* A missing or damaged one reads as zeros. */
static bool read_progress(struct core *core, State__Progress *out, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    const State__Progress *found =
        record_file_get(core->bucket, &arena, KEY_PROGRESS, &state__progress__descriptor, err);
    state__progress__init(out);
    if (!found)
        return err->code == ERR_NOT_FOUND || err->code == ERR_CORRUPT;
    out->index_id = found->index_id;
    out->sequence = found->sequence;
    return true;
}

static bool write_progress(struct core *core, struct err *err)
{
    int64_t now_ns = clock_now_ns();
    struct state_header header = state_header(core->state);
    State__Progress progress = STATE__PROGRESS__INIT;
    progress.index_id = header.index_id;
    progress.sequence = (uint64_t)header.sequence;
    if (!core_put_file(core, KEY_PROGRESS, &progress, err))
        return false;
    core->progress_ns = now_ns;
    return true;
}

bool standing_claim_bucket(struct core *core, struct err *err)
{
    HOLD(&core->progress_lock);
    char line[CLUSTER_ID_BYTES + 1];
    snprintf(line, sizeof line, "%s\n", state_header(core->state).cluster_id);
    core->displaced = false;
    return bucket_put(core->bucket, KEY_CLUSTER, bytes_of(line), 0, err) &&
           write_progress(core, err);
}

static bool refuse_as_displaced(struct err *err)
{
    return err_set(err, ERR_PRECONDITION,
                   "another metastore has taken over this bucket. Stop one of them, then run "
                   "`flarestack admin rebuild`");
}

bool standing_note_progress(struct core *core, int64_t time_ns, struct err *err)
{
    HOLD(&core->progress_lock);
    if (time_ns < core->progress_ns && core->progress_ns <= clock_now_ns())
        return true;
    State__Progress progress;
    if (!read_progress(core, &progress, err))
        return false;
    struct state_header header = state_header(core->state);
    if (header.rebuilding)
        return err_set(err, ERR_UNAVAILABLE, "the metastore is rebuilding its index");
    if (!progress.index_id || progress.index_id == header.index_id)
        return write_progress(core, err);
    /* Unless it is this replica that has been deposed, and has yet to hear of a rebuild. */
    if (!core_catch_up(core, err))
        return false;
    core->displaced = true;
    refuse_as_displaced(err);
    core_set_standing(core, consensus_view(core->consensus).term, err);
    return false;
}

static bool refuse_any_data(void *data, struct arena *arena, const struct bucket_page *page,
                            struct err *err)
{
    struct key_parts parts;
    for (size_t i = 0; i < page->count; i++)
        if (key_parse(page->entries[i].key, &parts))
            return err_set(err, ERR_PRECONDITION, "the bucket has data but no cluster ID. " ADVICE);
    return true;
}

static bool found_cluster(struct core *core, struct err *err)
{
    char id[CLUSTER_ID_BYTES];
    standing_new_cluster_id(id);
    State__Identity identity = STATE__IDENTITY__INIT;
    identity.cluster_id = id;
    identity.index_id = random_u64() | 1;
    return core_list_bucket(core, NULL, refuse_any_data, NULL, err) &&
           (state_header(core->state).cluster_id[0] ||
            core_apply(core, STATE_COMMAND(INITIALIZE, initialize, &identity), NULL, err)) &&
           standing_claim_bucket(core, err);
}

static bool is_unknown_and_open(struct core *core, const char *key)
{
    struct key_parts parts;
    STATE_LOCK(core->state);
    return key_parse(key, &parts) && parts.epoch > core->state->header.closed_epoch &&
           !lookup_knows_key(core->state->db, key);
}

/* One that was never acknowledged does no harm: its retry has the same identities. */
static bool adopt_segments(void *data, struct arena *arena, const struct bucket_page *page,
                           struct err *err)
{
    struct core *core = data;
    for (const struct bucket_entry *entry = page->entries; entry < page->entries + page->count;
         entry++) {
        if (!is_unknown_and_open(core, entry->key))
            continue;
        SCOPED_ARENA struct arena scratch = arena_child(arena);
        Stored__Object *segment;
        if (core_read_footer(core, &scratch, entry->key, entry->size_bytes, &segment, err)) {
            /* Without a time, so that no follower takes it for the work of a leader that serves. */
            State__Command commit = STATE_COMMAND(COMMIT, commit, segment);
            commit.time = 0;
            if (!core_apply(core, commit, NULL, err))
                return false;
        } else if (err_retryable(err->code)) {
            return false;
        } else {
            log_warn("metastore", "leaving out a segment that is not in the index: %s",
                     err->message);
        }
    }
    return true;
}

bool standing_check(struct core *core, bool *stale, struct err *err)
{
    char id[CLUSTER_ID_BYTES];
    State__Progress progress;
    *stale = false;
    if (core->displaced)
        return refuse_as_displaced(err);
    if (!standing_read_cluster_id(core, id, err) || !read_progress(core, &progress, err) ||
        !core_catch_up(core, err))
        return false;
    struct state_header header = state_header(core->state);
    bool same = strcmp(id, header.cluster_id) == 0;
    if (header.rebuilding && (same || !id[0])) {
        *stale = true;
        return true;
    }
    /* With a sequence of 1, it stopped between initialising and writing the ID. */
    if (!id[0] && header.sequence <= 1)
        return found_cluster(core, err);
    if (!header.cluster_id[0])
        return err_set(err, ERR_PRECONDITION,
                       "the metastore is empty, but its bucket belongs to cluster %s. " ADVICE, id);
    if (!same)
        return err_set(err, ERR_PRECONDITION,
                       "the metastore is of cluster %s, but its bucket is of %s%s. " ADVICE,
                       header.cluster_id, id[0] ? "cluster " : "none", id);
    *stale = progress.index_id && (progress.index_id != header.index_id ||
                                   progress.sequence > (uint64_t)header.sequence);
    struct consensus_view view = consensus_view(core->consensus);
    return *stale || view.has_followed ||
           core_list_bucket_twice(core, KEY_SEGMENTS_PREFIX, adopt_segments, core, err);
}
