#include "bpf-agent/runtimes/go/labels.h"

#include "common/base/sort.h"

/* The same names as in a pprof file that is uploaded. */
static bool take_link(struct label label, struct go_labels *out)
{
    bool is_span =
        bytes_equal(label.name, BYTES("span_id")) || bytes_equal(label.name, BYTES("profile_id"));
    uint8_t id[sizeof out->trace_id];
    size_t size = is_span ? sizeof out->span_id : sizeof out->trace_id;
    if ((!is_span && !bytes_equal(label.name, BYTES("trace_id"))) ||
        !bytes_from_hex(label.value, id, size))
        return false;
    memcpy(is_span ? out->span_id : out->trace_id, id, size);
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return bytes_compare(((const struct label *)a)->name, ((const struct label *)b)->name);
}

void go_labels_read(struct bytes payload, struct go_labels *out)
{
    *out = (struct go_labels){0};
    for (size_t i = 0; i < MIN(payload.size / sizeof(struct go_label), GO_MAX_LABELS); i++) {
        const uint8_t *raw = payload.data + i * sizeof(struct go_label);
        uint64_t name_bytes, value_bytes;
        memcpy(&name_bytes, raw + offsetof(struct go_label, name_bytes), sizeof name_bytes);
        memcpy(&value_bytes, raw + offsetof(struct go_label, value_bytes), sizeof value_bytes);
        if (!name_bytes || name_bytes > GO_NAME_BYTES)
            continue;
        struct label label = {
            {raw + offsetof(struct go_label, name), name_bytes},
            {raw + offsetof(struct go_label, value), MIN(value_bytes, GO_VALUE_BYTES)},
        };
        if (value_bytes > GO_VALUE_BYTES)
            label.value.size = bytes_utf8_prefix(label.value);
        if (!take_link(label, out))
            out->items[out->count++] = label;
    }
    /* So that the same ones are kept of too many, however a map orders them. */
    SORT(out->items, out->count, compare_names);
}
