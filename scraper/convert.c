#include "scraper/convert.h"

#include <stdlib.h>

#include "common/base/compress.h"
#include "common/base/hash.h"
#include "common/formats/pprof.h"

#define MAX_TYPES 128 /* As in the pprof reader. */
/* Receivers refuse old profiles, so the gain over a longer gap is booked on its end. */
#define LONGEST_GAP_NS (30 * NS_PER_MINUTE)
/* pypprof says that its heap lasted a nanosecond. */
#define SHORTEST_RECORDING_NS NS_PER_MS

enum role {
    ROLE_UNWANTED,
    ROLE_RECORDING,
    ROLE_COUNTER,
    ROLE_SNAPSHOT,
};

struct converter {
    struct conversion *conversion;
    const struct history *history;
    struct budget *budget;
    enum role roles[MAX_TYPES];
    struct history next;
};

void history_clear(struct history *history, struct budget *budget)
{
    budget_give(budget, history->baseline.entries.size);
    free((void *)history->baseline.entries.data);
    *history = (struct history){0};
}

static bool is_go_counter(const struct profile_type *type)
{
    return bytes_has_prefix(type->sample_type, BYTES("alloc_")) ||
           bytes_equal(type->sample_type, BYTES("contentions")) ||
           bytes_equal(type->sample_type, BYTES("delay"));
}

static bool is_time(const struct profile_type *type)
{
    return bytes_has_suffix(type->sample_unit, BYTES("seconds"));
}

static bool is_kept(const struct profile_config *config, const struct profile_type *type)
{
    VEC_EACH(keep, &config->keep)
        if (bytes_equal(keep->type, type->sample_type) &&
            bytes_equal(keep->unit, type->sample_unit))
            return true;
    return config->keep.count == 0;
}

static bool refuse_types(const struct profile *profile, struct arena *scratch, struct err *err)
{
    struct buffer list = {scratch};
    for (size_t t = 0; t < profile->type_count; t++)
        buffer_printf(&list, "%s%.*s/%.*s", t ? ", " : "", BYTES_ARG(profile->types[t].sample_type),
                      BYTES_ARG(profile->types[t].sample_unit));
    return err_set(err, ERR_NOT_FOUND, "keep_sample_type matches nothing: the profile has %.*s",
                   (int)list.size, list.size ? (const char *)list.data : "");
}

static bool assign_roles(struct converter *c, const struct profile *profile, struct arena *scratch,
                         struct err *err)
{
    struct conversion *conversion = c->conversion;
    bool has_counters = false;
    bool has_time = false;
    for (size_t t = 0; t < profile->type_count; t++) {
        has_counters |= is_go_counter(&profile->types[t]);
        has_time |= is_time(&profile->types[t]);
    }
    bool covers_a_time = profile->duration_ns >= SHORTEST_RECORDING_NS;
    size_t kept = 0;
    for (size_t t = 0; t < profile->type_count; t++) {
        const struct profile_type *type = &profile->types[t];
        enum role role =
            covers_a_time || conversion->timed || has_time ? ROLE_RECORDING : ROLE_SNAPSHOT;
        if (is_go_counter(type))
            role = conversion->config->cumulative && !covers_a_time ? ROLE_COUNTER : ROLE_RECORDING;
        else if (type->kind == TYPE_SNAPSHOT)
            role = ROLE_SNAPSHOT;
        /* Go answers ?seconds= by subtracting everything, the live heap and goroutines too. */
        if (role == ROLE_SNAPSHOT && conversion->timed && covers_a_time &&
            (has_counters || bytes_equal(type->sample_type, BYTES("goroutine")))) {
            role = ROLE_UNWANTED;
            conversion->note = "With delta or seconds, Go reports how the live heap and the "
                               "goroutines changed, not what they are, so those are left out. "
                               "Remove the setting: the scraper takes differences itself.";
        }
        kept += is_kept(conversion->config, type);
        c->roles[t] = is_kept(conversion->config, type) ? role : ROLE_UNWANTED;
    }
    if (kept && kept < conversion->config->keep.count)
        conversion->note = "Some entries of keep_sample_type match no type of this profile.";
    return kept || refuse_types(profile, scratch, err);
}

static bool keep_baseline(struct converter *c, const struct baseline *baseline, struct err *err)
{
    size_t size = baseline->entries.size;
    uint8_t *copy = malloc(MAX(size, 1));
    if (!copy || !budget_take(c->budget, size)) {
        free(copy);
        return err_set(err, ERR_OVERLOADED,
                       "no memory is free for a baseline; raise --memory-limit");
    }
    if (size)
        memcpy(copy, baseline->entries.data, size);
    c->next = (struct history){*baseline, c->conversion->answered_ns};
    c->next.baseline.entries.data = copy;
    return true;
}

static bool revalue(void *context, const struct pprof_index *index, const struct profile *profile,
                    struct arena *scratch, const int64_t **values, struct err *err)
{
    struct converter *c = context;
    if (!assign_roles(c, profile, scratch, err))
        return false;
    bool is_counter[MAX_TYPES];
    struct delta delta = {index, profile->type_count, is_counter};
    bool has_unwanted = false;
    for (size_t t = 0; t < profile->type_count; t++) {
        is_counter[t] = c->roles[t] == ROLE_COUNTER;
        has_unwanted |= c->roles[t] == ROLE_UNWANTED;
        if (is_counter[t])
            delta.layout = hash_bytes(profile->types[t].sample_type, delta.layout) | 1;
    }
    if (!delta.layout && !has_unwanted)
        return true;
    if (!delta_take(&delta, &c->history->baseline, scratch, err) ||
        (delta.layout && !keep_baseline(c, &delta.next, err)))
        return false;
    if (delta.layout && delta.layout == c->history->baseline.layout) {
        c->conversion->restarted = delta.restarted;
        c->conversion->entry_count = delta.entry_count;
        c->conversion->changed_count = delta.changed_count;
    }
    for (size_t i = 0; has_unwanted && i < index->samples.count * profile->type_count; i++)
        if (c->roles[i % profile->type_count] == ROLE_UNWANTED)
            delta.values[i] = 0;
    *values = delta.values;
    return true;
}

static struct time_range time_of(const struct converter *c, const struct profile *file,
                                 enum role role)
{
    const struct conversion *conversion = c->conversion;
    int64_t now_ns = conversion->answered_ns;
    if (role == ROLE_SNAPSHOT)
        return (struct time_range){now_ns, now_ns + conversion->interval_ns};
    if (role == ROLE_COUNTER)
        return (struct time_range){MIN(MAX(c->history->time_ns, now_ns - LONGEST_GAP_NS), now_ns),
                                   now_ns};
    /* By our clock, like the others: the target's may be wrong, and some state none. */
    if (file->duration_ns >= SHORTEST_RECORDING_NS)
        return (struct time_range){now_ns - MIN(file->duration_ns, LONGEST_GAP_NS), now_ns};
    return (struct time_range){conversion->timed ? MIN(conversion->asked_ns, now_ns)
                                                 : now_ns - conversion->interval_ns,
                               now_ns};
}

/* Adds a profile of the file's columns that have this role. It shares the samples. */
static bool add_part(const struct converter *c, struct batch *batch, const struct profile *file,
                     enum role role)
{
    size_t count = 0;
    for (size_t t = 0; t < file->type_count; t++)
        count += c->roles[t] == role;
    if (!count || !file->samples.count)
        return true;
    struct profile *part = batch_add_profile(batch, count);
    if (!part || !VEC_RESERVE(batch->arena, &part->values, count * file->samples.count))
        return false;
    struct time_range time = time_of(c, file, role);
    part->labels = c->conversion->labels;
    part->time_ns = time.from_ns;
    part->duration_ns = time.to_ns - time.from_ns;
    part->period = file->period;
    part->content_hash = hash_u64(role, file->content_hash);
    part->samples = file->samples;
    part->values.count = count * file->samples.count;
    for (size_t t = 0, column = 0; t < file->type_count; t++) {
        if (c->roles[t] != role)
            continue;
        part->types[column] = file->types[t];
        part->types[column].name = bytes_of(c->conversion->type_name);
        part->types[column].kind = role == ROLE_SNAPSHOT ? TYPE_SNAPSHOT : TYPE_DELTA;
        for (size_t i = 0; i < file->samples.count; i++)
            profile_values(part, i)[column] = profile_values(file, i)[t];
        column++;
    }
    return true;
}

static bool check_body(struct bytes body, struct err *err)
{
    struct bytes text = bytes_trim(bytes_slice(body, 0, 64));
    if (!body.size)
        return err_set(err, ERR_INVALID, "the answer is empty");
    /* "<" and "{" would be tags of groups, but white space can be a tag and a size. */
    if (bytes_has_prefix(text, BYTES("<!")) || bytes_has_prefix(text, BYTES("<htm")) ||
        bytes_has_prefix(body, BYTES("<")))
        return err_set(err, ERR_INVALID, "the answer is HTML, not pprof");
    if (bytes_has_prefix(body, BYTES("{")))
        return err_set(err, ERR_INVALID, "the answer is JSON, not pprof");
    return true;
}

static bool read_file(struct converter *c, struct batch *batch, struct profile **out,
                      struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(batch->arena);
    struct bytes body = c->conversion->body;
    size_t limit_bytes = c->conversion->limit_bytes;
    if (compress_is_gzip(body) && !compress_gunzip(&scratch, body, limit_bytes, &body, err))
        return false;
    struct decode_limits limits = decode_limits_default;
    limits.inflated_bytes = limit_bytes;
    limits.samples = SIZE_MAX; /* The receiver's to limit: most of a heap's entries are not sent. */
    struct pprof_options options = {.repair_go_stacks = true, .revalue = revalue, .context = c};
    struct pprof_result result;
    if (!check_body(body, err) || !pprof_read(batch, body, &limits, &options, &result, err))
        return false;
    *out = result.profile;
    return true;
}

bool convert_scrape(struct conversion *conversion, struct history *history, struct batch *batch,
                    struct err *err)
{
    struct converter c = {conversion, history, batch->arena->budget};
    struct profile *file;
    size_t count = batch->profiles.count;
    bool ok = read_file(&c, batch, &file, err);
    batch->profiles.count = count;
    for (enum role role = ROLE_RECORDING; ok && role <= ROLE_SNAPSHOT; role++)
        ok = add_part(&c, batch, file, role) || arena_error(batch->arena, err);
    if (!ok) {
        batch->profiles.count = count;
        history_clear(&c.next, c.budget);
        return false;
    }
    history_clear(history, c.budget);
    *history = c.next;
    return true;
}
