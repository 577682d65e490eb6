#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/hash.h"
#include "services/query-frontend/engine/plan.h"

#include <cmocka.h>

#define MAX_DATASETS 200
#define ARENA SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB)

/* One object that holds every dataset. */
struct index {
    Meta__QueryResponse response;
    Meta__Visibility visibility;
    Stored__Object object, *objects[1];
    Stored__Dataset datasets[MAX_DATASETS], *pointers[MAX_DATASETS];
};

static void index_init(struct index *index)
{
    *index =
        (struct index){META__QUERY_RESPONSE__INIT, META__VISIBILITY__INIT, STORED__OBJECT__INIT};
    index->objects[0] = &index->object;
    index->response.objects = index->objects;
    index->response.n_objects = 1;
    index->response.visibility = &index->visibility;
    index->object.datasets = index->pointers;
}

static void index_add(struct index *index, const char *service, int64_t min_time, int64_t max_time,
                      uint64_t size)
{
    size_t i = index->object.n_datasets++;
    index->datasets[i] = (Stored__Dataset){.service = (char *)service,
                                           .min_time = min_time,
                                           .max_time = max_time,
                                           .offset = i,
                                           .size = size};
    index->pointers[i] = &index->datasets[i];
}

static uint64_t place(void *backend_count, uint64_t key)
{
    return key % *(uint64_t *)backend_count;
}

static struct plan_units cut(struct plan *plan, const struct index *index, const char *text,
                             uint64_t backends, size_t threads)
{
    struct selector selector;
    struct plan_units units = {0};
    struct err err;
    assert_true(selector_parse(plan->arena, bytes_of(text), &selector, &err) &&
                plan_add(plan, "tenant", &index->response, selector, &err) &&
                plan_cut(plan, place, &backends, threads, &units));
    return units;
}

/* How many parts read the service's rows of that time. Each must have all that lies near it. */
static int count_readers(const struct plan *plan, const Backend__RunRequest *request,
                         const struct index *index, const char *service, int64_t time_ns)
{
    int count = 0;
    for (size_t p = 0; p < request->n_parts; p++) {
        const Backend__Part *part = request->parts[p];
        if (time_ns < part->from || time_ns >= part->to ||
            strcmp(part->sources[0]->dataset->service, service) != 0)
            continue;
        count++;
        for (size_t i = 0; i < index->object.n_datasets; i++) {
            const Stored__Dataset *dataset = &index->datasets[i];
            bool has = false;
            for (size_t s = 0; s < part->n_sources; s++)
                has |= part->sources[s]->dataset == dataset;
            assert_true(has || strcmp(dataset->service, service) != 0 ||
                        dataset->max_time + plan->margin_ns < time_ns ||
                        dataset->min_time - plan->margin_ns > time_ns);
        }
    }
    return count;
}

static void halve_some(const struct plan *plan, struct plan_units *units, uint64_t seed)
{
    for (uint64_t i = 0; units->count && i < seed % 20; i++) {
        struct plan_unit halves[2], *unit = &units->items[hash_u64(i, seed) % units->count];
        if (plan_halve(plan, unit, halves)) {
            *unit = halves[0];
            assert_true(VEC_PUSH(plan->arena, units, halves[1]));
        }
    }
}

static void each_row_is_read_once_beside_all_its_copies(void **state)
{
    static const char *const services[] = {"cart", "mail", "shop"};
    for (uint64_t seed = 0; seed < 150; seed++) {
        ARENA;
        struct index index;
        index_init(&index);
        index.visibility.cutoff = (int64_t)(seed % 3) * NS_PER_DAY;
        for (uint64_t i = 0; i < 1 + seed % 70; i++) {
            uint64_t r = hash_u64(i, seed);
            int64_t from = (int64_t)(r % 100) * NS_PER_HOUR;
            index_add(&index, services[r / 100 % 3], from,
                      from + (int64_t)(r / 300 % 4) * NS_PER_HOUR, r / 1200 % MIB);
        }
        struct plan plan = {
            &arena, {5 * NS_PER_HOUR, 90 * NS_PER_HOUR}, (int64_t)(seed % 2) * NS_PER_HOUR};
        struct plan_units units =
            cut(&plan, &index, "{service_name!~\"m.*\"}", 1 + seed % 4, 1 + seed % 5);
        halve_some(&plan, &units, seed);
        Backend__RunRequest *requests = ARENA_ARRAY(&arena, Backend__RunRequest, units.count);
        for (size_t u = 0; u < units.count; u++)
            assert_true(plan_describe(&plan, &units.items[u], &arena, &requests[u]));

        for (size_t i = 0; i < index.object.n_datasets; i++) {
            const Stored__Dataset *d = &index.datasets[i];
            for (int64_t time_ns = d->min_time; time_ns <= d->max_time;
                 time_ns += NS_PER_HOUR / 2) {
                int count = 0;
                for (size_t u = 0; u < units.count; u++)
                    count += count_readers(&plan, &requests[u], &index, d->service, time_ns);
                assert_int_equal(count, time_range_holds(plan.range, time_ns) &&
                                            time_ns >= index.visibility.cutoff &&
                                            strcmp(d->service, "mail") != 0);
            }
        }
    }
}

static size_t units_for_days(int64_t days, uint64_t size, size_t threads)
{
    ARENA;
    struct index index;
    index_init(&index);
    for (int64_t day = 0; day < days; day++)
        index_add(&index, "shop", day * NS_PER_DAY, (day + 1) * NS_PER_DAY - 1, size);
    return cut(&(struct plan){&arena, {0, GRID_LAST_NS}}, &index, "{}", 1, threads).count;
}

static void there_is_a_unit_for_each_thread_unless_work_is_little_or_much(void **state)
{
    assert_int_equal(units_for_days(30, 10 * MIB, 4), 4);
    assert_int_equal(units_for_days(5, KIB, 4), 1);
    assert_int_equal(units_for_days(200, 10 * MIB, 4), 12);
}

static void halving_comes_to_an_end(void **state)
{
    ARENA;
    struct index index;
    index_init(&index);
    index_add(&index, "shop", 0, 30 * NS_PER_DAY, MIB);
    struct plan plan = {&arena, {0, GRID_LAST_NS}};
    struct plan_unit halves[2], unit = cut(&plan, &index, "{}", 1, 1).items[0];
    int depth = 0;
    for (; depth < 100 && plan_halve(&plan, &unit, halves); depth++)
        unit = halves[1];
    assert_in_range(depth, 10, 25);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_is_read_once_beside_all_its_copies),
        cmocka_unit_test(there_is_a_unit_for_each_thread_unless_work_is_little_or_much),
        cmocka_unit_test(halving_comes_to_an_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
