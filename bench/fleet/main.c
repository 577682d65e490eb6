/* Plays a large fleet to the metastore's real index and planner, on a clock of its own, and times
 * them. There is no Raft, network or bucket, and a worker only waits and adds up sizes. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "bench/fleet/fleet.h"
#include "common/base/flags.h"
#include "common/base/hash.h"
#include "common/base/vec.h"
#include "services/metastore/agenda.h"

#define TICKS_PER_FLUSH 5
#define TICK_NS (FLEET_FLUSH_NS / TICKS_PER_FLUSH)
#define CORES_PER_WORKER 2000
/* The defaults of the metastore and of a worker. */
#define JOB_INPUT_BYTES (24 * MIB)
#define JOB_ENTRY_BYTES (50 * MIB)
#define DELETE_DELAY_NS (2 * NS_PER_MINUTE)

struct config {
    int64_t cores;
    int64_t cores_per_service;
    int64_t workers;
    int64_t days;
    int64_t start_ns;
    int64_t span_ns;
};

static const struct flag flags[] = {
    {"cores", FLAG_INT(struct config, cores), "100000", "Profiled cores."},
    {"cores-per-service", FLAG_INT(struct config, cores_per_service), "100", "A service's size."},
    {"workers", FLAG_INT(struct config, workers), "0", "Jobs at once. 0 is one for 2,000 cores."},
    {"days", FLAG_INT(struct config, days), "1", "Whole days that the index starts with."},
    {"start", FLAG_DURATION(struct config, start_ns), "23h", "The time of day to start at."},
    {"span", FLAG_DURATION(struct config, span_ns), "10m", "How long to play."},
};

struct account {
    uint64_t count;
    int64_t total_ns;
    int64_t longest_ns;
};

struct worker {
    struct arena arena;
    Meta__Job job; /* Idle while its ID is 0. */
    int64_t until_ns;
};

/* Of one row of the table. */
struct period {
    struct account commits, plans, jobs, deletes;
    uint64_t jobs_started;
    uint64_t blocks_made;
    int64_t busy_ns;
};

struct play {
    struct fleet fleet;
    struct index_rig *rig;
    struct agenda *agenda;
    struct worker *workers;
    size_t worker_count;
    struct period period;
    int64_t longest_job_ns;
};

static int64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void charge(struct account *account, int64_t since_ns)
{
    int64_t spent_ns = cpu_ns() - since_ns;
    account->count++;
    account->total_ns += spent_ns;
    account->longest_ns = MAX(account->longest_ns, spent_ns);
}

static double milliseconds(int64_t duration_ns)
{
    return (double)duration_ns / (double)NS_PER_MS;
}

static void apply(struct play *play, struct account *account, State__Command command)
{
    int64_t since_ns = cpu_ns();
    must(index_apply(play->rig, command) == ERR_NONE, play->rig->outcome.refusal.message);
    charge(account, since_ns);
}

static void forget_objects(struct index_rig *rig)
{
    arena_release(&rig->arena);
    rig->arena = arena_with_limit(GIB);
}

static bool start_job(struct play *play, struct worker *worker)
{
    struct index_rig *rig = play->rig;
    struct plan_context context = {rig->now_ns, NS_PER_MINUTE, JOB_INPUT_BYTES, JOB_ENTRY_BYTES};
    SCOPED_ARENA struct arena scratch = arena_with_limit(GIB);
    struct plan plan;
    struct err err;
    int64_t since_ns = cpu_ns();
    must(agenda_next(play->agenda, &scratch, context, &plan, &err), err.message);
    charge(&play->period.plans, since_ns);
    if (!plan.sources.count)
        return false;

    State__StartJob start = STATE__START_JOB__INIT;
    start.token = ++rig->next_token;
    start.day_before = plan.day_before_ns;
    start.final = plan.final;
    start.sources = ARENA_ARRAY(&scratch, char *, plan.sources.count);
    must(start.sources, "out of memory");
    VEC_EACH(source, &plan.sources)
        start.sources[start.n_sources++] = (char *)(*source)->key;
    apply(play, &play->period.jobs, STATE_COMMAND(START_JOB, start_job, &start));

    worker->arena = arena_with_limit(GIB);
    since_ns = cpu_ns();
    must(lookup_job(rig->state->db, &worker->arena, rig->outcome.value, &worker->job, &err),
         err.message);
    charge(&play->period.jobs, since_ns);
    worker->until_ns = rig->now_ns + fleet_job_ns(&worker->job);
    play->longest_job_ns = MAX(play->longest_job_ns, worker->until_ns - rig->now_ns);
    play->period.jobs_started++;
    return true;
}

static void complete_job(struct play *play, struct worker *worker)
{
    struct outputs outputs = fleet_merge(&play->fleet, &worker->job);
    State__EndJob end = STATE__END_JOB__INIT;
    end.id = worker->job.id;
    end.token = worker->job.token;
    end.outputs = outputs.items;
    end.n_outputs = outputs.count;
    apply(play, &play->period.jobs, STATE_COMMAND(COMPLETE_JOB, complete_job, &end));
    play->period.blocks_made += outputs.count;
    arena_release(&worker->arena);
    worker->job.id = 0;
}

static void delete_dead(struct play *play)
{
    struct index_rig *rig = play->rig;
    VEC(char *) keys = {0};
    DB_EACH(row, rig->state->db, "SELECT key FROM tombstones WHERE created <= ?",
            DB_INT(rig->now_ns - DELETE_DELAY_NS))
        must(VEC_PUSH(&rig->arena, &keys, lookup_text(&rig->arena, &row, 0)), "out of memory");
    State__Keys deleted = STATE__KEYS__INIT;
    deleted.keys = keys.items;
    deleted.n_keys = keys.count;
    apply(play, &play->period.deletes, STATE_COMMAND(CONFIRM_DELETED, confirm_deleted, &deleted));
}

static void tick(struct play *play)
{
    struct index_rig *rig = play->rig;
    rig->now_ns += TICK_NS;
    size_t turn = (size_t)(rig->now_ns / TICK_NS % TICKS_PER_FLUSH);
    for (size_t writer = turn; writer < play->fleet.writer_count; writer += TICKS_PER_FLUSH)
        apply(play, &play->period.commits,
              STATE_COMMAND(COMMIT, commit, fleet_segment(&play->fleet, writer)));
    bool has_work = true;
    for (struct worker *worker = play->workers; worker < play->workers + play->worker_count;
         worker++) {
        if (worker->job.id && worker->until_ns <= rig->now_ns)
            complete_job(play, worker);
        if (!worker->job.id && has_work)
            has_work = start_job(play, worker);
        play->period.busy_ns += worker->job.id ? TICK_NS : 0;
    }
    if (rig->now_ns % (5 * NS_PER_SECOND) == 0)
        delete_dead(play);
    forget_objects(rig);
}

static void print_period(struct play *play, int64_t period_ns)
{
    const struct period *p = &play->period;
    struct db *db = play->rig->state->db;
    int64_t now_ns = play->rig->now_ns;
    int second = (int)(now_ns % NS_PER_DAY / NS_PER_SECOND);
    int64_t oldest_ns = DB_NUMBER(db, now_ns, "SELECT min(arrived) FROM objects WHERE tenant = 0");
    double percent = 100.0 / (double)period_ns;
    double per_second = (double)NS_PER_SECOND / (double)period_ns;
    printf("%02d:%02d:%02d %7.1f%% %7.1f%% %7.1f%% %8.0f %7.1f %7.1f %7.1f %7.1f %8.0f %8.1f\n",
           second / 3600, second / 60 % 60, second % 60, (double)p->commits.total_ns * percent,
           (double)(p->jobs.total_ns + p->deletes.total_ns) * percent,
           (double)p->plans.total_ns * percent,
           milliseconds(MAX(p->plans.longest_ns, p->jobs.longest_ns)),
           (double)p->commits.count * per_second, (double)p->jobs_started * per_second,
           (double)p->blocks_made * per_second, (double)p->busy_ns / (double)period_ns,
           milliseconds(now_ns - oldest_ns) / 1000, (double)db_size_bytes(db) / 1e6);
    fflush(stdout);
    play->period = (struct period){0};
}

static void add_history(struct play *play, const struct config *config)
{
    struct db *db = play->rig->state->db;
    for (int64_t day = config->days; day > 0; day--) {
        fleet_add_window(&play->fleet, RIG_MIDNIGHT_NS - day * NS_PER_DAY, NS_PER_DAY);
        forget_objects(play->rig);
    }
    printf("%lld days: %lld blocks, and an index of %.1f MB\n", (long long)config->days,
           (long long)DB_NUMBER(db, 0, "SELECT count(*) FROM objects"),
           (double)db_size_bytes(db) / 1e6);
    for (int64_t hour = 0; hour < config->start_ns / NS_PER_HOUR; hour++)
        fleet_add_window(&play->fleet, RIG_MIDNIGHT_NS + hour * NS_PER_HOUR, NS_PER_HOUR);
    play->rig->now_ns = RIG_MIDNIGHT_NS + config->start_ns / NS_PER_MINUTE * NS_PER_MINUTE;
}

/* What a replica does now and then, during which it applies nothing. */
static void print_pauses(struct play *play)
{
    struct bytes image;
    struct err err;
    int64_t since_ns = cpu_ns();
    must(state_snapshot(play->rig->state, &image, &err), err.message);
    volatile uint64_t checksum = hash_bytes(image, 0);
    (void)checksum;
    printf("A snapshot of %.1f MB: %.0f ms\n", (double)image.size / 1e6,
           milliseconds(cpu_ns() - since_ns));
    db_image_free(image);
    since_ns = cpu_ns();
    index_advance_epoch(play->rig);
    printf("A new epoch: %.0f ms\n", milliseconds(cpu_ns() - since_ns));
}

int main(int argc, char **argv)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(GIB);
    struct config config = {0};
    struct flag_set set = {NULL, flags, COUNT_OF(flags), &config};
    struct flag_program program = {"fleet", NULL, "Times the metastore under a large fleet.",
                                   NULL,    &set, 1};
    struct flag_list arguments;
    int status = flags_parse_or_explain(&arena, &program, argc - 1, argv + 1, &arguments);
    if (status >= 0)
        return status;
    must(config.cores > 0 && config.cores_per_service > 0 && config.start_ns < NS_PER_DAY,
         "--cores and --cores-per-service are at least 1, and --start is under 24h");

    struct play play = {0};
    struct err err = {.message = "the index refused to start"};
    must(index_rig_setup((void **)&play.rig) == 0 &&
             agenda_new(play.rig->state, &play.agenda, &err),
         err.message);
    play.fleet = fleet_of(&arena, play.rig, config.cores, config.cores_per_service);
    play.worker_count =
        (size_t)(config.workers ? config.workers : MAX(config.cores / CORES_PER_WORKER, 2));
    play.workers = ARENA_ARRAY(&arena, struct worker, play.worker_count);
    must(play.workers, "out of memory");
    for (size_t i = 0; i < play.worker_count; i++)
        play.workers[i] = (struct worker){0};
    printf("%.0f profiles a second, %zu services, %zu segment-writers, %zu workers\n",
           play.fleet.profiles_per_second, play.fleet.service_count, play.fleet.writer_count,
           play.worker_count);
    add_history(&play, &config);

    puts("          Share of one core for:     Longest Each second:               Busy   Oldest");
    puts("Until     commits     jobs    plans step, ms commits    jobs  blocks workers segm., s"
         " Index MB");
    int64_t period_ns = MAX(config.span_ns / 10 / NS_PER_SECOND, 1) * NS_PER_SECOND;
    for (int64_t played_ns = 0; played_ns < config.span_ns; played_ns += period_ns) {
        for (int64_t i = 0; i < period_ns / TICK_NS; i++)
            tick(&play);
        print_period(&play, period_ns);
    }
    printf("The longest job: %.0f s\n", milliseconds(play.longest_job_ns) / 1000);
    print_pauses(&play);
    return 0;
}
