#include "common/profile/outline.h"

#include <math.h>

#include "common/base/reader.h"
#include "common/base/sort.h"

/* Nothing smaller is worth a node, however much room there is. */
#define LEAST_PATH_SHARE 1e-4
#define LEAST_TIP_SHARE 2e-5
#define LEAST_FUNCTION_SHARE 3e-4

struct edge {
    uint32_t parent;
    uint32_t name;
};

struct tip {
    struct edge edge; /* In the numbers of the united tree. */
    double share;
};

struct sketch {
    struct arena *scratch;
    struct tree_diff both;
    double left_scale;
    double right_scale;
    uint32_t *kept_above; /* By node: itself if it is kept, else its last kept caller. */
    size_t kept_count;
    bool *is_notable; /* By name: it has a tip at the root. */
    size_t notable_count;
    VEC(struct tip) tips;
};

static double share_of(const struct sketch *s, int64_t left, int64_t right)
{
    return fmax(fabs((double)left) * s->left_scale, fabs((double)right) * s->right_scale);
}

static int compare_descending(const void *a, const void *b)
{
    return COMPARE(*(const double *)b, *(const double *)a);
}

/* The bound, `least` or more, that at most `room` of the shares pass. It reorders them. */
static double bound_for(double *shares, size_t count, size_t room, double least)
{
    size_t above = 0;
    for (size_t i = 0; i < count; i++)
        if (shares[i] > least)
            shares[above++] = shares[i];
    if (above <= room)
        return least;
    SORT(shares, above, compare_descending);
    return shares[room];
}

static bool keep_paths(struct sketch *s, size_t room)
{
    const struct tree_node *left = s->both.left.nodes, *right = s->both.right.nodes;
    uint32_t count = s->both.left.node_count;
    double *shares = ARENA_ARRAY(s->scratch, double, count);
    s->kept_above = ARENA_ARRAY(s->scratch, uint32_t, count);
    if (!shares || !s->kept_above)
        return false;
    for (uint32_t i = 1; i < count; i++)
        shares[i] = share_of(s, left[i].total, right[i].total);
    double bound = bound_for(shares, count, room, LEAST_PATH_SHARE);
    s->kept_count = 1;
    for (uint32_t i = 1; i < count; i++) {
        uint32_t above = s->kept_above[left[i].parent];
        bool is_kept = above == left[i].parent && left[i].name &&
                       share_of(s, left[i].total, right[i].total) > bound;
        s->kept_above[i] = is_kept ? i : above;
        s->kept_count += is_kept;
    }
    return true;
}

static bool choose_notable(struct sketch *s, size_t room)
{
    const struct tree *left = &s->both.left, *right = &s->both.right;
    double *selves = ARENA_ARRAY(s->scratch, double, 2 * (size_t)left->name_count);
    s->is_notable = ARENA_ARRAY(s->scratch, bool, left->name_count);
    if (!selves || !s->is_notable)
        return false;
    for (uint32_t i = 1; i < left->node_count; i++)
        selves[left->nodes[i].name] += share_of(s, left->nodes[i].self, right->nodes[i].self);
    double *copy = memcpy(selves + left->name_count, selves, left->name_count * sizeof *selves);
    double bound = bound_for(copy, left->name_count, room, LEAST_FUNCTION_SHARE);
    for (uint32_t name = 0; name < left->name_count; name++) {
        s->is_notable[name] = !name || selves[name] > bound;
        s->notable_count += s->is_notable[name];
    }
    return true;
}

static bool add_tip(struct sketch *s, struct intern *edges, struct edge edge, double share)
{
    uint32_t id;
    if (!intern_add(edges, INTERN_KEY(edge), &id) ||
        (id == s->tips.count && !VEC_PUSH(s->scratch, &s->tips, (struct tip){edge})))
        return false;
    s->tips.items[id].share += share;
    return true;
}

static int compare_tips(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->parent != b->parent ? COMPARE(a->parent, b->parent) : COMPARE(a->name, b->name);
}

static bool choose_tips(struct sketch *s, size_t room)
{
    const struct tree *left = &s->both.left, *right = &s->both.right;
    struct intern edges = {.arena = s->scratch};
    for (uint32_t name = 0; name < left->name_count; name++)
        if (s->is_notable[name] && !add_tip(s, &edges, (struct edge){0, name}, INFINITY))
            return false;
    for (uint32_t i = 1; i < left->node_count; i++) {
        uint32_t name = left->nodes[i].name;
        double share = share_of(s, left->nodes[i].self, right->nodes[i].self);
        if (s->kept_above[i] != i && share > 0 &&
            !add_tip(s, &edges, (struct edge){s->kept_above[i], s->is_notable[name] ? name : 0},
                     share))
            return false;
    }
    for (uint32_t i = 1, id; i < left->node_count; i++) {
        struct edge edge = {left->nodes[i].parent, left->nodes[i].name};
        if (s->kept_above[i] == i && intern_find(&edges, INTERN_KEY(edge), &id))
            s->tips.items[id].share = 0;
    }

    double *shares = ARENA_ARRAY(s->scratch, double, s->tips.count);
    if (!shares)
        return false;
    for (size_t i = 0; i < s->tips.count; i++)
        shares[i] = s->tips.items[i].share;
    double bound = bound_for(shares, s->tips.count, room, LEAST_TIP_SHARE);
    size_t kept = 0;
    VEC_EACH(tip, &s->tips)
        if (tip->share > bound)
            s->tips.items[kept++] = *tip;
    s->tips.count = kept;
    SORT(s->tips.items, kept, compare_tips);
    return true;
}

static void set_ends(struct outline *outline)
{
    struct outline_node *nodes = outline->nodes;
    for (uint32_t i = outline->node_count; i-- > 0;) {
        nodes[i].end = MAX(nodes[i].end, i + 1);
        nodes[nodes[i].parent].end = MAX(nodes[nodes[i].parent].end, nodes[i].end);
    }
}

static bool assemble(struct sketch *s, struct arena *arena, struct outline *out)
{
    const struct tree *tree = &s->both.left;
    size_t count = s->kept_count + s->tips.count;
    *out = (struct outline){ARENA_ARRAY(arena, struct outline_node, count), 0,
                            ARENA_ARRAY(arena, struct bytes, count), 1};
    uint32_t *numbers = ARENA_ARRAY(s->scratch, uint32_t, tree->node_count);
    uint32_t *names = ARENA_ARRAY(s->scratch, uint32_t, tree->name_count);
    if (!out->nodes || !out->names || !numbers || !names)
        return false;
    out->names[0] = BYTES("");
    size_t next_tip = 0;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        if (s->kept_above[i] != i)
            continue;
        numbers[i] = out->node_count;
        out->nodes[out->node_count++] =
            (struct outline_node){numbers[tree->nodes[i].parent], tree->nodes[i].name};
        for (; next_tip < s->tips.count && s->tips.items[next_tip].edge.parent == i; next_tip++)
            out->nodes[out->node_count++] = (struct outline_node){
                numbers[i], s->tips.items[next_tip].edge.name, .is_tip = true};
    }
    for (struct outline_node *node = out->nodes; node < out->nodes + out->node_count; node++) {
        if (node->name && !names[node->name]) {
            names[node->name] = out->name_count++;
            if (!arena_copy(arena, tree->names[node->name], &out->names[names[node->name]]))
                return false;
        }
        node->name = names[node->name];
    }
    set_ends(out);
    return true;
}

bool outline_make(struct arena *arena, const struct tree *left, const struct tree *right,
                  size_t max_nodes, struct outline *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct sketch s = {
        &scratch,
        .left_scale = 1 / fmax(fabs((double)left->nodes->total), 1),
        .right_scale = 1 / fmax(fabs((double)right->nodes->total), 1),
    };
    max_nodes = MIN(MAX(max_nodes, (size_t)OUTLINE_MIN_NODES), (size_t)OUTLINE_MAX_NODES);
    if (!tree_diff(&scratch, left, right, 0, TREE_TIES_CUT, &s.both, err))
        return false;
    if (keep_paths(&s, max_nodes * 5 / 8) && choose_notable(&s, max_nodes / 8) &&
        choose_tips(&s, max_nodes - s.kept_count) && assemble(&s, arena, out))
        return true;
    return arena_error(scratch.failure ? &scratch : arena, err);
}

/*     varint name count, then each name but the first, sized
 *     varint node count, then for each but the root: varint parent, varint name, u8 is_tip */
void outline_encode(const struct outline *outline, struct buffer *out)
{
    buffer_varint(out, outline->name_count);
    for (uint32_t i = 1; i < outline->name_count; i++)
        buffer_sized(out, outline->names[i]);
    buffer_varint(out, outline->node_count);
    for (uint32_t i = 1; i < outline->node_count; i++) {
        buffer_varint(out, outline->nodes[i].parent);
        buffer_varint(out, outline->nodes[i].name);
        buffer_byte(out, outline->nodes[i].is_tip);
    }
}

static bool malformed(struct err *err)
{
    return err_set(err, ERR_INVALID, "an outline is malformed");
}

static bool read_count(struct reader *r, uint32_t *out)
{
    return reader_index(r, OUTLINE_MAX_NODES + 1, out) && *out && *out - 1 <= reader_left(r);
}

bool outline_decode(struct arena *arena, struct bytes encoded, struct outline *out, struct err *err)
{
    struct reader r = reader_of(encoded);
    if (!read_count(&r, &out->name_count))
        return malformed(err);
    if (!(out->names = ARENA_ARRAY(arena, struct bytes, out->name_count)))
        return arena_error(arena, err);
    for (uint32_t i = 0; i < out->name_count; i++) {
        struct bytes name = {0};
        if (i && !reader_sized(&r, &name))
            return malformed(err);
        if (!arena_copy(arena, name, &out->names[i]))
            return arena_error(arena, err);
    }
    if (!read_count(&r, &out->node_count))
        return malformed(err);
    if (!(out->nodes = ARENA_ARRAY(arena, struct outline_node, out->node_count)))
        return arena_error(arena, err);
    for (uint32_t i = 1; i < out->node_count; i++) {
        struct outline_node *node = &out->nodes[i];
        uint8_t is_tip;
        if (!reader_index(&r, i, &node->parent) ||
            !reader_index(&r, out->name_count, &node->name) || !reader_byte(&r, &is_tip))
            return malformed(err);
        node->is_tip = is_tip;
    }
    set_ends(out);
    return !reader_left(&r) || malformed(err);
}

bool outline_index_init(struct outline_index *index, struct arena *arena,
                        const struct outline *outline, struct err *err)
{
    *index = (struct outline_index){outline, {.arena = arena}, {.arena = arena}};
    for (uint32_t i = 0, id; i < outline->name_count; i++) {
        if (!intern_borrow(&index->names, outline->names[i], &id))
            return arena_error(arena, err);
        if (id != i)
            return malformed(err);
    }
    for (uint32_t i = 0, id; i < outline->node_count; i++) {
        struct edge edge = {i ? outline->nodes[i].parent : UINT32_MAX, outline->nodes[i].name};
        if (!intern_add(&index->edges, INTERN_KEY(edge), &id))
            return arena_error(arena, err);
        if (id != i)
            return malformed(err);
    }
    return true;
}

uint32_t outline_name(const struct outline_index *index, struct bytes name)
{
    uint32_t id;
    return intern_find(&index->names, name, &id) ? id : 0;
}

/* 0 if there is none. */
static uint32_t find_child(const struct outline_index *index, uint32_t parent, uint32_t name)
{
    struct edge edge = {parent, name};
    uint32_t id;
    return intern_find(&index->edges, INTERN_KEY(edge), &id) ? id : 0;
}

uint32_t outline_step(const struct outline_index *index, uint32_t place, uint32_t name)
{
    if (outline_has_left(place))
        return place;
    uint32_t child = find_child(index, place, name);
    return child && !index->outline->nodes[child].is_tip ? child : place + OUTLINE_MAX_NODES;
}

uint32_t outline_slot(const struct outline_index *index, uint32_t place, uint32_t last_name)
{
    if (!outline_has_left(place))
        return place;
    uint32_t above = place - OUTLINE_MAX_NODES, slot = 0;
    const struct edge choices[] = {{above, last_name}, {0, last_name}, {above, 0}, {0, 0}};
    for (size_t i = 0; !slot && i < COUNT_OF(choices); i++)
        slot = find_child(index, choices[i].parent, choices[i].name);
    return slot;
}

bool outline_count(struct arena *arena, const struct outline *outline, const struct tree *tree,
                   double *values, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct outline_index index;
    if (!outline_index_init(&index, &scratch, outline, err))
        return false;
    uint32_t *places = ARENA_ARRAY(&scratch, uint32_t, tree->node_count);
    uint32_t *names = ARENA_ARRAY(&scratch, uint32_t, tree->name_count);
    if (!places || !names)
        return arena_error(&scratch, err);
    for (uint32_t i = 1; i < tree->name_count; i++)
        names[i] = outline_name(&index, tree->names[i]);
    for (uint32_t i = 0; i < tree->node_count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        places[i] = i ? outline_step(&index, places[node->parent], names[node->name]) : 0;
        if (node->self)
            values[outline_slot(&index, places[i], names[node->name])] += (double)node->self;
    }
    return true;
}
