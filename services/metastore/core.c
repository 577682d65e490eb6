#include "services/metastore/core.h"

#include <stdio.h>

#include "services/metastore/apply.h"
#include "services/metastore/record_file.h"
#include "services/metastore/steady_read.h"

/* Longer than an election, and short enough for callers to try another replica. */
#define LOG_TIMEOUT_NS (10 * NS_PER_SECOND)

pthread_mutex_t *core_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

void core_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

struct arena core_arena(struct core *core)
{
    return arena_with_budget(core->budget, SIZE_MAX);
}

static bool check_leader(const struct consensus_view *view, struct err *err)
{
    return view->leads || err_set(err, ERR_UNAVAILABLE, "%s",
                                  view->has_leader ? "this metastore replica is not the leader"
                                                   : "the metastore has no leader");
}

bool core_leads(struct core *core, struct err *err)
{
    struct consensus_view view = consensus_view(core->consensus);
    return check_leader(&view, err) &&
           (!core->stopping || err_set(err, ERR_UNAVAILABLE, "the metastore is stopping"));
}

bool core_serves(struct core *core, struct err *err)
{
    struct consensus_view view = consensus_view(core->consensus);
    if (!check_leader(&view, err))
        return false;
    HOLD(&core->standing_lock);
    if (core->standing_term != view.term)
        return err_set(err, ERR_UNAVAILABLE, "the metastore is checking its bucket");
    if (core->standing.code != ERR_NONE)
        *err = core->standing;
    return core->standing.code == ERR_NONE;
}

void core_set_standing(struct core *core, uint64_t term, const struct err *standing)
{
    HOLD(&core->standing_lock);
    core->standing_term = term;
    core->standing = standing ? *standing : (struct err){ERR_NONE};
}

bool core_catch_up(struct core *core, struct err *err)
{
    return consensus_catch_up(core->consensus, clock_monotonic_ns() + LOG_TIMEOUT_NS, err);
}

bool core_apply(struct core *core, State__Command command, uint64_t *value, struct err *err)
{
    struct outcome outcome;
    if (!consensus_apply(core->consensus, &command, clock_monotonic_ns() + LOG_TIMEOUT_NS, &outcome,
                         err))
        return false;
    if (outcome.refusal.code != ERR_NONE) {
        *err = outcome.refusal;
        return false;
    }
    if (value)
        *value = outcome.value;
    return true;
}

bool core_put_file(struct core *core, const char *key, const void *message, struct err *err)
{
    SCOPED_ARENA struct arena arena = core_arena(core);
    return record_file_put(core->bucket, &arena, key, message, err) ||
           (err->code == ERR_IO && bucket_is_local(core->bucket) && disk_make_room(core->disk) &&
            record_file_put(core->bucket, &arena, key, message, err));
}

bool core_list_bucket(struct core *core, const char *prefix, core_page_visitor *visit, void *data,
                      struct err *err)
{
    if (!prefix)
        return core_list_bucket(core, KEY_SEGMENTS_PREFIX, visit, data, err) &&
               core_list_bucket(core, KEY_TENANTS_PREFIX, visit, data, err);
    for (struct key after = {""};;) {
        SCOPED_ARENA struct arena arena = core_arena(core);
        struct bucket_page page;
        if (!core_leads(core, err) ||
            !bucket_list(core->bucket, prefix, after.text[0] ? after.text : NULL, &arena, &page, 0,
                         err) ||
            !visit(data, &arena, &page, err))
            return false;
        if (!page.next)
            return true;
        snprintf(after.text, sizeof after.text, "%s", page.next);
    }
}

bool core_list_bucket_twice(struct core *core, const char *prefix, core_page_visitor *visit,
                            void *data, struct err *err)
{
    for (int pass = 0; pass < 2; pass++)
        if (!core_list_bucket(core, prefix, visit, data, err))
            return false;
    return true;
}

/* The size came from a listing, which has no checksum. */
static bool read_footer_again(struct stored_object *stored, struct arena *arena,
                              Stored__Object **out, struct err *err)
{
    struct object_source source = steady_read_source(stored);
    struct bucket_entry entry;
    return bucket_head(stored->bucket, stored->key, &entry, 0, err) &&
           object_read_footer(arena, &source, entry.size_bytes, out, err);
}

bool core_read_footer(struct core *core, struct arena *arena, const char *key, uint64_t size,
                      Stored__Object **out, struct err *err)
{
    struct stored_object stored = {core->bucket, key};
    struct object_source source = stored_object_source(&stored);
    if (!object_read_footer(arena, &source, size, out, err) &&
        !(err->code == ERR_CORRUPT && read_footer_again(&stored, arena, out, err)))
        return false;
    if (strcmp((*out)->key, key) != 0)
        return err_set(err, ERR_CORRUPT, "%s: its footer is that of another object", key);
    if (apply_check_object(*out, err))
        return true;
    err->code = ERR_CORRUPT;
    return err_wrap(err, "%s", key);
}
