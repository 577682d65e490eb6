#include "common/formats/jfr.h"

#include "common/base/hash.h"
#include "common/base/units.h"
#include "common/formats/jfr_labels.h"
#include "common/formats/jfr_stacks.h"
#include "common/formats/measure.h"

#define CHECKPOINT_ID 1

/* The profiles that a chunk can give. The numbers enter their hashes. */
enum kind {
    CPU,
    WALL,
    NATIVE,
    IN_NEW_TLAB,
    OUTSIDE_TLAB,
    ALLOCATION_SAMPLE,
    MONITOR,
    PARK,
    LIVE,
    MALLOC,
    KIND_COUNT,
};

/* Pyroscope's IDs. Of two, the first counts the events. */
static const char *const type_ids[KIND_COUNT][2] = {
    [CPU] = {TYPE_ID_CPU},
    [WALL] = {TYPE_ID_WALL},
    [NATIVE] = {"native_method:samples:count::"},
    [IN_NEW_TLAB] = {"memory:alloc_in_new_tlab_objects:count:space:bytes",
                     "memory:alloc_in_new_tlab_bytes:bytes:space:bytes"},
    [OUTSIDE_TLAB] = {"memory:alloc_outside_tlab_objects:count:space:bytes",
                      "memory:alloc_outside_tlab_bytes:bytes:space:bytes"},
    [ALLOCATION_SAMPLE] = {"memory:alloc_sample_objects:count:space:bytes",
                           "memory:alloc_sample_bytes:bytes:space:bytes"},
    [MONITOR] = {"mutex:contentions:count:mutex:count", "mutex:delay:nanoseconds:mutex:count"},
    [PARK] = {"block:contentions:count:block:count", "block:delay:nanoseconds:block:count"},
    [LIVE] = {"memory:live:count:objects:count"},
    [MALLOC] = {"memory:malloc_objects:count::", "memory:malloc_bytes:bytes::"},
};

static const struct jfr_event {
    const char *class_name;
    enum kind kind;
    enum jfr_slot amount;
} events[] = {
    {"jdk.ExecutionSample", CPU},
    {"profiler.WallClockSample", WALL},
    {"jdk.NativeMethodSample", NATIVE},
    {"jdk.ObjectAllocationInNewTLAB", IN_NEW_TLAB, SLOT_TLAB_SIZE},
    {"jdk.ObjectAllocationOutsideTLAB", OUTSIDE_TLAB, SLOT_ALLOCATION_SIZE},
    {"jdk.ObjectAllocationSample", ALLOCATION_SAMPLE, SLOT_WEIGHT},
    {"jdk.JavaMonitorEnter", MONITOR, SLOT_DURATION},
    {"jdk.ThreadPark", PARK, SLOT_DURATION},
    {"profiler.LiveObject", LIVE},
    {"profiler.Malloc", MALLOC, SLOT_SIZE},
};

enum thread_state {
    STATE_OTHER,
    STATE_RUNNABLE,
    STATE_SLEEPING,
};

/* The recorder's, from its latest ActiveSetting events. */
struct settings {
    struct bytes event; /* What async-profiler samples on: "itimer", "wall", ... */
    int64_t interval_ns;
    int64_t wall_interval_ns;
};

struct jfr {
    struct jfr_chunk chunk;
    struct jfr_stacks stacks;
    struct jfr_labels *labels;
    struct settings settings;
    struct jfr_map states;
    struct jfr_map samples; /* By kind, stack and tag: the position in the kind's profile. */
    struct profile *profiles[KIND_COUNT];
};

static bool is(struct bytes text, const char *word)
{
    return bytes_equal(text, bytes_of(word));
}

/* "10000000" from async-profiler, "20 ms" from the JDK. 0 for anything else. */
static int64_t parse_interval(struct bytes text)
{
    char joined[32];
    size_t size = 0;
    for (size_t i = 0; i < text.size && i < sizeof joined; i++)
        if (text.data[i] != ' ')
            joined[size++] = (char)text.data[i];
    text = (struct bytes){(const uint8_t *)joined, size};
    int64_t interval_ns;
    struct err ignored;
    bool read =
        bytes_to_i64(text, &interval_ns) || units_parse_duration(text, &interval_ns, &ignored);
    return read && interval_ns > 0 && interval_ns <= UINT32_MAX ? interval_ns : 0;
}

static bool read_setting(struct jfr *j, const struct jfr_class *class, struct reader *fields)
{
    struct jfr_record record = {0};
    struct bytes name, value;
    if (!jfr_read_record(&j->chunk, class, fields, &record) ||
        !jfr_text(&j->chunk, jfr_field_of(class, SLOT_NAME), record.slots[SLOT_NAME], &name) ||
        !jfr_text(&j->chunk, jfr_field_of(class, SLOT_VALUE), record.slots[SLOT_VALUE], &value))
        return false;
    const struct jfr_class *subject = jfr_class_of(&j->chunk, record.slots[SLOT_ID]);
    bool of_samples = subject && subject->event && subject->event->kind == CPU;
    if (is(name, "event"))
        j->settings.event = value;
    else if (of_samples && (is(name, "interval") || is(name, "period")))
        j->settings.interval_ns = parse_interval(value);
    else if (is(name, "wall"))
        j->settings.wall_interval_ns = parse_interval(value);
    return true;
}

static bool find_state(struct jfr *j, const struct jfr_class *class, uint64_t key,
                       enum thread_state *out)
{
    const uint32_t *known = jfr_map_find(&j->states, class->number, key);
    if (known) {
        *out = *known;
        return true;
    }
    struct bytes name;
    if (!jfr_text(&j->chunk, jfr_field_of(class, SLOT_STATE), key, &name))
        return false;
    *out = is(name, "STATE_RUNNABLE")   ? STATE_RUNNABLE
           : is(name, "STATE_SLEEPING") ? STATE_SLEEPING
                                        : STATE_OTHER;
    return jfr_map_add(j->chunk.scratch, &j->states, class->number, key, *out) ||
           jfr_no_memory(&j->chunk);
}

static bool refuse_overflow(struct jfr *j)
{
    return err_set(j->chunk.r->err, ERR_INVALID, "a value is negative or does not fit in 64 bits");
}

/* Adds to the sample that has this stack and tag. Samples of time hold counts for now. */
static bool add(struct jfr *j, enum kind kind, uint32_t stack, uint32_t tag, uint64_t count,
                uint64_t amount)
{
    struct reading *r = j->chunk.r;
    if (!j->profiles[kind] &&
        !(j->profiles[kind] = reading_add_profile(r, type_ids[kind], type_ids[kind][1] ? 2 : 1)))
        return false;
    struct profile *profile = j->profiles[kind];
    if (count > INT64_MAX || amount > INT64_MAX)
        return refuse_overflow(j);
    const int64_t values[] = {(int64_t)count, (int64_t)amount};
    uint64_t key = (uint64_t)stack << 32 | tag;
    const uint32_t *at = jfr_map_find(&j->samples, kind, key);
    if (!at) {
        if (!jfr_map_add(j->chunk.scratch, &j->samples, kind, key,
                         (uint32_t)profile->samples.count))
            return jfr_no_memory(&j->chunk);
        struct sample sample = j->labels->tags.items[tag];
        sample.stack = stack;
        return reading_add_sample(r, profile, sample, values);
    }
    int64_t *sums = profile_values(profile, *at);
    bool overflow =
        __builtin_add_overflow(sums[0], values[0], &sums[0]) ||
        (profile->type_count > 1 && __builtin_add_overflow(sums[1], values[1], &sums[1]));
    return !overflow || refuse_overflow(j);
}

/* Where the wall clock is the only event, the samples of running threads stand in for CPU time. */
static bool add_time(struct jfr *j, const struct jfr_class *class, const struct jfr_record *record,
                     uint32_t stack, uint32_t tag)
{
    enum thread_state state;
    if (!find_state(j, class, record->slots[SLOT_STATE], &state))
        return false;
    bool wall_only = is(j->settings.event, "wall");
    bool by_wall = class->event->kind == WALL;
    uint64_t count = by_wall && jfr_field_of(class, SLOT_SAMPLES) ? record->slots[SLOT_SAMPLES] : 1;
    bool on_cpu = by_wall ? wall_only && state == STATE_RUNNABLE : state != STATE_SLEEPING;
    return (!on_cpu || add(j, CPU, stack, tag, count, 0)) &&
           (!(by_wall || wall_only) || add(j, WALL, stack, tag, count, 0));
}

/* A clock that steps back gives a negative duration, which is none. */
static uint64_t ticks_to_ns(const struct jfr_chunk *chunk, uint64_t ticks)
{
    unsigned __int128 ns = (unsigned __int128)ticks * NS_PER_SECOND + chunk->ticks_per_second / 2;
    ns /= chunk->ticks_per_second;
    return ticks > INT64_MAX ? 0 : (uint64_t)MIN(ns, UINT64_MAX);
}

static bool read_event(struct jfr *j, const struct jfr_class *class, struct reader *fields)
{
    const struct jfr_event *event = class->event;
    struct jfr_record record = {0};
    uint32_t stack, tag;
    if (!jfr_read_record(&j->chunk, class, fields, &record) ||
        !jfr_stack(&j->stacks, jfr_field_of(class, SLOT_STACK), record.slots[SLOT_STACK], &stack) ||
        !jfr_labels_find(j->labels, &record, &tag))
        return false;
    if (event->kind == CPU || event->kind == WALL)
        return add_time(j, class, &record, stack, tag);
    uint64_t amount = event->amount ? record.slots[event->amount] : 0;
    if (event->amount == SLOT_DURATION)
        amount = ticks_to_ns(&j->chunk, amount);
    return add(j, event->kind, stack, tag, 1, amount);
}

/* Constants and settings may come after the events that need them, so each has its own pass. */
enum pass {
    PASS_POOLS,
    PASS_SETTINGS,
    PASS_EVENTS,
};

static bool run_pass(struct jfr *j, enum pass pass)
{
    struct reader rest = jfr_events(&j->chunk), fields;
    const struct jfr_class *class = NULL;
    for (uint64_t id; reader_left(&rest);) {
        if (!jfr_take_event(&j->chunk, &rest, &id, &fields))
            return false;
        bool read = true;
        if (pass == PASS_POOLS) {
            read = id != CHECKPOINT_ID || jfr_index_pools(&j->chunk, &fields);
        } else if (id > CHECKPOINT_ID) {
            class = class && class->id == id ? class : jfr_class_of(&j->chunk, id);
            if (class && pass == PASS_EVENTS && class->event)
                read = read_event(j, class, &fields);
            else if (class && pass == PASS_SETTINGS &&
                     bytes_equal(class->name, BYTES("jdk.ActiveSetting")))
                read = read_setting(j, class, &fields);
        }
        if (!read)
            return false;
    }
    return true;
}

static struct decimal_scale time_scale(const struct jfr *j, enum kind kind)
{
    const struct format_options *options = j->chunk.r->options;
    if (options->rate_stated && options->rate_hz)
        return measure_rate_scale(options->rate_hz);
    /* On a hardware counter or a probe, async-profiler's interval counts those events. */
    struct bytes event = j->settings.event;
    bool wall_only = is(event, "wall");
    bool by_clock = !event.size || wall_only || is(event, "cpu") || is(event, "itimer") ||
                    is(event, "ctimer") || is(event, "cpu-clock");
    int64_t interval_ns = by_clock ? j->settings.interval_ns : 0;
    if ((kind == WALL || wall_only) && j->settings.wall_interval_ns)
        interval_ns = j->settings.wall_interval_ns;
    return interval_ns ? (struct decimal_scale){(uint32_t)interval_ns, 1}
                       : measure_rate_scale(FORMAT_DEFAULT_RATE_HZ);
}

static bool finish_profile(struct jfr *j, enum kind kind, uint64_t chunk_hash)
{
    struct reading *r = j->chunk.r;
    struct profile *profile = j->profiles[kind];
    if (kind == CPU || kind == WALL) {
        struct decimal_scale scale = time_scale(j, kind);
        profile->period = scale.numerator / scale.denominator;
        VEC_EACH(value, &profile->values)
            if (!decimal_scale(&scale, *value * DECIMAL_ONE, value))
                return refuse_overflow(j);
    }
    profile->time_ns = j->chunk.start_ns;
    profile->duration_ns = j->chunk.duration_ns;
    profile->has_subsecond_clock = profile->time_ns != 0;
    profile->content_hash = hash_u64(kind, hash_u64((uint64_t)profile->period, chunk_hash));
    uint32_t event;
    return reading_string(r, j->settings.event, &event) &&
           (labels_with(r->batch->arena, profile->labels, BYTES("jfr_event"),
                        symbols_text(&r->batch->symbols, event), &profile->labels) ||
            reading_no_memory(r));
}

static bool read_chunk(struct reading *r, struct jfr_labels *labels, struct bytes *rest)
{
    SCOPED_ARENA struct arena scratch = arena_child(r->scratch);
    struct jfr j = {.chunk = {r, &scratch}, .stacks.chunk = &j.chunk, .labels = labels};
    if (!jfr_take_chunk(&j.chunk, rest) || !jfr_read_metadata(&j.chunk))
        return false;
    VEC_EACH(class, &j.chunk.classes)
        for (size_t i = 0; i < COUNT_OF(events); i++)
            if (is(class->name, events[i].class_name))
                class->event = &events[i];
    if (!run_pass(&j, PASS_POOLS) || !run_pass(&j, PASS_SETTINGS) || !run_pass(&j, PASS_EVENTS))
        return false;
    uint64_t hash = hash_bytes(j.chunk.bytes, labels->hash);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        if (j.profiles[kind] && !finish_profile(&j, kind, hash))
            return false;
    return true;
}

bool jfr_read(struct reading *r, struct bytes in)
{
    struct jfr_labels labels;
    if (!jfr_labels_open(&labels, r))
        return false;
    for (size_t number = 1; in.size; number++)
        if (!read_chunk(r, &labels, &in))
            return err_wrap(r->err, "JFR chunk %zu", number);
    return true;
}
