#include "common/base/sort.h"
#include "services/query-frontend/engine/ask.h"

static int compare_sets(const void *a, const void *b)
{
    return labels_compare(*(const struct labels *)a, *(const struct labels *)b);
}

static bool list(struct engine *engine, struct engine_context *context, Backend__Kind kind,
                 const struct selection *selection, struct text_list names,
                 struct label_set_list *out, struct err *err)
{
    SCOPED_ASK struct ask ask;
    SCOPED_ANSWER struct answer answer = {arena_child(context->arena)};
    if (!ask_begin(&ask, engine, context, kind, selection, err) ||
        !ask_group_by(&ask, names, err) || !ask_run(&ask, &answer, err))
        return false;
    const struct cell_table *table = &answer.cells;
    struct labels *sets = ARENA_ARRAY(context->arena, struct labels, table->cells.count);
    if (!sets)
        return arena_error(context->arena, err);
    for (size_t i = 0; i < table->cells.count; i++)
        if (!labels_for_result(context->arena,
                               table->label_sets.sets.items[table->cells.items[i].group], &sets[i]))
            return arena_error(context->arena, err);
    SORT(sets, table->cells.count, compare_sets);
    *out = (struct label_set_list){sets, table->cells.count};
    return true;
}

/* The name or the value of each set's only label. */
static bool take_texts(struct arena *arena, struct label_set_list sets, bool values,
                       struct text_list *out, struct err *err)
{
    struct bytes *texts = ARENA_ARRAY(arena, struct bytes, sets.count);
    if (!texts)
        return arena_error(arena, err);
    *out = (struct text_list){texts, 0};
    for (size_t i = 0; i < sets.count; i++)
        if (sets.items[i].count)
            texts[out->count++] = values ? sets.items[i].items->value : sets.items[i].items->name;
    return true;
}

bool engine_label_sets(struct engine *engine, struct engine_context *context,
                       const struct selection *selection, struct text_list names,
                       struct label_set_list *out, struct err *err)
{
    return list(engine, context, BACKEND__KIND__KIND_LABEL_SETS, selection, names, out, err);
}

bool engine_label_names(struct engine *engine, struct engine_context *context,
                        const struct selection *selection, struct text_list *out, struct err *err)
{
    struct label_set_list sets;
    return list(engine, context, BACKEND__KIND__KIND_LABEL_NAMES, selection, (struct text_list){0},
                &sets, err) &&
           take_texts(context->arena, sets, false, out, err);
}

bool engine_label_values(struct engine *engine, struct engine_context *context,
                         const struct selection *selection, struct bytes name,
                         struct text_list *out, struct err *err)
{
    struct label_set_list sets;
    return engine_label_sets(engine, context, selection, (struct text_list){&name, 1}, &sets,
                             err) &&
           take_texts(context->arena, sets, true, out, err);
}
