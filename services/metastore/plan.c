#include "services/metastore/plan.h"

#include <stdlib.h>

#include "services/metastore/state.h"

/* Profiles carry the time at which they began, and wait in segments before they are blocks. */
#define HOUR_GRACE_NS (3 * NS_PER_MINUTE)
#define DAY_GRACE_NS (10 * NS_PER_MINUTE)
/* Longer than the wait of segments, so that a steady backfill never looks quiet. */
#define QUIET_NS (2 * NS_PER_MINUTE)
#define LONG_QUIET_NS NS_PER_HOUR
/* Late data is folded in when it is a quarter of the run that it joins, or that run is small. */
#define FOLD_FRACTION 4
#define CHEAP_REWRITE_BYTES MIB
/* A cut-off that keeps moving passes a whole block within a day, with no rewrite at all. */
#define CUTOFF_AT_REST_NS (2 * NS_PER_HOUR)

#define FIRST_BACKOFF_NS NS_PER_SECOND
#define MAX_BACKOFF_DOUBLINGS 10

/* One service in one block. */
struct member {
    uint64_t service;
    const struct plan_object *block;
};

/* The members of one service in a window, sorted by level and run. */
struct service {
    uint64_t id;
    struct member *members;
    size_t count;
    bool due;        /* For a full merge. */
    size_t seen_for; /* The last job, counted from 1, that has taken it or left it out. */
};

struct window {
    struct arena *arena;
    const struct plan_context *context;
    struct plan_object *blocks; /* The whole day's. */
    size_t block_count;
    size_t most_jobs;
    struct day_plan *out;
    struct plan *plan; /* The job that is being put together. */
    bool is_day;
    int64_t closes_ns;
    VEC(struct service) services; /* Sorted. */
};

/* Says whether the service has work of one kind, and which of its members that takes. */
typedef bool work_finder(const struct window *window, struct service *service,
                         struct service *work);

struct run {
    const struct member *members;
    size_t count;
    uint64_t size_bytes;
};

static int64_t later_by(int64_t time_ns, int64_t wait_ns)
{
    return time_ns > PLAN_NEVER - wait_ns ? PLAN_NEVER : time_ns + wait_ns;
}

/* A time in the future was noted by a clock that was wrong. Nothing waits for it. */
static int64_t believed(const struct plan_context *context, int64_t noted_ns)
{
    return noted_ns > later_by(context->now_ns, PLAN_CLOCK_SLACK_NS) ? 0 : noted_ns;
}

static int64_t window_end(int64_t time_ns, int64_t width_ns)
{
    int64_t into_ns = time_ns % width_ns;
    return later_by(time_ns, into_ns < 0 ? -into_ns : width_ns - into_ns);
}

static bool is_settling(const struct plan_context *context, const struct plan_object *object)
{
    return context->settling.sequence && object->sequence <= context->settling.sequence;
}

/* True when the time has come. Otherwise the plan learns when it will. */
static bool is_due(const struct plan_context *context, struct plan *plan, int64_t due_ns)
{
    if (due_ns > context->now_ns)
        plan->next_due_ns = MIN(plan->next_due_ns, due_ns);
    return due_ns <= context->now_ns;
}

static bool is_available(const struct plan_context *context, struct plan *plan,
                         const struct plan_object *object)
{
    if (object->busy || !object->failures)
        return !object->busy;
    bool hopeless = object->failures >= PLAN_HOPELESS_FAILURES &&
                    object->failed_ns >= context->settling.started_ns;
    int64_t backoff_ns = is_settling(context, object) && !hopeless
                             ? PLAN_SETTLING_BACKOFF_NS
                             : FIRST_BACKOFF_NS << MIN(object->failures - 1, MAX_BACKOFF_DOUBLINGS);
    return is_due(context, plan, later_by(believed(context, object->failed_ns), backoff_ns));
}

static struct plan empty_plan(const struct plan_context *context)
{
    int64_t grace_ns = context->settling.sequence ? 0 : DAY_GRACE_NS;
    return (struct plan){
        .day_before_ns = window_of(context->now_ns - grace_ns, NS_PER_DAY) * NS_PER_DAY,
        .next_due_ns = PLAN_NEVER,
    };
}

/* Takes the available segments that have this batch limit. Sets *full if they fill a job. */
static bool take_segments(struct arena *arena, const struct plan_context *context,
                          const struct plan_object *segments, size_t count, uint32_t batch_limit,
                          struct plan *plan, bool *full)
{
    size_t most = batch_limit ? batch_limit : PLAN_MAX_SEGMENTS;
    uint64_t size_bytes = 0;
    uint64_t entry_bytes = 0;
    *full = false;
    for (size_t i = 0; i < count && !*full; i++) {
        if (segments[i].batch_limit != batch_limit || !is_available(context, plan, &segments[i]))
            continue;
        size_bytes += segments[i].size_bytes;
        entry_bytes += segments[i].entry_bytes;
        bool fits =
            size_bytes <= context->max_input_bytes && entry_bytes <= context->max_entry_bytes;
        if ((fits || !plan->sources.count) && !VEC_PUSH(arena, &plan->sources, &segments[i]))
            return false;
        *full = !fits || plan->sources.count == most;
    }
    return true;
}

bool plan_segments(struct arena *arena, const struct plan_context *context,
                   const struct plan_object *segments, size_t count, struct plan *out)
{
    *out = empty_plan(context);
    bool full;
    for (size_t i = 0; i < count; i++)
        if (segments[i].batch_limit && is_available(context, out, &segments[i]))
            return take_segments(arena, context, segments, count, segments[i].batch_limit, out,
                                 &full);

    if (!take_segments(arena, context, segments, count, 0, out, &full))
        return false;
    if (!out->sources.count || full)
        return true;
    const struct plan_object *oldest = out->sources.items[0];
    int64_t due_ns = later_by(believed(context, oldest->arrived_ns), context->segment_delay_ns);
    if (!is_settling(context, oldest) && !is_due(context, out, due_ns))
        out->sources.count = 0;
    return true;
}

static struct run run_at(const struct service *service, size_t first)
{
    struct run run = {service->members + first};
    for (; first + run.count < service->count; run.count++) {
        const struct plan_object *block = run.members[run.count].block;
        if (block->run != run.members[0].block->run)
            break;
        run.size_bytes += block->size_bytes;
    }
    return run;
}

/* When all that the service has in the window should become one run. */
static int64_t full_merge_time(const struct window *window, const struct service *service)
{
    size_t runs = 0;
    size_t settling_runs = 0;
    uint64_t total_bytes = 0;
    uint64_t largest_bytes = 0;
    int64_t arrived_ns = INT64_MIN;
    bool final = true;
    for (size_t at = 0; at < service->count; runs++) {
        struct run run = run_at(service, at);
        const struct plan_object *block = run.members[0].block;
        if (is_settling(window->context, block))
            settling_runs += block->final ? 1 : 2; /* Alone, it is still to be compressed hard. */
        total_bytes += run.size_bytes;
        largest_bytes = MAX(largest_bytes, run.size_bytes);
        arrived_ns = MAX(arrived_ns, believed(window->context, block->arrived_ns));
        final &= block->final;
        at += run.count;
    }
    if (settling_runs > 1)
        return INT64_MIN;
    if (runs == 1 && (final || !window->is_day))
        return PLAN_NEVER;
    int64_t long_quiet_ns = later_by(arrived_ns, LONG_QUIET_NS);
    bool worth_it = runs == 1 || runs >= PLAN_TIER_RUNS || total_bytes <= CHEAP_REWRITE_BYTES ||
                    (total_bytes - largest_bytes) * FOLD_FRACTION >= largest_bytes;
    if (!worth_it)
        return long_quiet_ns;
    int64_t quiet_ns = later_by(arrived_ns, QUIET_NS);
    return MIN(long_quiet_ns, MAX(window->closes_ns, quiet_ns));
}

static bool all_available(const struct window *window, const struct service *service)
{
    bool available = true;
    for (size_t i = 0; i < service->count; i++)
        available &= is_available(window->context, window->plan, service->members[i].block);
    return available;
}

static size_t batch_limit(const struct service *service, size_t limit)
{
    for (size_t i = 0; i < service->count; i++)
        if (service->members[i].block->batch_limit)
            limit = MIN(limit, service->members[i].block->batch_limit);
    return limit;
}

static bool plan_has(const struct plan *plan, const struct plan_object *block)
{
    VEC_EACH(source, &plan->sources)
        if (*source == block)
            return true;
    return false;
}

static bool take_members(struct window *window, const struct member *members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!plan_has(window->plan, members[i].block) &&
            !VEC_PUSH(window->arena, &window->plan->sources, members[i].block))
            return false;
    return true;
}

static int by_size(const void *left, const void *right)
{
    const struct run *a = left;
    const struct run *b = right;
    return a->size_bytes != b->size_bytes ? COMPARE(a->size_bytes, b->size_bytes)
                                          : COMPARE(a->members, b->members);
}

/* Takes whole runs, smallest first. It takes two whatever the limit, because a job that leaves
 * the service with as many runs as before would be planned for ever. */
static bool take_runs(struct window *window, const struct service *service, size_t limit, bool *all)
{
    VEC(struct run) runs = {0};
    for (size_t at = 0; at < service->count; at += runs.items[runs.count - 1].count)
        if (!VEC_PUSH(window->arena, &runs, run_at(service, at)))
            return false;
    if (runs.count)
        qsort(runs.items, runs.count, sizeof *runs.items, by_size);
    size_t taken = 0;
    for (; taken < runs.count; taken++) {
        const struct run *run = &runs.items[taken];
        if (taken >= 2 && window->plan->sources.count + run->count > limit)
            break;
        if (!take_members(window, run->members, run->count))
            return false;
    }
    *all = taken == runs.count;
    return true;
}

static int by_service(const void *wanted, const void *service)
{
    return COMPARE(*(const uint64_t *)wanted, ((const struct service *)service)->id);
}

static bool has_room(const struct window *window)
{
    return window->out->jobs.count < window->most_jobs;
}

static bool finish_job(struct window *window, bool final)
{
    struct plan *plan = window->plan;
    plan->final = final;
    if (!VEC_PUSH(window->arena, &window->out->jobs, *plan))
        return false;
    VEC_EACH(source, &plan->sources)
        window->blocks[*source - window->blocks].busy = true;
    *plan = (struct plan){.day_before_ns = plan->day_before_ns, .next_due_ns = plan->next_due_ns};
    return true;
}

static bool find_full_merge(const struct window *window, struct service *service,
                            struct service *work)
{
    *work = *service;
    return service->due && all_available(window, service);
}

/* The lowest level that has enough runs to merge. It does not wait for blocks that are in other
 * jobs: where many services share each block, some always are. */
static bool find_tier(const struct window *window, struct service *service, struct service *work)
{
    size_t idle = 0;
    for (size_t i = 0; i < service->count; i++)
        if (!service->members[i].block->busy)
            service->members[idle++] = service->members[i];
    service->count = idle;

    for (size_t at = 0; at < service->count;) {
        struct service tier = {service->id, service->members + at};
        size_t runs = 0;
        for (;
             at < service->count && service->members[at].block->level == tier.members->block->level;
             runs++) {
            size_t count = run_at(service, at).count;
            at += count;
            tier.count += count;
        }
        if (runs >= PLAN_TIER_RUNS && all_available(window, &tier)) {
            *work = tier;
            return true;
        }
    }
    return false;
}

/* Adds the other services in the job's blocks that have the same work, each wholly or not at
 * all. */
static bool take_neighbours(struct window *window, work_finder *find, size_t limit)
{
    struct plan *plan = window->plan;
    size_t job = window->out->jobs.count + 1;
    for (size_t i = 0; i < plan->sources.count; i++) {
        const struct plan_object *block = plan->sources.items[i];
        for (size_t j = 0; j < block->service_count; j++) {
            struct service *service = bsearch(&block->services[j], window->services.items,
                                              window->services.count, sizeof *service, by_service);
            if (!service || service->seen_for == job)
                continue;
            service->seen_for = job;
            struct service work;
            if (!find(window, service, &work) ||
                (find == find_tier && work.members->block->level != block->level))
                continue;
            size_t count = plan->sources.count;
            for (size_t k = 0; k < work.count && count <= limit; k++)
                count += !plan_has(plan, work.members[k].block);
            if (count > batch_limit(&work, limit))
                continue;
            limit = batch_limit(&work, limit);
            if (!take_members(window, work.members, work.count))
                return false;
        }
    }
    return true;
}

static bool will_stay(const struct window *window)
{
    bool stays = window->is_day;
    VEC_EACH(source, &window->plan->sources)
        stays |= is_settling(window->context, *source);
    return stays;
}

static bool is_last_merge(const struct plan *plan)
{
    uint64_t size_bytes = 0;
    VEC_EACH(source, &plan->sources)
        size_bytes += (*source)->size_bytes;
    return size_bytes >= PLAN_LAST_MERGE_BYTES;
}

/* Makes jobs that each start from one service, for as long as any has this work. */
static bool plan_work(struct window *window, work_finder *find)
{
    VEC_EACH(seed, &window->services) {
        for (struct service work; has_room(window) && find(window, seed, &work);) {
            seed->seen_for = window->out->jobs.count + 1;
            size_t limit = batch_limit(&work, PLAN_MAX_BLOCKS);
            bool whole;
            if (!take_runs(window, &work, limit, &whole))
                return false;
            bool is_last = is_last_merge(window->plan);
            if (!take_neighbours(window, find, limit))
                return false;
            is_last |= find == find_full_merge && whole && will_stay(window);
            if (!finish_job(window, is_last))
                return false;
        }
    }
    return true;
}

static int by_service_level_and_run(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    if (a->service != b->service)
        return COMPARE(a->service, b->service);
    if (a->block->level != b->block->level)
        return COMPARE(a->block->level, b->block->level);
    return a->block->run != b->block->run ? COMPARE(a->block->run, b->block->run)
                                          : COMPARE(a->block, b->block);
}

/* Of the blocks that start in `times`, leaving out those that are set aside. */
static bool group_by_service(struct window *window, struct time_range times)
{
    VEC(struct member) members = {0};
    for (const struct plan_object *block = window->blocks;
         block < window->blocks + window->block_count; block++) {
        if (block->batch_limit == 1 || !time_range_holds(times, block->min_time_ns))
            continue;
        for (size_t i = 0; i < block->service_count; i++)
            if (!VEC_PUSH(window->arena, &members, (struct member){block->services[i], block}))
                return false;
    }
    if (members.count)
        qsort(members.items, members.count, sizeof *members.items, by_service_level_and_run);
    VEC_EACH(member, &members) {
        if ((member == members.items || member->service != member[-1].service) &&
            !VEC_PUSH(window->arena, &window->services, (struct service){member->service, member}))
            return false;
        window->services.items[window->services.count - 1].count++;
    }
    return true;
}

static bool hides_rows(const struct plan_context *context, struct run run)
{
    bool hides = false;
    for (const struct member *member = run.members; member < run.members + run.count; member++)
        hides |= member->block->has_deleted || member->block->min_time_ns < context->cutoff_ns;
    return hides;
}

/* Returns true if one of them is about to fall apart, as its blocks are rewritten one by one. A
 * full merge would then take the same pieces again after each. */
static bool drop_full_runs(const struct plan_context *context, struct service *service)
{
    bool is_breaking = false;
    size_t kept = 0;
    for (size_t at = 0; at < service->count;) {
        struct run run = run_at(service, at);
        at += run.count;
        if (run.members[0].block->final && run.size_bytes >= PLAN_FULL_RUN_BYTES) {
            is_breaking |= hides_rows(context, run);
            continue;
        }
        memmove(service->members + kept, run.members, run.count * sizeof *run.members);
        kept += run.count;
    }
    service->count = kept;
    return is_breaking;
}

static bool plan_window(struct window window, struct time_range times)
{
    if (!group_by_service(&window, times))
        return false;
    VEC_EACH(service, &window.services) {
        bool is_breaking = drop_full_runs(window.context, service);
        service->due = service->count && !is_breaking &&
                       is_due(window.context, window.plan, full_merge_time(&window, service));
    }
    /* Tiers come last, because looking for them drops the members that are busy. */
    return plan_work(&window, find_full_merge) && plan_work(&window, find_tier);
}

static bool plan_hours(struct window window)
{
    const struct plan_object *blocks = window.blocks;
    uint32_t seen = 0;
    for (size_t i = 0; i < window.block_count && has_room(&window); i++) {
        int64_t end_ns = window_end(blocks[i].min_time_ns, NS_PER_HOUR);
        uint32_t hour = 1U << ((uint64_t)window_of(blocks[i].min_time_ns, NS_PER_HOUR) % 32);
        if (seen & hour)
            continue;
        seen |= hour;
        window.closes_ns = later_by(end_ns, HOUR_GRACE_NS);
        struct time_range times = {window_of(blocks[i].min_time_ns, NS_PER_HOUR) * NS_PER_HOUR,
                                   end_ns};
        if (!plan_window(window, times))
            return false;
    }
    return true;
}

/* A block that is rewritten alone: to erase hidden rows, or to see whether it is damaged. */
static bool needs_rewrite(const struct plan_context *context, struct plan *plan,
                          const struct plan_object *block)
{
    bool has_expired =
        block->min_time_ns < context->cutoff_ns &&
        (is_settling(context, block) ||
         is_due(context, plan,
                later_by(believed(context, context->cutoff_moved_ns), CUTOFF_AT_REST_NS)));
    return (block->has_deleted || has_expired || block->batch_limit == 1) &&
           is_available(context, plan, block);
}

bool plan_day(struct arena *arena, const struct plan_context *context, struct plan_object *blocks,
              size_t count, size_t most_jobs, struct day_plan *out)
{
    *out = (struct day_plan){.next_due_ns = PLAN_NEVER};
    if (!count)
        return true;
    struct plan plan = empty_plan(context);
    int64_t end_ns = window_end(blocks[0].min_time_ns, NS_PER_DAY);
    struct window window = {arena, context, blocks, count, most_jobs, out, &plan};
    window.is_day = end_ns <= plan.day_before_ns;
    /* Once cut as a day it stays one, also if the clock goes back. */
    for (size_t i = 0; i < count; i++)
        window.is_day |= window_of(blocks[i].min_time_ns, NS_PER_HOUR) !=
                         window_of(blocks[i].max_time_ns, NS_PER_HOUR);

    if (window.is_day) {
        plan.day_before_ns = MAX(plan.day_before_ns, end_ns);
        window.closes_ns = end_ns;
        if (!plan_window(window, TIME_RANGE_ALL))
            return false;
    } else {
        plan.next_due_ns = later_by(end_ns, DAY_GRACE_NS);
        if (!plan_hours(window))
            return false;
    }
    for (size_t i = 0; i < count && has_room(&window); i++)
        if (needs_rewrite(context, &plan, &blocks[i]) &&
            !(VEC_PUSH(arena, &plan.sources, &blocks[i]) && finish_job(&window, blocks[i].final)))
            return false;
    out->next_due_ns = plan.next_due_ns;
    return true;
}
