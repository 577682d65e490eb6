#include "common/formats/cpuprofile.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/formats/json.h"
#include "common/formats/measure.h"

/* V8's clock usually starts at boot. One that is past 2001 starts at the Unix epoch. */
#define EARLIEST_UNIX_TIME_NS (1000000000 * NS_PER_SECOND)

enum node_state {
    NODE_MENTIONED, /* By a link alone. */
    NODE_DEFINED,
    NODE_PLACING,
    NODE_PLACED,
};

struct node {
    int64_t id;
    enum node_state state;
    bool has_parent;
    bool is_root;
    bool is_idle;
    uint32_t parent;
    uint32_t frame;
    struct stack_path path;
    int64_t hits;
    int64_t time_ns;
};

struct cpuprofile {
    struct reading *r;
    struct intern ids;
    VEC(struct node) nodes;
    VEC(uint32_t) unplaced;
    struct json samples;
    struct json deltas;
    int64_t start_ns;
    int64_t end_ns;
};

/* Reads an ID and gives its node's position, which is valid unless the parser has failed. */
static uint32_t read_node_id(struct cpuprofile *c, struct json *json)
{
    int64_t id = json_int64(json);
    uint32_t at = 0;
    if (!json->failed &&
        (!intern_add(&c->ids, INTERN_KEY(id), &at) ||
         (at == c->nodes.count && !VEC_PUSH(c->r->scratch, &c->nodes, (struct node){id})))) {
        reading_no_memory(c->r);
        json_stop(json);
    }
    return at;
}

/* Bounded so that sums of two cannot overflow. */
static int64_t read_microseconds(struct json *json)
{
    decimal time_ns = json_decimal(json) / (DECIMAL_ONE / NS_PER_US);
    if (time_ns > -INT64_MAX / 2 && time_ns < INT64_MAX / 2)
        return (int64_t)time_ns;
    json_fail(json, "a time is out of range");
    return 0;
}

/* V8 counts from 0, and has -1 for unknown. */
static uint32_t read_position(struct json *json)
{
    int64_t number = json_int64(json);
    return number < UINT32_MAX ? reading_position(number + 1) : 0;
}

static void read_call_frame(struct cpuprofile *c, struct json *json, struct node *node)
{
    struct frame frame = {0};
    struct bytes key, name = {0}, url = {0};
    for (json_enter_object(json); json_next_member(json, &key);) {
        if (bytes_equal(key, BYTES("functionName")))
            name = json_text(json);
        else if (bytes_equal(key, BYTES("url")))
            url = json_text(json);
        else if (bytes_equal(key, BYTES("lineNumber")))
            frame.line = frame.start_line = read_position(json);
        else if (bytes_equal(key, BYTES("columnNumber")))
            frame.column = read_position(json);
        else
            json_skip(json);
    }
    node->state = NODE_DEFINED;
    node->is_root = bytes_equal(name, BYTES("(root)"));
    node->is_idle = bytes_equal(name, BYTES("(idle)"));
    if (json->failed || !reading_name(c->r, name.size ? name : BYTES("(anonymous)"), &frame.name) ||
        !reading_string(c->r, url, &frame.file) || !reading_frame(c->r, frame, &node->frame))
        json_stop(json);
}

static void link_nodes(struct cpuprofile *c, struct json *json, uint32_t parent, uint32_t child)
{
    if (json->failed)
        return;
    struct node *node = &c->nodes.items[child];
    if (node->has_parent && node->parent != parent)
        json_fail(json, "node %" PRId64 " has two parents", node->id);
    node->has_parent = true;
    node->parent = parent;
}

static void read_node(struct cpuprofile *c, struct json *json)
{
    struct node read = {0};
    struct json children = {0};
    struct bytes key;
    uint32_t at = UINT32_MAX;
    for (json_enter_object(json); json_next_member(json, &key);) {
        if (bytes_equal(key, BYTES("id"))) {
            at = read_node_id(c, json);
        } else if (bytes_equal(key, BYTES("callFrame"))) {
            read_call_frame(c, json, &read);
        } else if (bytes_equal(key, BYTES("hitCount"))) {
            read.hits = reading_position(json_int64(json));
        } else if (bytes_equal(key, BYTES("children"))) {
            children = json_bookmark(json);
        } else if (bytes_equal(key, BYTES("parent"))) {
            read.parent = read_node_id(c, json);
            read.has_parent = true;
        } else {
            json_skip(json);
        }
    }
    if (at == UINT32_MAX || read.state != NODE_DEFINED)
        json_fail(json, "a node needs `id` and `callFrame`");
    if (json->failed)
        return;

    struct node mentioned = c->nodes.items[at];
    if (mentioned.state != NODE_MENTIONED)
        json_fail(json, "two nodes have the ID %" PRId64, mentioned.id);
    read.id = mentioned.id;
    c->nodes.items[at] = read;
    if (mentioned.has_parent)
        link_nodes(c, json, mentioned.parent, at);
    if (!children.start || json->failed)
        return;
    for (json_enter_array(&children); json_next_item(&children);)
        link_nodes(c, &children, at, read_node_id(c, &children));
    if (children.failed)
        json_stop(json);
}

/* Gives the node its stack, and first those above it that have none yet. */
static bool place_node(struct cpuprofile *c, uint32_t at)
{
    struct node *nodes = c->nodes.items;
    for (; nodes[at].state != NODE_PLACED; at = nodes[at].parent) {
        if (nodes[at].state != NODE_DEFINED)
            return err_set(c->r->err, ERR_INVALID, "node %" PRId64 " %s", nodes[at].id,
                           nodes[at].state == NODE_PLACING ? "is its own ancestor"
                                                           : "is referred to but missing");
        nodes[at].state = NODE_PLACING;
        if (!VEC_PUSH(c->r->scratch, &c->unplaced, at))
            return reading_no_memory(c->r);
        if (!nodes[at].has_parent)
            break;
    }
    while (c->unplaced.count) {
        struct node *node = &nodes[c->unplaced.items[--c->unplaced.count]];
        node->state = NODE_PLACED;
        if (node->has_parent)
            node->path = nodes[node->parent].path;
        if ((node->has_parent || !node->is_root) && !reading_call(c->r, &node->path, node->frame))
            return false;
    }
    return true;
}

/* Samples can be slightly out of order. Time never runs back here, so none is counted twice. */
static bool weigh_by_samples(struct cpuprofile *c)
{
    int64_t clock_ns = c->start_ns;
    int64_t counted_to_ns = 0;
    uint32_t previous = UINT32_MAX;
    json_enter_array(&c->deltas);
    if (c->deltas.failed)
        return false;
    for (json_enter_array(&c->samples); json_next_item(&c->samples);) {
        uint32_t at = read_node_id(c, &c->samples);
        if (c->samples.failed)
            return false;
        if (!json_next_item(&c->deltas))
            json_fail(&c->deltas, "there are fewer timeDeltas than samples");
        clock_ns += read_microseconds(&c->deltas);
        if (clock_ns <= -INT64_MAX / 2 || clock_ns >= INT64_MAX / 2)
            json_fail(&c->deltas, "a time is out of range");
        if (c->deltas.failed)
            return false;
        if (previous != UINT32_MAX && clock_ns > counted_to_ns)
            c->nodes.items[previous].time_ns += clock_ns - counted_to_ns;
        counted_to_ns = previous == UINT32_MAX ? clock_ns : MAX(counted_to_ns, clock_ns);
        previous = at;
    }
    if (previous != UINT32_MAX && c->end_ns > counted_to_ns)
        c->nodes.items[previous].time_ns += c->end_ns - counted_to_ns;
    return !c->samples.failed;
}

/* Without the samples' times, the hits share the duration equally. */
static bool weigh_by_hits(struct cpuprofile *c)
{
    if (c->samples.start) {
        VEC_EACH(node, &c->nodes)
            node->hits = 0;
        for (json_enter_array(&c->samples); json_next_item(&c->samples);) {
            uint32_t at = read_node_id(c, &c->samples);
            if (!c->samples.failed)
                c->nodes.items[at].hits++;
        }
        if (c->samples.failed)
            return false;
    }
    __int128 total = 0, seen = 0;
    VEC_EACH(node, &c->nodes)
        total += node->hits;
    if (total && c->end_ns <= c->start_ns)
        return err_set(
            c->r->err, ERR_INVALID,
            "the profile has neither `timeDeltas` nor an `endTime` after its `startTime`");
    int64_t given_ns = 0;
    VEC_EACH(node, &c->nodes) {
        seen += node->hits;
        node->time_ns = total ? (int64_t)(seen * (c->end_ns - c->start_ns) / total) - given_ns : 0;
        given_ns += node->time_ns;
    }
    return true;
}

static bool add_profile(struct cpuprofile *c)
{
    static const char *const type_ids[] = {TYPE_ID_CPU, TYPE_ID_WALL};
    struct profile *profile = reading_add_profile(c->r, type_ids, COUNT_OF(type_ids));
    if (!profile)
        return false;
    profile->duration_ns = MAX(c->end_ns - c->start_ns, 0);
    if (c->start_ns >= EARLIEST_UNIX_TIME_NS) {
        profile->time_ns = c->start_ns;
        profile->has_subsecond_clock = c->start_ns % NS_PER_SECOND != 0;
    }
    for (uint32_t at = 0; at < c->nodes.count; at++) {
        const struct node *node = &c->nodes.items[at];
        const int64_t values[] = {node->is_idle ? 0 : node->time_ns, node->time_ns};
        if (node->time_ns &&
            (!place_node(c, at) ||
             !reading_add_sample(c->r, profile, (struct sample){node->path.node}, values)))
            return false;
    }
    return true;
}

/* The inspector's reply has the same object under `profile`. */
static void read_members(struct cpuprofile *c, struct json *json)
{
    struct bytes key;
    for (json_enter_object(json); json_next_member(json, &key);) {
        if (bytes_equal(key, BYTES("nodes")))
            for (json_enter_array(json); json_next_item(json);)
                read_node(c, json);
        else if (bytes_equal(key, BYTES("samples")))
            c->samples = json_bookmark(json);
        else if (bytes_equal(key, BYTES("timeDeltas")))
            c->deltas = json_bookmark(json);
        else if (bytes_equal(key, BYTES("startTime")))
            c->start_ns = read_microseconds(json);
        else if (bytes_equal(key, BYTES("endTime")))
            c->end_ns = read_microseconds(json);
        else if (bytes_equal(key, BYTES("profile")))
            read_members(c, json);
        else
            json_skip(json);
    }
}

bool cpuprofile_read(struct reading *r, struct bytes text)
{
    struct cpuprofile c = {r, .ids.arena = r->scratch};
    struct json json = json_of(text, r->scratch, r->err);
    read_members(&c, &json);
    if (!json_finish(&json))
        return false;
    if (!c.nodes.count)
        return err_set(r->err, ERR_INVALID, "the JSON has no `nodes`; check the format");
    return (c.samples.start && c.deltas.start ? weigh_by_samples(&c) : weigh_by_hits(&c)) &&
           add_profile(&c);
}
