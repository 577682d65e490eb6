#include "common/formats/reading.h"

#include <stdarg.h>
#include <stdio.h>

void reading_describe_steps(struct err *err)
{
    err_format(err, ERR_LIMIT,
               "the profile's references expand to more than %d times its size; "
               "send it in several parts",
               READING_STEPS_PER_BYTE);
}

void reading_note(struct reading *r, const char *format, ...)
{
    char *note = r->report->note;
    size_t used = strlen(note);
    if (used && used + 1 < sizeof r->report->note)
        note[used++] = ' ';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note + used, sizeof r->report->note - used, format, arguments);
    va_end(arguments);
}

bool reading_name(struct reading *r, struct bytes text, uint32_t *id)
{
    text = limits_cut_string(r->limits, text);
    return reading_spend(r, text.size / 8) &&
           (symbols_name(&r->batch->symbols, text, id) || reading_no_memory(r));
}

bool reading_string(struct reading *r, struct bytes text, uint32_t *id)
{
    text = limits_cut_string(r->limits, text);
    return reading_spend(r, text.size / 8) &&
           (symbols_string(&r->batch->symbols, text, id) || reading_no_memory(r));
}

bool reading_frame(struct reading *r, struct frame frame, uint32_t *id)
{
    return symbols_frame(&r->batch->symbols, frame, id) || reading_no_memory(r);
}

bool reading_call_name(struct reading *r, struct stack_path *path, struct bytes name)
{
    if (!name.size || path->depth >= r->limits->depth)
        return true;
    name = limits_cut_string(r->limits, name);
    uint32_t known;
    if (!reading_spend(r, name.size / 8))
        return false;
    if (!intern_add(&r->names, name, &known))
        return reading_no_memory(r);
    if (known == r->named_frames.count) {
        struct frame frame = {0};
        uint32_t id;
        if (!reading_name(r, name, &frame.name) || !reading_frame(r, frame, &id))
            return false;
        if (!VEC_PUSH(r->scratch, &r->named_frames, id))
            return reading_no_memory(r);
    }
    return reading_call(r, path, r->named_frames.items[known]);
}

struct profile *reading_add_profile(struct reading *r, const char *const *type_ids, size_t count)
{
    struct profile *profile = batch_add_profile(r->batch, count);
    if (!profile) {
        reading_no_memory(r);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        if (!profile_type_parse(bytes_of(type_ids[i]), &profile->types[i], r->err))
            return NULL;
    return profile;
}

bool reading_add_sample(struct reading *r, struct profile *profile, struct sample sample,
                        const int64_t *values)
{
    return limits_check_samples(r->limits, profile->samples.count + 1, r->err) &&
           (batch_add_sample(r->batch, profile, sample, values) || reading_no_memory(r));
}
