#include "common/profile/panel.h"

#include <math.h>

#include "common/base/reader.h"
#include "common/base/sort.h"

#define KEY_BITS 32
/* Far beyond any real cell, and within an int64. */
#define LARGEST_VALUE 9e18

static size_t values_per_pod(const struct panel *panel)
{
    return (size_t)panel->window_count * (panel->slot_count + 1);
}

static uint32_t key_of(const struct panel *panel, uint32_t hash)
{
    return (uint32_t)(hash & ((UINT64_C(1) << (KEY_BITS - panel->dropped_bits)) - 1));
}

static int compare_pods(const void *a, const void *b)
{
    return COMPARE(((const struct panel_pod *)a)->key, ((const struct panel_pod *)b)->key);
}

static void drop_bit(struct panel *panel)
{
    panel->dropped_bits++;
    for (uint32_t i = 0; i < panel->pod_count; i++)
        panel->pods[i].key = key_of(panel, panel->pods[i].key);
    SORT(panel->pods, panel->pod_count, compare_pods);
    uint32_t kept = 0;
    size_t count = values_per_pod(panel);
    for (uint32_t i = 0; i < panel->pod_count; i++) {
        struct panel_pod pod = panel->pods[i];
        if (!kept || panel->pods[kept - 1].key != pod.key) {
            panel->pods[kept++] = pod;
            continue;
        }
        for (size_t j = 0; j < count; j++)
            panel->pods[kept - 1].cells[j] += pod.cells[j];
        arena_discard(panel->arena, pod.cells, count * sizeof *pod.cells);
    }
    panel->pod_count = kept;
}

double *panel_cell_for(struct panel *panel, uint32_t pod_hash, uint32_t window)
{
    for (;; drop_bit(panel)) {
        uint32_t key = key_of(panel, pod_hash), at = 0;
        while (at < panel->pod_count && panel->pods[at].key < key)
            at++;
        if (at < panel->pod_count && panel->pods[at].key == key)
            return panel_cell(panel, at, window);
        if (panel->pod_count == panel->max_pods)
            continue;
        double *cells = ARENA_ARRAY(panel->arena, double, values_per_pod(panel));
        if (!cells)
            return NULL;
        memmove(panel->pods + at + 1, panel->pods + at,
                (panel->pod_count++ - at) * sizeof *panel->pods);
        panel->pods[at] = (struct panel_pod){key, cells};
        return panel_cell(panel, at, window);
    }
}

/*     varint dropped bits, then for each pod: varint key, and for each value that is not zero a
 *     varint step from the place of the one before and the zigzag value; then a 0 */
void panel_encode(const struct panel *panel, struct buffer *out)
{
    buffer_varint(out, panel->dropped_bits);
    for (const struct panel_pod *pod = panel->pods; pod < panel->pods + panel->pod_count; pod++) {
        buffer_varint(out, pod->key);
        for (size_t i = 0, past = 0; i < values_per_pod(panel); i++) {
            if (fpclassify(pod->cells[i]) == FP_ZERO)
                continue;
            buffer_varint(out, i + 1 - past);
            buffer_zigzag(out, (int64_t)fmax(fmin(pod->cells[i], LARGEST_VALUE), -LARGEST_VALUE));
            past = i + 1;
        }
        buffer_byte(out, 0);
    }
}

static bool merge_values(struct reader *r, double *cells, size_t count)
{
    for (size_t past = 0;;) {
        uint32_t step;
        int64_t value;
        if (!reader_index(r, count - past + 1, &step))
            return false;
        if (!step)
            return true;
        if (!reader_zigzag(r, &value))
            return false;
        past += step;
        cells[past - 1] += (double)value;
    }
}

bool panel_merge(struct panel *panel, struct bytes encoded, struct err *err)
{
    struct reader r = reader_of(encoded);
    uint32_t dropped_bits, key;
    bool is_sound = reader_index(&r, KEY_BITS + 1, &dropped_bits);
    while (is_sound && panel->dropped_bits < dropped_bits)
        drop_bit(panel);
    while (is_sound && reader_left(&r) && (is_sound = reader_index(&r, 1ULL << KEY_BITS, &key))) {
        double *cells = panel_cell_for(panel, key, 0);
        if (!cells)
            return arena_error(panel->arena, err);
        is_sound = merge_values(&r, cells, values_per_pod(panel));
    }
    return is_sound || err_set(err, ERR_INVALID, "a query-backend's answer is malformed");
}
