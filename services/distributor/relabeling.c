#include "services/distributor/relabeling.h"

#include "common/base/hash.h"

#define NO_PART UINT32_MAX

struct split {
    struct pipeline *pipeline;
    const struct profile *whole;
    struct labels alone;      /* What the rules make of the profile's own labels. */
    struct label_sets series; /* Of the parts, in the order of their first samples. */
    size_t first_part;        /* In pipeline->kept. */
};

/* The built-in rule: godeltaprof's profiles go under the names of the runtime's own. */
static bool rename_delta_profile(struct arena *arena, struct labels *labels)
{
    static const struct bytes prefix = BYTES_INIT("godeltaprof_");
    struct bytes name = labels_get(*labels, LABEL_TYPE_NAME);
    if (!bytes_has_prefix(name, prefix) || name.size == prefix.size)
        return true;
    const struct label renamed[] = {
        {LABEL_TYPE_NAME, bytes_slice(name, prefix.size, name.size)},
        {BYTES("__name_replaced__"), name},
    };
    return labels_union(arena, (struct labels){renamed, COUNT_OF(renamed)}, *labels, labels);
}

static bool run_rules(const struct tenant_limits *limits, struct arena *arena,
                      struct labels *labels, bool *kept, struct err *err)
{
    *kept = true;
    if (limits->default_rules_position == RULES_FIRST && !rename_delta_profile(arena, labels))
        return arena_error(arena, err);
    if (limits->relabeling.count && !relabel_apply(limits->relabeling, arena, labels, kept, err))
        return err_wrap(err, "ingestion_relabeling_rules");
    return limits->default_rules_position != RULES_LAST || !*kept ||
           rename_delta_profile(arena, labels) || arena_error(arena, err);
}

static bool keeps_type(const struct pipeline *self, const struct profile *profile,
                       const struct profile_type *type, bool *kept, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(pipeline_arena(self));
    const struct label own[] = {
        {BYTES("__type__"), type->sample_type},
        {BYTES("__unit__"), type->sample_unit},
    };
    struct labels labels;
    if (!labels_union(&scratch, (struct labels){own, COUNT_OF(own)}, profile->labels, &labels))
        return arena_error(&scratch, err);
    return relabel_apply(self->upload->limits->sample_type_relabeling, &scratch, &labels, kept,
                         err) ||
           err_wrap(err, "sample_type_relabeling_rules");
}

static void remove_type(struct profile *profile, size_t type)
{
    size_t count = 0;
    for (size_t i = 0; i < profile->values.count; i++)
        if (i % profile->type_count != type)
            profile->values.items[count++] = profile->values.items[i];
    profile->values.count = count;
    profile->type_count--;
    memmove(&profile->types[type], &profile->types[type + 1],
            (profile->type_count - type) * sizeof *profile->types);
}

static bool filter_types(struct pipeline *self, struct profile *profile, struct err *err)
{
    if (!self->upload->limits->sample_type_relabeling.count)
        return true;
    for (size_t i = profile->type_count; i-- > 0;) {
        bool kept;
        if (!keeps_type(self, profile, &profile->types[i], &kept, err))
            return false;
        if (!kept)
            remove_type(profile, i);
    }
    return true;
}

/* One profile's types may go under several names, as long as nobody chose one for it. */
static void name_types(struct profile *profile)
{
    struct bytes name = labels_get(profile->labels, LABEL_TYPE_NAME);
    if (bytes_equal(name, profile->types[0].name))
        return;
    for (size_t i = 0; i < profile->type_count; i++)
        profile->types[i].name = name;
}

static bool add_part(struct split *split, struct labels labels, size_t number)
{
    struct arena *arena = pipeline_arena(split->pipeline);
    const struct profile *whole = split->whole;
    struct profile *part = ARENA_NEW(arena, struct profile);
    struct profile_type *types = ARENA_ARRAY(arena, struct profile_type, whole->type_count);
    if (!part || !types)
        return false;
    *part = *whole;
    part->labels = labels;
    part->types = memcpy(types, whole->types, whole->type_count * sizeof *types);
    part->samples = (typeof(part->samples)){0};
    part->values = (typeof(part->values)){0};
    part->identity = number ? hash_u64(number, whole->identity) : whole->identity;
    name_types(part);
    return VEC_PUSH(arena, &split->pipeline->kept, part);
}

/* Shares out what the rules made of one set between a part and its samples. */
static bool place(struct split *split, struct arena *scratch, struct labels result,
                  struct set_fate *fate)
{
    struct label *of_series = ARENA_ARRAY(scratch, struct label, result.count);
    struct label *of_samples = ARENA_ARRAY(scratch, struct label, result.count);
    if (!of_series || !of_samples)
        return false;
    struct labels series = {of_series};
    struct labels samples = {of_samples};
    for (size_t i = 0; i < result.count; i++) {
        const struct label *label = &result.items[i];
        if (labels_get(split->whole->labels, label->name).size ||
            labels_get(split->alone, label->name).size)
            of_series[series.count++] = (struct label){label->name, label->value};
        else
            of_samples[samples.count++] = *label;
    }

    /* Set 0, the empty one, is no part's: a part that loses all its labels keeps this one. */
    const struct label service = {LABEL_SERVICE, SERVICE_UNKNOWN};
    size_t known = split->series.sets.count;
    uint32_t id;
    if (!labels_union(scratch, series, (struct labels){&service, 1}, &series) ||
        !label_sets_add(&split->series, series, &id))
        return false;
    fate->part = id - 1;
    return (id < known || add_part(split, split->series.sets.items[id], fate->part)) &&
           label_sets_add(&split->pipeline->upload->batch.label_sets, samples, &fate->label_set);
}

static bool decide(struct split *split, uint32_t label_set, struct set_fate *fate, struct err *err)
{
    struct upload *upload = split->pipeline->upload;
    SCOPED_ARENA struct arena scratch = arena_child(upload->batch.arena);
    struct labels labels;
    bool kept;
    *fate = (struct set_fate){.pass = split->pipeline->pass, .part = NO_PART};
    if (!labels_union(&scratch, split->whole->labels,
                      upload->batch.label_sets.sets.items[label_set], &labels))
        return arena_error(&scratch, err);
    return run_rules(upload->limits, &scratch, &labels, &kept, err) &&
           (!kept || place(split, &scratch, labels, fate) || arena_error(upload->batch.arena, err));
}

static bool split_profile(struct pipeline *self, const struct profile *whole, struct labels alone,
                          struct err *err)
{
    struct batch *batch = &self->upload->batch;
    struct split split = {self, whole, alone, .first_part = self->kept.count};
    if (!pipeline_begin_pass(self) || !label_sets_init(&split.series, batch->arena))
        return arena_error(batch->arena, err);
    bool dropped = false;
    for (size_t i = 0; i < whole->samples.count; i++) {
        struct sample sample = whole->samples.items[i];
        struct set_fate *fate = &self->fates.items[sample.label_set];
        if (fate->pass != self->pass && !decide(&split, sample.label_set, fate, err))
            return false;
        dropped |= fate->part == NO_PART;
        sample.label_set = fate->label_set;
        if (fate->part != NO_PART &&
            !batch_add_sample(batch, self->kept.items[split.first_part + fate->part], sample,
                              profile_values(whole, i)))
            return arena_error(batch->arena, err);
    }
    if (dropped)
        upload_note(self->upload, REASON_RELABELING, "a rule dropped some or all samples");
    return true;
}

bool relabeling_apply(struct pipeline *self, struct profile *profile, struct err *err)
{
    const struct tenant_limits *limits = self->upload->limits;
    struct arena *arena = pipeline_arena(self);
    if (!filter_types(self, profile, err))
        return false;
    if (profile->type_count == 0)
        return true;

    struct labels alone = profile->labels;
    bool kept;
    if (!run_rules(limits, arena, &alone, &kept, err))
        return false;
    if (limits->relabeling.count)
        return split_profile(self, profile, kept ? alone : (struct labels){0}, err);
    profile->labels = alone;
    name_types(profile);
    return VEC_PUSH(arena, &self->kept, profile) || arena_error(arena, err);
}
