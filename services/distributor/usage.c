#include "services/distributor/usage.h"

#include "common/base/hash.h"
#include "common/base/metrics.h"
#include "common/base/units.h"

#define MAX_GROUP_NAME_BYTES 256
#define DRAW_SEED 0x73616d706c65

enum {
    PROFILES,
    PROFILE_BYTES,
    GROUP_BYTES,
};

static const struct metric metrics[] = {
    [PROFILES] = {"flarestack_distributor_received_profiles_total",
                  METRIC_COUNTER,
                  "Profiles that passed the limits.",
                  {"tenant"}},
    [PROFILE_BYTES] = {"flarestack_distributor_received_bytes_total",
                       METRIC_COUNTER,
                       "Their uncompressed size, less those that sampling dropped.",
                       {"tenant"}},
    [GROUP_BYTES] = {"flarestack_distributor_usage_group_bytes_total",
                     METRIC_COUNTER,
                     "The same bytes, for each usage group.",
                     {"tenant", "group"},
                     2000},
};

static const char *const period_names[] = {
    [QUOTA_DAY] = "day", [QUOTA_HOUR] = "hour", [QUOTA_MONTH] = "month"};

bool pipeline_admit(struct pipeline *self, int64_t monotonic_ns, int64_t *retry_after_ns,
                    struct err *err)
{
    struct upload *upload = self->upload;
    const struct tenant_limits *limits = upload->limits;
    self->account = ledger_key(self->tenant, BYTES(""));
    self->group_names.arena = pipeline_arena(self);
    *retry_after_ns = ledger_rate_wait_ns(self->ledger, self->account, limits, monotonic_ns);
    if (*retry_after_ns)
        return upload_refuse(upload, REASON_RATE, err, ERR_RATE,
                             "the tenant sends more than its rate limit of %s a second; "
                             "raise ingestion_rate_mb or ingestion_burst_size_mb",
                             SIZE_TEXT((uint64_t)limits->rate_bytes_per_second));
    self->verdict =
        ledger_quota_check(self->ledger, self->account, limits, limits->quota, upload->now_ns);
    return self->verdict != QUOTA_CLOSED ||
           upload_refuse(upload, REASON_QUOTA, err, ERR_RATE,
                         "the tenant has used up this %s's quota of %s; raise ingestion_limit",
                         period_names[limits->quota_period],
                         SIZE_TEXT((uint64_t)limits->quota.limit_bytes));
}

void pipeline_pay(const struct pipeline *self)
{
    const struct upload *upload = self->upload;
    const struct tenant_limits *limits = upload->limits;
    metric_add(&metrics[PROFILES], (double)self->accepted_count, METRIC_LABELS(self->tenant));
    metric_add(&metrics[PROFILE_BYTES], (double)self->kept_bytes, METRIC_LABELS(self->tenant));
    ledger_quota_pay(self->ledger, self->account, limits, self->kept_bytes, upload->now_ns);
    for (uint32_t i = 0; i < self->groups.count; i++) {
        struct bytes name = intern_key(&self->group_names, i);
        size_t size_bytes = self->groups.items[i].size_bytes;
        metric_add(&metrics[GROUP_BYTES], (double)size_bytes,
                   METRIC_LABELS(self->tenant, (const char *)name.data));
        if (limits->group_quotas.count)
            ledger_quota_pay(self->ledger, ledger_key(self->tenant, name), limits, size_bytes,
                             upload->now_ns);
    }
}

/* Leaves the name empty if the profile lacks a label that it needs. */
static void expand_name(struct bytes pattern, struct labels labels, struct buffer *name)
{
    static const struct bytes opening = BYTES_INIT("${labels.");
    name->size = 0;
    for (size_t at; (at = bytes_find(pattern, opening)) != SIZE_MAX;) {
        buffer_append(name, bytes_slice(pattern, 0, at));
        pattern = bytes_slice(pattern, at + opening.size, pattern.size);
        struct bytes value = labels_get(labels, bytes_split(&pattern, '}'));
        if (!value.size) {
            name->size = 0;
            return;
        }
        buffer_append(name, value);
    }
    buffer_append(name, pattern);
    name->size = bytes_utf8_prefix(bytes_slice(buffer_bytes(name), 0, MAX_GROUP_NAME_BYTES));
}

/* A setting for the very name wins over one for the pattern that it came from. */
static struct group_setting setting_for(struct group_settings settings, struct bytes name,
                                        struct bytes pattern)
{
    struct group_setting found = {.probability = 1};
    for (size_t i = 0; i < settings.count; i++) {
        if (bytes_equal(settings.items[i].name, name))
            return settings.items[i];
        if (bytes_equal(settings.items[i].name, pattern))
            found = settings.items[i];
    }
    return found;
}

/* A group's quota is looked at once for each request. */
static bool enter_group(struct pipeline *self, struct bytes name, struct bytes pattern,
                        uint32_t *id, struct err *err)
{
    struct upload *upload = self->upload;
    const struct tenant_limits *limits = upload->limits;
    struct quota quota = setting_for(limits->group_quotas, name, pattern).quota;
    if (!VEC_RESERVE(pipeline_arena(self), &self->groups, 1) ||
        !intern_add(&self->group_names, name, id))
        return arena_error(pipeline_arena(self), err);
    if (*id == self->groups.count)
        self->groups.items[self->groups.count++] = (struct group_usage){ledger_quota_check(
            self->ledger, ledger_key(self->tenant, name), limits, quota, upload->now_ns)};
    return self->groups.items[*id].verdict != QUOTA_CLOSED ||
           upload_refuse(upload, REASON_QUOTA, err, ERR_RATE,
                         "usage group \"%.*s\" has used up this %s's quota of %s; "
                         "raise it in ingestion_limit",
                         BYTES_ARG(name), period_names[limits->quota_period],
                         SIZE_TEXT((uint64_t)quota.limit_bytes));
}

/* Evenly spread over [0, 1). */
static double draw(uint64_t identity)
{
    return (double)(hash_u64(identity, DRAW_SEED) >> 11) * 0x1p-53;
}

bool usage_weigh(struct pipeline *self, const struct profile *profile, size_t size_bytes,
                 struct sampling *out, struct err *err)
{
    const struct tenant_limits *limits = self->upload->limits;
    struct buffer name = {.arena = pipeline_arena(self)};
    uint32_t groups[TENANT_MAX_USAGE_GROUPS];
    size_t group_count = 0;
    *out = (struct sampling){.probability = 1, .past_quota = self->verdict == QUOTA_TRICKLE};
    for (size_t i = 0; i < limits->usage_group_count; i++) {
        const struct usage_group *group = &limits->usage_groups[i];
        bool member;
        if (!selector_test(group->selector, profile->labels, &member, err))
            return err_wrap(err, "distributor_usage_groups");
        if (!member)
            continue;
        expand_name(group->name, profile->labels, &name);
        if (name.failed)
            return arena_error(name.arena, err);
        if (!name.data || !name.size)
            continue;
        if (!enter_group(self, buffer_bytes(&name), group->name, &groups[group_count], err))
            return false;
        out->past_quota |= self->groups.items[groups[group_count++]].verdict == QUOTA_TRICKLE;
        struct group_setting setting =
            setting_for(limits->group_sampling, buffer_bytes(&name), group->name);
        out->probability = MIN(out->probability, setting.probability);
    }

    out->lost = draw(profile->identity) >= out->probability;
    if (out->lost) {
        upload_note(self->upload, REASON_SAMPLING, "sampling keeps %g of these profiles",
                    out->probability);
        return true;
    }
    self->kept_bytes += size_bytes;
    for (size_t i = 0; i < group_count; i++)
        self->groups.items[groups[i]].size_bytes += size_bytes;
    return true;
}

/* Leaves one sample, with no stack. */
static bool strip(struct profile *profile, bool keep_totals, struct err *err)
{
    if (profile->samples.count == 0)
        return true;
    int64_t *totals = profile_values(profile, 0);
    for (size_t i = 1; i < profile->samples.count; i++)
        for (size_t j = 0; j < profile->type_count; j++)
            if (__builtin_add_overflow(totals[j], profile_values(profile, i)[j], &totals[j]))
                return err_set(err, ERR_INVALID, "the profile's total does not fit in 64 bits");
    for (size_t j = 0; !keep_totals && j < profile->type_count; j++)
        totals[j] = totals[j] != 0;
    profile->samples.items[0] = (struct sample){TRIE_ROOT};
    profile->samples.count = 1;
    profile->values.count = profile->type_count;
    return true;
}

bool usage_apply_sampling(struct pipeline *self, struct sampling sampling, struct profile *profile,
                          struct err *err)
{
    struct arena *arena = pipeline_arena(self);
    bool keep_totals = self->upload->limits->keep_stripped_profiles;
    const char *mark;
    if (sampling.lost)
        mark = keep_totals ? "true" : "dropped";
    else if (sampling.past_quota)
        mark = "quota";
    else if (sampling.probability < 1)
        mark = arena_printf(arena, "%g", sampling.probability);
    else
        return true;
    if (!mark ||
        !labels_with(arena, profile->labels, sampling.lost ? LABEL_SAMPLED : LABEL_SAMPLING,
                     bytes_of(mark), &profile->labels))
        return arena_error(arena, err);
    return !sampling.lost || strip(profile, keep_totals, err);
}
