/* Each row is added to the cell of its pod and window. Sums have neither, and go unused. */
#include "common/base/hash.h"
#include "common/profile/grouping.h"
#include "common/profile/outline.h"
#include "common/profile/panel.h"
#include "services/query-backend/answers.h"
#include "services/query-backend/stack_filter.h"

/* What a profile that states no duration is taken to cover. */
#define USUAL_DURATION_MS 10000

struct counter {
    struct query *query;
    struct outline outline;
    struct outline_index index;
    struct panel panel;
    struct stack_filter filter;

    /* Of the dataset at hand, once a row of it is wanted. */
    struct arena *scratch;
    struct stack_table table;
    uint8_t *marks;
    uint32_t *names; /* By the dataset's name: the outline's, plus one. */
    struct mapped {
        uint32_t place;
        uint32_t last_name; /* The dataset's. */
        uint32_t slot;      /* Plus one. */
    } * nodes;
    struct buffer text;
};

static bool begin(void *context, const struct dataset *dataset, struct arena *scratch,
                  struct err *err)
{
    struct counter *c = context;
    c->scratch = scratch;
    c->nodes = NULL;
    c->marks = NULL;
    c->text = (struct buffer){.arena = scratch};
    return true;
}

static bool translate(struct counter *c, uint32_t name, uint32_t *out)
{
    struct bytes text;
    if (!c->names[name]) {
        if (!grouping_name(GROUP_BY_FUNCTION, &(struct frame){.name = name}, c->table.strings,
                           &c->text, &text))
            return false;
        c->names[name] = outline_name(&c->index, text) + 1;
    }
    *out = c->names[name] - 1;
    return true;
}

static bool map_nodes(struct counter *c, const struct dataset *dataset, struct err *err)
{
    const struct stack_table *table = &c->table;
    if (!query_load_stacks(c->query, c->scratch, dataset, false, &c->table, err) ||
        (stack_filter_is_needed(c->query) &&
         !stack_filter_mark(&c->filter, table, c->scratch, &c->marks, err)))
        return false;
    c->names = ARENA_ARRAY(c->scratch, uint32_t, table->name_count);
    c->nodes = ARENA_ARRAY(c->scratch, struct mapped, table->node_count);
    if (!c->names || !c->nodes)
        return arena_error(c->scratch, err);
    for (uint32_t i = 1, name; i < table->node_count; i++) {
        struct mapped *node = &c->nodes[i];
        *node = c->nodes[table->node_parent[i]];
        if (c->marks && c->marks[i] & NODE_HIDDEN)
            continue;
        node->last_name = table->node_name[i];
        if (outline_has_left(node->place))
            continue;
        if (!translate(c, node->last_name, &name))
            return arena_error(c->scratch, err);
        node->place = outline_step(&c->index, node->place, name);
    }
    return true;
}

/* By its instance labels, or else its session or PID, or else all its labels. */
static uint32_t pod_of(const struct counter *c, const struct scan_piece *piece)
{
    const struct query *q = c->query;
    struct labels labels = piece->dataset->series.items[piece->series].labels;
    uint64_t hash = 0;
    for (size_t i = 0; i < q->group_by_count; i++) {
        struct bytes value = labels_get(labels, q->group_by[i]);
        hash = value.size ? hash_bytes(value, hash + 1) : hash;
    }
    struct bytes source = piece->dataset->sources.items[piece->row->source];
    return (uint32_t)(hash ? hash : source.size ? hash_bytes(source, 0) : labels_hash(labels, 0));
}

static bool add_piece(void *context, const struct scan_piece *piece, struct err *err)
{
    struct counter *c = context;
    const struct query *q = c->query;
    if (!time_range_holds(q->grid.range, piece->row->time_ns))
        return true;
    if (!c->nodes && !map_nodes(c, piece->dataset, err))
        return false;
    double *cell =
        panel_cell_for(&c->panel, pod_of(c, piece), grid_step_at(&q->grid, piece->row->time_ns));
    if (!cell)
        return arena_error(c->panel.arena, err);
    int64_t duration_ms = piece->row->duration_ns / NS_PER_MS;
    cell[c->panel.slot_count] += (double)(duration_ms > 0 ? duration_ms : USUAL_DURATION_MS);
    for (size_t i = 0; i < piece->count; i++) {
        struct mapped *node = &c->nodes[piece->nodes[i]];
        if ((c->marks && !(c->marks[piece->nodes[i]] & NODE_KEPT)) ||
            (query_filters_links(q) && !query_accepts_link(q, piece, i)))
            continue;
        if (!node->slot) {
            uint32_t name = 0;
            if (outline_has_left(node->place) && !translate(c, node->last_name, &name))
                return arena_error(c->scratch, err);
            node->slot = outline_slot(&c->index, node->place, name) + 1;
        }
        cell[node->slot - 1] += (double)piece->values[i];
    }
    return true;
}

bool answer_panel(struct query *q, struct arena *work, struct buffer *out, struct err *err)
{
    const Backend__Query *wire = q->wire;
    uint64_t window_count = grid_step_count(&q->grid);
    if (wire->aggregation != BACKEND__AGGREGATION__AGGREGATION_SUM || !wire->max_pods ||
        wire->max_pods > PANEL_MAX_PODS || window_count > PANEL_MAX_WINDOWS)
        return err_set(err, ERR_INVALID, "a unit has options that do not suit its kind");
    struct counter c = {.query = q, .filter = stack_filter_of(q, work)};
    if (!outline_decode(work, wire_bytes(wire->outline), &c.outline, err) ||
        !outline_index_init(&c.index, work, &c.outline, err))
        return false;
    c.panel = (struct panel){work, c.outline.node_count, (uint32_t)window_count, wire->max_pods};
    if (!query_scan(q, work, SCAN_SAMPLES, &(struct scan_visitor){&c, NULL, begin, add_piece}, err))
        return false;
    panel_encode(&c.panel, out);
    return true;
}
