#include "services/metastore/agenda.h"

#include <stdlib.h>

#include "common/base/buffer.h"
#include "common/base/hash.h"
#include "services/metastore/lookup.h"

/* Enough to fill a job even if some of them have failed and wait. */
#define SEGMENTS_CONSIDERED (4 * PLAN_MAX_SEGMENTS)
#define OVERDUE_NS (10 * NS_PER_SECOND)
/* Covers the pause of a failed object while somebody is settling. */
#define SETTLING_HORIZON_NS (2 * PLAN_SETTLING_BACKOFF_NS)
/* Reading a day takes time in proportion to its datasets, and a large one changes many times a
 * second. So one reading of it plans every job that is due, and it then rests for this long for
 * each dataset, which keeps planning to a small share of a core. */
#define LARGE_DAY_DATASETS 2000
#define REST_PER_DATASET_NS (NS_PER_MS / 20)
/* Jobs that no worker has asked for by then are planned again. */
#define KEPT_JOB_NS NS_PER_MINUTE

#define OBJECT_COLUMNS                                                  \
    "key, size, sequence, arrived, job, batch_limit, failures, failed," \
    " (SELECT sum(length(datasets)) FROM segment_entries WHERE object = o.id)"

static const char schema[] =
    "CREATE TABLE days (tenant INT, day INT, due INT, rests_until INT DEFAULT 0,"
    "  PRIMARY KEY (tenant, day)) WITHOUT ROWID;"
    "CREATE INDEX days_by_due ON days (due);"
    "CREATE INDEX days_by_day ON days (day, due);"
    /* Planned and not yet handed out. `sources` are keys, each ended by a NUL. */
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, tenant INT, day INT, planned INT, day_before INT,"
    "  final INT, sources BLOB);"
    "CREATE INDEX jobs_by_day ON jobs (tenant, day);";

struct agenda {
    struct state *state;
    struct db *notes;
    bool of_segments; /* Whose turn the last one was. */

    /* What the notes are true for. */
    uint64_t index_id;
    int64_t sequence;
    struct settling settling;
    int64_t now_ns;
};

struct day {
    int64_t tenant;
    int64_t number;
};

struct objects {
    struct plan_object *items;
    size_t count;
    size_t capacity;
};

bool agenda_new(struct state *state, struct agenda **out, struct err *err)
{
    struct agenda *self = calloc(1, sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    self->state = state;
    *out = self;
    return db_new(schema, &self->notes, err);
}

void agenda_free(struct agenda *self)
{
    if (self)
        db_free(self->notes);
    free(self);
}

static bool refresh(struct agenda *self, const struct plan_context *context, struct err *err)
{
    STATE_LOCK(self->state);
    if (self->index_id != self->state->header.index_id || context->now_ns < self->now_ns ||
        (context->settling.sequence && context->settling.started_ns != self->settling.started_ns)) {
        DB_RUN(self->notes, "DELETE FROM days");
        DB_RUN(self->notes, "DELETE FROM jobs");
        self->sequence = 0;
    }
    DB_EACH(row, self->state->db, "SELECT tenant, day FROM days WHERE changed > ?",
            DB_INT(self->sequence))
        DB_RUN(self->notes,
               "INSERT INTO days (tenant, day, due) VALUES (?, ?, 0)"
               " ON CONFLICT DO UPDATE SET due = 0",
               DB_INT(db_int(&row, 0)), DB_INT(db_int(&row, 1)));
    if (!db_check(self->state->db, err) || !db_check(self->notes, err))
        return false;
    self->index_id = self->state->header.index_id;
    self->sequence = self->state->header.sequence;
    self->settling = context->settling;
    self->now_ns = context->now_ns;
    return true;
}

static struct plan_object *add_object(struct arena *arena, struct objects *objects,
                                      const struct db_rows *row)
{
    struct plan_object object = {
        .key = lookup_text(arena, row, 0),
        .size_bytes = db_uint(row, 1),
        .sequence = db_int(row, 2),
        .arrived_ns = db_int(row, 3),
        .busy = db_int(row, 4) != 0,
        .batch_limit = (uint32_t)db_int(row, 5),
        .failures = (uint32_t)db_int(row, 6),
        .failed_ns = db_int(row, 7),
        .entry_bytes = db_uint(row, 8),
    };
    return object.key && VEC_PUSH(arena, objects, object) ? &objects->items[objects->count - 1]
                                                          : NULL;
}

static bool next_of_segments(struct agenda *self, struct arena *arena,
                             const struct plan_context *context, struct plan *out, struct err *err)
{
    struct objects segments = {0};
    STATE_LOCK(self->state);
    struct db *db = self->state->db;
    /* Apart, so that many that keep failing do not hide those behind them. */
    DB_EACH(row, db,
            "SELECT " OBJECT_COLUMNS " FROM objects o WHERE tenant = 0 AND batch_limit <> 0"
            " AND job = 0 ORDER BY failures, failed, id LIMIT ?",
            DB_INT(SEGMENTS_CONSIDERED))
        if (!add_object(arena, &segments, &row))
            return arena_error(arena, err);
    DB_EACH(row, db,
            "SELECT " OBJECT_COLUMNS " FROM objects o WHERE tenant = 0 AND day = 0"
            " AND batch_limit = 0 AND job = 0 ORDER BY id LIMIT ?",
            DB_INT(PLAN_MAX_SEGMENTS))
        if (!add_object(arena, &segments, &row))
            return arena_error(arena, err);
    return lookup_check(db, arena,
                        plan_segments(arena, context, segments.items, segments.count, out), err);
}

static bool read_services(struct db *db, struct arena *arena, int64_t id, struct plan_object *block)
{
    VEC(uint64_t) services = {0};
    DB_EACH(row, db, "SELECT DISTINCT service FROM datasets WHERE object = ?", DB_INT(id))
        if (!VEC_PUSH(arena, &services, hash_bytes(bytes_of(db_text(&row, 0)), 0)))
            return false;
    block->services = services.items;
    block->service_count = services.count;
    return true;
}

static bool read_blocks(struct db *db, struct arena *arena, struct day day, struct objects *blocks)
{
    DB_EACH(row, db,
            "SELECT " OBJECT_COLUMNS ", id, level, run, min_time, max_time, final, EXISTS"
            " (SELECT 1 FROM deletions x CROSS JOIN datasets d ON d.object = o.id"
            "  WHERE x.tenant = o.tenant AND x.id > o.last_deletion AND x.active"
            "  AND x.from_time <= d.max_time AND x.to_time > d.min_time"
            "  AND x.service IN ('', d.service))"
            " FROM objects o WHERE tenant = ? AND day = ?",
            DB_INT(day.tenant), DB_INT(day.number)) {
        struct plan_object *block = add_object(arena, blocks, &row);
        if (!block || !read_services(db, arena, db_int(&row, 9), block))
            return false;
        block->level = (uint32_t)db_int(&row, 10);
        block->run = db_uint(&row, 11);
        block->min_time_ns = db_int(&row, 12);
        block->max_time_ns = db_int(&row, 13);
        block->final = db_int(&row, 14);
        block->has_deleted = db_int(&row, 15);
    }
    return true;
}

static bool read_day(struct state *state, struct arena *arena, struct day day,
                     struct plan_context *context, struct objects *blocks, struct err *err)
{
    STATE_LOCK(state);
    DB_EACH(row, state->db, "SELECT cutoff, cutoff_moved FROM tenants WHERE id = ?",
            DB_INT(day.tenant)) {
        context->cutoff_ns = db_int(&row, 0);
        context->cutoff_moved_ns = db_int(&row, 1);
    }
    return lookup_check(state->db, arena, read_blocks(state->db, arena, day, blocks), err);
}

static void put_off(struct agenda *self, struct day day, int64_t due_ns)
{
    if (due_ns == PLAN_NEVER)
        DB_RUN(self->notes, "DELETE FROM days WHERE tenant = ? AND day = ?", DB_INT(day.tenant),
               DB_INT(day.number));
    else
        DB_RUN(self->notes, "UPDATE days SET due = ? WHERE tenant = ? AND day = ?", DB_INT(due_ns),
               DB_INT(day.tenant), DB_INT(day.number));
}

/* A day that has nothing due is put off until it will. */
static bool plan_one_day(struct agenda *self, struct arena *arena, struct plan_context context,
                         struct day day, struct day_plan *out, struct err *err)
{
    struct objects blocks = {0};
    if (!read_day(self->state, arena, day, &context, &blocks, err))
        return false;
    size_t datasets = 0;
    VEC_EACH(block, &blocks)
        datasets += block->service_count;
    bool large = datasets >= LARGE_DAY_DATASETS;
    if (!plan_day(arena, &context, blocks.items, blocks.count, large ? SIZE_MAX : 1, out))
        return arena_error(arena, err);
    DB_RUN(self->notes, "DELETE FROM jobs WHERE tenant = ? AND day = ?", DB_INT(day.tenant),
           DB_INT(day.number));
    DB_RUN(self->notes, "UPDATE days SET rests_until = ? WHERE tenant = ? AND day = ?",
           DB_INT(large ? context.now_ns + (int64_t)datasets * REST_PER_DATASET_NS : 0),
           DB_INT(day.tenant), DB_INT(day.number));
    put_off(self, day,
            out->jobs.count ? context.now_ns : MAX(out->next_due_ns, context.now_ns + 1));
    return db_check(self->notes, err);
}

static bool keep_jobs(struct agenda *self, struct arena *arena, const struct plan_context *context,
                      struct day day, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct day_plan plan;
    if (!plan_one_day(self, &scratch, *context, day, &plan, err))
        return false;
    VEC_EACH(job, &plan.jobs) {
        struct buffer joined = {.arena = &scratch};
        VEC_EACH(source, &job->sources) {
            buffer_text(&joined, (*source)->key);
            buffer_byte(&joined, 0);
        }
        struct bytes keys;
        if (!buffer_finish(&joined, &keys, err))
            return false;
        DB_RUN(self->notes, "INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, ?, ?)", DB_INT(day.tenant),
               DB_INT(day.number), DB_INT(context->now_ns), DB_INT(job->day_before_ns),
               DB_INT(job->final), DB_BLOB(keys));
    }
    return db_check(self->notes, err);
}

/* Leaves the job without sources if one has gone, or has been taken, since it was planned. */
static bool read_sources(struct state *state, struct arena *arena, struct bytes keys,
                         struct plan *job)
{
    STATE_LOCK(state);
    while (keys.size) {
        struct plan_object *source = ARENA_NEW(arena, struct plan_object);
        if (!source || !(source->key = arena_string(arena, bytes_split(&keys, '\0'))) ||
            !VEC_PUSH(arena, &job->sources, source))
            return false;
        if (!DB_NUMBER(state->db, 0, "SELECT 1 FROM objects WHERE key = ? AND job = 0",
                       DB_TEXT(source->key))) {
            job->sources.count = 0;
            break;
        }
    }
    return true;
}

/* Takes the day's first kept job that can still be done, if any. */
static bool take_kept_job(struct agenda *self, struct arena *arena, int64_t now_ns, struct day day,
                          struct plan *out, struct err *err)
{
    int64_t id = 0;
    DB_EACH(row, self->notes,
            "SELECT id, day_before, final, sources FROM jobs"
            " WHERE tenant = ? AND day = ? AND planned > ? ORDER BY id",
            DB_INT(day.tenant), DB_INT(day.number), DB_INT(now_ns - KEPT_JOB_NS)) {
        id = db_int(&row, 0);
        *out = (struct plan){.day_before_ns = db_int(&row, 1), .final = db_int(&row, 2)};
        if (!read_sources(self->state, arena, db_blob(&row, 3), out))
            return arena_error(arena, err);
        if (out->sources.count)
            break;
    }
    DB_RUN(self->notes, "DELETE FROM jobs WHERE tenant = ? AND day = ? AND id <= ?",
           DB_INT(day.tenant), DB_INT(day.number), DB_INT(id));
    return db_check(self->notes, err);
}

/* Today goes first. Its jobs are short, and what they would merge piles up in the index while
 * the workers are at the long ones of a day that has closed. */
static bool first_due_day(struct agenda *self, int64_t now_ns, struct day *out,
                          int64_t *rests_until_ns)
{
    DB_EACH(row, self->notes,
            "SELECT * FROM (SELECT tenant, day, rests_until FROM days WHERE day = ?2 AND due <= ?1"
            " ORDER BY due LIMIT 1) UNION ALL SELECT * FROM"
            " (SELECT tenant, day, rests_until FROM days WHERE due <= ?1 ORDER BY due LIMIT 1)",
            DB_INT(now_ns), DB_INT(window_of(now_ns, NS_PER_DAY))) {
        *out = (struct day){db_int(&row, 0), db_int(&row, 1)};
        *rests_until_ns = db_int(&row, 2);
        return true;
    }
    return false;
}

static bool next_of_blocks(struct agenda *self, struct arena *arena,
                           const struct plan_context *context, struct plan *out, struct err *err)
{
    int64_t now_ns = context->now_ns;
    int64_t rests_until_ns;
    *out = (struct plan){0};
    for (struct day day; first_due_day(self, now_ns, &day, &rests_until_ns);) {
        if (!take_kept_job(self, arena, now_ns, day, out, err))
            return false;
        if (out->sources.count)
            break;
        if (rests_until_ns > now_ns && !context->settling.sequence)
            put_off(self, day, rests_until_ns);
        else if (!keep_jobs(self, arena, context, day, err))
            return false;
    }
    return true;
}

/* Merging blocks that segments are about to add to would only have to be done again. */
static bool settling_has_segments(struct agenda *self, const struct plan_context *context)
{
    STATE_LOCK(self->state);
    return context->settling.sequence &&
           DB_NUMBER(self->state->db, 0,
                     "SELECT 1 FROM objects WHERE tenant = 0 AND sequence <= ? AND failures = 0",
                     DB_INT(context->settling.sequence));
}

/* Taking turns is fair by the job, and a job of blocks can take a hundred times as long. */
static bool segments_are_overdue(struct agenda *self, const struct plan_context *context)
{
    STATE_LOCK(self->state);
    int64_t arrived_ns = DB_NUMBER(self->state->db, context->now_ns,
                                   "SELECT arrived FROM objects WHERE tenant = 0 AND day = 0"
                                   " AND batch_limit = 0 AND job = 0 ORDER BY id LIMIT 1");
    return context->now_ns - arrived_ns > context->segment_delay_ns + OVERDUE_NS;
}

bool agenda_next(struct agenda *self, struct arena *arena, struct plan_context context,
                 struct plan *out, struct err *err)
{
    if (!refresh(self, &context, err))
        return false;
    if (settling_has_segments(self, &context))
        return next_of_segments(self, arena, &context, out, err);
    if (segments_are_overdue(self, &context))
        self->of_segments = false;
    for (int turn = 0; turn < 2; turn++) {
        self->of_segments = !self->of_segments;
        if (!(self->of_segments ? next_of_segments : next_of_blocks)(self, arena, &context, out,
                                                                     err))
            return false;
        if (out->sources.count)
            break;
    }
    return true;
}

static bool is_unsettled(const struct plan_context *context, const struct day_plan *plan)
{
    VEC_EACH(job, &plan->jobs)
        VEC_EACH(source, &job->sources)
            if ((*source)->sequence <= context->settling.sequence)
                return true;
    return !plan->jobs.count && plan->next_due_ns <= context->now_ns + SETTLING_HORIZON_NS;
}

bool agenda_unsettled_days(struct agenda *self, struct arena *arena, struct plan_context context,
                           bool exact, uint64_t *count, struct err *err)
{
    VEC(struct day) days = {0};
    if (!refresh(self, &context, err))
        return false;
    DB_EACH(row, self->notes, "SELECT tenant, day FROM days WHERE due <= ?",
            DB_INT(context.now_ns + SETTLING_HORIZON_NS))
        if (!VEC_PUSH(arena, &days, (struct day){db_int(&row, 0), db_int(&row, 1)}))
            return arena_error(arena, err);
    *count = days.count;
    for (size_t i = 0; i < days.count && exact; i++) {
        SCOPED_ARENA struct arena scratch = arena_child(arena);
        struct day_plan plan;
        if (!plan_one_day(self, &scratch, context, days.items[i], &plan, err))
            return false;
        *count -= !is_unsettled(&context, &plan);
    }
    return db_check(self->notes, err);
}
