#include "scraper/lane.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/collect/keyed.h"
#include "scraper/packed.h"

#define FLUSH_DELAY_MS 500
#define FLUSH_BYTES (4 * MIB)

struct gathering {
    struct keyed_entry entry;
    struct arena arena;
    struct batch batch;
    const char *tenant;
};

struct lane {
    struct loop *loop;
    struct exporter *exporter;
    struct budget *budget;
    struct pool *pool;
    struct keyed gatherings;
    struct timer timer;
    struct pool_task flush_task;
    bool flush_is_due;
};

static void flush(struct lane *lane, struct gathering *gathering)
{
    struct err err;
    if (gathering->batch.profiles.count &&
        !exporter_send(lane->exporter, gathering->tenant, &gathering->batch, &err))
        log_warn("scraper", "dropping profiles that cannot be encoded: %s", err.message);
    keyed_remove(&lane->gatherings, &gathering->entry);
    arena_release(&gathering->arena);
    free(gathering);
}

static void flush_all(struct lane *lane)
{
    KEYED_EACH(struct gathering, gathering, &lane->gatherings)
        flush(lane, gathering);
}

static void on_flush(void *data)
{
    struct lane *lane = data;
    lane->flush_is_due = false;
    flush_all(lane);
}

static void on_timer(void *data)
{
    struct lane *lane = data;
    lane->flush_task = (struct pool_task){on_flush, lane};
    pool_post(lane->pool, &lane->flush_task);
}

static struct gathering *gathering_of(struct lane *lane, const char *tenant, struct err *err)
{
    uint64_t key = hash_bytes(bytes_of(tenant), hash_table_seed);
    struct gathering *gathering = keyed_find(&lane->gatherings, key);
    if (gathering)
        return gathering;
    gathering = calloc(1, sizeof *gathering);
    if (!gathering || !keyed_add(&lane->gatherings, &gathering->entry, key)) {
        free(gathering);
        err_format(err, ERR_OVERLOADED, "out of memory");
        return NULL;
    }
    /* Leaves room for encoding it. */
    gathering->arena = arena_with_budget(lane->budget, lane->budget->limit_bytes / 3);
    gathering->tenant = arena_string(&gathering->arena, bytes_of(tenant));
    if (gathering->tenant && batch_init(&gathering->batch, &gathering->arena))
        return gathering;
    arena_error(&gathering->arena, err);
    flush(lane, gathering);
    return NULL;
}

static bool gather(struct gathering *gathering, struct lane_work *work)
{
    struct arena *arena = &gathering->arena;
    struct conversion *conversion = &work->conversion;
    struct bytes packed;
    conversion->type_name = arena_string(arena, bytes_of(conversion->type_name));
    if (!conversion->type_name || !arena_copy(arena, work->packed_labels, &packed) ||
        !packed_next(&(struct reader){packed.data, packed.data + packed.size}, arena,
                     &conversion->labels))
        return arena_error(arena, &work->err);
    return convert_scrape(conversion, work->history, &gathering->batch, &work->err);
}

static void on_work(void *data)
{
    struct lane_work *work = data;
    struct lane *lane = work->lane;
    struct gathering *gathering = gathering_of(lane, work->tenant, &work->err);
    work->failed = !gathering || !gather(gathering, work);
    if (gathering && work->failed && gathering->arena.failure != ERR_NONE)
        flush(lane, gathering);
    work->task = (struct pool_task){work->done, work};
    loop_post(lane->loop, &work->task);

    size_t held_bytes = 0;
    KEYED_EACH(struct gathering, each, &lane->gatherings)
        held_bytes += each->arena.held_bytes;
    if (held_bytes > MIN(FLUSH_BYTES, lane->budget->limit_bytes / 32)) {
        flush_all(lane);
    } else if (!lane->flush_is_due) {
        lane->flush_is_due = true;
        timer_start(lane->loop, &lane->timer, FLUSH_DELAY_MS, on_timer, lane);
    }
}

void lane_submit(struct lane *lane, struct lane_work *work)
{
    work->lane = lane;
    work->task = (struct pool_task){on_work, work};
    pool_post(lane->pool, &work->task);
}

struct lane *lane_new(struct loop *loop, struct exporter *exporter, struct budget *budget)
{
    struct lane *lane = malloc(sizeof *lane);
    if (!lane)
        return NULL;
    *lane = (struct lane){loop, exporter, budget, pool_new("lane", 1, 1)};
    if (lane->pool)
        return lane;
    free(lane);
    return NULL;
}

void lane_free(struct lane *lane)
{
    if (!lane)
        return;
    pool_drain(lane->pool);
    timer_cancel(lane->loop, &lane->timer);
    pool_free(lane->pool);
    flush_all(lane);
    free(lane);
}
