#include "common/profile/stack_set.h"

#include "common/profile/paths.h"
#include "common/profile/stack_table.h"
#include "common/profile/tree_builder.h"
#include "common/profile/unnamed.h"

/* Marks the stacks of the samples, and their callers. */
static bool *mark_used(const struct stack_set *set, struct arena *arena)
{
    const struct trie *stacks = &set->symbols.stacks;
    bool *used = ARENA_ARRAY(arena, bool, stacks->nodes.count);
    if (!used)
        return NULL;
    VEC_EACH(sample, &set->samples)
        used[sample->stack] = true;
    for (size_t i = stacks->nodes.count - 1; i > 0; i--)
        used[stacks->nodes.items[i].parent] |= used[i];
    return used;
}

static bool add_to_tree(const struct stack_set *set, struct tree_builder *builder,
                        struct arena *scratch)
{
    const struct symbols *symbols = &set->symbols;
    bool *used = mark_used(set, scratch);
    uint32_t *nodes = ARENA_ARRAY(scratch, uint32_t, symbols->stacks.nodes.count);
    uint32_t *names = ARENA_ARRAY(scratch, uint32_t, symbols->strings.keys.count);
    if (!used || !nodes || !names)
        return false;
    for (size_t i = 1; i < symbols->stacks.nodes.count; i++) {
        if (!used[i])
            continue;
        const struct trie_node *stack = &symbols->stacks.nodes.items[i];
        uint32_t name = symbols->frames.items[stack->key].name;
        struct bytes shown;
        if (!names[name] && (!name_display(scratch, symbols_text(symbols, name), &shown) ||
                             !intern_borrow(&builder->names, shown, &names[name])))
            return false;
        if (!trie_child(&builder->paths, nodes[stack->parent], names[name], &nodes[i]))
            return false;
    }
    VEC_EACH(sample, &set->samples)
        if (!tree_builder_add(builder, nodes[sample->stack], sample->value))
            return false;
    return true;
}

bool stack_set_tree(struct arena *arena, const struct stack_set *set, struct tree *out,
                    struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct tree_builder builder;
    if (!tree_builder_init(&builder, &scratch) || !add_to_tree(set, &builder, &scratch))
        return arena_error(&scratch, err);
    return tree_builder_finish(&builder, 0, arena, out, err);
}

/* For each stack, the longest beginning of it that truncation keeps. */
static uint32_t *kept_prefixes(const struct stack_set *set, size_t max_nodes, struct arena *scratch)
{
    const struct trie_node *stacks = set->symbols.stacks.nodes.items;
    size_t count = set->symbols.stacks.nodes.count;
    uint64_t *totals = ARENA_ARRAY(scratch, uint64_t, count);
    uint64_t *weights = ARENA_ARRAY(scratch, uint64_t, count);
    uint32_t *prefixes = ARENA_ARRAY(scratch, uint32_t, count);
    if (!totals || !weights || !prefixes)
        return NULL;
    /* These totals only rank the nodes, so they may wrap. */
    VEC_EACH(sample, &set->samples)
        totals[sample->stack] += (uint64_t)sample->value;
    for (size_t i = count - 1; i > 0; i--) {
        totals[stacks[i].parent] += totals[i];
        weights[i] = totals[i] = magnitude((int64_t)totals[i]);
    }
    uint64_t threshold = nth_largest(weights + 1, count - 1, max_nodes - 1);
    for (uint32_t i = 1; i < count; i++) {
        uint32_t parent = stacks[i].parent;
        prefixes[i] = prefixes[parent] == parent && totals[i] >= threshold ? i : prefixes[parent];
    }
    return prefixes;
}

bool stack_set_truncate(struct stack_set *set, size_t max_nodes, struct err *err)
{
    struct symbols *symbols = &set->symbols;
    size_t count = symbols->stacks.nodes.count;
    if (!max_nodes || count - 1 <= max_nodes)
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(symbols->arena);
    uint32_t *prefixes = kept_prefixes(set, max_nodes, &scratch);
    /* By stack, those that end in "other" included: its sample's new number, plus one. */
    uint32_t *places = ARENA_ARRAY(&scratch, uint32_t, count + set->samples.count);
    struct frame other = {0};
    uint32_t frame;
    if (!prefixes || !places || !symbols_string(symbols, BYTES("other"), &other.name) ||
        !symbols_frame(symbols, other, &frame))
        return arena_error(symbols->arena, err);

    uint32_t kept = 0;
    for (size_t i = 0; i < set->samples.count; i++) {
        struct stack_value sample = set->samples.items[i];
        if (prefixes[sample.stack] != sample.stack &&
            !trie_child(&symbols->stacks, prefixes[sample.stack], frame, &sample.stack))
            return arena_error(symbols->arena, err);
        if (!places[sample.stack]) {
            set->samples.items[kept] = (struct stack_value){sample.stack, 0};
            places[sample.stack] = ++kept;
        }
        int64_t *sum = &set->samples.items[places[sample.stack] - 1].value;
        if (__builtin_add_overflow(*sum, sample.value, sum))
            return tally_overflow(err);
    }
    set->samples.count = kept;
    return true;
}

bool stack_builder_init(struct stack_builder *builder, struct arena *arena)
{
    builder->selves = (struct tally){.arena = arena};
    return symbols_init(&builder->symbols, arena);
}

/* A pass through a stack table orders the stacks as a tree's nodes are, so that a mean is rounded
 * alike in both. Gives each variant's stack in `out`, and its stack in the builder or 0. */
static bool copy_in_order(const struct stack_builder *builder, struct arena *scratch,
                          struct stack_set *out, struct stack_table *table, uint32_t **stacks,
                          uint32_t **sources)
{
    size_t count = builder->symbols.stacks.nodes.count;
    bool *used = ARENA_ARRAY(scratch, bool, count);
    if (!used)
        return false;
    size_t sample_count = 0;
    for (size_t i = 0; i < count; i++)
        sample_count += used[i] = paths_sum(&builder->selves, i) != 0;
    struct stack_place *places;
    if (!stack_table_build(scratch, &builder->symbols, used, table, &places) ||
        !(*stacks = ARENA_ARRAY(scratch, uint32_t, table->variant_count)) ||
        !(*sources = ARENA_ARRAY(scratch, uint32_t, table->variant_count)) ||
        !stack_table_import(scratch, table, NULL, &out->symbols, *stacks))
        return false;
    for (uint32_t i = 1; i < count; i++)
        if (paths_sum(&builder->selves, i))
            (*sources)[table->first_variant[places[i].node] + places[i].variant] = i;
    return VEC_RESERVE(out->symbols.arena, &out->samples, sample_count);
}

bool stack_builder_finish(const struct stack_builder *builder, int64_t divisor, struct arena *arena,
                          struct stack_set *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct stack_table table;
    uint32_t *stacks, *sources;
    *out = (struct stack_set){0};
    if (!symbols_init(&out->symbols, arena) ||
        !copy_in_order(builder, &scratch, out, &table, &stacks, &sources))
        return arena_error(arena, err);

    struct narrowing narrowing = {.divisor = divisor};
    __int128 total = 0;
    for (uint32_t variant = 0; variant < table.variant_count; variant++) {
        if (variant && !sources[variant])
            continue;
        struct stack_value sample = {stacks[variant]};
        if (!tally_narrow(&narrowing, paths_sum(&builder->selves, sources[variant]), &sample.value,
                          err))
            return false;
        total += sample.value;
        if (sample.value)
            out->samples.items[out->samples.count++] = sample;
    }
    return total == (int64_t)total || tally_overflow(err);
}

void stack_builder_encode(const struct stack_builder *builder, struct buffer *out)
{
    const struct symbols *symbols = &builder->symbols;
    strings_encode(&symbols->strings, out);
    buffer_varint(out, symbols->frames.count);
    VEC_EACH(f, &symbols->frames) {
        const uint64_t fields[] = {f->name,       f->system_name,  f->file,    f->binary,
                                   f->build_id,   f->kind,         f->line,    f->column,
                                   f->start_line, f->address_kind, f->inlined, f->address};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            buffer_varint(out, fields[i]);
    }
    paths_encode(&symbols->stacks, &builder->selves, out);
}

static bool read_frame(struct reader *r, const uint32_t *strings, uint32_t string_count,
                       struct frame *f)
{
    uint32_t *texts[] = {&f->name, &f->system_name, &f->file, &f->binary, &f->build_id, &f->kind};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (!reader_index(r, string_count, texts[i]))
            return false;
        *texts[i] = strings[*texts[i]];
    }
    const uint64_t any = UINT64_C(1) << 32;
    uint32_t address_kind, inlined;
    if (!reader_index(r, any, &f->line) || !reader_index(r, any, &f->column) ||
        !reader_index(r, any, &f->start_line) || !reader_index(r, UINT16_MAX, &address_kind) ||
        !reader_index(r, 2, &inlined))
        return false;
    f->address_kind = (uint16_t)address_kind;
    f->inlined = (uint16_t)inlined;
    return reader_varint(r, &f->address);
}

bool stack_builder_merge(struct stack_builder *builder, struct bytes encoded, struct err *err)
{
    struct symbols *symbols = &builder->symbols;
    SCOPED_ARENA struct arena scratch = arena_child(symbols->arena);
    struct reader r = reader_of(encoded);
    uint32_t *strings, string_count, frame_count;
    if (!strings_merge(&symbols->strings, &r, &scratch, &strings, &string_count, err))
        return false;
    if (!reader_count(&r, &frame_count))
        return answer_malformed(err);
    uint32_t *frames = ARENA_ARRAY(&scratch, uint32_t, frame_count);
    if (!frames)
        return arena_error(&scratch, err);
    for (uint32_t i = 0; i < frame_count; i++) {
        struct frame frame = {0};
        if (!read_frame(&r, strings, string_count, &frame))
            return answer_malformed(err);
        if (!symbols_frame(symbols, frame, &frames[i]))
            return arena_error(symbols->arena, err);
    }
    return paths_merge(&symbols->stacks, &builder->selves, &r, frames, frame_count, err);
}
