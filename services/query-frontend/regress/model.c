#include "services/query-frontend/regress/model.h"

#include <math.h>

#include "common/base/clock.h"
#include "services/query-frontend/regress/frames.h"

#define USUAL_PERIOD_NS (10 * NS_PER_MS)
#define HEAP_SAMPLE_BYTES (512 * KIB)

/* Fewer samples than this are no reference. */
#define LEAST_REFERENCE 20.0
/* What is left in the root's class has little in common, unless it is a fair part of the cost. */
#define LEAST_ROOT_PEERS 0.25

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Sampling noise has a floor that depends on what one sample is worth, which only the values tell
 * once they are added up. Too small a guess does no harm where there are cells to measure by. */
static double find_quantum(const struct panel panels[SIDES], const char *unit)
{
    uint64_t divisor = 0;
    double least = INFINITY;
    for (const struct panel *panel = panels; panel < panels + SIDES; panel++)
        for (uint32_t cell = 0; cell < panel->pod_count * panel->window_count; cell++) {
            const double *values =
                panel_cell(panel, cell / panel->window_count, cell % panel->window_count);
            for (const double *value = values; value < values + panel->slot_count; value++) {
                if (*value < 1 || *value > 0x1p53)
                    continue;
                least = fmin(least, *value);
                divisor = divisor == 1 ? 1 : common_divisor((uint64_t)*value, divisor);
            }
        }
    if (strcmp(unit, "bytes") == 0)
        return least >= HEAP_SAMPLE_BYTES / 2.0 ? HEAP_SAMPLE_BYTES : fmin(least, 4 * KIB);
    if (strcmp(unit, "nanoseconds") != 0)
        return 1;
    bool is_period = divisor >= 100 * NS_PER_US && divisor % USUAL_PERIOD_NS;
    return is_period ? fmin((double)divisor, 100 * NS_PER_MS) : fmin(least, USUAL_PERIOD_NS);
}

/* An interruption's samples are its caller's. A tip does not know its caller, and they then go to
 * the root, which is never blamed. */
static void find_owners(const struct outline *outline, uint32_t *owners)
{
    for (uint32_t i = 1; i < outline->node_count; i++) {
        const struct outline_node *node = &outline->nodes[i];
        if (owners[node->parent] != node->parent)
            owners[i] = owners[node->parent];
        else if (frame_interrupts(outline->names[node->name]))
            owners[i] = node->is_tip ? 0 : node->parent;
        else
            owners[i] = i;
    }
}

static void load_side(struct model *m, int side, const struct panel *panel, const uint32_t *owners)
{
    for (uint32_t cell = 0; cell < panel->pod_count * panel->window_count; cell++) {
        const double *values =
            panel_cell(panel, cell / panel->window_count, cell % panel->window_count);
        double sum = 0;
        for (uint32_t slot = 0; slot < panel->slot_count; slot++) {
            if (!(values[slot] > 0))
                continue;
            float samples = (float)(values[slot] / m->quantum);
            m->cells[(size_t)owners[slot] * m->cell_count + m->sides[side].first_cell + cell] +=
                samples;
            m->selves[owners[slot]][side] += samples;
            sum += samples;
        }
        m->sides[side].total += sum;
        m->sides[side].filled_cells += sum > 0;
        m->sides[side].seconds += values[panel->slot_count] / 1000;
        m->sides[side].pod_seconds[cell / panel->window_count] += values[panel->slot_count] / 1000;
    }
    for (uint32_t slot = panel->slot_count; slot-- > 0;) {
        m->totals[slot][side] += m->selves[slot][side];
        if (slot)
            m->totals[m->outline->nodes[slot].parent][side] += m->totals[slot][side];
    }
}

static bool list_slots(struct model *m, struct arena *arena)
{
    const struct outline *outline = m->outline;
    uint32_t *slots = ARENA_ARRAY(arena, uint32_t, outline->node_count);
    m->slots_of_name = ARENA_ARRAY(arena, struct slot_list, outline->name_count);
    if (!slots || !m->slots_of_name)
        return false;
    for (uint32_t i = 0; i < outline->node_count; i++)
        m->slots_of_name[outline->nodes[i].name].count++;
    for (uint32_t name = 0; name < outline->name_count; name++) {
        uint32_t room = m->slots_of_name[name].count;
        m->slots_of_name[name] = (struct slot_list){slots};
        slots += room;
    }
    for (uint32_t i = 0; i < outline->node_count; i++) {
        struct slot_list *list = &m->slots_of_name[outline->nodes[i].name];
        list->items[list->count++] = i;
    }
    return true;
}

bool model_init(struct model *m, struct arena *arena, const struct outline *outline,
                const struct panel panels[SIDES], const char *unit)
{
    *m = (struct model){outline, find_quantum(panels, unit), .class_count = 1};
    for (int side = 0; side < SIDES; side++) {
        m->sides[side].pods = panels[side].pod_count;
        m->sides[side].windows = panels[side].window_count;
        m->sides[side].first_cell = m->cell_count;
        m->cell_count += panels[side].pod_count * panels[side].window_count;
    }
    size_t slot_count = outline->node_count, cell_count = m->cell_count;
    m->cells = ARENA_ARRAY(arena, float, slot_count *cell_count);
    m->selves = arena_array(arena, slot_count, sizeof *m->selves);
    m->totals = arena_array(arena, slot_count, sizeof *m->totals);
    m->class_of = ARENA_ARRAY(arena, uint8_t, slot_count);
    m->is_steady = ARENA_ARRAY(arena, bool, slot_count);
    double *rows = ARENA_ARRAY(arena, double, (2 * MODEL_MAX_CLASSES + 3) * cell_count);
    uint32_t *owners = ARENA_ARRAY(arena, uint32_t, slot_count);
    if (!owners || !m->cells || !m->selves || !m->totals || !m->class_of || !m->is_steady ||
        !rows || !list_slots(m, arena))
        return false;
    m->cost = rows;
    m->reference = rows + cell_count;
    m->all_steady_cells = rows + 2 * cell_count;
    m->own_cells = rows + (MODEL_MAX_CLASSES + 3) * cell_count;
    for (size_t i = 0; i < MODEL_MAX_CLASSES; i++)
        m->classes[i].steady_cells = rows + (3 + i) * cell_count;
    find_owners(outline, owners);
    for (int side = 0; side < SIDES; side++)
        load_side(m, side, &panels[side], owners);
    memset(m->is_steady, true, slot_count);
    m->usual_scale = (m->sides[HEAD].total + 1) / (m->sides[BASE].total + 1);
    model_tally(m);
    return true;
}

static bool is_empty(const struct model *m, uint32_t slot)
{
    return !(m->selves[slot][BASE] + m->selves[slot][HEAD] > 0);
}

static void add_slot(const struct model *m, uint32_t slot, double *sums)
{
    const float *cells = m->cells + (size_t)slot * m->cell_count;
    for (uint32_t i = 0; i < m->cell_count; i++)
        sums[i] += cells[i];
}

void model_tally(struct model *m)
{
    for (struct traffic_class *c = m->classes; c < m->classes + m->class_count; c++) {
        c->whole[BASE] = c->whole[HEAD] = c->steady[BASE] = c->steady[HEAD] = 0;
        memset(c->steady_cells, 0, m->cell_count * sizeof(double));
    }
    for (uint32_t slot = 0; slot < m->outline->node_count; slot++) {
        struct traffic_class *c = &m->classes[m->class_of[slot]];
        for (int side = 0; side < SIDES; side++) {
            c->whole[side] += m->selves[slot][side];
            c->steady[side] += m->is_steady[slot] ? m->selves[slot][side] : 0;
        }
        if (m->is_steady[slot] && !is_empty(m, slot))
            add_slot(m, slot, c->steady_cells);
    }
    memset(m->all_steady_cells, 0, m->cell_count * sizeof(double));
    for (struct traffic_class *c = m->classes; c < m->classes + m->class_count; c++) {
        c->scale = fmin(c->steady[BASE], c->steady[HEAD]) >= LEAST_REFERENCE / 2
                       ? c->steady[HEAD] / c->steady[BASE]
                       : m->usual_scale;
        for (uint32_t i = 0; i < m->cell_count; i++)
            m->all_steady_cells[i] += c->steady_cells[i];
    }
}

/* What a list of slots has in one class. */
struct part {
    double whole;
    double steady[SIDES];
    bool is_measured;
    bool goes_across;
};

/* Adds `peers` less `own` to the reference, weighted to be as large as `cost`. */
static void add_reference(struct model *m, const double *peers, const double *own, double cost,
                          struct contrast_side out[SIDES])
{
    double sums[SIDES] = {0};
    for (uint32_t i = 0; i < m->cell_count; i++)
        sums[i >= m->sides[HEAD].first_cell] += fmax(peers[i] - own[i], 0);
    if (sums[BASE] + sums[HEAD] < LEAST_REFERENCE)
        return;
    double weight = cost / (sums[BASE] + sums[HEAD]);
    for (uint32_t i = 0; i < m->cell_count; i++)
        m->reference[i] += weight * fmax(peers[i] - own[i], 0);
    for (int side = 0; side < SIDES; side++)
        out[side].reference_variance += weight * weight * sums[side];
}

static void choose_references(const struct model *m, struct slot_list slots, bool across,
                              struct part *parts)
{
    for (const uint32_t *slot = slots.items; slot < slots.items + slots.count; slot++) {
        struct part *part = &parts[m->class_of[*slot]];
        for (int side = 0; side < SIDES; side++) {
            part->whole += m->selves[*slot][side];
            part->steady[side] += m->is_steady[*slot] ? m->selves[*slot][side] : 0;
        }
    }
    for (uint32_t i = 0; i < m->class_count; i++) {
        struct part *part = &parts[i];
        double base = m->classes[i].steady[BASE] - part->steady[BASE];
        double head = m->classes[i].steady[HEAD] - part->steady[HEAD];
        bool has_peers = fmin(base, head) >= LEAST_REFERENCE / 2;
        part->goes_across =
            across || (i == 0 && (!has_peers || base + head < LEAST_ROOT_PEERS * part->whole));
        part->is_measured = part->whole > 0 && (has_peers || part->goes_across);
    }
}

void model_gather(struct model *m, struct slot_list slots, bool across,
                  struct contrast_side out[SIDES])
{
    struct part parts[MODEL_MAX_CLASSES] = {0};
    size_t row_bytes = m->cell_count * sizeof(double);
    choose_references(m, slots, across, parts);
    memset(m->cost, 0, row_bytes);
    memset(m->reference, 0, row_bytes);
    memset(m->own_cells, 0, m->class_count * row_bytes);
    for (const uint32_t *slot = slots.items; slot < slots.items + slots.count; slot++) {
        if (is_empty(m, *slot))
            continue;
        if (parts[m->class_of[*slot]].is_measured)
            add_slot(m, *slot, m->cost);
        if (m->is_steady[*slot])
            add_slot(m, *slot, m->own_cells + (size_t)m->class_of[*slot] * m->cell_count);
    }
    for (int side = 0; side < SIDES; side++)
        out[side] = (struct contrast_side){m->sides[side].pods, m->sides[side].windows,
                                           m->cost + m->sides[side].first_cell,
                                           m->reference + m->sides[side].first_cell};

    double cost_across = 0;
    for (uint32_t i = 0; i < m->class_count; i++) {
        if (parts[i].goes_across)
            cost_across += parts[i].whole;
        else if (parts[i].is_measured)
            add_reference(m, m->classes[i].steady_cells, m->own_cells + (size_t)i * m->cell_count,
                          parts[i].whole, out);
    }
    if (!(cost_across > 0))
        return;
    for (size_t i = m->cell_count; i < (size_t)m->class_count * m->cell_count; i++)
        m->own_cells[i % m->cell_count] += m->own_cells[i];
    add_reference(m, m->all_steady_cells, m->own_cells, cost_across, out);
}
