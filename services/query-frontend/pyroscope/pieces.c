#include "services/query-frontend/pyroscope/pieces.h"

#include "common/base/clock.h"

enum {
    PAIR_NAME = 1,
    PAIR_VALUE
};
enum {
    EXEMPLAR_TIME = 1,
    EXEMPLAR_PROFILE,
    EXEMPLAR_SPAN,
    EXEMPLAR_VALUE,
    EXEMPLAR_LABELS,
    EXEMPLAR_TRACE,
};

void put_label(struct buffer *out, uint32_t number, const struct label *label)
{
    size_t mark = wire_begin(out, number);
    wire_put_bytes(out, PAIR_NAME, label->name);
    wire_put_bytes(out, PAIR_VALUE, label->value);
    wire_end(out, mark);
}

void put_group(struct buffer *out, uint32_t number, struct labels labels, struct text_list group_by)
{
    for (size_t i = 0; i < group_by.count; i++) {
        struct label label = {group_by.items[i], labels_get(labels, group_by.items[i])};
        size_t first = 0;
        while (!bytes_equal(group_by.items[first], label.name))
            first++;
        if (label.value.size && first == i)
            put_label(out, number, &label);
    }
}

/* Leaves out an ID of zeros. */
static void put_hex_id(struct buffer *out, uint32_t number, struct bytes id)
{
    char text[2 * sizeof(struct trace_id) + 1];
    bytes_to_hex(id, text);
    if (text[strspn(text, "0")])
        wire_put_bytes(out, number, bytes_of(text));
}

void put_exemplar(struct buffer *out, uint32_t number, const struct event *event,
                  const struct labels *label_sets, struct bytes type_id)
{
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    struct labels labels = {0};
    out->failed |= !profile_type_labels(&scratch, type_id, label_sets[event->labels], &labels);
    char id[PROFILE_ID_TEXT_BYTES];
    size_t mark = wire_begin(out, number);
    wire_put_varint(out, EXEMPLAR_TIME, event->profile.time_ns / NS_PER_MS);
    wire_put_bytes(out, EXEMPLAR_PROFILE, bytes_of(profile_id_format(event->profile, id)));
    put_hex_id(out, EXEMPLAR_SPAN, INTERN_KEY(event->span));
    wire_put_varint(out, EXEMPLAR_VALUE, event->value);
    for (size_t i = 0; i < labels.count; i++)
        if (!labels_get(label_sets[event->group], labels.items[i].name).size)
            put_label(out, EXEMPLAR_LABELS, &labels.items[i]);
    put_hex_id(out, EXEMPLAR_TRACE, INTERN_KEY(event->trace));
    wire_end(out, mark);
}
