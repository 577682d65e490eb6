#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include "tests/unit/support/index_rig.h"

#include <cmocka.h>

#define DAY(n) (RIG_MIDNIGHT_NS + (n)*NS_PER_DAY)

/* A segment with web and db of tenant a and web of b on day 1, and a's blocks of days 0 and 2. */
static void fill(struct index_rig *rig)
{
    Stored__Object *segment = index_segment(rig);
    index_add_dataset(rig, segment, "a", "web", DAY(1), DAY(1) + 10, 1);
    index_add_dataset(rig, segment, "b", "web", DAY(1), DAY(1), 2);
    index_add_dataset(rig, segment, "a", "db", DAY(1) + 20, DAY(1) + 30, 4);
    segment->datasets[2]->n_types = 1;
    index_commit(rig, segment);
    Stored__Object *blocks[] = {index_block(rig, "a", 1), index_block(rig, "a", 1)};
    index_add_dataset(rig, blocks[0], "a", "web", DAY(0), DAY(1) - 1, 8);
    index_add_dataset(rig, blocks[0], "a", "db", DAY(0), DAY(0), 16);
    index_add_dataset(rig, blocks[1], "a", "web", DAY(2), DAY(2), 32);
    index_make_siblings(rig, blocks, 2);
    State__EndJob job = index_start_job(rig, &index_push(rig, "a", 0)->key, 1);
    assert_int_equal(index_complete(rig, job, blocks, 2), ERR_NONE);
}

/* Sizes are distinct powers of two, so their sum says which datasets were found. */
static uint64_t find(struct index_rig *rig, char *tenant, int64_t from_ns, int64_t to_ns,
                     char *service, char *type)
{
    Meta__QueryRequest request = {.tenant = tenant, .from = from_ns, .to = to_ns, .type = type};
    request.services = (char *[]){service, service};
    request.n_services = service ? 2 : 0;
    Meta__QueryResponse response = META__QUERY_RESPONSE__INIT;
    struct err err;
    assert_true(lookup_query(rig->state->db, &rig->arena, &request, &response, &err));
    uint64_t sum = 0;
    for (size_t i = 0; i < response.n_objects; i++) {
        for (size_t j = 0; j < response.objects[i]->n_datasets; j++) {
            const Stored__Dataset *dataset = response.objects[i]->datasets[j];
            sum += dataset->size;
            assert_string_equal(dataset->tenant, tenant);
            assert_true(!type[0] || (dataset->n_types == 1 && !strcmp(dataset->types[0], type)));
        }
    }
    return sum;
}

static void query_narrows_by_tenant_service_and_type(void **state)
{
    struct index_rig *rig = *state;
    fill(rig);
    assert_int_equal(find(rig, "a", INT64_MIN, INT64_MAX, NULL, ""), 1 + 4 + 8 + 16 + 32);
    assert_int_equal(find(rig, "b", INT64_MIN, INT64_MAX, NULL, ""), 2);
    assert_int_equal(find(rig, "c", INT64_MIN, INT64_MAX, NULL, ""), 0);
    assert_int_equal(find(rig, "a", INT64_MIN, INT64_MAX, "db", ""), 4 + 16);
    assert_int_equal(find(rig, "a", INT64_MIN, INT64_MAX, "db", "wall"), 16);
    assert_int_equal(find(rig, "a", INT64_MIN, INT64_MAX, NULL, "wal"), 0);
}

static void query_range_is_half_open(void **state)
{
    struct index_rig *rig = *state;
    fill(rig);
    assert_int_equal(find(rig, "a", DAY(1) - 1, DAY(1), NULL, ""), 8);
    assert_int_equal(find(rig, "a", DAY(1), DAY(1) + 20, NULL, ""), 1);
    assert_int_equal(find(rig, "a", DAY(1) + 30, DAY(2), NULL, ""), 4);
    assert_int_equal(find(rig, "a", DAY(1) + 31, DAY(2) + 1, "web", ""), 32);
    assert_int_equal(find(rig, "a", DAY(1) + 5, DAY(1) + 5, NULL, ""), 0);
}

static void services_are_summed_and_sorted(void **state)
{
    struct index_rig *rig = *state;
    fill(rig);
    index_set_cutoff(rig, "a", DAY(0) + 1);
    Meta__ListServicesResponse out = META__LIST_SERVICES_RESPONSE__INIT;
    struct err err;
    assert_true(lookup_services(rig->state->db, &rig->arena,
                                &(Meta__ListServicesRequest){.tenant = "a"}, &out, &err));
    assert_int_equal(out.n_services, 2);
    assert_string_equal(out.services[0]->service, "db");
    assert_int_equal(out.services[0]->n_types, 1);
    const Meta__ServiceSummary *web = out.services[1];
    assert_int_equal(web->bytes, 1 + 8 + 32);
    assert_int_equal(web->min_time, DAY(0) + 1);
    assert_int_equal(web->max_time, DAY(2));
    assert_int_equal(web->n_types, 2);
    assert_string_equal(web->types[1], "wall");
}

static void objects_come_whole_in_pages(void **state)
{
    struct index_rig *rig = *state;
    fill(rig);
    Meta__ListObjectsRequest request = {.after = "", .limit = 2};
    Meta__ListObjectsResponse page = META__LIST_OBJECTS_RESPONSE__INIT;
    struct err err;
    assert_true(lookup_objects(rig->state->db, &rig->arena, &request, &page, &err));
    assert_true(page.more);
    assert_int_equal(page.objects[0]->n_datasets, 3);
    assert_int_equal(page.objects[1]->n_datasets, 2);
    request.after = page.objects[1]->key;
    assert_true(lookup_objects(rig->state->db, &rig->arena, &request, &page, &err));
    assert_false(page.more);
    assert_int_equal(page.n_objects, 1);
    assert_int_equal(page.objects[0]->size, 32);
}

static void job_carries_what_hides_each_of_its_tenants(void **state)
{
    struct index_rig *rig = *state;
    char *keys[] = {index_push(rig, "a", DAY(1))->key, index_push(rig, "b", DAY(1))->key};
    Stored__Deletion deletion = index_reserve(rig, "b", "{}", (struct time_range){DAY(1), DAY(2)});
    index_apply(rig, STATE_COMMAND(ACTIVATE_DELETION, activate_deletion, &deletion));
    index_set_cutoff(rig, "a", DAY(0));
    Meta__Job job;
    struct err err;
    assert_true(
        lookup_job(rig->state->db, &rig->arena, index_start_job(rig, keys, 2).id, &job, &err));
    assert_int_equal(job.n_sources, 2);
    assert_int_equal(job.n_tenants, 2);
    assert_int_equal(job.tenants[0]->cutoff, DAY(0));
    assert_int_equal(job.tenants[0]->n_deletions, 0);
    assert_int_equal(job.tenants[1]->n_deletions, 1);
}

static void refused_allocation_fails_a_query_and_never_shortens_it(void **state)
{
    struct index_rig *rig = *state;
    fill(rig);
    Meta__QueryRequest request = {.tenant = "a", .from = 0, .to = INT64_MAX, .type = ""};
    for (long allowed = 0;; allowed++) {
        Meta__QueryResponse response = META__QUERY_RESPONSE__INIT;
        struct err err;
        arena_fail_after(allowed);
        bool succeeded = lookup_query(rig->state->db, &rig->arena, &request, &response, &err);
        bool refused = arena_fail_after(-1) < 0;
        assert_true(succeeded != refused);
        if (succeeded) {
            assert_int_equal(response.n_objects, 3);
            return;
        }
        assert_true(err.code == ERR_OVERLOADED || err.code == ERR_LIMIT);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, index_rig_setup, index_rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(query_narrows_by_tenant_service_and_type),
        TEST(query_range_is_half_open),
        TEST(services_are_summed_and_sorted),
        TEST(objects_come_whole_in_pages),
        TEST(job_carries_what_hides_each_of_its_tenants),
        TEST(refused_allocation_fails_a_query_and_never_shortens_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
