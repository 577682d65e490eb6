#include "common/formats/jfr_labels.h"

#include "common/base/hash.h"
#include "common/formats/wire.h"
#include "common/profile/link.h"

/* The snapshot's fields, which serve as the spaces of `numbers` too. */
enum {
    CONTEXTS = 1,
    STRINGS = 2,
};

static bool damaged(struct reading *r)
{
    return err_set(r->err, ERR_INVALID, "the `labels` part is cut short or damaged");
}

/* An entry of a protobuf map whose keys are numbers. */
static bool read_entry(const struct wire_field *entry, enum wire_type value_type, uint64_t *key,
                       struct wire_field *value)
{
    *key = 0;
    *value = (struct wire_field){.type = value_type};
    struct wire wire = wire_of(entry->bytes);
    for (struct wire_field field; wire_next(&wire, &field);) {
        if (field.tag == WIRE_TAG(1, WIRE_VARINT))
            *key = field.value;
        else if (field.number == 2)
            *value = field;
    }
    return entry->type == WIRE_BYTES && !wire.failed && value->type == value_type;
}

bool jfr_labels_open(struct jfr_labels *l, struct reading *r)
{
    *l = (struct jfr_labels){r, .tag_keys.arena = r->scratch};
    struct bytes snapshot;
    if (!limits_inflate(r->limits, r->scratch, r->options->jfr_labels, &snapshot, r->err))
        return err_wrap(r->err, "the `labels` part");
    l->hash = hash_bytes(snapshot, 0);
    r->report->inflated_bytes += snapshot.size;
    struct wire wire = wire_of(snapshot);
    for (struct wire_field field, value; wire_next(&wire, &field);) {
        uint64_t key;
        if (field.number > STRINGS)
            continue;
        if (!read_entry(&field, WIRE_BYTES, &key, &value))
            return damaged(r);
        if (!jfr_map_add(r->scratch, &l->numbers, field.number, key, (uint32_t)l->entries.count) ||
            !VEC_PUSH(r->scratch, &l->entries, value.bytes))
            return reading_no_memory(r);
    }
    return !wire.failed || damaged(r);
}

static struct bytes entry_of(const struct jfr_labels *l, uint32_t space, uint64_t key)
{
    const uint32_t *at = jfr_map_find(&l->numbers, space, key);
    return at ? l->entries.items[*at] : (struct bytes){0};
}

static bool add_label(struct jfr_labels *l, struct label label, struct sample_extra *extra)
{
    struct reading *r = l->r;
    /* An ID of another length is dropped too: as a label it would make a set for every request. */
    if (!label.name.size || !label.value.size ||
        link_take(&label, extra->trace_id, extra->span_id) != LINK_OTHER_LABEL)
        return true;
    return reading_spend(r, (label.name.size + label.value.size) / 8) &&
           limits_check_sample_labels(r->limits, l->labels.count + 1, r->err) &&
           (VEC_PUSH(r->scratch, &l->labels, label) || reading_no_memory(r));
}

static bool add_context(struct jfr_labels *l, struct bytes context, struct sample_extra *extra)
{
    if (!reading_spend(l->r, context.size))
        return false;
    struct wire wire = wire_of(context);
    for (struct wire_field field, value; wire_next(&wire, &field);) {
        uint64_t name;
        if (field.number != 1)
            continue;
        if (!read_entry(&field, WIRE_VARINT, &name, &value))
            return damaged(l->r);
        struct label label = {entry_of(l, STRINGS, name), entry_of(l, STRINGS, value.value)};
        if (!add_label(l, label, extra))
            return false;
    }
    return !wire.failed || damaged(l->r);
}

static bool add_tag(struct jfr_labels *l, const uint64_t *slots)
{
    struct batch *batch = l->r->batch;
    struct sample_extra extra = {0};
    l->labels.count = 0;
    if (slots[SLOT_CONTEXT] && !add_context(l, entry_of(l, CONTEXTS, slots[SLOT_CONTEXT]), &extra))
        return false;
    struct label span_name = {BYTES("span_name"), entry_of(l, STRINGS, slots[SLOT_SPAN_NAME])};
    if (slots[SLOT_SPAN_NAME] && !add_label(l, span_name, &extra))
        return false;
    const uint64_t span = htobe64(slots[SLOT_SPAN]);
    const uint64_t trace[] = {htobe64(slots[SLOT_TRACE_HIGH]), htobe64(slots[SLOT_TRACE_LOW])};
    if (span)
        memcpy(extra.span_id, &span, sizeof span);
    if (trace[0] || trace[1])
        memcpy(extra.trace_id, trace, sizeof trace);

    struct sample tag = {0};
    struct labels labels = labels_normalize(l->labels.items, l->labels.count);
    return (label_sets_add(&batch->label_sets, labels, &tag.label_set) &&
            batch_add_extra(batch, &extra, &tag.extra) && VEC_PUSH(l->r->scratch, &l->tags, tag)) ||
           reading_no_memory(l->r);
}

bool jfr_labels_find(struct jfr_labels *l, const struct jfr_record *event, uint32_t *tag)
{
    const uint64_t *slots = event->slots;
    const uint64_t key[] = {slots[SLOT_CONTEXT], slots[SLOT_SPAN], slots[SLOT_SPAN_NAME],
                            slots[SLOT_TRACE_HIGH], slots[SLOT_TRACE_LOW]};
    if (!intern_add(&l->tag_keys, INTERN_KEY(key), tag))
        return reading_no_memory(l->r);
    return *tag < l->tags.count || add_tag(l, slots);
}
