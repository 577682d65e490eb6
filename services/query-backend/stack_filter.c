#include "services/query-backend/stack_filter.h"

#include "common/profile/regex.h"
#include "common/profile/unnamed.h"

/* A name has the marks that it brings to a frame. These are handed down from caller to callee. */
enum {
    FOCUSED = 32,
    REJECTED = 64,
    INHERITED = FOCUSED | REJECTED | NODE_IN_FUNCTION,
};

bool stack_filter_is_needed(const struct query *q)
{
    return q->focus || q->ignore || q->hide || q->search || q->wire->n_call_site ||
           q->wire->function.len;
}

static bool match_name(struct stack_filter *filter, struct bytes name, uint8_t *marks,
                       struct err *err)
{
    const struct query *q = filter->query;
    const struct {
        const struct regex *regex;
        uint8_t mark;
    } tests[] = {{q->focus, FOCUSED},
                 {q->ignore, REJECTED},
                 {q->hide, NODE_HIDDEN},
                 {q->search, NODE_SOUGHT}};
    *marks = 0;
    if (!q->focus && !q->ignore && !q->hide && !q->search)
        return true;
    uint32_t id;
    if (!intern_add(&filter->names, name, &id))
        return arena_error(filter->names.arena, err);
    if (id < filter->name_marks.count) {
        *marks = filter->name_marks.items[id];
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(tests); i++) {
        bool matched = false;
        if (tests[i].regex && !regex_test(tests[i].regex, name, &matched, err))
            return false;
        *marks |= matched ? tests[i].mark : 0;
    }
    return reads_wanted(q->reads, err) &&
           (VEC_PUSH(filter->names.arena, &filter->name_marks, *marks) ||
            arena_error(filter->names.arena, err));
}

static bool mark_names(struct stack_filter *filter, const struct stack_table *table,
                       struct arena *scratch, struct bytes *shown, uint8_t *marks, struct err *err)
{
    struct bytes function = wire_bytes(filter->query->wire->function);
    for (uint32_t i = 1; i < table->name_count; i++) {
        if (!name_display(scratch, table->strings[i], &shown[i]))
            return arena_error(scratch, err);
        if (!match_name(filter, shown[i], &marks[i], err))
            return false;
        if (!(marks[i] & NODE_HIDDEN) && function.size && bytes_equal(shown[i], function))
            marks[i] |= NODE_IN_FUNCTION | NODE_AT_FUNCTION;
    }
    return true;
}

/* Takes NODE_KEPT from the stacks that do not begin with the call site. */
static bool apply_call_site(const Backend__Query *wire, const struct stack_table *table,
                            const struct bytes *shown, struct arena *scratch, uint8_t *marks)
{
    const uint32_t strayed = UINT32_MAX;
    uint32_t *matched = ARENA_ARRAY(scratch, uint32_t, table->node_count);
    if (!matched)
        return false;
    marks[0] &= ~NODE_KEPT;
    for (uint32_t i = 1; i < table->node_count; i++) {
        uint32_t depth = matched[table->node_parent[i]];
        if (depth < wire->n_call_site)
            depth = bytes_equal(shown[table->node_name[i]], wire_bytes(wire->call_site[depth]))
                        ? depth + 1
                        : strayed;
        matched[i] = depth;
        if (depth != wire->n_call_site)
            marks[i] &= ~NODE_KEPT;
    }
    return true;
}

bool stack_filter_mark(struct stack_filter *filter, const struct stack_table *table,
                       struct arena *scratch, uint8_t **out, struct err *err)
{
    const struct query *q = filter->query;
    uint8_t *marks = *out = arena_alloc(scratch, table->node_count);
    SCOPED_ARENA struct arena own = arena_child(scratch);
    struct bytes *shown = ARENA_ARRAY(&own, struct bytes, table->name_count);
    uint8_t *name_marks = ARENA_ARRAY(&own, uint8_t, table->name_count);
    if (!marks || !shown || !name_marks)
        return arena_error(scratch, err);
    if (!mark_names(filter, table, &own, shown, name_marks, err))
        return false;

    marks[0] = q->focus ? 0 : FOCUSED | NODE_KEPT;
    for (uint32_t i = 1; i < table->node_count; i++) {
        unsigned mark = name_marks[table->node_name[i]];
        mark |= marks[table->node_parent[i]] &
                (INHERITED | (mark & NODE_HIDDEN ? NODE_AT_FUNCTION : 0));
        marks[i] = (uint8_t)(mark | ((mark & (FOCUSED | REJECTED)) == FOCUSED ? NODE_KEPT : 0));
    }
    return !q->wire->n_call_site || apply_call_site(q->wire, table, shown, &own, marks) ||
           arena_error(scratch, err);
}
