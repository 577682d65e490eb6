/* The formats that list whole stacks: folded and speedscope. */
#include "common/net/text.h"
#include "services/query-frontend/v1/writers.h"

/* The text of the way to the node being visited. In pre-order, the way to a node is a beginning
 * of the way to the node before it, plus one frame. */
struct way {
    struct buffer text;
    size_t *ends; /* By depth. */
};

static bool way_init(struct way *way, struct arena *arena, const struct tree *tree)
{
    uint32_t deepest = 0;
    for (uint32_t i = 0; i < tree->node_count; i++)
        deepest = MAX(deepest, tree->nodes[i].depth);
    *way = (struct way){{.arena = arena}, ARENA_ARRAY(arena, size_t, (size_t)deepest + 1)};
    return way->ends && buffer_reserve(&way->text, 1);
}

/* Goes back to the parent, and leaves the text ready for the node's own frame. */
static void way_enter(struct way *way, const struct tree_node *node, char separator)
{
    way->text.size = way->ends[node->depth - 1];
    if (node->depth > 1)
        buffer_byte(&way->text, (uint8_t)separator);
}

bool folded_write(struct buffer *out, const struct tree *tree, struct err *err)
{
    struct way way;
    if (!way_init(&way, out->arena, tree))
        return arena_error(out->arena, err);
    if (tree->nodes->self)
        buffer_printf(out, WRITER_NO_STACK " %lld\n", (long long)tree->nodes->self);
    for (const struct tree_node *node = tree->nodes + 1; node < tree->nodes + tree->node_count;
         node++) {
        struct bytes name = tree->names[node->name];
        way_enter(&way, node, ';');
        for (size_t i = 0; i < name.size; i++) {
            uint8_t byte = name.data[i];
            buffer_byte(&way.text, byte == ';' ? ':' : byte < ' ' || byte == 0x7f ? ' ' : byte);
        }
        way.ends[node->depth] = way.text.size;
        if (!node->self)
            continue;
        buffer_append(out, buffer_bytes(&way.text));
        buffer_printf(out, " %lld\n", (long long)node->self);
    }
    return !(out->failed || way.text.failed) || arena_error(out->arena, err);
}

/* Frame 0 takes the place of the root's name, so that a frame's number is its name's. */
static void put_frames(struct buffer *out, const struct tree *tree)
{
    buffer_text(out, "\"shared\":{\"frames\":[{\"name\":\"" WRITER_NO_STACK "\"}");
    for (uint32_t name = 1; name < tree->name_count; name++) {
        buffer_text(out, ",{\"name\":");
        json_put_string(out, tree->names[name]);
        buffer_byte(out, '}');
    }
    buffer_text(out, "]}");
}

static void put_samples(struct buffer *out, const struct tree *tree, struct way *way)
{
    buffer_text(out, tree->nodes->self ? "\"samples\":[[0]" : "\"samples\":[");
    bool any = tree->nodes->self;
    for (const struct tree_node *node = tree->nodes + 1; node < tree->nodes + tree->node_count;
         node++) {
        way_enter(way, node, ',');
        json_put_u64(&way->text, node->name);
        way->ends[node->depth] = way->text.size;
        if (!node->self)
            continue;
        buffer_text(out, any ? ",[" : "[");
        buffer_append(out, buffer_bytes(&way->text));
        buffer_byte(out, ']');
        any = true;
    }
    buffer_text(out, "],\"weights\":[");
    any = false;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        if (!tree->nodes[i].self)
            continue;
        buffer_text(out, any ? "," : "");
        json_put_i64(out, tree->nodes[i].self);
        any = true;
    }
    buffer_byte(out, ']');
}

bool speedscope_write(struct buffer *out, const struct tree *tree, struct writer_header header,
                      struct err *err)
{
    for (uint32_t i = 0; i < tree->node_count; i++)
        if (tree->nodes[i].self < 0)
            return err_set(err, ERR_INVALID,
                           "speedscope cannot hold negative values; export as pprof or folded");
    struct way way;
    if (!way_init(&way, out->arena, tree))
        return arena_error(out->arena, err);
    bool known_unit = !strcmp(header.unit, "nanoseconds") || !strcmp(header.unit, "bytes");
    buffer_text(out, "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
                     "\"exporter\":\"flarestack\",\"name\":");
    json_put_string(out, bytes_of(header.title));
    buffer_byte(out, ',');
    put_frames(out, tree);
    buffer_text(out, ",\"profiles\":[{\"type\":\"sampled\",\"name\":");
    json_put_string(out, bytes_of(header.title));
    buffer_printf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%lld,",
                  known_unit ? header.unit : "none", (long long)tree->nodes->total);
    put_samples(out, tree, &way);
    buffer_text(out, "}]}\n");
    return !(out->failed || way.text.failed) || arena_error(out->arena, err);
}
