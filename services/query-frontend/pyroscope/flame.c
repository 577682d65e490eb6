#include "services/query-frontend/pyroscope/flame.h"

#include "common/formats/wire.h"
#include "common/net/text.h"
#include "common/profile/tally.h"

enum {
    GRAPH_NAMES = 1,
    GRAPH_LEVELS,
    GRAPH_TOTAL,
    GRAPH_MAX_SELF,
    GRAPH_LEFT,
    GRAPH_RIGHT
};
enum {
    LEVEL_VALUES = 1
};

/* The nodes in pre-order with the last child first, which is how both encodings count. */
static uint32_t *mirrored_order(struct arena *arena, const struct tree *tree)
{
    uint32_t *places = ARENA_ARRAY(arena, uint32_t, tree->node_count);
    uint32_t *order = ARENA_ARRAY(arena, uint32_t, tree->node_count);
    if (!places || !order)
        return NULL;
    for (uint32_t i = 1; i < tree->node_count; i++) {
        uint32_t parent = tree->nodes[i].parent;
        places[i] = places[parent] + 1 + (tree->nodes[parent].end - tree->nodes[i].end);
        order[places[i]] = i;
    }
    return order;
}

/* Gives each name of the tree its index in the graph. */
static uint32_t *number_names(struct arena *scratch, const struct tree *tree, struct flame *flame)
{
    uint32_t *order = mirrored_order(scratch, tree);
    uint32_t *indexes = ARENA_ARRAY(scratch, uint32_t, tree->name_count);
    if (!order || !indexes)
        return NULL;
    flame->names[flame->name_count++] = BYTES("total");
    for (uint32_t i = 1; i < tree->node_count; i++) {
        uint32_t name = tree->nodes[order[i]].name;
        if (!indexes[name]) {
            indexes[name] = (uint32_t)flame->name_count;
            flame->names[flame->name_count++] = tree->names[name];
        }
    }
    return indexes;
}

/* Unsigned, as negative values can take a position past 64 bits. */
struct level_cursor {
    size_t at;
    uint64_t next_x[2];
    uint64_t previous_end[2];
};

static bool lay_out(struct arena *arena, const struct tree *sides, size_t side_count,
                    struct flame *flame, struct err *err)
{
    const struct tree *shape = &sides[0];
    size_t width = 3 * side_count + 1;
    *flame = (struct flame){.side_count = side_count};
    for (uint32_t i = 0; i < shape->node_count; i++)
        flame->level_count = MAX(flame->level_count, (size_t)shape->nodes[i].depth + 1);
    flame->names = ARENA_ARRAY(arena, struct bytes, MIN(shape->name_count, shape->node_count) + 1);
    flame->values = ARENA_ARRAY(arena, int64_t, width * shape->node_count);
    flame->level_starts = ARENA_ARRAY(arena, size_t, flame->level_count + 1);
    if (!flame->names || !flame->values || !flame->level_starts)
        return arena_error(arena, err);

    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint32_t *name_indexes = number_names(&scratch, shape, flame);
    struct level_cursor *levels =
        ARENA_ARRAY(&scratch, struct level_cursor, flame->level_count + 1);
    if (!name_indexes || !levels)
        return arena_error(&scratch, err);
    for (uint32_t i = 0; i < shape->node_count; i++)
        flame->level_starts[shape->nodes[i].depth + 1] += width;
    for (size_t depth = 1; depth <= flame->level_count; depth++)
        levels[depth].at = flame->level_starts[depth] += flame->level_starts[depth - 1];

    for (uint32_t i = 0; i < shape->node_count; i++) {
        struct level_cursor *level = &levels[shape->nodes[i].depth];
        for (size_t side = 0; side < side_count; side++) {
            const struct tree_node *node = &sides[side].nodes[i];
            uint64_t x = level->next_x[side];
            flame->values[level->at++] = (int64_t)(x - level->previous_end[side]);
            flame->values[level->at++] = node->total;
            flame->values[level->at++] = node->self;
            level->next_x[side] = level->previous_end[side] = x + (uint64_t)node->total;
            level[1].next_x[side] = x + (uint64_t)node->self;
            flame->max_self = MAX(flame->max_self, node->self);
        }
        flame->values[level->at++] = i ? name_indexes[shape->nodes[i].name] : 0;
    }
    for (size_t side = 0; side < side_count; side++)
        flame->side_totals[side] = sides[side].nodes[0].total;
    return !__builtin_add_overflow(flame->side_totals[0], flame->side_totals[1], &flame->total) ||
           tally_overflow(err);
}

bool flame_of_tree(struct arena *arena, const struct tree *tree, size_t max_nodes,
                   struct flame *out, struct err *err)
{
    struct tree cut;
    return tree_truncate(arena, tree, max_nodes, TREE_TIES_STAY, &cut, err) &&
           lay_out(arena, &cut, 1, out, err);
}

bool flame_of_diff(struct arena *arena, const struct tree *left, const struct tree *right,
                   size_t max_nodes, struct flame *out, struct err *err)
{
    struct tree_diff diff;
    return tree_diff(arena, left, right, max_nodes, TREE_TIES_STAY, &diff, err) &&
           lay_out(arena, (struct tree[]){diff.left, diff.right}, 2, out, err);
}

void flame_put_message(struct buffer *out, uint32_t number, const struct flame *flame)
{
    size_t graph = wire_begin(out, number);
    for (size_t i = 0; i < flame->name_count; i++)
        wire_put_bytes(out, GRAPH_NAMES, flame->names[i]);
    for (size_t depth = 0; depth < flame->level_count; depth++) {
        size_t level = wire_begin(out, GRAPH_LEVELS);
        size_t values = wire_begin(out, LEVEL_VALUES);
        for (size_t i = flame->level_starts[depth]; i < flame->level_starts[depth + 1]; i++)
            buffer_varint(out, (uint64_t)flame->values[i]);
        wire_end(out, values);
        wire_end(out, level);
    }
    wire_put_varint(out, GRAPH_TOTAL, flame->total);
    wire_put_varint(out, GRAPH_MAX_SELF, flame->max_self);
    if (flame->side_count == 2) {
        wire_put_varint(out, GRAPH_LEFT, flame->side_totals[0]);
        wire_put_varint(out, GRAPH_RIGHT, flame->side_totals[1]);
    }
    wire_end(out, graph);
}

static void put_member(struct buffer *out, const char *name, int64_t value)
{
    buffer_printf(out, ",\"%s\":", name);
    json_put_i64(out, value);
}

/* Clients show "samples" as time, after dividing by the rate. */
static void put_metadata(struct buffer *out, const struct flame *flame,
                         const struct profile_type *type)
{
    static const struct bytes counted[] = {BYTES_INIT("inuse_objects"), BYTES_INIT("alloc_objects"),
                                           BYTES_INIT("goroutine"), BYTES_INIT("samples")};
    bool cpu = bytes_equal(type->sample_type, BYTES("cpu"));
    struct bytes units = cpu ? BYTES("samples") : type->sample_unit;
    for (size_t i = 0; i < COUNT_OF(counted); i++)
        if (bytes_equal(type->sample_type, counted[i]))
            units = BYTES("objects");
    buffer_printf(out, "\"metadata\":{\"format\":\"%s\",\"spyName\":\"\"",
                  flame->side_count == 2 ? "double" : "single");
    put_member(out, "sampleRate", cpu ? 1000000000 : 100);
    buffer_text(out, ",\"units\":");
    json_put_string(out, units);
    buffer_text(out, ",\"name\":");
    json_put_string(out, type->sample_type);
    buffer_byte(out, '}');
}

void flame_open_json(struct buffer *out, const struct flame *flame, const struct profile_type *type)
{
    buffer_text(out, "{\"version\":1,\"flamebearer\":{\"names\":[");
    for (size_t i = 0; i < flame->name_count; i++) {
        buffer_text(out, i ? "," : "");
        json_put_string(out, flame->names[i]);
    }
    buffer_text(out, "],\"levels\":[");
    for (size_t depth = 0; depth < flame->level_count; depth++) {
        buffer_text(out, depth ? "," : "");
        for (size_t i = flame->level_starts[depth]; i < flame->level_starts[depth + 1]; i++) {
            buffer_byte(out, i == flame->level_starts[depth] ? '[' : ',');
            json_put_i64(out, flame->values[i]);
        }
        buffer_byte(out, ']');
    }
    buffer_byte(out, ']');
    put_member(out, "numTicks", flame->total);
    put_member(out, "maxSelf", flame->max_self);
    buffer_text(out, "},");
    put_metadata(out, flame, type);
    for (size_t side = 0; flame->side_count == 2 && side < 2; side++)
        if (flame->side_totals[side])
            put_member(out, side ? "rightTicks" : "leftTicks", flame->side_totals[side]);
}

void flame_put_json(struct buffer *out, const struct flame *flame, const struct profile_type *type)
{
    flame_open_json(out, flame, type);
    buffer_text(out, ",\"timeline\":null,\"groups\":null,\"heatmap\":null}");
}

bool flame_put_tree(struct buffer *out, const struct tree *tree, size_t max_nodes, struct err *err)
{
    if (tree->node_count == 1 && !tree->nodes[0].self)
        return true;
    SCOPED_ARENA struct arena scratch = arena_child(out->arena);
    struct tree cut;
    if (!tree_truncate(&scratch, tree, max_nodes, TREE_TIES_STAY, &cut, err))
        return false;
    uint32_t *order = mirrored_order(&scratch, &cut);
    if (!order)
        return arena_error(&scratch, err);
    for (uint32_t i = 0; i < cut.node_count; i++) {
        const struct tree_node *node = &cut.nodes[order[i]];
        uint32_t children = 0;
        for (uint32_t child = order[i] + 1; child < node->end; child = cut.nodes[child].end)
            children++;
        buffer_sized(out, cut.names[node->name]);
        buffer_varint(out, (uint64_t)node->self);
        buffer_varint(out, children);
    }
    return true;
}
