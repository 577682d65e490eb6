#include "services/query-frontend/insight/atlas.h"

#include "common/base/hash.h"
#include "common/profile/package.h"
#include "common/profile/unnamed.h"

/* What the expression does not match is somebody else's. */
static bool apply_own_code(const struct regex *own_code, struct clues clues, struct origin *origin,
                           struct err *err)
{
    bool matched;
    if (!regex_test(own_code, clues.name, &matched, err) ||
        (!matched && clues.file.size && !regex_test(own_code, clues.file, &matched, err)))
        return err_wrap(err, "own code");
    struct bytes package = name_package(clues.name);
    if (matched)
        *origin = (struct origin){CATEGORY_OWN, .reach = origin->reach};
    else if (origin->is_guess)
        *origin = (struct origin){CATEGORY_NONE};
    else if (origin->category == CATEGORY_OWN)
        *origin = (struct origin){CATEGORY_LIBRARY, package.size ? package : BYTES("(other)"),
                                  .reach = origin->reach};
    return true;
}

static bool judge(struct atlas *atlas, struct clues clues, struct origin *out, struct err *err)
{
    *out = origin_of(clues, atlas->service);
    if (atlas->own_code && !apply_own_code(atlas->own_code, clues, out, err))
        return false;
    uint32_t id;
    if (!intern_add(&atlas->libraries, out->library, &id))
        return arena_error(atlas->arena, err);
    out->library = intern_key(&atlas->libraries, id);
    return true;
}

static const struct origin *recall(const struct atlas *atlas, uint64_t key)
{
    uint32_t id;
    return intern_find(&atlas->keys, INTERN_KEY(key), &id) ? &atlas->origins.items[id] : NULL;
}

static bool remember(struct atlas *atlas, uint64_t key, struct origin origin, struct err *err)
{
    uint32_t id;
    return (intern_add(&atlas->keys, INTERN_KEY(key), &id) &&
            (id < atlas->origins.count || VEC_PUSH(atlas->arena, &atlas->origins, origin))) ||
           arena_error(atlas->arena, err);
}

struct judged {
    uint64_t name;
    struct origin origin;
};

static bool judge_frame(struct atlas *atlas, struct arena *scratch, const struct symbols *symbols,
                        const struct frame *frame, struct judged *out, struct err *err)
{
    struct clues clues = {.file = symbols_text(symbols, frame->file),
                          symbols_text(symbols, frame->binary),
                          symbols_text(symbols, frame->kind)};
    if (!name_display(scratch, symbols_text(symbols, frame->name), &clues.name))
        return arena_error(scratch, err);
    out->name = hash_bytes(clues.name, 0);
    return judge(atlas, clues, &out->origin, err) && remember(atlas, out->name, out->origin, err);
}

bool atlas_learn(struct atlas *atlas, const struct stack_set *set, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(atlas->arena);
    const struct symbols *symbols = &set->symbols;
    uint32_t *ids = ARENA_ARRAY(&scratch, uint32_t, symbols->frames.count);
    struct judged *judged = ARENA_ARRAY(&scratch, struct judged, symbols->frames.count);
    uint64_t *paths = ARENA_ARRAY(&scratch, uint64_t, symbols->stacks.nodes.count);
    if (!ids || !judged || !paths)
        return arena_error(&scratch, err);
    /* Frames that differ only in line or address are judged once. */
    struct intern functions = {.arena = &scratch};
    for (size_t i = 0; i < symbols->frames.count; i++) {
        const struct frame *frame = &symbols->frames.items[i];
        const uint32_t key[] = {frame->name, frame->file, frame->binary, frame->kind};
        size_t known = functions.keys.count;
        if (!intern_add(&functions, INTERN_KEY(key), &ids[i]))
            return arena_error(&scratch, err);
        if (ids[i] == known && !judge_frame(atlas, &scratch, symbols, frame, &judged[known], err))
            return false;
    }
    for (size_t i = 1; i < symbols->stacks.nodes.count; i++) {
        const struct trie_node *node = &symbols->stacks.nodes.items[i];
        const struct judged *frame = &judged[ids[node->key]];
        const struct origin *usual = recall(atlas, frame->name);
        paths[i] = hash_u64(frame->name, paths[node->parent]);
        if ((usual->category != frame->origin.category ||
             !bytes_equal(usual->library, frame->origin.library)) &&
            !remember(atlas, paths[i], frame->origin, err))
            return false;
    }
    return true;
}

bool atlas_place(struct atlas *atlas, const struct tree *tree, uint32_t top, struct origin *out,
                 struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(atlas->arena);
    const struct tree_node *nodes = tree->nodes;
    uint64_t *paths = ARENA_ARRAY(&scratch, uint64_t, nodes[top].end - top);
    if (!paths)
        return arena_error(&scratch, err);
    out[top] = ORIGIN_OF_NO_STACK;
    for (uint32_t i = top + 1; i < nodes[top].end; i++) {
        struct clues clues = {tree->names[nodes[i].name]};
        uint64_t name = hash_bytes(clues.name, 0);
        paths[i - top] = hash_u64(name, paths[nodes[i].parent - top]);
        const struct origin *known = recall(atlas, paths[i - top]);
        struct origin own;
        if (known || (known = recall(atlas, name)))
            own = *known;
        else if (!judge(atlas, clues, &own, err) || !remember(atlas, name, own, err))
            return false;
        out[i] = origin_below(out[nodes[i].parent], own);
    }
    return true;
}
