#include "services/query-frontend/pyroscope/heatmap.h"

#include <stdlib.h>

#include "services/query-frontend/pyroscope/pieces.h"

enum {
    RESPONSE_SERIES = 1
};
enum {
    SERIES_LABELS = 1,
    SERIES_SLOTS
};
enum {
    SLOT_TIME = 1,
    SLOT_FLOORS,
    SLOT_COUNTS,
    SLOT_EXEMPLARS
};

struct heatmap {
    const struct event_result *events;
    const struct heatmap_options *options;
    int64_t floors[HEATMAP_CELLS];
    size_t *next; /* By event: the next one of its series. */
};

struct series {
    struct labels labels;
    size_t count;
    size_t first;
};

struct slot {
    int64_t time_ms;
    uint32_t counts[HEATMAP_CELLS];
    const struct event *largest[HEATMAP_CELLS];
};

static void find_floors(struct heatmap *map)
{
    int64_t low = INT64_MAX;
    int64_t high = INT64_MIN;
    for (size_t i = 0; i < map->events->count; i++) {
        low = MIN(low, map->events->events[i].value);
        high = MAX(high, map->events->events[i].value);
    }
    double height = (double)((__int128)high - low) / HEATMAP_CELLS;
    for (int i = 0; i < HEATMAP_CELLS; i++)
        map->floors[i] = (int64_t)(low + (__int128)(i * height));
}

static void slot_add(struct slot *slot, const struct heatmap *map, const struct event *event)
{
    size_t cell = HEATMAP_CELLS - 1;
    while (event->value < map->floors[cell])
        cell--;
    if (!slot->counts[cell]++ || event->value > slot->largest[cell]->value)
        slot->largest[cell] = event;
}

static void put_slot(struct buffer *out, const struct heatmap *map, const struct slot *slot)
{
    size_t mark = wire_begin(out, SERIES_SLOTS);
    wire_put_varint(out, SLOT_TIME, slot->time_ms);
    size_t list = wire_begin(out, SLOT_FLOORS);
    for (size_t i = 0; i < HEATMAP_CELLS; i++)
        buffer_u64(out, double_bits((double)map->floors[i]));
    wire_end(out, list);
    list = wire_begin(out, SLOT_COUNTS);
    for (size_t i = 0; i < HEATMAP_CELLS; i++)
        buffer_varint(out, slot->counts[i]);
    wire_end(out, list);
    for (size_t i = 0; map->options->exemplars && i < HEATMAP_CELLS; i++)
        if (slot->largest[i])
            put_exemplar(out, SLOT_EXEMPLARS, slot->largest[i], map->events->label_sets,
                         map->options->type_id);
    wire_end(out, mark);
}

static int64_t slot_time_ms(const struct heatmap_options *options, const struct event *event)
{
    int64_t offset_ms = event->profile.time_ns / NS_PER_MS - options->start_ms;
    return options->start_ms +
           (offset_ms + options->step_ms - 1) / options->step_ms * options->step_ms;
}

static void put_series(struct buffer *out, const struct heatmap *map, const struct series *series)
{
    const struct event *events = map->events->events;
    size_t mark = wire_begin(out, RESPONSE_SERIES);
    put_group(out, SERIES_LABELS, series->labels, map->options->group_by);
    struct slot slot = {slot_time_ms(map->options, &events[series->first])};
    for (size_t i = 0, at = series->first; i < series->count; i++, at = map->next[at]) {
        int64_t time_ms = slot_time_ms(map->options, &events[at]);
        if (time_ms != slot.time_ms) {
            put_slot(out, map, &slot);
            slot = (struct slot){time_ms};
        }
        slot_add(&slot, map, &events[at]);
    }
    put_slot(out, map, &slot);
    wire_end(out, mark);
}

static int compare_series(const void *a, const void *b)
{
    const struct series *x = a, *y = b;
    return x->count != y->count ? COMPARE(y->count, x->count)
                                : labels_compare(x->labels, y->labels);
}

bool heatmap_put(struct buffer *out, const struct event_result *events,
                 const struct heatmap_options *options, struct err *err)
{
    if (!events->count)
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    struct heatmap map = {events, options, .next = ARENA_ARRAY(&scratch, size_t, events->count)};
    struct series *series = ARENA_ARRAY(&scratch, struct series, events->label_set_count);
    if (!map.next || !series)
        return arena_error(&scratch, err);
    find_floors(&map);
    for (size_t i = events->count; i-- > 0;) {
        uint32_t group = events->events[i].group;
        map.next[i] = series[group].first;
        series[group] = (struct series){events->label_sets[group], series[group].count + 1, i};
    }
    qsort(series, events->label_set_count, sizeof *series, compare_series);
    size_t most = options->limit ? options->limit : SIZE_MAX;
    for (size_t i = 0; i < MIN(events->label_set_count, most) && series[i].count; i++)
        put_series(out, &map, &series[i]);
    return true;
}
