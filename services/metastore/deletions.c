/* A deletion gets its ID in the index, then reaches the bucket, and only then takes effect. So
 * no block is ever rewritten for a deletion that a rebuild would not find. */
#include "common/net/tenant.h"
#include "common/profile/selector.h"
#include "services/metastore/lookup.h"
#include "services/metastore/record_file.h"
#include "services/metastore/standing.h"
#include "services/metastore/tenant_erasure.h"
#include "services/metastore/tenant_records.h"

#define SELECTOR_MAX_BYTES (16 * KIB)

bool deletions_check(struct arena *arena, const Stored__Deletion *deletion, struct err *err)
{
    struct selector selector;
    if (deletion->from >= deletion->to || deletion->from == INT64_MIN || deletion->to == INT64_MAX)
        return err_set(err, ERR_INVALID, "a deletion needs a start, and an end that is later");
    if (strlen(deletion->selector) > SELECTOR_MAX_BYTES)
        return err_set(err, ERR_INVALID, "a deletion's selector has at most 16 KiB");
    return tenant_check(bytes_of(deletion->tenant), err) &&
           selector_parse(arena, bytes_of(deletion->selector), &selector, err);
}

/* Leaves the ID 0 if there is none. */
static bool first_pending(struct core *core, struct arena *arena, Stored__Deletion *out,
                          struct err *err)
{
    STATE_LOCK(core->state);
    stored__deletion__init(out);
    DB_EACH(row, core->state->db,
            "SELECT d.id, t.name, selector, from_time, to_time, created FROM deletions d"
            " JOIN tenants t ON t.id = d.tenant WHERE NOT active ORDER BY d.id LIMIT 1") {
        out->id = db_uint(&row, 0);
        out->tenant = lookup_text(arena, &row, 1);
        out->selector = lookup_text(arena, &row, 2);
        out->from = db_int(&row, 3);
        out->to = db_int(&row, 4);
        out->created = db_int(&row, 5);
    }
    return lookup_check(core->state->db, arena, out->tenant && out->selector, err);
}

static bool activate_pending(struct core *core, struct err *err)
{
    for (;;) {
        SCOPED_ARENA struct arena arena = core_arena(core);
        Stored__Deletion deletion;
        if (!first_pending(core, &arena, &deletion, err))
            return false;
        if (!deletion.id)
            return true;
        State__RecordFile file = STATE__RECORD_FILE__INIT;
        file.kind_case = STATE__RECORD_FILE__KIND_DELETION;
        file.deletion = &deletion;
        struct key key;
        /* The progress first: an index that does not know this ID must not give it out again. */
        if (!standing_note_progress(core, clock_now_ns(), err) ||
            !key_of_deletion(&deletion, &key, err) || !core_put_file(core, key.text, &file, err) ||
            !core_apply(core, STATE_COMMAND(ACTIVATE_DELETION, activate_deletion, &deletion), NULL,
                        err))
            return false;
    }
}

bool deletions_finish(struct core *core, struct err *err)
{
    HOLD(&core->records_lock);
    return activate_pending(core, err);
}

static bool confirm_active(struct core *core, Stored__Deletion *deletion, struct err *err)
{
    STATE_LOCK(core->state);
    DB_EACH(row, core->state->db,
            "SELECT created FROM deletions d JOIN tenants t ON t.id = d.tenant"
            " WHERE t.name = ? AND d.id = ? AND selector = ? AND active",
            DB_TEXT(deletion->tenant), DB_INT(deletion->id), DB_TEXT(deletion->selector)) {
        deletion->created = db_int(&row, 0);
        return true;
    }
    return err_set(err, ERR_UNAVAILABLE, "a rebuild came between");
}

bool deletions_add(struct core *core, Stored__Deletion *deletion, struct err *err)
{
    SCOPED_ARENA struct arena arena = core_arena(core);
    HOLD(&core->records_lock);
    return deletions_check(&arena, deletion, err) &&
           tenant_erasure_check_absent(core, deletion->tenant, err) &&
           core_apply(core, STATE_COMMAND(RESERVE_DELETION, reserve_deletion, deletion),
                      &deletion->id, err) &&
           activate_pending(core, err) && confirm_active(core, deletion, err);
}
