/* The handler of ListLines. */
#include <stdlib.h>

#include "common/profile/regex.h"
#include "common/profile/unnamed.h"
#include "services/query-frontend/v1/explain.h"
#include "services/query-frontend/v1/graph.h"
#include "services/query-frontend/v1/summary.h"

struct line_table {
    VEC(Api__Line *) lines;
    uint32_t *line_of_frame; /* An index plus one, or 0 for another function's frame. */
};

static bool find_lines(struct arena *arena, const struct symbols *symbols, struct bytes function,
                       struct line_table *table)
{
    struct intern ids = {.arena = arena};
    if (!VEC_RESERVE(arena, &table->lines, 1))
        return false;
    table->line_of_frame = ARENA_ARRAY(arena, uint32_t, symbols->frames.count);
    for (size_t i = 0; table->line_of_frame && i < symbols->frames.count; i++) {
        const struct frame *frame = &symbols->frames.items[i];
        struct bytes name;
        if (!name_display(arena, symbols_text(symbols, frame->name), &name))
            return false;
        if (!bytes_equal(name, function))
            continue;
        uint32_t id, key[] = {frame->file, frame->line};
        if (!intern_add(&ids, INTERN_KEY(key), &id))
            return false;
        table->line_of_frame[i] = id + 1;
        if (id < table->lines.count)
            continue;
        Api__Line *line = api_message(arena, &api__line__descriptor);
        if (!line || !VEC_PUSH(arena, &table->lines, line))
            return false;
        line->file = api_text(symbols_text(symbols, frame->file));
        line->line = frame->line;
    }
    return table->line_of_frame;
}

/* `counted` is by line: the latest sample that it has been given. */
static void add_sample(const struct stack_set *set, const struct stack_value *sample,
                       const struct line_table *table, const struct stack_value **counted,
                       Api__Function *function)
{
    const struct trie_node *nodes = set->symbols.stacks.nodes.items;
    bool found = false;
    for (uint32_t node = sample->stack; node; node = nodes[node].parent) {
        uint32_t place = table->line_of_frame[nodes[node].key];
        if (!place || counted[place - 1] == sample)
            continue;
        counted[place - 1] = sample;
        int64_t self = node == sample->stack ? sample->value : 0;
        table->lines.items[place - 1]->self += self;
        table->lines.items[place - 1]->total += sample->value;
        function->self += self;
        found = true;
    }
    function->total += found ? sample->value : 0;
}

static int compare_lines(const void *a, const void *b)
{
    const Api__Line *left = *(Api__Line *const *)a, *right = *(Api__Line *const *)b;
    int order = strcmp(left->file, right->file);
    return order ? order : COMPARE(left->line, right->line);
}

/* Whole stacks are costly to merge, so where that changes nothing, only the function's are read. */
static bool read_stacks(struct source source, struct bytes function, struct stack_set *set,
                        struct err *err)
{
    if (!source.selection.focus.size && source.aggregation == AGGREGATE_SUM) {
        struct buffer focus = {.arena = source.call->arena};
        buffer_byte(&focus, '^');
        regex_put_literal(&focus, function);
        buffer_byte(&focus, '$');
        if (!buffer_finish(&focus, &source.selection.focus, err))
            return false;
    }
    int64_t total;
    return source_stacks(&source, set, err) && stacks_total(set, &total, err);
}

bool api_list_lines(struct api_call *call, const Api__ListLinesRequest *in,
                    Api__ListLinesResponse *out, struct err *err)
{
    struct arena *arena = call->arena;
    struct bytes name = bytes_of(in->function);
    if (!name.size)
        return err_set(err, ERR_INVALID, "name the function whose lines are wanted");
    struct source source;
    struct stack_set set;
    if (!source_open(call, in->selection, &source, err) ||
        !summary_of_total(&source, &out->summary, err) || !read_stacks(source, name, &set, err))
        return false;

    struct line_table table = {0};
    out->function = api_message(arena, &api__function__descriptor);
    if (!out->function || !find_lines(arena, &set.symbols, name, &table))
        return arena_error(arena, err);
    const struct stack_value **counted =
        ARENA_ARRAY(arena, const struct stack_value *, table.lines.count);
    if (!counted)
        return arena_error(arena, err);
    out->function->name = in->function;
    VEC_EACH(sample, &set.samples)
        add_sample(&set, sample, &table, counted, out->function);

    out->lines = table.lines.items;
    for (size_t i = 0; i < table.lines.count; i++)
        if (counted[i])
            out->lines[out->n_lines++] = table.lines.items[i];
    qsort(out->lines, out->n_lines, sizeof(Api__Line *), compare_lines);
    return out->n_lines || out->summary->no_match ||
           explain_function(&source, NULL, "function", in->function, &out->summary->no_match, err);
}
