#include "common/formats/speedscope.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/formats/json.h"
#include "common/formats/measure.h"

struct open_frame {
    uint32_t index;
    struct stack_path path;
};

struct speedscope {
    struct reading *r;
    VEC(uint32_t) frames;
    VEC(struct open_frame) open;
    struct measure measure;
    struct profile *profile;
};

/* A profile's members come in any order, so its lists are bookmarks, to be read afterwards. */
struct head {
    struct bytes type;
    struct bytes name;
    struct bytes unit;
    struct json samples;
    struct json weights;
    struct json events;
};

static void read_frame(struct speedscope *s, struct json *json)
{
    struct frame frame = {0};
    struct bytes key, name = {0}, file = {0};
    for (json_enter_object(json); json_next_member(json, &key);) {
        if (bytes_equal(key, BYTES("name")))
            name = json_text(json);
        else if (bytes_equal(key, BYTES("file")))
            file = json_text(json);
        else if (bytes_equal(key, BYTES("line")))
            frame.line = reading_position(json_int64(json));
        else if (bytes_equal(key, BYTES("col")))
            frame.column = reading_position(json_int64(json));
        else
            json_skip(json);
    }
    uint32_t id;
    if (json->failed || !reading_name(s->r, name, &frame.name) ||
        !reading_string(s->r, file, &frame.file) || !reading_frame(s->r, frame, &id) ||
        !(VEC_PUSH(s->r->scratch, &s->frames, id) || reading_no_memory(s->r)))
        json_stop(json);
}

static void read_shared(struct speedscope *s, struct json *json)
{
    struct bytes key;
    for (json_enter_object(json); json_next_member(json, &key);) {
        if (!bytes_equal(key, BYTES("frames")))
            json_skip(json);
        else
            for (json_enter_array(json); json_next_item(json);)
                read_frame(s, json);
    }
}

/* Below the number of frames, unless the parser has failed. */
static uint32_t read_frame_index(struct speedscope *s, struct json *json)
{
    int64_t index = json_int64(json);
    if (index < 0 || (uint64_t)index >= s->frames.count)
        json_fail(json, "frame %" PRId64 " is not among the file's %zu", index, s->frames.count);
    return (uint32_t)index;
}

static bool read_stack(struct speedscope *s, struct json *json, struct stack_path *path)
{
    for (json_enter_array(json); json_next_item(json);) {
        uint32_t index = read_frame_index(s, json);
        if (json->failed || !reading_call(s->r, path, s->frames.items[index]))
            return false;
    }
    return !json->failed;
}

static bool read_sampled(struct speedscope *s, struct json *samples, struct json *weights)
{
    if (!samples->start || !weights->start)
        return err_set(s->r->err, ERR_INVALID, "it needs `samples` and `weights`");
    json_enter_array(weights);
    if (weights->failed)
        return false;
    for (json_enter_array(samples); json_next_item(samples);) {
        struct stack_path path = {0};
        if (!read_stack(s, samples, &path))
            return false;
        if (!json_next_item(weights))
            json_fail(weights, "there are fewer weights than samples");
        decimal weight = json_decimal(weights);
        if (weight < 0)
            json_fail(weights, "a weight is negative");
        if (weights->failed ||
            !measure_add_sample(s->r, &s->measure, s->profile, path.node, weight))
            return false;
    }
    if (!samples->failed && json_next_item(weights))
        json_fail(weights, "there are more weights than samples");
    return !samples->failed && !weights->failed;
}

struct frame_event {
    bool opens;
    uint32_t index;
    decimal at;
};

static bool read_event(struct speedscope *s, struct json *json, struct frame_event *out)
{
    struct bytes key, type = {0};
    bool has_frame = false, has_time = false;
    for (json_enter_object(json); json_next_member(json, &key);) {
        if (bytes_equal(key, BYTES("type"))) {
            type = json_text(json);
        } else if (bytes_equal(key, BYTES("frame"))) {
            out->index = read_frame_index(s, json);
            has_frame = true;
        } else if (bytes_equal(key, BYTES("at"))) {
            out->at = json_decimal(json);
            has_time = true;
        } else {
            json_skip(json);
        }
    }
    out->opens = bytes_equal(type, BYTES("O"));
    if (!has_frame || !has_time || !(out->opens || bytes_equal(type, BYTES("C"))))
        json_fail(json, "an event needs `frame`, `at` and a `type` of O or C");
    return !json->failed;
}

/* The time between two events goes to the frames that are open. */
static bool read_evented(struct speedscope *s, struct json *json)
{
    if (!json->start)
        return err_set(s->r->err, ERR_INVALID, "it needs `events`");
    s->open.count = 0;
    decimal latest = 0;
    for (json_enter_array(json); json_next_item(json);) {
        struct frame_event event = {0};
        if (!read_event(s, json, &event))
            return false;
        struct open_frame top =
            s->open.count ? s->open.items[s->open.count - 1] : (struct open_frame){0};
        if (s->open.count && event.at < latest)
            json_fail(json, "an event is earlier than the one before it");
        if (!event.opens && (!s->open.count || top.index != event.index))
            json_fail(json, "frame %u is closed, but is not the innermost open one", event.index);
        if (json->failed ||
            (s->open.count &&
             !measure_add_sample(s->r, &s->measure, s->profile, top.path.node, event.at - latest)))
            return false;
        latest = event.at;
        if (!event.opens) {
            s->open.count--;
            continue;
        }
        top.index = event.index;
        if (!reading_call(s->r, &top.path, s->frames.items[event.index]))
            return false;
        if (!VEC_PUSH(s->r->scratch, &s->open, top))
            return reading_no_memory(s->r);
    }
    return !json->failed;
}

static bool choose_measure(struct reading *r, struct bytes unit, struct measure *out)
{
    static const struct {
        const char *word;
        uint32_t ns;
    } times[] = {{"nanoseconds", 1},
                 {"microseconds", NS_PER_US},
                 {"milliseconds", NS_PER_MS},
                 {"seconds", NS_PER_SECOND}};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (bytes_equal(unit, bytes_of(times[i].word)))
            return measure_of_time(r, times[i].ns, out);
    if (bytes_equal(unit, BYTES("bytes")))
        return measure_of_bytes(r, out);
    if (!unit.size || bytes_equal(unit, BYTES("none")))
        return measure_of_numbers(r, out);
    return err_set(r->err, ERR_INVALID, "its unit \"%.*s\" is none of speedscope's",
                   BYTES_ARG(unit));
}

static bool read_head(struct json *json, struct head *head)
{
    struct bytes key;
    for (json_enter_object(json); json_next_member(json, &key);) {
        if (bytes_equal(key, BYTES("type")))
            head->type = json_text(json);
        else if (bytes_equal(key, BYTES("name")))
            head->name = json_text(json);
        else if (bytes_equal(key, BYTES("unit")))
            head->unit = json_text(json);
        else if (bytes_equal(key, BYTES("samples")))
            head->samples = json_bookmark(json);
        else if (bytes_equal(key, BYTES("weights")))
            head->weights = json_bookmark(json);
        else if (bytes_equal(key, BYTES("events")))
            head->events = json_bookmark(json);
        else
            json_skip(json);
    }
    return !json->failed;
}

static bool read_profile(struct speedscope *s, struct head *head)
{
    struct reading *r = s->r;
    uint32_t name;
    if (!choose_measure(r, head->unit, &s->measure) ||
        !(s->profile = measure_add_profile(r, &s->measure)) ||
        !reading_string(r, head->name, &name))
        return false;
    if (!labels_with(r->batch->arena, s->profile->labels, BYTES("profile_name"),
                     symbols_text(&r->batch->symbols, name), &s->profile->labels))
        return reading_no_memory(r);
    if (bytes_equal(head->type, BYTES("sampled")))
        return read_sampled(s, &head->samples, &head->weights);
    if (bytes_equal(head->type, BYTES("evented")))
        return read_evented(s, &head->events);
    return err_set(r->err, ERR_INVALID, "its type \"%.*s\" is neither sampled nor evented",
                   BYTES_ARG(head->type));
}

bool speedscope_read(struct reading *r, struct bytes text)
{
    struct speedscope s = {r};
    struct json json = json_of(text, r->scratch, r->err);
    struct json profiles = {0};
    struct bytes key;
    for (json_enter_object(&json); json_next_member(&json, &key);) {
        if (bytes_equal(key, BYTES("shared")))
            read_shared(&s, &json);
        else if (bytes_equal(key, BYTES("profiles")))
            profiles = json_bookmark(&json);
        else
            json_skip(&json);
    }
    if (!json_finish(&json))
        return false;
    if (!profiles.start)
        return err_set(r->err, ERR_INVALID, "the JSON has no `profiles`; check the format");

    size_t number = 1;
    for (json_enter_array(&profiles); json_next_item(&profiles); number++) {
        struct head head = {0};
        if (!read_head(&profiles, &head) || !read_profile(&s, &head))
            return err_wrap(r->err, "profile %zu (\"%.*s\")", number, BYTES_ARG(head.name));
    }
    return !profiles.failed;
}
