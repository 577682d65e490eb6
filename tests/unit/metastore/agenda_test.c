/* The compaction plan, played out on a real index by a worker that only adds up sizes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include "services/metastore/agenda.h"
#include "tests/unit/support/index_rig.h"

#include <cmocka.h>

#define MAX_OUTPUTS 64
#define YESTERDAY (RIG_MIDNIGHT_NS - NS_PER_DAY)

struct play {
    struct index_rig *rig;
    struct agenda *agenda;
    struct settling settling;
    const char *poison; /* A job with this source fails. */
    bool merges_fail;   /* So does any job of several blocks. */
    uint64_t jobs;
    uint64_t written_bytes;
    bool last_final;
};

static int setup(void **state)
{
    struct play *play = *state = calloc(1, sizeof *play);
    struct err err;
    return index_rig_setup((void **)&play->rig) ||
           !agenda_new(play->rig->state, &play->agenda, &err);
}

static int teardown(void **state)
{
    struct play *play = *state;
    agenda_free(play->agenda);
    index_rig_teardown((void **)&play->rig);
    free(play);
    return 0;
}

static int64_t window_start(const Meta__Job *job, int64_t time_ns)
{
    int64_t width_ns = time_ns < job->day_before ? NS_PER_DAY : NS_PER_HOUR;
    return window_of(time_ns, width_ns) * width_ns;
}

static void merge_into(struct index_rig *rig, Stored__Object *output, const Stored__Dataset *from,
                       int64_t cutoff_ns)
{
    int64_t min_ns = MAX(from->min_time, cutoff_ns);
    size_t at = 0;
    while (at < output->n_datasets && strcmp(output->datasets[at]->service, from->service) != 0)
        at++;
    if (at == output->n_datasets)
        index_add_dataset(rig, output, "a", from->service, min_ns, from->max_time, 0);
    Stored__Dataset *into = output->datasets[at];
    into->min_time = MIN(into->min_time, min_ns);
    into->max_time = MAX(into->max_time, from->max_time);
    into->size += from->size;
    output->size += from->size;
}

static void work(struct play *play, const Meta__Job *job, State__EndJob end)
{
    Stored__Object *outputs[MAX_OUTPUTS];
    int64_t windows[MAX_OUTPUTS];
    size_t count = 0;
    uint32_t level = 0;
    for (size_t i = 0; i < job->n_sources; i++)
        level = MAX(level, job->sources[i]->level + 1);
    for (size_t i = 0; i < job->n_sources; i++) {
        for (size_t j = 0; j < job->sources[i]->n_datasets; j++) {
            const Stored__Dataset *dataset = job->sources[i]->datasets[j];
            size_t at = 0;
            while (at < count && windows[at] != window_start(job, dataset->min_time))
                at++;
            if (at == count) {
                windows[count] = window_start(job, dataset->min_time);
                outputs[count++] = index_block(play->rig, "a", level);
            }
            merge_into(play->rig, outputs[at], dataset, job->tenants[0]->cutoff);
            outputs[at]->last_deletion = job->tenants[0]->last_deletion;
            play->written_bytes += dataset->size;
        }
    }
    index_make_siblings(play->rig, outputs, count);
    assert_int_equal(index_complete(play->rig, end, outputs, count), ERR_NONE);
}

static struct plan_context context_of(const struct play *play)
{
    return (struct plan_context){play->rig->now_ns, NS_PER_MINUTE, GIB, MIB / 2, play->settling};
}

/* Returns false if nothing is due. */
static bool start_one_job(struct play *play, struct arena *arena, Meta__Job *job)
{
    struct index_rig *rig = play->rig;
    struct plan plan;
    struct err err;
    assert_true(agenda_next(play->agenda, arena, context_of(play), &plan, &err));
    if (!plan.sources.count)
        return false;
    State__StartJob start = STATE__START_JOB__INIT;
    start.token = ++rig->next_token;
    start.day_before = plan.day_before_ns;
    start.final = play->last_final = plan.final;
    start.sources = ARENA_ARRAY(arena, char *, plan.sources.count);
    VEC_EACH(source, &plan.sources)
        start.sources[start.n_sources++] = (char *)(*source)->key;
    assert_int_equal(index_apply(rig, STATE_COMMAND(START_JOB, start_job, &start)), ERR_NONE);
    assert_true(lookup_job(rig->state->db, arena, rig->outcome.value, job, &err));
    return true;
}

static bool run_one_job(struct play *play)
{
    struct index_rig *rig = play->rig;
    SCOPED_ARENA struct arena arena = arena_with_limit(4 * MIB);
    Meta__Job job;
    if (!start_one_job(play, &arena, &job))
        return false;
    State__EndJob end = STATE__END_JOB__INIT;
    end.id = job.id;
    end.token = job.token;
    end.reason = "it failed";
    bool fails = false;
    for (size_t i = 0; i < job.n_sources; i++)
        fails |= play->poison && strcmp(job.sources[i]->key, play->poison) == 0;
    if (fails || (play->merges_fail && job.n_sources > 1 && job.sources[0]->level))
        assert_int_equal(index_apply(rig, STATE_COMMAND(FAIL_JOB, fail_job, &end)), ERR_NONE);
    else
        work(play, &job, end);
    assert_true(++play->jobs < 5000);
    return true;
}

static void pass(struct play *play, int64_t duration_ns, int64_t step_ns)
{
    for (int64_t until_ns = play->rig->now_ns + duration_ns; play->rig->now_ns < until_ns;) {
        play->rig->now_ns += step_ns;
        while (run_one_job(play))
            ;
    }
}

static void settle(struct play *play)
{
    struct err err;
    play->settling = (struct settling){play->rig->state->header.sequence, play->rig->now_ns};
    pass(play, 3 * NS_PER_SECOND, PLAN_SETTLING_BACKOFF_NS);
    uint64_t days;
    assert_true(agenda_unsettled_days(play->agenda, &play->rig->arena, context_of(play), true,
                                      &days, &err));
    assert_int_equal(days, 0);
    play->settling.sequence = 0;
}

static Stored__Object *push(struct play *play, const char *service, int64_t time_ns, uint64_t size)
{
    Stored__Object *segment = index_segment(play->rig);
    index_add_dataset(play->rig, segment, "a", service, time_ns, time_ns, size);
    assert_int_equal(index_commit(play->rig, segment),
                     META__COMMIT_RESULT__COMMIT_RESULT_COMMITTED);
    return segment;
}

static size_t objects_in(struct play *play, int64_t from_ns, int64_t duration_ns)
{
    return index_query(play->rig, "a", (struct time_range){from_ns, from_ns + duration_ns})
        .n_objects;
}

static int64_t count_segments(struct play *play)
{
    return DB_NUMBER(play->rig->state->db, 0, "SELECT count(*) FROM objects WHERE level = 0");
}

static void segments_wait_a_minute_unless_many_do(void **state)
{
    struct play *play = *state;
    push(play, "web", play->rig->now_ns, 1);
    pass(play, 59 * NS_PER_SECOND, NS_PER_SECOND);
    assert_int_equal(count_segments(play), 1);
    pass(play, NS_PER_SECOND, NS_PER_SECOND);
    assert_int_equal(count_segments(play), 0);
    for (int i = 0; i < PLAN_MAX_SEGMENTS + 3; i++)
        push(play, "web", play->rig->now_ns, 1);
    pass(play, 1, 1);
    assert_int_equal(count_segments(play), 3);
}

static void job_of_segments_is_bounded_by_their_bytes_and_their_entries(void **state)
{
    struct play *play = *state;
    for (int i = 0; i < 4; i++)
        push(play, "web", YESTERDAY, GIB / 3);
    pass(play, 1, 1);
    assert_int_equal(count_segments(play), 1);
    const char *long_name = arena_printf(&play->rig->arena, "%0*d", (int)(200 * KIB), 0);
    for (int i = 0; i < 3; i++)
        push(play, long_name, YESTERDAY, 1);
    pass(play, 1, 1);
    assert_int_equal(count_segments(play), 1);
}

static void steady_pushes_become_hours_then_a_day_in_few_rewrites(void **state)
{
    struct play *play = *state;
    int64_t start_ns = play->rig->now_ns = RIG_MIDNIGHT_NS + 20 * NS_PER_HOUR;
    uint64_t pushed_bytes = 0;
    while (play->rig->now_ns < start_ns + 4 * NS_PER_HOUR) {
        pushed_bytes += push(play, "web", play->rig->now_ns, MIB)->size;
        pushed_bytes += push(play, "db", play->rig->now_ns, KIB)->size;
        pass(play, 30 * NS_PER_SECOND, 30 * NS_PER_SECOND);
        assert_in_range(objects_in(play, play->rig->now_ns - NS_PER_HOUR, NS_PER_HOUR), 1, 25);
    }
    assert_int_equal(objects_in(play, start_ns, 3 * NS_PER_HOUR), 3);
    pass(play, 15 * NS_PER_MINUTE, NS_PER_MINUTE);
    assert_int_equal(objects_in(play, RIG_MIDNIGHT_NS, NS_PER_DAY), 1);
    assert_true(play->last_final);
    /* Into a block, a tier, an hour and a day. */
    assert_in_range(play->written_bytes, 3 * pushed_bytes, 4 * pushed_bytes);
    uint64_t jobs = play->jobs;
    pass(play, 3 * NS_PER_DAY, NS_PER_HOUR);
    assert_int_equal(play->jobs, jobs);
}

static void little_late_data_waits_for_company_and_much_does_not(void **state)
{
    struct play *play = *state;
    push(play, "web", YESTERDAY, 100 * MIB);
    settle(play);
    push(play, "web", YESTERDAY + 1, KIB);
    pass(play, 30 * NS_PER_MINUTE, NS_PER_MINUTE);
    assert_int_equal(objects_in(play, YESTERDAY, NS_PER_DAY), 2);
    pass(play, 31 * NS_PER_MINUTE, NS_PER_MINUTE);
    assert_int_equal(objects_in(play, YESTERDAY, NS_PER_DAY), 1);
    push(play, "web", YESTERDAY + 2, 50 * MIB);
    pass(play, 3 * NS_PER_MINUTE, NS_PER_MINUTE);
    assert_int_equal(objects_in(play, YESTERDAY, NS_PER_DAY), 1);
}

static void huge_day_is_many_jobs_and_late_data_does_not_rewrite_it(void **state)
{
    struct play *play = *state;
    const uint64_t pushes = 400, push_bytes = 64 * MIB;
    for (uint64_t i = 0; i < pushes; i++) {
        push(play, "web", YESTERDAY + (int64_t)i, push_bytes);
        pass(play, 30 * NS_PER_SECOND, 30 * NS_PER_SECOND);
    }
    pass(play, 2 * NS_PER_HOUR, NS_PER_MINUTE);
    /* A job of segments takes a minute's two pushes. */
    const uint64_t tiers = pushes / 2 / PLAN_TIER_RUNS;
    assert_int_equal(objects_in(play, YESTERDAY, NS_PER_DAY), tiers);
    assert_int_equal(DB_NUMBER(play->rig->state->db, 0, "SELECT min(final) FROM objects"), 1);
    /* Into a block and a tier. */
    assert_int_equal(play->written_bytes, 2 * pushes * push_bytes);

    play->written_bytes = 0;
    for (int i = 0; i < 2; i++) {
        push(play, "web", YESTERDAY, KIB);
        settle(play);
    }
    assert_int_equal(objects_in(play, YESTERDAY, NS_PER_DAY), tiers + 1);
    assert_in_range(play->written_bytes, 2 * KIB, 5 * KIB);
}

static void late_data_of_one_service_leaves_the_others_alone(void **state)
{
    struct play *play = *state;
    push(play, "web", YESTERDAY, 100 * MIB);
    settle(play);
    play->written_bytes = 0;
    push(play, "db", YESTERDAY, KIB);
    settle(play);
    assert_in_range(play->written_bytes, KIB, 2 * KIB);
}

static void settling_ends_every_wait_and_then_finds_nothing(void **state)
{
    struct play *play = *state;
    for (int round = 0; round < 3; round++) {
        for (int day = 0; day < 30; day++)
            push(play, "web", play->rig->now_ns - day * NS_PER_DAY, 10 * MIB);
        pass(play, NS_PER_MINUTE, NS_PER_MINUTE);
    }
    settle(play);
    assert_int_equal(objects_in(play, 0, INT64_MAX), 30);
    assert_int_equal(DB_NUMBER(play->rig->state->db, 0, "SELECT sum(final) FROM objects"), 30);
    uint64_t jobs = play->jobs;
    settle(play);
    assert_int_equal(play->jobs, jobs);
}

static void deletion_rewrites_once_and_only_what_it_can_touch(void **state)
{
    struct play *play = *state;
    push(play, "web", YESTERDAY, 1);
    push(play, "db", YESTERDAY - 1, 2);
    push(play, "web", YESTERDAY - 5 * NS_PER_DAY, 4);
    settle(play);
    play->written_bytes = 0;
    Stored__Deletion deletion = index_reserve(play->rig, "a", "{service_name=\"web\"}",
                                              (struct time_range){YESTERDAY - 9, YESTERDAY + 9});
    index_apply(play->rig, STATE_COMMAND(ACTIVATE_DELETION, activate_deletion, &deletion));
    pass(play, 1, 1);
    assert_int_equal(play->written_bytes, 1);
    settle(play);
    assert_int_equal(play->written_bytes, 1);
}

static void pieces_of_a_full_run_are_merged_once_all_are_rewritten(void **state)
{
    struct play *play = *state;
    const uint64_t service = 1;
    const size_t count = 8, done = 2;
    struct plan_context context = context_of(play);
    struct plan_object *blocks = ARENA_ARRAY(&play->rig->arena, struct plan_object, count);
    /* With the first few rewritten, each other one is rewritten alone. */
    for (size_t rewritten = done; rewritten <= count; rewritten += count - done) {
        for (size_t i = 0; i < count; i++)
            blocks[i] = (struct plan_object){
                .size_bytes = PLAN_FULL_RUN_BYTES / 4,
                .run = MIN(i, rewritten),
                .min_time_ns = YESTERDAY,
                .max_time_ns = YESTERDAY,
                .final = true,
                .has_deleted = i >= rewritten,
                .services = &service,
                .service_count = 1,
            };
        struct day_plan plan;
        assert_true(plan_day(&play->rig->arena, &context, blocks, count, count, &plan));
        assert_int_equal(plan.jobs.count, rewritten == count ? 1 : count - done);
        VEC_EACH(job, &plan.jobs)
            assert_int_equal(job->sources.count, rewritten == count ? count : 1);
    }
}

static void block_that_a_resting_cutoff_divides_is_rewritten(void **state)
{
    struct play *play = *state;
    push(play, "web", YESTERDAY, 1);
    push(play, "web", YESTERDAY + 9, 1);
    settle(play);
    uint64_t jobs = play->jobs;
    index_set_cutoff(play->rig, "a", YESTERDAY + 5);
    pass(play, NS_PER_HOUR, NS_PER_MINUTE);
    assert_int_equal(play->jobs, jobs);
    pass(play, 2 * NS_PER_HOUR, NS_PER_MINUTE);
    assert_int_equal(play->jobs, jobs + 1);
}

static size_t count_problems(struct play *play, Admin__ObjectProblem ***problems)
{
    size_t count;
    assert_true(lookup_problems(play->rig->state->db, &play->rig->arena, problems, &count));
    return count;
}

static void segment_that_fails_every_job_is_singled_out_and_tried_again(void **state)
{
    struct play *play = *state;
    for (int i = 0; i < 100; i++)
        play->poison = push(play, "web", YESTERDAY, 1)->key;
    settle(play);
    Admin__ObjectProblem **problems;
    assert_int_equal(count_problems(play, &problems), 1);
    assert_string_equal(problems[0]->key, play->poison);
    assert_int_equal(objects_in(play, YESTERDAY, NS_PER_DAY), 2);
    play->poison = NULL;
    pass(play, NS_PER_HOUR, NS_PER_MINUTE);
    assert_int_equal(count_problems(play, &problems), 0);
    assert_int_equal(objects_in(play, YESTERDAY, NS_PER_DAY), 1);
}

static void merge_that_always_fails_backs_off(void **state)
{
    struct play *play = *state;
    push(play, "web", YESTERDAY, 1);
    settle(play);
    play->merges_fail = true;
    push(play, "web", YESTERDAY, 1);
    settle(play);
    Admin__ObjectProblem **problems;
    assert_int_equal(count_problems(play, &problems), 2);
    pass(play, 2 * NS_PER_HOUR, 5 * NS_PER_SECOND);
    assert_in_range(play->jobs, 20, 70);
}

static void nothing_waits_for_a_time_that_a_wrong_clock_noted(void **state)
{
    struct play *play = *state;
    int64_t true_ns = play->rig->now_ns;
    play->rig->now_ns += 365 * NS_PER_DAY;
    push(play, "web", YESTERDAY, 1);
    pass(play, NS_PER_MINUTE, NS_PER_MINUTE);
    play->poison = push(play, "web", YESTERDAY + 9, 1)->key;
    pass(play, NS_PER_MINUTE, NS_PER_MINUTE);
    assert_int_equal(count_segments(play), 1);

    play->poison = NULL;
    play->rig->now_ns = true_ns;
    pass(play, NS_PER_HOUR, NS_PER_MINUTE);
    assert_int_equal(count_segments(play), 0);
    assert_int_equal(objects_in(play, YESTERDAY, NS_PER_DAY), 1);
}

/* One run: a block with a dataset for each of the services from `first` on. */
static char *add_run(struct play *play, int first, int services, int64_t time_ns)
{
    struct index_rig *rig = play->rig;
    Stored__Object *block = index_block(rig, "a", 1);
    for (int i = first; i < first + services; i++)
        index_add_dataset(rig, block, "a", arena_printf(&rig->arena, "s%d", i), time_ns, time_ns,
                          1);
    State__EndJob job = index_start_job(rig, &index_push(rig, "a", time_ns)->key, 1);
    assert_int_equal(index_complete(rig, job, &block, 1), ERR_NONE);
    return block->key;
}

/* Ten runs, which are due. Returns the key of one. */
static char *add_tier(struct play *play, int first, int services, int64_t time_ns)
{
    for (int i = 1; i < PLAN_TIER_RUNS; i++)
        add_run(play, first, services, time_ns);
    return add_run(play, first, services, time_ns);
}

static size_t start_all_jobs(struct play *play)
{
    size_t count = 0;
    for (Meta__Job job; start_one_job(play, &play->rig->arena, &job);)
        count++;
    return count;
}

static void tier_does_not_wait_for_one_that_is_being_merged(void **state)
{
    struct play *play = *state;
    for (int round = 0; round < 2; round++) {
        add_tier(play, 0, 1, play->rig->now_ns);
        assert_int_equal(start_all_jobs(play), 1);
    }
}

static void large_day_gives_all_its_jobs_and_then_rests(void **state)
{
    struct play *play = *state;
    for (int group = 0; group < 5; group++)
        add_tier(play, 100 * group, 100, play->rig->now_ns);
    assert_int_equal(start_all_jobs(play), 5);
    add_tier(play, 500, 1, play->rig->now_ns);
    assert_int_equal(start_all_jobs(play), 0);
    play->rig->now_ns += NS_PER_SECOND;
    assert_int_equal(start_all_jobs(play), 1);
}

static void kept_job_is_dropped_once_a_source_is_taken(void **state)
{
    struct play *play = *state;
    char *keys[3];
    for (int group = 0; group < 3; group++)
        keys[group] = add_tier(play, 100 * group, 100, play->rig->now_ns);
    Meta__Job job;
    assert_true(start_one_job(play, &play->rig->arena, &job));
    /* As another leader would. The one that has started refuses. */
    for (int group = 0; group < 3; group++)
        index_start_job(play->rig, &keys[group], 1);
    assert_int_equal(start_all_jobs(play), 0);
}

static void overdue_segments_go_first_and_then_today(void **state)
{
    struct play *play = *state;
    struct index_rig *rig = play->rig;
    add_tier(play, 0, 1, YESTERDAY);
    add_tier(play, 0, 1, rig->now_ns);
    for (int i = 0; i < 3; i++)
        push(play, "web", rig->now_ns, GIB);
    rig->now_ns += 2 * NS_PER_MINUTE;
    Meta__Job jobs[5];
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        assert_true(start_one_job(play, &rig->arena, &jobs[i]));
        assert_int_equal(jobs[i].sources[0]->level, i < 3 ? 0 : 1);
    }
    assert_int_equal(jobs[4].sources[0]->datasets[0]->min_time, YESTERDAY);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(segments_wait_a_minute_unless_many_do),
        TEST(job_of_segments_is_bounded_by_their_bytes_and_their_entries),
        TEST(steady_pushes_become_hours_then_a_day_in_few_rewrites),
        TEST(little_late_data_waits_for_company_and_much_does_not),
        TEST(huge_day_is_many_jobs_and_late_data_does_not_rewrite_it),
        TEST(late_data_of_one_service_leaves_the_others_alone),
        TEST(settling_ends_every_wait_and_then_finds_nothing),
        TEST(deletion_rewrites_once_and_only_what_it_can_touch),
        TEST(pieces_of_a_full_run_are_merged_once_all_are_rewritten),
        TEST(block_that_a_resting_cutoff_divides_is_rewritten),
        TEST(segment_that_fails_every_job_is_singled_out_and_tried_again),
        TEST(merge_that_always_fails_backs_off),
        TEST(nothing_waits_for_a_time_that_a_wrong_clock_noted),
        TEST(tier_does_not_wait_for_one_that_is_being_merged),
        TEST(large_day_gives_all_its_jobs_and_then_rests),
        TEST(kept_job_is_dropped_once_a_source_is_taken),
        TEST(overdue_segments_go_first_and_then_today),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
