#include "services/query-frontend/v1/file_scan.h"

#include "common/profile/regex.h"
#include "common/profile/selector.h"
#include "common/profile/unnamed.h"

enum {
    FOCUSED = 1,
    IGNORED = 2,
    HIDDEN = 4
};

/* A sample label set, joined with the labels of the column being scanned. */
struct joined {
    size_t column_serial; /* Stale unless it is the scan's. */
    struct labels labels;
    bool accepted;
};

struct file_scan {
    struct arena *arena;
    const struct batch *batch;
    const struct selection *selection;
    sample_visitor visit;
    void *context;

    struct selector selector;
    uint8_t *frame_flags;
    struct joined *joined;
    size_t column_serial;
    VEC(uint32_t) frames;
};

bool file_type_is(const struct profile_type *type, struct bytes id)
{
    const struct bytes parts[] = {type->name, type->sample_type, type->sample_unit,
                                  type->period_type, type->period_unit};
    bool any = !id.size;
    for (size_t i = 0; i < COUNT_OF(parts) && !any; i++) {
        struct bytes part = bytes_split(&id, ':');
        if (part.size != parts[i].size)
            return false;
        for (size_t k = 0; k < part.size; k++)
            if (part.data[k] != (parts[i].data[k] == ':' ? '_' : parts[i].data[k]))
                return false;
    }
    return true;
}

static bool flag_frames(struct file_scan *scan, const char *what, struct bytes expression,
                        uint8_t flag, struct err *err)
{
    const struct symbols *symbols = &scan->batch->symbols;
    const struct regex *regex;
    if (!expression.size)
        return true;
    if (!regex_compile(scan->arena, expression, REGEX_SEARCH, &regex, err))
        return err_wrap(err, "%s", what);
    for (size_t i = 0; i < symbols->frames.count; i++) {
        struct bytes name;
        bool matched;
        if (!name_display(scan->arena, symbols_text(symbols, symbols->frames.items[i].name), &name))
            return arena_error(scan->arena, err);
        if (!regex_test(regex, name, &matched, err))
            return err_wrap(err, "%s", what);
        scan->frame_flags[i] |= matched ? flag : 0;
    }
    return true;
}

static bool is_listed(const uint8_t *id, const void *ids, size_t count, size_t id_bytes)
{
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = memcmp(id, (const uint8_t *)ids + middle * id_bytes, id_bytes);
        if (!order)
            return true;
        if (order > 0)
            low = middle + 1;
        else
            high = middle;
    }
    return !count;
}

static bool is_linked(const struct file_scan *scan, const struct sample *sample)
{
    const struct selection *wanted = scan->selection;
    if (!sample->extra)
        return !wanted->span_id_count && !wanted->trace_id_count;
    const struct sample_extra *extra = &scan->batch->extras.items[sample->extra];
    return is_listed(extra->span_id, wanted->span_ids, wanted->span_id_count,
                     sizeof(extra->span_id)) &&
           is_listed(extra->trace_id, wanted->trace_ids, wanted->trace_id_count,
                     sizeof(extra->trace_id));
}

static bool visit_stack(struct file_scan *scan, uint32_t stack, struct labels labels, int64_t value)
{
    const struct trie_node *nodes = scan->batch->symbols.stacks.nodes.items;
    unsigned flags = scan->selection->focus.size ? 0 : FOCUSED;
    scan->frames.count = 0;
    for (; stack; stack = nodes[stack].parent) {
        uint32_t frame = nodes[stack].key;
        flags |= scan->frame_flags[frame];
        if (!(scan->frame_flags[frame] & HIDDEN) && !VEC_PUSH(scan->arena, &scan->frames, frame))
            return false;
    }
    struct scanned_sample sample = {labels, scan->frames.items, scan->frames.count, value};
    return (flags & (FOCUSED | IGNORED)) != FOCUSED || scan->visit(scan->context, &sample);
}

static bool scan_column(struct file_scan *scan, const struct profile *profile, size_t column,
                        struct err *err)
{
    struct bytes id;
    struct labels series;
    if (!profile_type_id(scan->arena, &profile->types[column], &id) ||
        !profile_type_labels(scan->arena, id, profile->labels, &series))
        return arena_error(scan->arena, err);
    scan->column_serial++;
    for (size_t i = 0; i < profile->samples.count; i++) {
        const struct sample *sample = &profile->samples.items[i];
        int64_t value = profile_values(profile, i)[column];
        if (!value || !is_linked(scan, sample))
            continue;
        struct joined *joined = &scan->joined[sample->label_set];
        if (joined->column_serial != scan->column_serial) {
            joined->column_serial = scan->column_serial;
            if (!labels_union(scan->arena, series,
                              scan->batch->label_sets.sets.items[sample->label_set],
                              &joined->labels))
                return arena_error(scan->arena, err);
            if (!selector_test(scan->selector, joined->labels, &joined->accepted, err))
                return false;
        }
        if (joined->accepted && !visit_stack(scan, sample->stack, joined->labels, value))
            return arena_error(scan->arena, err);
    }
    return true;
}

bool file_scan(struct arena *arena, const struct batch *batch, const struct selection *selection,
               sample_visitor visit, void *context, struct err *err)
{
    struct file_scan scan = {
        arena,
        batch,
        selection,
        visit,
        context,
        .frame_flags = ARENA_ARRAY(arena, uint8_t, batch->symbols.frames.count),
        .joined = ARENA_ARRAY(arena, struct joined, batch->label_sets.sets.count),
    };
    if (!scan.frame_flags || !scan.joined)
        return arena_error(arena, err);
    for (size_t i = 0; i < selection->selectors.count; i++) {
        struct selector one;
        if (!selector_parse(arena, selection->selectors.items[i], &one, err) ||
            !selector_and(arena, scan.selector, one, &scan.selector, err))
            return false;
    }
    if (!flag_frames(&scan, "focus", selection->focus, FOCUSED, err) ||
        !flag_frames(&scan, "ignore", selection->ignore, IGNORED, err) ||
        !flag_frames(&scan, "hide", selection->hide, HIDDEN, err))
        return false;
    VEC_EACH(profile, &batch->profiles)
        for (size_t column = 0; column < (*profile)->type_count; column++)
            if (file_type_is(&(*profile)->types[column], selection->type_id) &&
                !scan_column(&scan, *profile, column, err))
                return false;
    return true;
}
