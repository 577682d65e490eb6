/* What finding regressions reads from outside: Prometheus's answers, counters, outlines, and
 * panels with any values in them. The first byte picks one. */
#include <assert.h>
#include <math.h>

#include "services/query-frontend/regress/compare.h"
#include "services/query-frontend/regress/onsets.h"
#include "services/query-frontend/regress/prometheus.h"

#define WINDOWS 8

static void read_answer(struct arena *arena, struct bytes text)
{
    double increases[WINDOWS];
    struct err err;
    if (prometheus_read(arena, text, (struct counter_windows){0, NS_PER_SECOND, WINDOWS}, increases,
                        &err))
        for (int i = 0; i < WINDOWS; i++)
            assert(isfinite(increases[i]) && increases[i] >= 0);
}

static void ask_counter(struct arena *arena, struct bytes text)
{
    struct selector counter;
    struct buffer form = {arena};
    struct err err;
    const char *written = arena_string(arena, bytes_split(&text, '\n'));
    if (written && prometheus_counter(arena, written, text, text, &counter, &err))
        prometheus_form(counter, (struct counter_windows){0, NS_PER_SECOND, WINDOWS}, &form);
}

static void walk_outline(struct arena *arena, struct bytes encoded)
{
    struct outline outline;
    struct outline_index index;
    struct err err;
    if (!outline_decode(arena, encoded, &outline, &err) ||
        !outline_index_init(&index, arena, &outline, &err))
        return;
    for (uint32_t i = 0, place = OUTLINE_ROOT; i < outline.name_count; i++) {
        place = outline_step(&index, place, i);
        assert(outline_slot(&index, place, i) < outline.node_count);
    }
}

static void compare(struct arena *arena, struct bytes encoded, bool with_requests)
{
    static struct bytes names[] = {BYTES_INIT(""),  BYTES_INIT("a.ServeHTTP"), BYTES_INIT("b"),
                                   BYTES_INIT("c"), BYTES_INIT("runtime.d"),   BYTES_INIT("fmt.E")};
    static struct outline_node nodes[] = {{0, 0, 10}, {0, 0, 2, true}, {0, 1, 10}, {2, 2, 7},
                                          {3, 4, 5},  {3, 5, 7},       {5, 4, 7},  {2, 3, 10},
                                          {7, 2, 9},  {7, 3, 10}};
    struct outline outline = {nodes, COUNT_OF(nodes), names, COUNT_OF(names)};
    struct panel panels[SIDES] = {{arena, COUNT_OF(nodes), WINDOWS, 1},
                                  {arena, COUNT_OF(nodes), WINDOWS, 4}};
    struct compare_options options = {"nanoseconds", 0.0025, COMPARE_FALSE_RATE, true,
                                      .requests = {{with_requests}, {with_requests}}};
    struct comparison result;
    struct onset_list onsets;
    struct err err;
    /* What comes before a fault counts too, which gives far more panels. */
    for (size_t side = 0, half = encoded.size / 2; side < SIDES; side++)
        if (!panel_merge(&panels[side], bytes_slice(encoded, side * half, (side + 1) * half), &err))
            assert(err.code == ERR_INVALID);
    bool done = compare_panels(arena, &outline, panels, &options, &result, &err) &&
                onsets_find(arena, &outline, panels, &(struct onset_options){"bytes", 0.0025, 2},
                            &onsets, &err);
    assert(done && isfinite(result.detectable) && isfinite(result.per_request.high));
    VEC_EACH(growth, &result.growths)
        assert(growth->excess.value > 0 && isfinite(growth->excess.high) && growth->q_value >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(64 * MIB);
    struct bytes rest = bytes_slice((struct bytes){data, size}, 1, size);
    int mode = size ? data[0] % 5 : 0;
    if (mode == 0)
        read_answer(&arena, rest);
    else if (mode == 1)
        ask_counter(&arena, rest);
    else if (mode == 2)
        walk_outline(&arena, rest);
    else
        compare(&arena, rest, mode == 4);
    return 0;
}
