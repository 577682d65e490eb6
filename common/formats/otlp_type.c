#include "common/formats/otlp_type.h"

#include <assert.h>

#define CPU_TIME "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
#define CPU_COUNT "process_cpu:samples:count:cpu:nanoseconds"
#define WALL_TIME "wall:wall:nanoseconds:wall:nanoseconds"
#define WALL_COUNT "wall:samples:count:wall:nanoseconds"

/* By sample type, the ID for each kind of unit. async-profiler names a type after its event. */
static const struct known_type {
    const char *sample_type;
    const char *of_time;
    const char *of_count;
    const char *of_bytes;
} known_types[] = {
    {"cpu", CPU_TIME, CPU_COUNT},
    {"itimer", CPU_TIME, CPU_COUNT},
    {"ctimer", CPU_TIME, CPU_COUNT},
    {"cpu-clock", CPU_TIME, CPU_COUNT},
    {"wall", WALL_TIME, WALL_COUNT},
    {"off_cpu", "off_cpu:off_cpu:nanoseconds::"},
    {"alloc", NULL, "memory:alloc_objects:count:space:bytes",
     "memory:alloc_space:bytes:space:bytes"},
    {"lock", "mutex:delay:nanoseconds:mutex:count", "mutex:contentions:count:mutex:count"},
    {"goroutine", NULL, "goroutine:goroutine:count:goroutine:count"},
    {"goroutines", NULL, "goroutine:goroutine:count:goroutine:count"},
};

/* In pprof's words and in UCUM's. */
static const struct {
    const char *sent;
    const char *stored;
    int64_t scale;
} units[] = {
    {"nanoseconds", "nanoseconds", 1},
    {"count", "count", 1},
    {"bytes", "bytes", 1},
    {"ns", "nanoseconds", 1},
    {"microseconds", "nanoseconds", NS_PER_US},
    {"us", "nanoseconds", NS_PER_US},
    {"milliseconds", "nanoseconds", NS_PER_MS},
    {"ms", "nanoseconds", NS_PER_MS},
    {"seconds", "nanoseconds", NS_PER_SECOND},
    {"s", "nanoseconds", NS_PER_SECOND},
    {"By", "bytes", 1},
    {"1", "count", 1},
};

static bool is(struct bytes text, const char *word)
{
    return bytes_equal(text, bytes_of(word));
}

/* Returns what the values must be multiplied by. */
static int64_t normalize_unit(struct bytes *unit)
{
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (is(*unit, units[i].sent)) {
            *unit = bytes_of(units[i].stored);
            return units[i].scale;
        }
    }
    if (bytes_has_prefix(*unit, BYTES("{")) && bytes_has_suffix(*unit, BYTES("}")))
        *unit = BYTES("count");
    return 1;
}

static const char *known_id(struct bytes sample_type, struct bytes unit)
{
    for (const struct known_type *known = known_types; known < known_types + COUNT_OF(known_types);
         known++) {
        if (is(sample_type, known->sample_type))
            return is(unit, "nanoseconds") ? known->of_time
                   : is(unit, "count")     ? known->of_count
                   : is(unit, "bytes")     ? known->of_bytes
                                           : NULL;
    }
    return NULL;
}

static bool is_memory(struct bytes sample_type)
{
    return bytes_has_prefix(sample_type, BYTES("alloc_")) ||
           bytes_has_prefix(sample_type, BYTES("inuse_")) || is(sample_type, "space") ||
           is(sample_type, "objects");
}

static void set_id(struct profile_type *type, const char *id)
{
    struct err err;
    bool parsed = profile_type_parse(bytes_of(id), type, &err);
    assert(parsed);
}

static void name_by_convention(struct profile_type *type)
{
    if (is_memory(type->sample_type)) {
        type->name = BYTES("memory");
        type->period_type = BYTES("space");
        type->period_unit = BYTES("bytes");
    } else if (is(type->sample_type, "contentions") || is(type->sample_type, "delay")) {
        type->name = is(type->period_type, "block") ? BYTES("block") : BYTES("mutex");
        if (!type->period_type.size) {
            type->period_type = BYTES("contentions");
            type->period_unit = BYTES("count");
        }
    } else {
        type->name = type->period_type.size ? type->period_type : type->sample_type;
    }
    type->kind = profile_type_usual_kind(type->sample_type);
}

struct otlp_type otlp_type_resolve(const struct profile_type *sent, int64_t period,
                                   bool keep_counts)
{
    struct otlp_type out = {.type = *sent};
    struct profile_type *type = &out.type;
    out.scale = normalize_unit(&type->sample_unit);
    if (__builtin_mul_overflow(period, normalize_unit(&type->period_unit), &out.period))
        out.period = 0;

    const char *id = known_id(type->sample_type, type->sample_unit);
    if (is(type->sample_type, "samples") && is(type->sample_unit, "count") &&
        is(type->period_unit, "nanoseconds")) {
        bool as_time = out.period > 0 && !keep_counts;
        id = known_id(type->period_type, as_time ? BYTES("nanoseconds") : BYTES("count"));
        if (id && as_time)
            out.scale = out.period;
    }
    if (id)
        set_id(type, id);
    else
        name_by_convention(type);
    return out;
}

bool otlp_type_is_time(const struct profile_type *sent)
{
    struct bytes unit = sent->sample_unit;
    normalize_unit(&unit);
    const char *id = known_id(sent->sample_type, unit);
    return id && (strcmp(id, CPU_TIME) == 0 || strcmp(id, WALL_TIME) == 0);
}
