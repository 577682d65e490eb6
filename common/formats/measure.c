#include "common/formats/measure.h"

#include "common/base/clock.h"

/* Pyroscope gives these formats' wall time the period type of CPU time. */
#define SAMPLED_WALL "wall:wall:nanoseconds:cpu:nanoseconds"

/* The first is the default. */
static const struct kind {
    const char *word;
    const char *type_id;
    const char *count_id; /* For a kind whose numbers are samples: their type at a rate of 0. */
    uint32_t unit_ns;     /* What its numbers are in, unless a rate is stated. */
} kinds[] = {
    {"cpu", TYPE_ID_CPU, "process_cpu:samples:count::"},
    {"itimer", TYPE_ID_CPU, "process_cpu:samples:count::"},
    {"wall", SAMPLED_WALL, "wall:samples:count::"},
    {"seconds", SAMPLED_WALL, "wall:samples:count::", NS_PER_SECOND},
    {"milliseconds", SAMPLED_WALL, "wall:samples:count::", NS_PER_MS},
    {"microseconds", SAMPLED_WALL, "wall:samples:count::", NS_PER_US},
    {"nanoseconds", SAMPLED_WALL, "wall:samples:count::", 1},
    {"inuse_objects", "memory:inuse_objects:count::"},
    {"inuse_space", "memory:inuse_space:bytes::"},
    {"alloc_objects", "memory:alloc_objects:count::"},
    {"alloc_space", "memory:alloc_space:bytes::"},
    {"alloc_in_new_tlab_objects", "memory:alloc_in_new_tlab_objects:count::"},
    {"alloc_in_new_tlab_bytes", "memory:alloc_in_new_tlab_bytes:bytes::"},
    {"alloc_outside_tlab_objects", "memory:alloc_outside_tlab_objects:count::"},
    {"alloc_outside_tlab_bytes", "memory:alloc_outside_tlab_bytes:bytes::"},
    {"live", "memory:live:count::"},
    {"bytes", "memory:samples:bytes::"},
    {"goroutines", "goroutine:goroutines:count::"},
    {"mutex_count", "mutex:contentions:count::"},
    {"mutex_duration", "mutex:delay:nanoseconds::"},
    {"block_count", "block:contentions:count::"},
    {"block_duration", "block:delay:nanoseconds::"},
    {"lock_count", "block:contentions:count::"},
    {"lock_duration", "block:delay:nanoseconds::"},
    {"exceptions", "exceptions:samples:count::"},
};

static const struct kind *find_kind(struct bytes word)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (bytes_equal(word, bytes_of(kinds[i].word)))
            return &kinds[i];
    return NULL;
}

bool measure_knows_kind(struct bytes kind)
{
    return find_kind(kind) != NULL;
}

/* NULL on failure. */
static const struct kind *stated_kind(struct reading *r, struct bytes fallback)
{
    const struct kind *kind = find_kind(r->options->kind.size ? r->options->kind : fallback);
    if (!kind)
        err_format(r->err, ERR_INVALID,
                   "\"%.*s\" is no kind of profile; try cpu, wall, alloc_space, inuse_space, "
                   "alloc_objects, inuse_objects, goroutines, mutex_duration or block_duration",
                   BYTES_ARG(r->options->kind));
    return kind;
}

struct decimal_scale measure_rate_scale(uint32_t rate_hz)
{
    return NS_PER_SECOND % rate_hz ? (struct decimal_scale){NS_PER_SECOND, rate_hz}
                                   : (struct decimal_scale){NS_PER_SECOND / rate_hz, 1};
}

bool measure_of_numbers(struct reading *r, struct measure *out)
{
    const struct kind *kind = stated_kind(r, BYTES("cpu"));
    if (!kind)
        return false;
    bool stated = r->options->rate_stated;
    uint32_t rate_hz = stated ? r->options->rate_hz : FORMAT_DEFAULT_RATE_HZ;
    *out = (struct measure){kind->type_id, .scale = {1, 1}};
    if (!kind->count_id)
        return true;
    if (kind->unit_ns && !stated)
        out->scale.numerator = kind->unit_ns;
    else if (!rate_hz)
        out->type_id = kind->count_id;
    else
        *out =
            (struct measure){kind->type_id, NS_PER_SECOND / rate_hz, measure_rate_scale(rate_hz)};
    return true;
}

/* `unit` is as it stands in a type's ID. */
static bool measure_in_unit(struct reading *r, struct bytes fallback, const char *unit,
                            const char *what, uint32_t factor, struct measure *out)
{
    const struct kind *kind = stated_kind(r, fallback);
    if (!kind)
        return false;
    *out = (struct measure){kind->type_id, .scale = {factor, 1}};
    return strstr(kind->type_id, unit) ||
           err_set(r->err, ERR_INVALID, "the file measures %s, which the kind \"%s\" does not",
                   what, kind->word);
}

bool measure_of_time(struct reading *r, uint32_t unit_ns, struct measure *out)
{
    return measure_in_unit(r, BYTES("cpu"), ":nanoseconds:", "time", unit_ns, out);
}

bool measure_of_bytes(struct reading *r, struct measure *out)
{
    return measure_in_unit(r, BYTES("bytes"), ":bytes:", "bytes", 1, out);
}

struct profile *measure_add_profile(struct reading *r, const struct measure *measure)
{
    struct profile *profile = reading_add_profile(r, &measure->type_id, 1);
    if (profile)
        profile->period = measure->period;
    return profile;
}

bool measure_add_sample(struct reading *r, struct measure *measure, struct profile *profile,
                        uint32_t stack, decimal weight)
{
    int64_t value;
    if (!decimal_scale(&measure->scale, weight, &value))
        return err_set(r->err, ERR_INVALID,
                       "the value does not fit in 64 bits as %.*s; check the kind and the rate",
                       BYTES_ARG(profile->types[0].sample_unit));
    return !value || reading_add_sample(r, profile, (struct sample){stack}, &value);
}
