#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/clock.h"
#include "services/distributor/pipeline.h"
#include "tests/unit/support/batch_text.h"

#include <cmocka.h>

#define NOW_NS (1800000000 * NS_PER_SECOND)

struct rig {
    struct arena arena;
    struct tenant_limits limits;
    struct retention retention;
    struct ledger *ledger;
    struct cardinality *cardinality;
    struct upload upload;
    uint64_t requests;
    struct err err;
};

static void begin_request(struct rig *rig)
{
    assert_true(upload_init(&rig->upload, &rig->arena, &rig->limits,
                            NOW_NS + (int64_t)rig->requests++, &rig->err));
}

static int rig_up(void **state)
{
    struct rig *rig = *state = test_calloc(1, sizeof *rig);
    rig->arena = arena_with_limit(256 * MIB);
    rig->limits = tenant_limits_default();
    rig->ledger = ledger_new(1);
    rig->cardinality = cardinality_new(MIB);
    begin_request(rig);
    return 0;
}

static int rig_down(void **state)
{
    struct rig *rig = *state;
    arena_release(&rig->arena);
    ledger_free(rig->ledger);
    cardinality_free(rig->cardinality);
    test_free(rig);
    return 0;
}

#define rigged(test) cmocka_unit_test_setup_teardown(test, rig_up, rig_down)

static void configure(struct rig *rig, const char *yaml)
{
    struct yaml map;
    rig->limits = tenant_limits_default();
    if (!yaml_tree_parse(&rig->arena, bytes_of(yaml), &map, &rig->err) ||
        !tenant_limits_load(&rig->arena, &map, &rig->limits, &rig->err))
        fail_msg("%s", rig->err.message);
    begin_request(rig);
}

/* A profile of two types, with the sample "main 10 5". */
static struct profile *add(struct rig *rig, const char *labels)
{
    struct profile *profile = batch_add_profile(&rig->upload.batch, 2);
    profile->types[0] = (struct profile_type){BYTES("memory"), BYTES("alloc_space")};
    profile->types[1] = (struct profile_type){BYTES("memory"), BYTES("inuse_space")};
    profile->labels = labels_from_text(&rig->arena, labels);
    profile->time_ns = NOW_NS;
    profile_add_text(&rig->upload.batch, profile, "main", "", 10);
    rig->upload.size_bytes += MIB;
    return profile;
}

static bool run(struct rig *rig)
{
    struct pipeline pipeline = {&rig->upload, "tenant",         rig->retention,
                                rig->ledger,  rig->cardinality, rig->requests << 32};
    int64_t wait_ns;
    if (!pipeline_admit(&pipeline, 0, &wait_ns, &rig->err) || !pipeline_run(&pipeline, &rig->err))
        return false;
    pipeline_pay(&pipeline);
    return true;
}

static const char *stored(struct rig *rig)
{
    struct batch *batch = &rig->upload.batch;
    struct buffer out = {.arena = &rig->arena};
    VEC_EACH(profile, &batch->profiles)
        buffer_printf(&out, "[%.*s %s: %s]", BYTES_ARG((*profile)->types[0].name),
                      labels_to_text(&rig->arena, (*profile)->labels),
                      profile_to_text(batch, *profile));
    return arena_string(&rig->arena, buffer_bytes(&out));
}

static void assert_stores(struct rig *rig, const char *wanted)
{
    if (!run(rig))
        fail_msg("%s", rig->err.message);
    assert_string_equal(stored(rig), wanted);
}

static void assert_refused(struct rig *rig, enum reason reason)
{
    assert_false(run(rig));
    assert_string_equal(reason_name(upload_reason(&rig->upload, &rig->err)), reason_name(reason));
    assert_non_null(strstr(rig->err.message, reason_setting(reason)));
    begin_request(rig);
}

static void steering_labels_are_not_stored(void **state)
{
    struct rig *rig = *state;
    struct profile *profile = add(rig, "__name__=godeltaprof_heap,__delta__=false,__type__=x,"
                                       "__session_id__=s1,__sampled__=true,job-kind=a,"
                                       "span_id=0102030405060708");
    assert_stores(rig, "[heap __name_replaced__=godeltaprof_heap,job-kind=a,"
                       "service_name=unknown_service: main 10 5]");
    assert_true(bytes_equal(profile->source, BYTES("s1")));
    assert_memory_equal(rig->upload.batch.extras.items[profile->samples.items[0].extra].span_id,
                        "\1\2\3\4\5\6\7\10", 8);
}

static void only_an_id_or_a_fine_clock_makes_repeats_equal(void **state)
{
    struct rig *rig = *state;
    struct profile *sent[2][5];
    for (size_t i = 0; i < 2; i++) {
        begin_request(rig);
        for (size_t j = 0; j < 5; j++)
            sent[i][j] = add(rig, j == 4 ? "pod=b" : "pod=a");
        sent[i][1]->has_subsecond_clock = sent[i][4]->has_subsecond_clock = true;
        sent[i][2]->client_id = sent[i][3]->client_id = BYTES("id");
        sent[i][3]->time_ns = 0;
        assert_true(run(rig));
    }
    assert_int_not_equal(sent[0][0]->identity, sent[1][0]->identity);
    for (size_t j = 1; j < 5; j++) {
        assert_int_equal(sent[0][j]->identity, sent[1][j]->identity);
        assert_int_equal(sent[0][j]->time_ns, sent[1][j]->time_ns);
    }
    assert_int_not_equal(sent[0][1]->identity, sent[0][2]->identity);
    assert_int_not_equal(sent[0][1]->identity, sent[0][4]->identity);
}

static void times_outside_the_window_are_refused(void **state)
{
    struct rig *rig = *state;
    rig->retention = (struct retention){INT64_MIN, NS_PER_DAY};
    add(rig, "")->time_ns = NOW_NS - NS_PER_DAY - 1;
    assert_refused(rig, REASON_RETENTION);
    add(rig, "")->time_ns = NOW_NS + 2 * NS_PER_HOUR;
    assert_refused(rig, REASON_TOO_NEW);
    configure(rig, "reject_older_than: 1h");
    add(rig, "")->time_ns = NOW_NS - 2 * NS_PER_HOUR;
    assert_refused(rig, REASON_TOO_OLD);

    rig->retention = (struct retention){.cutoff_ns = NOW_NS + 1};
    add(rig, "");
    assert_false(run(rig));
    assert_int_equal(rig->upload.reason, REASON_RETENTION);
}

static void label_limits_cover_series_and_samples(void **state)
{
    struct rig *rig = *state;
    configure(rig, "{max_label_names_per_series: 2, max_label_name_length: 12, "
                   "max_label_value_length: 6}");
    add(rig, "service_name=shop,a=1,b=2");
    assert_refused(rig, REASON_LABEL_COUNT);
    profile_add_text(&rig->upload.batch, add(rig, "service_name=shop,a=1"), "f", "b=2", 1);
    assert_refused(rig, REASON_LABEL_COUNT);
    add(rig, "service_name=shop,abcdefghijklm=1");
    assert_refused(rig, REASON_LABEL_NAME_SIZE);
    profile_add_text(&rig->upload.batch, add(rig, "service_name=shop"), "f", "b=1234567", 1);
    assert_refused(rig, REASON_LABEL_VALUE_SIZE);
    add(rig, "service_name=\xff");
    assert_refused(rig, REASON_INVALID_LABELS);
    add(rig, "service_name=shop,a=123456");
    assert_stores(rig, "[memory a=123456,service_name=shop: main 10 5]");
}

static void past_the_cardinality_the_label_goes_and_the_samples_stay(void **state)
{
    struct rig *rig = *state;
    configure(rig, "max_label_values_per_hour: 1");
    struct profile *profile = add(rig, "service_name=a,pod=1");
    profile_add_text(&rig->upload.batch, profile, "f", "user=1,k=v", 2);
    profile_add_text(&rig->upload.batch, profile, "g", "user=2,k=v", 2);
    add(rig, "service_name=a,pod=2");
    add(rig, "service_name=b,pod=2");
    assert_stores(rig, "[memory pod=1,service_name=a: main 10 5 | f{k=v,user=1} 2 1 | g{k=v} 2 1]"
                       "[memory service_name=a: main 10 5]"
                       "[memory pod=2,service_name=b: main 10 5]");
    assert_int_equal(rig->upload.findings[REASON_CARDINALITY].count, 2);
}

static void sanitization_replaces_dots_and_refuses_clashes(void **state)
{
    struct rig *rig = *state;
    configure(rig, "disable_label_sanitization: false");
    add(rig, "a.b=1,a_b=2");
    assert_refused(rig, REASON_INVALID_LABELS);
    profile_add_text(&rig->upload.batch, add(rig, "service_name=s,a.z=1,a_b=2"), "f", "c.d=3", 2);
    assert_stores(rig, "[memory a_b=2,a_z=1,service_name=s: main 10 5 | f{c_d=3} 2 1]");
}

static const char splitting_rules[] =
    "ingestion_relabeling_rules:\n"
    "- {action: drop, source_labels: [job], regex: gc}\n"
    "- {source_labels: [team], regex: (.+), target_label: service_name}\n"
    "- {source_labels: [job], target_label: task}\n"
    "- {target_label: region, replacement: eu}\n"
    "- {action: labeldrop, regex: team|job}\n"
    "sample_type_relabeling_rules: [{action: drop, source_labels: [__type__], regex: alloc.*}]";

static void add_for_splitting(struct rig *rig)
{
    struct profile *profile = add(rig, "service_name=shop");
    profile_add_text(&rig->upload.batch, profile, "sweep", "job=gc", 2);
    profile_add_text(&rig->upload.batch, profile, "pay", "job=web,team=cart", 4);
    profile_add_text(&rig->upload.batch, profile, "list", "job=web", 6);
}

#define SPLIT                                                         \
    "[memory region=eu,service_name=shop: main 5 | list{task=web} 3]" \
    "[memory region=eu,service_name=cart: pay{task=web} 2]"

static void rules_see_sample_labels_and_may_split_a_profile(void **state)
{
    struct rig *rig = *state;
    configure(rig, splitting_rules);
    add_for_splitting(rig);
    assert_stores(rig, SPLIT);
    struct profile **parts = rig->upload.batch.profiles.items;
    assert_int_not_equal(parts[0]->identity, parts[1]->identity);
    assert_true(bytes_equal(parts[1]->types[0].sample_type, BYTES("inuse_space")));
}

static void each_allocation_may_fail(void **state)
{
    struct rig *rig = *state;
    for (long successes = 0;; successes++) {
        configure(rig, splitting_rules);
        add_for_splitting(rig);
        arena_fail_after(successes);
        bool ok = run(rig);
        bool failed_one = arena_fail_after(-1) < 0;
        if (ok)
            assert_string_equal(stored(rig), SPLIT);
        else
            assert_int_equal(rig->err.code, ERR_OVERLOADED);
        if (!failed_one)
            break;
    }
}

static void a_refused_message_leaves_the_others(void **state)
{
    struct rig *rig = *state;
    add(rig, "service_name=a");
    add(rig, "service_name=b");
    add(rig, "service_name=c")->time_ns = INT64_MAX;
    add(rig, "service_name=d");
    rig->upload.origins = (const uint32_t[]){0, 1, 1, 2};
    assert_stores(rig, "[memory service_name=a: main 10 5][memory service_name=d: main 10 5]");
    assert_int_equal(rig->upload.refused_count, 1);
    assert_true(bytes_equal(rig->upload.findings[REASON_TOO_NEW].service, BYTES("c")));
}

static void each_group_has_its_own_quota(void **state)
{
    struct rig *rig = *state;
    configure(rig, "distributor_usage_groups: {'team/${labels.team}': '{}', all: '{}'}\n"
                   "ingestion_limit:\n"
                   "  period_limit_mb: 4\n"
                   "  usage_groups:\n"
                   "    'team/${labels.team}': {period_limit_mb: 1}\n"
                   "    team/big: {period_limit_mb: 9}");
    static const struct {
        const char *labels;
        bool passes;
    } requests[] = {{"team=a", true},   {"team=a", false},  {"team=b", true},
                    {"team=big", true}, {"team=big", true}, {"team=c", false}};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        begin_request(rig);
        add(rig, requests[i].labels);
        if (requests[i].passes)
            assert_true(run(rig));
        else
            assert_refused(rig, REASON_QUOTA);
    }
}

#define SAMPLING(probability)                                 \
    "distributor_usage_groups: {g: '{service_name=\"a\"}'}\n" \
    "distributor_sampling: {usage_groups: {g: {probability: " probability "}}}\n"

static void losers_leave_a_mark_or_their_totals(void **state)
{
    struct rig *rig = *state;
    configure(rig, SAMPLING("0"));
    add(rig, "service_name=a");
    add(rig, "service_name=b");
    assert_stores(rig, "[memory __sampled__=dropped,service_name=a:  1 1]"
                       "[memory service_name=b: main 10 5]");
    configure(rig, SAMPLING("0") "keep_stripped_profiles: true");
    profile_add_text(&rig->upload.batch, add(rig, "service_name=a"), "f", "k=v", 4);
    assert_stores(rig, "[memory __sampled__=true,service_name=a:  14 7]");
}

static void sampling_keeps_its_share_and_the_same_ones_on_a_retry(void **state)
{
    struct rig *rig = *state;
    const char *outcomes[2];
    for (size_t attempt = 0; attempt < 2; attempt++) {
        configure(rig, SAMPLING("0.25"));
        for (uint64_t i = 0; i < 2000; i++) {
            struct profile *profile = add(rig, "service_name=a");
            profile->has_subsecond_clock = true;
            profile->content_hash = i;
        }
        assert_true(run(rig));
        assert_in_range(rig->upload.findings[REASON_SAMPLING].count, 1420, 1580);
        outcomes[attempt] = stored(rig);
    }
    assert_string_equal(outcomes[0], outcomes[1]);
    assert_non_null(strstr(outcomes[0], "[memory __sampling__=0.25,service_name=a: main 10 5]"));
}

static void assert_fails(struct rig *rig, enum err_code code, const char *cause)
{
    assert_false(run(rig));
    assert_int_equal(rig->err.code, code);
    if (!strstr(rig->err.message, cause))
        fail_msg("wanted \"%s\", but got \"%s\"", cause, rig->err.message);
}

static void names_that_the_index_cannot_hold_are_refused_whatever_the_limits(void **state)
{
    struct rig *rig = *state;
    const struct {
        const char *labels;
        enum err_code code;
        const char *cause; /* NULL: it is stored. */
    } cases[] = {
        {arena_printf(&rig->arena, "service_name=%02048d", 0)},
        {arena_printf(&rig->arena, "service_name=%02049d", 0), ERR_LIMIT, "at most 2048 bytes"},
        {arena_printf(&rig->arena, "__name__=%01000d", 0)},
        {arena_printf(&rig->arena, "__name__=%01024d", 0), ERR_LIMIT, "at most 1024 bytes"},
        {"__name__=\xff", ERR_INVALID, "__name__, which names the profile's type"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        configure(rig, "max_label_value_length: 0");
        add(rig, cases[i].labels);
        if (cases[i].cause) {
            assert_fails(rig, cases[i].code, cases[i].cause);
            assert_int_equal(upload_reason(&rig->upload, &rig->err), REASON_INVALID_LABELS);
        } else {
            assert_true(run(rig));
        }
    }
}

static void the_built_in_rule_runs_where_the_tenant_puts_it(void **state)
{
    struct rig *rig = *state;
    static const char *const cases[][2] = {
        {"first", "[heap __name_replaced__=godeltaprof_heap,seen=heap,service_name=s: main 10 5]"},
        {"last", "[heap __name_replaced__=godeltaprof_heap,seen=godeltaprof_heap,service_name=s: "
                 "main 10 5]"},
        {"disabled", "[godeltaprof_heap seen=godeltaprof_heap,service_name=s: main 10 5]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        configure(rig, arena_printf(&rig->arena,
                                    "ingestion_relabeling_default_rules_position: %s\n"
                                    "ingestion_relabeling_rules:\n"
                                    "- {source_labels: [__name__], target_label: seen}\n"
                                    "- {action: drop, source_labels: [service_name], regex: gone}",
                                    cases[i][0]));
        add(rig, "__name__=godeltaprof_heap,service_name=s");
        add(rig, "__name__=godeltaprof_heap,service_name=gone");
        assert_stores(rig, cases[i][1]);
    }
}

static void mistaken_settings_say_what_is_expected(void **state)
{
    struct rig *rig = *state;
    struct buffer groups = {&rig->arena};
    buffer_text(&groups, "distributor_usage_groups:\n");
    for (int i = 0; i <= TENANT_MAX_USAGE_GROUPS; i++)
        buffer_printf(&groups, "  g%d: '{}'\n", i);
    const struct {
        struct bytes yaml;
        const char *cause;
    } cases[] = {
        {BYTES("ingestion_relabeling_default_rules_position: middle"), "first, last or disabled"},
        {BYTES("distributor_usage_groups: {g: {team: a}}"), "a selector in quotes"},
        {buffer_bytes(&groups), "at most 50 usage groups"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct yaml map;
        assert_true(yaml_tree_parse(&rig->arena, cases[i].yaml, &map, &rig->err));
        assert_false(tenant_limits_load(&rig->arena, &map, &rig->limits, &rig->err));
        assert_int_equal(rig->err.code, ERR_INVALID);
        assert_non_null(strstr(rig->err.message, cases[i].cause));
    }
}

static void a_profile_without_the_label_of_a_groups_name_is_not_in_it(void **state)
{
    struct rig *rig = *state;
    configure(rig, "distributor_usage_groups: {'team/${labels.team}': '{}'}\n"
                   "distributor_sampling:\n"
                   "  usage_groups: {'team/${labels.team}': {probability: 0}}");
    add(rig, "service_name=a,team=x");
    add(rig, "service_name=b");
    assert_stores(rig, "[memory __sampled__=dropped,service_name=a,team=x:  1 1]"
                       "[memory service_name=b: main 10 5]");
}

static void a_losers_total_must_fit_in_64_bits(void **state)
{
    struct rig *rig = *state;
    configure(rig, SAMPLING("0") "keep_stripped_profiles: true");
    profile_add_text(&rig->upload.batch, add(rig, "service_name=a"), "f", "", INT64_MAX);
    assert_fails(rig, ERR_INVALID, "does not fit in 64 bits");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rigged(steering_labels_are_not_stored),
        rigged(only_an_id_or_a_fine_clock_makes_repeats_equal),
        rigged(times_outside_the_window_are_refused),
        rigged(label_limits_cover_series_and_samples),
        rigged(past_the_cardinality_the_label_goes_and_the_samples_stay),
        rigged(sanitization_replaces_dots_and_refuses_clashes),
        rigged(rules_see_sample_labels_and_may_split_a_profile),
        rigged(each_allocation_may_fail),
        rigged(a_refused_message_leaves_the_others),
        rigged(each_group_has_its_own_quota),
        rigged(losers_leave_a_mark_or_their_totals),
        rigged(sampling_keeps_its_share_and_the_same_ones_on_a_retry),
        rigged(names_that_the_index_cannot_hold_are_refused_whatever_the_limits),
        rigged(the_built_in_rule_runs_where_the_tenant_puts_it),
        rigged(mistaken_settings_say_what_is_expected),
        rigged(a_profile_without_the_label_of_a_groups_name_is_not_in_it),
        rigged(a_losers_total_must_fit_in_64_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
