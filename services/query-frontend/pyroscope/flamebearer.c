#include "services/query-frontend/pyroscope/flamebearer.h"

#include "common/base/clock.h"
#include "common/formats/json.h"

struct placed {
    __int128 x;
    uint32_t stack;
};

struct reading {
    struct batch *batch;
    struct profile *profile;
    const struct decode_limits *limits;
    int64_t rate_hz;      /* 0 unless the values are samples, to be turned into time. */
    VEC(uint32_t) frames; /* By name. */
    VEC(struct placed) nodes;
    size_t parent;    /* The node that the latest one hangs from. */
    size_t level_end; /* Of the level above. */
};

bool flamebearer_detect(struct arena *arena, struct bytes text)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct err err;
    struct json json = json_of(text, &scratch, &err);
    return json_find_member(&json, BYTES("flamebearer"));
}

static bool read_type(struct reading *r, struct json json)
{
    struct bytes key, name = {0}, units = BYTES("samples");
    int64_t rate_hz = 0;
    if (json_find_member(&json, BYTES("metadata"))) {
        for (json_enter_object(&json); json_next_key(&json, &key);) {
            if (bytes_equal(key, BYTES("name")))
                name = json_text(&json);
            else if (bytes_equal(key, BYTES("units")))
                units = json_text(&json);
            else if (bytes_equal(key, BYTES("sampleRate")))
                rate_hz = json_int64(&json);
            else if (!bytes_equal(key, BYTES("format")))
                json_skip(&json);
            else if (bytes_equal(json_text(&json), BYTES("double")))
                json_fail(&json, "this flame graph is a diff; upload each side on its own");
        }
    }
    if (bytes_equal(units, BYTES("samples")) && rate_hz > 0) {
        r->rate_hz = rate_hz;
        name = BYTES("cpu");
        units = BYTES("nanoseconds");
    }
    r->profile->types[0] =
        (struct profile_type){.sample_type = name.size ? name : units, .sample_unit = units};
    return !json.failed;
}

/* Moves to that list of the flame graph. */
static void enter_list(struct json *json, struct bytes name)
{
    if (!json_find_member(json, BYTES("flamebearer")) || !json_find_member(json, name))
        json_fail(json, "the flame graph has no \"%.*s\"", BYTES_ARG(name));
    json_enter_array(json);
}

static bool read_names(struct reading *r, struct json json)
{
    struct symbols *symbols = &r->batch->symbols;
    for (enter_list(&json, BYTES("names")); json_next_item(&json);) {
        struct frame frame = {0};
        uint32_t id;
        if (!symbols_name(symbols, limits_cut_string(r->limits, json_text(&json)), &frame.name) ||
            !symbols_frame(symbols, frame, &id) || !VEC_PUSH(symbols->arena, &r->frames, id))
            return arena_error(symbols->arena, json.err);
    }
    return !json.failed;
}

static bool add_node(struct reading *r, __int128 x, int64_t self, int64_t name, struct err *err)
{
    struct batch *batch = r->batch;
    struct placed node = {x, TRIE_ROOT};
    __int128 scaled = r->rate_hz ? (__int128)self * NS_PER_SECOND / r->rate_hz : self;
    int64_t value = (int64_t)scaled;
    if (name < 0 || (size_t)name >= r->frames.count || value != scaled)
        return err_set(err, ERR_INVALID, "a flame graph's node has an impossible name or value");
    while (r->parent + 1 < r->level_end && r->nodes.items[r->parent + 1].x <= x)
        r->parent++;
    if ((r->level_end && !trie_child(&batch->symbols.stacks, r->nodes.items[r->parent].stack,
                                     r->frames.items[name], &node.stack)) ||
        !VEC_PUSH(batch->arena, &r->nodes, node) ||
        (value && !batch_add_sample(batch, r->profile, (struct sample){node.stack}, &value)))
        return arena_error(batch->arena, err);
    return limits_check_samples(r->limits, r->profile->samples.count, err);
}

static bool read_levels(struct reading *r, struct json json)
{
    enum {
        GAP,
        TOTAL,
        SELF,
        NAME,
        NUMBERS
    };
    for (enter_list(&json, BYTES("levels")); json_next_item(&json);) {
        int64_t node[NUMBERS] = {0};
        size_t held = 0;
        __int128 x = 0;
        if (r->nodes.count > r->level_end)
            r->parent = r->level_end;
        r->level_end = r->nodes.count;
        for (json_enter_array(&json); json_next_item(&json);) {
            node[held++] = json_int64(&json);
            if (held < NUMBERS || json.failed)
                continue;
            if (!add_node(r, x + node[GAP], node[SELF], node[NAME], json.err))
                return false;
            x += (__int128)node[GAP] + node[TOTAL];
            held = 0;
        }
        if (held)
            json_fail(&json, "a flame graph's level holds four numbers for each node");
    }
    return !json.failed;
}

bool flamebearer_read(struct batch *batch, struct bytes text, const struct decode_limits *limits,
                      struct err *err)
{
    struct json start = json_of(text, batch->arena, err);
    struct json whole = start;
    struct reading r = {batch, batch_add_profile(batch, 1), limits};
    if (!r.profile)
        return arena_error(batch->arena, err);
    json_skip(&whole);
    return json_finish(&whole) && read_type(&r, start) && read_names(&r, start) &&
           read_levels(&r, start);
}
