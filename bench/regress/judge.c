#include "bench/regress/judge.h"

#include <stdio.h>

#include "common/profile/tree_builder.h"
#include "proto/flarestack/v1/regressions.pb-c.h"
#include "services/query-frontend/regress/compare.h"
#include "services/query-frontend/regress/regress.h"

void verdict_add(struct verdict *verdict, const struct world *world, const char *function,
                 double low, double high)
{
    double increase = world->options.increase;
    verdict->findings++;
    if (increase > 0 && strcmp(function, world->names[world->culprit]) == 0) {
        verdict->names_culprit = true;
        verdict->covers_increase = low <= increase && increase <= high;
    } else {
        snprintf(verdict->other, sizeof verdict->other, "%s", function);
    }
}

static bool make_tree(struct arena *arena, const struct world *w, int side, struct tree *out,
                      struct err *err)
{
    struct tree_builder builder;
    uint32_t paths[WORLD_MAX_NODES] = {TRIE_ROOT}, name;
    bool ok = tree_builder_init(&builder, arena);
    for (uint32_t i = 1; ok && i < w->node_count; i++) {
        int64_t sum = 0;
        for (uint32_t cell = 0; cell < w->options.pods * WORLD_PROFILES; cell++)
            sum += w->samples[side][cell / WORLD_PROFILES][cell % WORLD_PROFILES][i];
        ok = intern_add(&builder.names, bytes_of(w->names[w->nodes[i].name]), &name) &&
             trie_child(&builder.paths, paths[w->nodes[i].parent], name, &paths[i]) &&
             tree_builder_add(&builder, paths[i], sum);
    }
    return ok ? tree_builder_finish(&builder, 0, arena, out, err) : arena_error(arena, err);
}

static bool make_panel(struct arena *arena, const struct world *w, int side,
                       const struct outline_index *index, struct panel *out)
{
    uint32_t places[WORLD_MAX_NODES] = {OUTLINE_ROOT}, slots[WORLD_MAX_NODES];
    for (uint32_t i = 1; i < w->node_count; i++) {
        uint32_t name = outline_name(index, bytes_of(w->names[w->nodes[i].name]));
        places[i] = outline_step(index, places[w->nodes[i].parent], name);
        slots[i] = outline_slot(index, places[i], name);
    }
    *out = (struct panel){arena, index->outline->node_count, WORLD_PROFILES, PANEL_MAX_PODS};
    for (uint32_t i = 0; i < w->options.pods * WORLD_PROFILES; i++) {
        const uint32_t *samples = w->samples[side][i / WORLD_PROFILES][i % WORLD_PROFILES];
        double *cell = panel_cell_for(out, i / WORLD_PROFILES, i % WORLD_PROFILES);
        if (!cell)
            return false;
        cell[out->slot_count] = w->options.minutes * 60000 / WORLD_PROFILES;
        for (uint32_t node = 1; node < w->node_count; node++)
            cell[slots[node]] += samples[node];
    }
    return true;
}

bool judge_in_process(struct arena *arena, const struct world *w, struct verdict *out,
                      struct err *err)
{
    struct tree trees[SIDES];
    struct outline outline;
    struct outline_index index;
    struct panel panels[SIDES];
    struct comparison result;
    struct compare_options options = {"count", REGRESS_DEFAULT_MIN_INCREASE, COMPARE_FALSE_RATE,
                                      true};
    if (!make_tree(arena, w, BASE, &trees[BASE], err) ||
        !make_tree(arena, w, HEAD, &trees[HEAD], err) ||
        !outline_make(arena, &trees[BASE], &trees[HEAD], 4096, &outline, err) ||
        !outline_index_init(&index, arena, &outline, err))
        return false;
    if (!make_panel(arena, w, BASE, &index, &panels[BASE]) ||
        !make_panel(arena, w, HEAD, &index, &panels[HEAD]))
        return arena_error(arena, err);
    if (!compare_panels(arena, &outline, panels, &options, &result, err))
        return false;
    *out = (struct verdict){0};
    VEC_EACH(growth, &result.growths)
        verdict_add(out, w, (const char *)outline.names[outline.nodes[growth->node].name].data,
                    comparison_increase(&result, growth, growth->excess.low),
                    comparison_increase(&result, growth, growth->excess.high));
    return true;
}

static void put_number(struct buffer *out, int field, uint64_t value)
{
    buffer_byte(out, (uint8_t)(field << 3));
    buffer_varint(out, value);
}

static void put_bytes(struct buffer *out, int field, struct bytes value)
{
    buffer_byte(out, (uint8_t)(field << 3 | 2));
    buffer_sized(out, value);
}

/* Moves what `inner` holds into a field. */
static void put_message(struct buffer *out, int field, struct buffer *inner)
{
    put_bytes(out, field, buffer_bytes(inner));
    out->failed |= inner->failed;
    inner->size = 0;
}

/* String, function and location number i are the world's name i. The type's strings come last. */
static void put_tables(struct buffer *out, const struct world *w)
{
    struct buffer inner = {out->arena}, line = {out->arena};
    for (int field = 1; field <= 11; field += 10) {
        put_number(&inner, 1, w->name_count);
        put_number(&inner, 2, w->name_count + 1);
        put_message(out, field, &inner);
    }
    put_number(out, 12, WORLD_PERIOD_NS);
    put_bytes(out, 6, BYTES(""));
    for (uint32_t i = 1; i < w->name_count; i++) {
        put_bytes(out, 6, bytes_of(w->names[i]));
        put_number(&inner, 1, i);
        put_number(&inner, 2, i);
        put_message(out, 5, &inner);
        put_number(&inner, 1, i);
        put_number(&line, 1, i);
        put_message(&inner, 4, &line);
        put_message(out, 4, &inner);
    }
    put_bytes(out, 6, BYTES("cpu"));
    put_bytes(out, 6, BYTES("nanoseconds"));
}

static void put_samples(struct buffer *out, const struct world *w, const uint32_t *samples)
{
    struct buffer sample = {out->arena}, stack = {out->arena};
    for (uint32_t i = 1; i < w->node_count; i++) {
        if (!samples[i])
            continue;
        for (uint32_t node = i; node; node = w->nodes[node].parent)
            buffer_varint(&stack, w->nodes[node].name);
        put_message(&sample, 1, &stack);
        put_number(&sample, 2, (uint64_t)samples[i] * WORLD_PERIOD_NS);
        put_message(out, 2, &sample);
    }
}

static bool push_side(struct arena *arena, struct client *client, const struct world *w, int side,
                      const char *service, struct time_range range, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct buffer tables = {&scratch}, body = {&scratch}, series = {&scratch}, inner = {&scratch};
    struct buffer profile = {&scratch};
    int64_t each_ns = (range.to_ns - range.from_ns) / WORLD_PROFILES;
    put_tables(&tables, w);
    for (uint32_t pod = 0; pod < w->options.pods; pod++) {
        char name[32];
        snprintf(name, sizeof name, "pod-%d-%u", side, pod);
        const char *labels[][2] = {{"__name__", "process_cpu"},
                                   {"service_name", service},
                                   {"version", side ? "2" : "1"},
                                   {"pod", name}};
        for (size_t i = 0; i < COUNT_OF(labels); i++) {
            put_bytes(&inner, 1, bytes_of(labels[i][0]));
            put_bytes(&inner, 2, bytes_of(labels[i][1]));
            put_message(&series, 1, &inner);
        }
        for (int i = 0; i < WORLD_PROFILES; i++) {
            buffer_append(&profile, buffer_bytes(&tables));
            put_samples(&profile, w, w->samples[side][pod][i]);
            put_number(&profile, 9, (uint64_t)(range.from_ns + i * each_ns));
            put_number(&profile, 10, (uint64_t)each_ns);
            put_message(&inner, 1, &profile);
            put_message(&series, 2, &inner);
        }
        put_message(&body, 1, &series);
    }
    struct client_request request = {"POST", "/push.v1.PusherService/Push", "application/proto"};
    struct bytes reply;
    body.failed |= tables.failed;
    return buffer_finish(&body, &request.body, err) &&
           client_send(client, &scratch, &request, &reply, err);
}

bool judge_by_server(struct arena *arena, struct client *client, const struct world *w,
                     struct verdict *out, struct err *err)
{
    char service[64];
    snprintf(service, sizeof service, "service-%llu", (unsigned long long)w->options.seed);
    int64_t side_ns = (int64_t)(w->options.minutes * NS_PER_MINUTE), now_ns = clock_now_ns();
    for (int side = 0; side < SIDES; side++) {
        int64_t from_ns = now_ns - (SIDES - side) * side_ns;
        if (!push_side(arena, client, w, side, service,
                       (struct time_range){from_ns, from_ns + side_ns}, err))
            return false;
    }
    Api__Selection selection = API__SELECTION__INIT;
    Api__FindRegressionsRequest request = API__FIND_REGRESSIONS_REQUEST__INIT;
    selection.service = service;
    request.selection = &selection;
    const Api__FindRegressionsResponse *response =
        client_call(client, arena, "/flarestack.v1.RegressionService/FindRegressions", &request,
                    &api__find_regressions_response__descriptor, err);
    if (!response)
        return false;
    if (response->n_comparisons != 1 || response->comparisons[0]->head->pods != w->options.pods)
        return err_set(err, ERR_INTERNAL, "%s was not compared as it was sent", service);
    *out = (struct verdict){0};
    for (size_t i = 0; i < response->n_regressions; i++) {
        const Api__Finding *finding = response->regressions[i];
        verdict_add(out, w, finding->function, finding->increase_low, finding->increase_high);
    }
    return true;
}
