#include "services/metastore/settle.h"

#include <endian.h>

#include "services/metastore/lookup.h"
#include "services/metastore/orphans.h"
#include "services/metastore/retention.h"
#include "services/metastore/routine.h"
#include "services/metastore/tenant_records.h"

#define STEP_NS NS_PER_SECOND
#define FIRST_PAUSE_NS (2 * NS_PER_MS)
#define LONGEST_PAUSE_NS (50 * NS_PER_MS)

/* Sent as hexadecimal, little-endian like every stored number. */
struct token {
    uint64_t index_id;
    struct settling settling;
    uint64_t swept; /* Retention by size and orphans have had their turn. */
};

static void turn_token(struct token *token)
{
    token->index_id = htole64(token->index_id);
    token->settling.sequence = (int64_t)htole64((uint64_t)token->settling.sequence);
    token->settling.started_ns = (int64_t)htole64((uint64_t)token->settling.started_ns);
}

static bool begin(struct core *core, struct token *token, struct err *err)
{
    if (!deletions_finish(core, err) || !tenant_records_expire(core, err) ||
        !retention_by_age(core, true, err))
        return false;
    struct state_header header = state_header(core->state);
    *token = (struct token){header.index_id, {header.sequence, clock_now_ns()}};
    return true;
}

static bool resume(struct core *core, const char *text, struct token *token, struct err *err)
{
    if (!text[0])
        return begin(core, token, err);
    if (!bytes_from_hex(bytes_of(text), (uint8_t *)token, sizeof *token))
        return err_set(err, ERR_INVALID, "the token is not from an earlier answer");
    turn_token(token);
    struct state_header header = state_header(core->state);
    token->settling.sequence = MIN(token->settling.sequence, header.sequence);
    token->settling.started_ns = MIN(token->settling.started_ns, clock_now_ns());
    return token->index_id == header.index_id || begin(core, token, err);
}

static bool work(struct core *core, struct scheduler *scheduler, struct token *token,
                 Admin__SettleResponse *out, struct err *err)
{
    int64_t until_ns = clock_monotonic_ns() + STEP_NS;
    for (int64_t pause_ns = FIRST_PAUSE_NS;; pause_ns = MIN(pause_ns * 3 / 2, LONGEST_PAUSE_NS)) {
        if (!core_serves(core, err) || !scheduler_settle(scheduler, token->settling, out, err))
            return false;
        if (out->done && token->swept)
            return true;
        bool moved;
        if (out->done) {
            if (!retention_by_size(core, &moved, err) || !orphans_collect_now(core, err))
                return false;
            token->swept = true;
            pause_ns = FIRST_PAUSE_NS;
            scheduler_wake(scheduler);
        } else if (clock_monotonic_ns() >= until_ns || core->stopping) {
            return true;
        } else {
            routine_sleep(pause_ns);
        }
    }
}

bool settle_step(struct core *core, struct scheduler *scheduler, struct arena *arena,
                 const Admin__SettleRequest *request, Admin__SettleResponse *out, struct err *err)
{
    struct token token;
    if (!resume(core, request->token, &token, err) || !work(core, scheduler, &token, out, err))
        return false;
    if (out->done)
        scheduler_settled(scheduler, token.settling);
    if (!(out->token = arena_alloc(arena, 2 * sizeof token + 1)))
        return arena_error(arena, err);
    turn_token(&token);
    bytes_to_hex((struct bytes){(const uint8_t *)&token, sizeof token}, out->token);
    STATE_LOCK(core->state);
    struct db *db = core->state->db;
    return !out->done ||
           lookup_check(db, arena, lookup_problems(db, arena, &out->problems, &out->n_problems),
                        err);
}
