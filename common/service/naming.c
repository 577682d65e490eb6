#include "common/service/naming.h"

#include "common/profile/unnamed.h"

/* With detail, a slot is a variant and an item is a frame. Without, they are a node and a name. */
struct naming {
    struct symbol_reader *reader;
    struct arena *scratch;
    const struct stack_table *table;
    struct symbols *symbols;
    bool detail;

    VEC(struct symbol_wish) wishes;
    struct symbol_chain *found;  /* By item: what the reader has for it. */
    struct symbol_chain *placed; /* By item: its frames in `frames`, outermost first. */
    uint32_t *plain;             /* By item: its own frame in `symbols`, plus one. */
    uint32_t *strings;           /* By string: its number in `symbols`, or 0. */
    VEC(uint32_t) frames;
};

static bool note_coarse(struct symbol_reader *reader, const struct dataset *dataset,
                        struct err *err)
{
    uint32_t binary;
    VEC_EACH(coarse, &dataset->coarse)
        if (!symbol_reader_note(reader, coarse->build_id, &binary))
            return arena_error(&reader->arena, err);
    return symbol_reader_ask(reader, err);
}

static bool stands_to_gain(const struct symbol_reader *reader, const struct coarse_binary *coarse)
{
    uint64_t stamp = symbol_reader_stamp(reader, coarse->build_id);
    return stamp && stamp != coarse->tried;
}

bool naming_needs_detail(struct symbol_reader *reader, const struct dataset *dataset, bool *needs,
                         struct err *err)
{
    *needs = false;
    if (!note_coarse(reader, dataset, err))
        return false;
    VEC_EACH(coarse, &dataset->coarse)
        *needs |= stands_to_gain(reader, coarse);
    return true;
}

/* A dataset that the release before wrote has no list. */
static bool list_coarse(struct naming *n, struct dataset *dataset)
{
    const struct stack_table *table = n->table;
    struct intern seen = {.arena = n->scratch};
    for (const struct frame *f = table->frames; f < table->frames + table->frame_count; f++) {
        struct coarse_binary binary = {table->strings[f->build_id]};
        uint32_t id;
        if (frame_is_coarse(f, table->strings) &&
            (!intern_borrow(&seen, binary.build_id, &id) ||
             (id == dataset->coarse.count && !VEC_PUSH(n->scratch, &dataset->coarse, binary))))
            return false;
    }
    return true;
}

static bool wish_for(struct naming *n, uint32_t item, struct bytes build_id, enum address_kind kind,
                     uint64_t address)
{
    struct symbol_wish wish = {.kind = kind, .address = address, .item = item};
    return symbol_reader_note(n->reader, build_id, &wish.binary) &&
           VEC_PUSH(n->scratch, &n->wishes, wish);
}

static bool wish_if_unnamed(struct naming *n, uint32_t item, uint32_t name)
{
    struct unnamed unnamed;
    return !unnamed_decode(n->table->strings[name], &unnamed) || !unnamed.build_id.size ||
           unnamed.address_kind == ADDRESS_NONE ||
           wish_for(n, item, unnamed.build_id, unnamed.address_kind, unnamed.address);
}

static bool make_wishes(struct naming *n, const struct dataset *dataset)
{
    const struct stack_table *table = n->table;
    /* Unnamed frames sort last, and the frames are in order of name. */
    if (!n->detail) {
        for (uint32_t i = table->name_count - 1; i && name_is_unnamed(table->strings[i]); i--)
            if (!wish_if_unnamed(n, i, i))
                return false;
        return true;
    }
    struct intern gaining = {.arena = n->scratch};
    uint32_t id;
    VEC_EACH(coarse, &dataset->coarse)
        if (stands_to_gain(n->reader, coarse) && !intern_borrow(&gaining, coarse->build_id, &id))
            return false;
    for (uint32_t i = table->frame_count; i--;) {
        const struct frame *frame = &table->frames[i];
        struct bytes build_id = table->strings[frame->build_id];
        if (name_is_unnamed(table->strings[frame->name])) {
            if (!wish_if_unnamed(n, i, frame->name))
                return false;
        } else if (!gaining.keys.count) {
            break;
        } else if (frame_is_coarse(frame, table->strings) && intern_find(&gaining, build_id, &id) &&
                   !wish_for(n, i, build_id, frame->address_kind, frame->address)) {
            return false;
        }
    }
    return true;
}

static bool is_unnamed(const struct naming *n, uint32_t item)
{
    return name_is_unnamed(n->table->strings[n->detail ? n->table->frames[item].name : item]);
}

/* A coarse frame keeps its name unless there is more to say. */
static bool is_gain(const struct naming *n, const struct symbol_wish *wish)
{
    struct symbol_chain chain = wish->chain;
    return chain.count > 1 || (chain.count && (is_unnamed(n, wish->item) ||
                                               n->reader->frames.items[chain.first].line));
}

static bool import_string(struct naming *n, uint32_t *string)
{
    uint32_t *known = &n->strings[*string];
    if (*string && !*known && !intern_add(&n->symbols->strings, n->table->strings[*string], known))
        return false;
    *string = *known;
    return true;
}

static bool place_plain(struct naming *n, uint32_t item, uint32_t *id)
{
    if (!n->plain[item]) {
        struct frame frame = n->detail ? n->table->frames[item] : (struct frame){.name = item};
        uint32_t *fields[] = FRAME_STRINGS(&frame);
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            if (!import_string(n, fields[i]))
                return false;
        if (!symbols_frame(n->symbols, frame, id))
            return false;
        n->plain[item] = *id + 1;
    }
    *id = n->plain[item] - 1;
    return true;
}

static bool place_chain(struct naming *n, uint32_t item)
{
    struct symbol_chain chain = n->found[item];
    struct frame old = n->detail ? n->table->frames[item] : (struct frame){0};
    if (!import_string(n, &old.binary) || !import_string(n, &old.build_id) ||
        !import_string(n, &old.kind))
        return false;
    n->placed[item] = (struct symbol_chain){(uint32_t)n->frames.count, chain.count};
    for (uint32_t i = chain.count; i--;) {
        const struct named_frame *named = &n->reader->frames.items[chain.first + i];
        struct frame frame = {old.address, .binary = old.binary, .build_id = old.build_id,
                              .kind = old.kind, .address_kind = old.address_kind};
        uint32_t id;
        if (n->detail) {
            frame.line = named->line;
            frame.start_line = named->start_line;
            frame.inlined = old.inlined || i != chain.count - 1;
            if (!symbols_string(n->symbols, named->system_name, &frame.system_name) ||
                !symbols_string(n->symbols, named->file, &frame.file))
                return false;
        }
        if (!symbols_string(n->symbols, named->function, &frame.name) ||
            !symbols_frame(n->symbols, frame, &id) || !VEC_PUSH(n->scratch, &n->frames, id))
            return false;
    }
    return true;
}

static bool descend(struct naming *n, uint32_t item, bool renames, uint32_t *stack)
{
    uint32_t id;
    if (!renames)
        return place_plain(n, item, &id) && trie_child(&n->symbols->stacks, *stack, id, stack);
    if (!n->placed[item].count && !place_chain(n, item))
        return false;
    struct symbol_chain chain = n->placed[item];
    for (uint32_t i = 0; i < chain.count; i++)
        if (!trie_child(&n->symbols->stacks, *stack, n->frames.items[chain.first + i], stack))
            return false;
    return true;
}

static bool import_stacks(struct naming *n, bool *used, uint32_t *stacks)
{
    const struct stack_table *table = n->table;
    uint32_t slot_count = n->detail ? table->variant_count : table->node_count;
    uint32_t item_count = n->detail ? table->frame_count : table->name_count;
    const uint32_t *parents = n->detail ? table->variant_parent : table->node_parent;
    const uint32_t *items = n->detail ? table->variant_frame : table->node_name;
    bool *has_inlined = ARENA_ARRAY(n->scratch, bool, slot_count);
    n->found = ARENA_ARRAY(n->scratch, struct symbol_chain, item_count);
    n->placed = ARENA_ARRAY(n->scratch, struct symbol_chain, item_count);
    n->plain = ARENA_ARRAY(n->scratch, uint32_t, item_count);
    n->strings =
        ARENA_ARRAY(n->scratch, uint32_t, n->detail ? table->string_count : table->name_count);
    if (!has_inlined || !n->found || !n->placed || !n->plain || !n->strings)
        return false;
    VEC_EACH(wish, &n->wishes)
        if (is_gain(n, wish))
            n->found[wish->item] = wish->chain;
    for (uint32_t slot = slot_count - 1; slot > 0; slot--) {
        has_inlined[parents[slot]] |= n->detail && table->frames[items[slot]].inlined;
        if (used)
            used[parents[slot]] |= used[slot];
    }

    stacks[0] = TRIE_ROOT;
    for (uint32_t slot = 1; slot < slot_count; slot++) {
        uint32_t item = items[slot];
        /* A named frame whose inlined calls are there already would get them twice. */
        bool renames = n->found[item].count && (!has_inlined[slot] || is_unnamed(n, item));
        if (used && !used[slot])
            continue;
        stacks[slot] = stacks[parents[slot]];
        if (!descend(n, item, renames, &stacks[slot]))
            return false;
    }
    return true;
}

bool naming_import(struct symbol_reader *reader, struct arena *arena, const struct dataset *dataset,
                   const struct stack_table *table, bool *used, struct symbols *symbols,
                   uint32_t *stacks, bool *renamed, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct naming n = {reader, &scratch, table, symbols, table->first_variant != NULL};
    *renamed = false;
    struct dataset listed = *dataset;
    if (n.detail && reader->is_thorough && !listed.coarse.count && !list_coarse(&n, &listed))
        return arena_error(arena, err);
    if (n.detail && !note_coarse(reader, &listed, err))
        return false;
    if (!make_wishes(&n, &listed))
        return arena_error(arena, err);
    if (!symbol_reader_ask(reader, err) ||
        !symbol_reader_look_up(reader, n.wishes.items, n.wishes.count, err))
        return false;
    VEC_EACH(wish, &n.wishes)
        *renamed |= is_gain(&n, wish);
    return !*renamed || import_stacks(&n, used, stacks) || arena_error(arena, err);
}
