#include "services/metastore/agenda.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "services/metastore/lookup.h"

/* Enough to fill a job even if some of them have failed and wait. */
#define SEGMENTS_CONSIDERED (4 * PLAN_MAX_SEGMENTS)
/* Covers the pause of a failed object while somebody is settling. */
#define SETTLING_HORIZON_NS (2 * PLAN_SETTLING_BACKOFF_NS)

#define OBJECT_COLUMNS                                                  \
    "key, size, sequence, arrived, job, batch_limit, failures, failed," \
    " (SELECT sum(length(datasets)) FROM segment_entries WHERE object = o.id)"

static const char schema[] =
    "CREATE TABLE days (tenant INT, day INT, due INT, PRIMARY KEY (tenant, day)) WITHOUT ROWID;"
    "CREATE INDEX days_by_due ON days (due);";

struct agenda {
    struct state *state;
    struct db *notes;
    bool blocks_first;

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
        self->sequence = 0;
    }
    DB_EACH(row, self->state->db, "SELECT tenant, day FROM days WHERE changed > ?",
            DB_INT(self->sequence))
        DB_RUN(self->notes, "INSERT OR REPLACE INTO days VALUES (?, ?, 0)", DB_INT(db_int(&row, 0)),
               DB_INT(db_int(&row, 1)));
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

/* A day that has nothing due is put off until it will. */
static bool plan_one_day(struct agenda *self, struct arena *arena, struct plan_context context,
                         struct day day, struct plan *out, struct err *err)
{
    struct objects blocks = {0};
    if (!read_day(self->state, arena, day, &context, &blocks, err))
        return false;
    if (!plan_day(arena, &context, blocks.items, blocks.count, out))
        return arena_error(arena, err);
    if (!out->sources.count && out->next_due_ns == PLAN_NEVER)
        DB_RUN(self->notes, "DELETE FROM days WHERE tenant = ? AND day = ?", DB_INT(day.tenant),
               DB_INT(day.number));
    else
        DB_RUN(
            self->notes, "UPDATE days SET due = ? WHERE tenant = ? AND day = ?",
            DB_INT(out->sources.count ? context.now_ns : MAX(out->next_due_ns, context.now_ns + 1)),
            DB_INT(day.tenant), DB_INT(day.number));
    return db_check(self->notes, err);
}

static bool first_due_day(struct agenda *self, int64_t now_ns, struct day *out)
{
    DB_EACH(row, self->notes, "SELECT tenant, day FROM days WHERE due <= ? ORDER BY due LIMIT 1",
            DB_INT(now_ns)) {
        *out = (struct day){db_int(&row, 0), db_int(&row, 1)};
        return true;
    }
    return false;
}

static bool keep_plan(struct arena *arena, const struct plan *plan, struct plan *out)
{
    *out = (struct plan){.day_before_ns = plan->day_before_ns, .final = plan->final};
    VEC_EACH(source, &plan->sources) {
        struct plan_object *copy = ARENA_NEW(arena, struct plan_object);
        if (!copy || !(copy->key = arena_string(arena, bytes_of((*source)->key))) ||
            !VEC_PUSH(arena, &out->sources, copy))
            return false;
    }
    return true;
}

static bool next_of_blocks(struct agenda *self, struct arena *arena,
                           const struct plan_context *context, struct plan *out, struct err *err)
{
    *out = (struct plan){0};
    for (struct day day; !out->sources.count && first_due_day(self, context->now_ns, &day);) {
        SCOPED_ARENA struct arena scratch = arena_child(arena);
        struct plan plan;
        if (!plan_one_day(self, &scratch, *context, day, &plan, err))
            return false;
        if (!keep_plan(arena, &plan, out))
            return arena_error(arena, err);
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

bool agenda_next(struct agenda *self, struct arena *arena, struct plan_context context,
                 struct plan *out, struct err *err)
{
    if (!refresh(self, &context, err))
        return false;
    if (settling_has_segments(self, &context))
        return next_of_segments(self, arena, &context, out, err);
    for (int turn = 0; turn < 2; turn++) {
        self->blocks_first = !self->blocks_first;
        if (!(self->blocks_first ? next_of_segments : next_of_blocks)(self, arena, &context, out,
                                                                      err))
            return false;
        if (out->sources.count)
            break;
    }
    return true;
}

static bool is_unsettled(const struct plan_context *context, const struct plan *plan)
{
    VEC_EACH(source, &plan->sources)
        if ((*source)->sequence <= context->settling.sequence)
            return true;
    return !plan->sources.count && plan->next_due_ns <= context->now_ns + SETTLING_HORIZON_NS;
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
        struct plan plan;
        if (!plan_one_day(self, &scratch, context, days.items[i], &plan, err))
            return false;
        *count -= !is_unsettled(&context, &plan);
    }
    return db_check(self->notes, err);
}
