#include "services/distributor/pipeline.h"

#include "common/base/hash.h"
#include "common/base/units.h"
#include "services/distributor/label_limits.h"
#include "services/distributor/relabeling.h"
#include "services/distributor/usage.h"

#define LABEL_SESSION BYTES("__session_id__")

bool pipeline_begin_pass(struct pipeline *self)
{
    self->pass++;
    while (self->fates.count < self->upload->batch.label_sets.sets.count)
        if (!VEC_PUSH(pipeline_arena(self), &self->fates, (struct set_fate){0}))
            return false;
    return true;
}

/* Stored identities meet those of later releases, so this must never change. */
static uint64_t identity_of(const struct profile *profile)
{
    uint64_t hash = labels_hash(profile->labels, profile->content_hash);
    hash = hash_bytes(profile->source, hash);
    hash = hash_u64((uint64_t)profile->time_ns, hash);
    return hash_bytes(profile->client_id, hash);
}

static void identify(struct pipeline *self, struct profile *profile)
{
    profile->identity = identity_of(profile);
    if (!profile->client_id.size && !profile->has_subsecond_clock)
        profile->identity = hash_u64(self->nonce++, profile->identity);
    if (profile->time_ns > 0)
        return;
    profile->time_ns = self->upload->now_ns;
    if (profile->client_id.size)
        profile->time_ns =
            ledger_first_seen_ns(self->ledger, self->account, profile->identity, profile->time_ns);
}

static bool check_time(struct pipeline *self, int64_t time_ns, struct err *err)
{
    struct upload *upload = self->upload;
    const struct tenant_limits *limits = upload->limits;
    int64_t age_ns = upload->now_ns - time_ns;
    char text[2][CLOCK_TEXT_BYTES];
    if (self->retention.period_ns && age_ns > self->retention.period_ns)
        return upload_refuse(upload, REASON_RETENTION, err, ERR_INVALID,
                             "the profile's time, %s, is older than the retention of %s; "
                             "raise --retention or the tenant's retention_period",
                             clock_format(time_ns, text[0]),
                             DURATION_TEXT(self->retention.period_ns));
    if (time_ns < self->retention.cutoff_ns)
        return upload_refuse(upload, REASON_RETENTION, err, ERR_INVALID,
                             "the profile's time, %s, is older than %s, up to which an earlier "
                             "retention has closed this tenant's history for good",
                             clock_format(time_ns, text[0]),
                             clock_format(self->retention.cutoff_ns, text[1]));
    if (limits->reject_older_than_ns && age_ns > limits->reject_older_than_ns)
        return upload_refuse(upload, REASON_TOO_OLD, err, ERR_INVALID,
                             "the profile's time, %s, is more than %s ago; raise reject_older_than",
                             clock_format(time_ns, text[0]),
                             DURATION_TEXT(limits->reject_older_than_ns));
    if (limits->reject_newer_than_ns && -age_ns > limits->reject_newer_than_ns)
        return upload_refuse(upload, REASON_TOO_NEW, err, ERR_INVALID,
                             "the profile's time, %s, is more than %s in the future; "
                             "set the sender's clock, or raise reject_newer_than",
                             clock_format(time_ns, text[0]),
                             DURATION_TEXT(limits->reject_newer_than_ns));
    return true;
}

/* Selectors and rules see the type's name and the service whether or not they were sent. */
static bool complete_labels(struct arena *arena, struct profile *profile)
{
    const struct label fallbacks[] = {
        {LABEL_TYPE_NAME, profile->type_count ? profile->types[0].name : BYTES("")},
        {LABEL_SERVICE, SERVICE_UNKNOWN},
    };
    if (!profile->source.size)
        profile->source = labels_get(profile->labels, LABEL_SESSION);
    if (bytes_equal(labels_get(profile->labels, BYTES("__delta__")), BYTES("true")))
        upload_mark_cumulative(profile);
    return labels_union(arena, profile->labels, (struct labels){fallbacks, COUNT_OF(fallbacks)},
                        &profile->labels);
}

static bool run_profile(struct pipeline *self, struct profile *profile, size_t size_bytes,
                        struct err *err)
{
    identify(self, profile);
    if (!complete_labels(pipeline_arena(self), profile))
        return arena_error(pipeline_arena(self), err);
    self->upload->service = labels_get(profile->labels, LABEL_SERVICE);

    size_t first = self->kept.count;
    struct sampling sampling;
    if (!check_time(self, profile->time_ns, err) ||
        !usage_weigh(self, profile, size_bytes, &sampling, err) ||
        !relabeling_apply(self, profile, err))
        return false;
    for (size_t i = first; i < self->kept.count; i++)
        if (!label_limits_apply(self, self->kept.items[i], err) ||
            !usage_apply_sampling(self, sampling, self->kept.items[i], err))
            return false;
    return true;
}

/* Where the message that profile `first` came from ends. */
static size_t message_end(const struct upload *upload, size_t first)
{
    size_t end = first + 1;
    while (upload->origins && end < upload->batch.profiles.count &&
           upload->origins[end] == upload->origins[first])
        end++;
    return end;
}

static bool run_message(struct pipeline *self, size_t first, size_t end, double bytes_per_sample,
                        struct err *err)
{
    for (size_t i = first; i < end; i++) {
        struct profile *profile = self->upload->batch.profiles.items[i];
        size_t size_bytes = (size_t)(bytes_per_sample * (double)(profile->samples.count + 1) + 0.5);
        if (!run_profile(self, profile, size_bytes, err))
            return false;
    }
    self->accepted_count += end - first;
    return true;
}

bool pipeline_run(struct pipeline *self, struct err *err)
{
    struct upload *upload = self->upload;
    struct batch *batch = &upload->batch;
    /* Profiles may share a dictionary, so the request's size is shared out by their samples. */
    size_t samples = 0;
    VEC_EACH(profile, &batch->profiles)
        samples += (*profile)->samples.count + 1;
    double bytes_per_sample = (double)upload->size_bytes / (double)MAX(samples, 1);

    for (size_t first = 0, end; first < batch->profiles.count; first = end) {
        size_t kept_count = self->kept.count;
        size_t kept_bytes = self->kept_bytes;
        end = message_end(upload, first);
        if (run_message(self, first, end, bytes_per_sample, err))
            continue;
        /* A failure without a reason is ours or the arena's, and not this message's. */
        if (!upload->origins || upload->reason == REASON_NONE)
            return false;
        upload_leave_out(upload, 1, err);
        self->kept.count = kept_count;
        self->kept_bytes = kept_bytes;
    }
    batch->profiles.items = self->kept.items;
    batch->profiles.count = self->kept.count;
    batch->profiles.capacity = self->kept.capacity;
    return true;
}
