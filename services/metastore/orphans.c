#include "services/metastore/orphans.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "services/metastore/lookup.h"
#include "services/metastore/record_file.h"
#include "services/metastore/standing.h"
#include "services/metastore/symbol_files.h"

/* An epoch ends early after this many, since the index remembers each until it is closed. */
#define EPOCH_DELETED_KEYS 20000

struct sweep {
    struct core *core;
    uint64_t closed_epoch; /* Orphans up to it are collected. */
    uint64_t unknown;
    uint64_t collected;
};

static bool pick_orphans(struct sweep *sweep, struct arena *arena, const struct bucket_page *page,
                         State__Keys *out, struct err *err)
{
    out->keys = ARENA_ARRAY(arena, char *, page->count);
    if (!out->keys)
        return arena_error(arena, err);
    STATE_LOCK(sweep->core->state);
    for (size_t i = 0; i < page->count; i++) {
        const char *key = page->entries[i].key;
        uint64_t epoch;
        if (!collectable_key_epoch(key, &epoch) || lookup_knows_key(sweep->core->state->db, key))
            continue;
        sweep->unknown++;
        if (epoch <= sweep->closed_epoch)
            out->keys[out->n_keys++] = (char *)key;
    }
    return db_check(sweep->core->state->db, err);
}

static bool sweep_page(void *data, struct arena *arena, const struct bucket_page *page,
                       struct err *err)
{
    struct sweep *sweep = data;
    State__Keys orphans = STATE__KEYS__INIT;
    if (!pick_orphans(sweep, arena, page, &orphans, err) ||
        (sweep->closed_epoch && !symbol_files_sweep(sweep->core, arena, page, err)))
        return false;
    sweep->collected += orphans.n_keys;
    return !orphans.n_keys ||
           core_apply(sweep->core, STATE_COMMAND(COLLECT_ORPHANS, collect_orphans, &orphans), NULL,
                      err);
}

static bool advance_epoch(struct core *core, struct err *err)
{
    State__AdvanceEpoch advance = STATE__ADVANCE_EPOCH__INIT;
    advance.from = state_header(core->state).epoch;
    return core_apply(core, STATE_COMMAND(ADVANCE_EPOCH, advance_epoch, &advance), NULL, err) &&
           standing_note_progress(core, clock_now_ns(), err);
}

static bool collect(struct core *core, struct err *err)
{
    struct sweep sweep = {core, state_header(core->state).closed_epoch};
    if (!core_list_bucket(core, NULL, sweep_page, &sweep, err))
        return err_wrap(err, "looking for orphans");
    if (sweep.collected)
        log_info("metastore", "objects that never reached the index, and will be deleted: %llu",
                 (unsigned long long)sweep.collected);
    return true;
}

static bool is_due(struct core *core)
{
    STATE_LOCK(core->state);
    const struct state_header *header = &core->state->header;
    return llabs(clock_now_ns() - header->epoch_started_ns) >= core->config.epoch_ns ||
           DB_NUMBER(core->state->db, 0, "SELECT count(*) FROM deleted_keys WHERE epoch = ?",
                     DB_INT(header->epoch)) > EPOCH_DELETED_KEYS;
}

bool orphans_collect_when_due(struct core *core, struct err *err)
{
    return !is_due(core) || (advance_epoch(core, err) && collect(core, err));
}

bool orphans_collect_now(struct core *core, struct err *err)
{
    struct sweep look = {core};
    if (!core_list_bucket(core, NULL, sweep_page, &look, err))
        return err_wrap(err, "looking for orphans");
    /* The first step leaves the epoch that it ends open. */
    for (int step = 0; step < 2 && look.unknown; step++)
        if (!advance_epoch(core, err))
            return false;
    return !look.unknown || collect(core, err);
}

bool orphans_count_unused(struct core *core, uint64_t *count, struct err *err)
{
    struct sweep look = {core};
    if (!core_list_bucket(core, NULL, sweep_page, &look, err))
        return false;
    STATE_LOCK(core->state);
    *count =
        look.unknown + (uint64_t)DB_NUMBER(core->state->db, 0, "SELECT count(*) FROM tombstones");
    return db_check(core->state->db, err);
}
