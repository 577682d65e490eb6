#include "services/metastore/retention.h"

#include "common/base/log.h"
#include "common/service/overrides.h"
#include "services/metastore/lookup.h"
#include "services/metastore/record_file.h"
#include "services/metastore/standing.h"
#include "services/metastore/symbol_files.h"

#define STEPS_PER_PERIOD 100
#define MAX_STEP_NS (10 * NS_PER_MINUTE)
/* Pushes from before a cut-off are refused for good, so it must stay clear of the present. */
#define NEWEST_KEPT_NS NS_PER_HOUR

struct tenant_age {
    char *name;
    int64_t cutoff_ns;
    int64_t oldest_ns;
    int64_t target_ns;
};

struct tenant_ages {
    struct tenant_age *items;
    size_t count;
    size_t capacity;
};

int64_t retention_period_ns(struct core *core, const char *tenant)
{
    SCOPED_LIMITS const struct tenant_limits *limits = overrides_get(core->overrides, tenant);
    return limits->retention_ns == LIMIT_UNSET ? core->config.retention_ns : limits->retention_ns;
}

/* Of the tenants that have data. */
static bool read_ages(struct core *core, struct arena *arena, struct tenant_ages *out,
                      struct err *err)
{
    STATE_LOCK(core->state);
    DB_EACH(row, core->state->db,
            "SELECT name, cutoff, min("
            " coalesce((SELECT min(min_time) FROM datasets WHERE tenant = t.id), ?1),"
            " coalesce((SELECT min(min_time) FROM segment_entries WHERE tenant = t.id), ?1))"
            " FROM tenants t",
            DB_INT(INT64_MAX)) {
        struct tenant_age age = {NULL, db_int(&row, 1), db_int(&row, 2), NO_CUTOFF};
        if (age.oldest_ns != INT64_MAX &&
            (!(age.name = lookup_text(arena, &row, 0)) || !VEC_PUSH(arena, out, age)))
            return arena_error(arena, err);
    }
    return db_check(core->state->db, err);
}

static bool move_cutoff(struct core *core, struct arena *arena, const struct tenant_age *age,
                        struct err *err)
{
    State__Cutoff cutoff = STATE__CUTOFF__INIT;
    cutoff.tenant = age->name;
    cutoff.time = age->target_ns;
    State__RecordFile file = STATE__RECORD_FILE__INIT;
    file.kind_case = STATE__RECORD_FILE__KIND_CUTOFF;
    file.cutoff = &cutoff;
    struct key key;
    struct key prefix;
    return key_of_cutoff(&cutoff, &key, err) && key_prefix_of_cutoffs(age->name, &prefix, err) &&
           core_put_file(core, key.text, &file, err) &&
           core_apply(core, STATE_COMMAND(SET_CUTOFF, set_cutoff, &cutoff), NULL, err) &&
           record_file_delete_all(core->bucket, arena, prefix.text, key.text, err);
}

static int64_t present_cutoff(struct core *core, const char *tenant)
{
    STATE_LOCK(core->state);
    return lookup_cutoff(core->state->db, tenant);
}

bool retention_cut_off(struct core *core, char *tenant, int64_t time_ns, struct err *err)
{
    HOLD(&core->retention_lock);
    SCOPED_ARENA struct arena arena = core_arena(core);
    return present_cutoff(core, tenant) >= time_ns ||
           move_cutoff(core, &arena, &(struct tenant_age){tenant, .target_ns = time_ns}, err);
}

static bool move_cutoffs(struct core *core, struct arena *arena, const struct tenant_ages *ages,
                         bool *moved, struct err *err)
{
    *moved = false;
    VEC_EACH(age, ages) {
        if (age->target_ns <= MAX(age->cutoff_ns, age->oldest_ns))
            continue;
        /* Noting the progress shows that the bucket is still this metastore's. */
        if (!*moved && !(members_check_clocks(core->members, err) &&
                         standing_note_progress(core, clock_now_ns(), err)))
            return err_wrap(err, "retention is paused");
        if (!core_leads(core, err) || !move_cutoff(core, arena, age, err))
            return err_wrap(err, "applying the retention of %s", age->name);
        *moved = true;
    }
    return true;
}

bool retention_by_age(struct core *core, bool exact, struct err *err)
{
    HOLD(&core->retention_lock);
    SCOPED_ARENA struct arena arena = core_arena(core);
    struct tenant_ages ages = {0};
    if (!read_ages(core, &arena, &ages, err))
        return false;
    int64_t now_ns = clock_now_ns();
    VEC_EACH(age, &ages) {
        int64_t period_ns = retention_period_ns(core, age->name);
        int64_t step_ns = exact ? 0 : MIN(period_ns / STEPS_PER_PERIOD, MAX_STEP_NS);
        if (period_ns && period_ns < now_ns && now_ns - period_ns - step_ns > age->cutoff_ns)
            age->target_ns = now_ns - period_ns;
    }
    bool moved;
    return move_cutoffs(core, &arena, &ages, &moved, err) && symbol_files_expire(core, err);
}

/* What --retention-size counts, by age: blocks, and symbols by when they were put. */
#define KEPT                                                                                     \
    " FROM (SELECT max_time, size FROM objects o JOIN tenants t ON t.id = o.tenant"              \
    " WHERE max_time >= cutoff UNION ALL SELECT modified, CAST(description AS INT) FROM records" \
    " WHERE kind = '" SYMBOLS_KIND "')"

/* Segments are not counted. They shrink manyfold within a minute, and a burst of them must not
 * cost old data. Nor are blocks that a job is about to drop. */
static int64_t cutoff_that_fits(struct core *core)
{
    STATE_LOCK(core->state);
    struct db *db = core->state->db;
    uint64_t size_bytes = (uint64_t)DB_NUMBER(db, 0, "SELECT sum(size)" KEPT);
    if (size_bytes <= core->config.retention_bytes)
        return NO_CUTOFF;
    int64_t latest_ns = clock_now_ns() - NEWEST_KEPT_NS;
    int64_t cutoff_ns = NO_CUTOFF;
    DB_EACH(row, db, "SELECT max_time, size" KEPT " WHERE max_time < ? ORDER BY max_time",
            DB_INT(latest_ns)) {
        cutoff_ns = db_int(&row, 0) + 1;
        size_bytes -= db_uint(&row, 1);
        if (size_bytes <= core->config.retention_bytes)
            break;
    }
    return cutoff_ns;
}

bool retention_by_size(struct core *core, bool *moved, struct err *err)
{
    HOLD(&core->retention_lock);
    *moved = false;
    int64_t cutoff_ns = core->config.retention_bytes ? cutoff_that_fits(core) : NO_CUTOFF;
    if (cutoff_ns == NO_CUTOFF)
        return true;
    SCOPED_ARENA struct arena arena = core_arena(core);
    struct tenant_ages ages = {0};
    if (!read_ages(core, &arena, &ages, err))
        return false;
    VEC_EACH(age, &ages)
        age->target_ns = cutoff_ns;
    if (!move_cutoffs(core, &arena, &ages, moved, err) ||
        !symbol_files_drop_before(core, cutoff_ns, err))
        return false;
    log_info("metastore", "dropped the profiles before %s, to stay within --retention-size",
             clock_format(cutoff_ns, (char[CLOCK_TEXT_BYTES]){0}));
    return true;
}
