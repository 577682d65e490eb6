#include "scraper/roster.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "scraper/packed.h"

#define SCRATCH_BYTES (256 * MIB)

static const struct metric failures = {"flarestack_scraper_discovery_failures_total",
                                       METRIC_COUNTER,
                                       "Refreshes that failed.",
                                       {"job", "kind"}};
static const struct err out_of_memory = {ERR_OVERLOADED, "out of memory"};

void roster_register_metrics(void)
{
    metrics_register(&failures, 1);
    targets_register_metrics();
}

void source_report(struct source *source, const struct err *err)
{
    if (err)
        metric_add(&failures, 1, METRIC_LABELS(source->job->name, source->kind->key));
    if (err && (!source->error || strcmp(source->error, err->message) != 0))
        log_warn("scraper", "%s of job %s: %s", source->kind->key, source->job->name, err->message);
    else if (!err && source->error)
        log_info("scraper", "%s of job %s works again", source->kind->key, source->job->name);
    free(source->error);
    source->error = err ? strdup(err->message) : NULL;
}

static void release_claims(struct claim *claims, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (claims[i].target)
            target_unclaim(claims[i].target);
    free(claims);
}

static bool claim_member(struct source *source, struct reader *packed, struct claim *claims)
{
    struct roster *roster = source->roster;
    const struct job *job = source->job;
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    struct labels discovered;
    if (!packed_next(packed, &scratch, &discovered))
        return false;
    for (size_t i = 0; i < job->profiles.count; i++) {
        const struct profile_config *profile = &job->profiles.items[i];
        struct endpoint endpoint;
        struct err err;
        claims[i].fate =
            endpoint_make(&scratch, &roster->rules, job, profile, discovered, &endpoint, &err);
        if (claims[i].fate == ENDPOINT_INVALID && i == 0)
            log_warn("scraper", "a target of job %s is invalid: %s", job->name, err.message);
        if (claims[i].fate == ENDPOINT_ACTIVE &&
            !(claims[i].target = target_claim(&roster->targets, job, profile, &endpoint)))
            return false;
    }
    return true;
}

/* New claims come before old ones go, so that a target in both never stops. */
static void relabel_group(struct source *source, struct group *group)
{
    size_t width = source->job->profiles.count;
    size_t count = group->member_count * width;
    struct claim *claims = calloc(MAX(count, 1), sizeof *claims);
    struct reader packed = reader_of((struct bytes){group->packed, group->packed_size});
    bool ok = claims;
    for (size_t i = 0; ok && i < group->member_count; i++)
        ok = claim_member(source, &packed, claims + i * width);
    if (!ok) {
        source_report(source, &out_of_memory);
        release_claims(claims, claims ? count : 0);
    }
    release_claims(group->claims, group->claim_count);
    group->claims = ok ? claims : NULL;
    group->claim_count = ok ? count : 0;
}

static void remove_group(struct source *source, struct group *group)
{
    keyed_remove(&source->groups, &group->entry);
    release_claims(group->claims, group->claim_count);
    free(group);
}

void source_keep(struct source *source, uint64_t key)
{
    struct group *group = keyed_find(&source->groups, key);
    if (group)
        group->round = source->round;
}

void source_put(struct source *source, uint64_t key, const members *found)
{
    struct group *old = keyed_find(&source->groups, key);
    if (!found->count) {
        if (old)
            remove_group(source, old);
        return;
    }
    SCOPED_ARENA struct arena scratch = arena_with_limit(SCRATCH_BYTES);
    struct buffer packed = {&scratch};
    VEC_EACH(member, found)
        packed_put(&packed, *member);
    source_keep(source, key);
    if (old && old->claims &&
        bytes_equal(buffer_bytes(&packed), (struct bytes){old->packed, old->packed_size}))
        return;

    struct group *group =
        packed.failed || !packed.data ? NULL : malloc(sizeof *group + packed.size);
    if (!group) {
        source_report(source, &out_of_memory);
        return;
    }
    *group = (struct group){
        .round = source->round, .member_count = found->count, .packed_size = packed.size};
    memcpy(group->packed, packed.data, packed.size);
    relabel_group(source, group);
    if (old)
        remove_group(source, old);
    if (!keyed_add(&source->groups, &group->entry, key)) {
        source_report(source, &out_of_memory);
        release_claims(group->claims, group->claim_count);
        free(group);
    }
}

void source_sweep(struct source *source)
{
    KEYED_EACH(struct group, group, &source->groups)
        if (group->round != source->round)
            remove_group(source, group);
    source->round++;
}

static void end_source(struct roster *roster, struct source *source)
{
    if (source->state)
        source->kind->stop(source);
    KEYED_EACH(struct group, group, &source->groups)
        remove_group(source, group);
    keyed_remove(&roster->sources, &source->entry);
    config_release(source->job->config);
    config_release(source->origin);
    free(source->error);
    free(source);
}

static void begin_source(struct roster *roster, const struct job *job,
                         const struct source_config *config)
{
    struct source *source = calloc(1, sizeof *source);
    if (!source || !keyed_add(&roster->sources, &source->entry, config->fingerprint)) {
        log_error("scraper", "job %s: out of memory", job->name);
        free(source);
        return;
    }
    *source = (struct source){
        .entry = source->entry,
        .kind = config->kind,
        .settings = config->settings,
        .origin = config_hold(job->config),
        .loop = roster->targets.loop,
        .http = roster->targets.http,
        .pool = roster->pool,
        .budget = roster->targets.budget,
        .roster = roster,
        .job = job,
        .wanted = true,
    };
    config_hold(job->config);
    struct err err;
    if (!source->kind->start(source, &err))
        source_report(source, &err);
}

static void move_source(struct source *source, const struct job *job)
{
    struct config *old = source->job->config;
    config_hold(job->config);
    source->job = job;
    source->wanted = true;
    KEYED_EACH(struct group, group, &source->groups)
        relabel_group(source, group);
    config_release(old);
}

void roster_apply(struct roster *roster, struct config *config)
{
    KEYED_EACH(struct source, source, &roster->sources)
        source->wanted = false;
    for (size_t i = 0; config && i < config->jobs.count; i++) {
        const struct job *job = &config->jobs.items[i];
        VEC_EACH(wanted, &job->sources) {
            struct source *source = keyed_find(&roster->sources, wanted->fingerprint);
            if (source)
                move_source(source, job);
            else
                begin_source(roster, job, wanted);
        }
    }
    KEYED_EACH(struct source, source, &roster->sources)
        if (!source->wanted)
            end_source(roster, source);
}
