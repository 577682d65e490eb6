#include "services/metastore/freshness.h"

#include <stdlib.h>

#include "common/base/metrics.h"
#include "services/metastore/lookup.h"
#include "services/metastore/routine.h"

/* A service that has been silent for longer is taken to be retired. */
#define REMEMBERED_NS NS_PER_DAY
#define WATCHED_NS (10 * NS_PER_MINUTE)
#define SHORTEST_REST_NS NS_PER_SECOND
#define LONGEST_REST_NS NS_PER_MINUTE
/* It rests this many times as long as a reading took. */
#define REST_FACTOR 500

enum {
    LAST_PROFILE,
    LEFT_OUT,
};

static const struct metric metrics[] = {
    [LAST_PROFILE] = {"flarestack_service_last_profile_timestamp_seconds",
                      METRIC_GAUGE,
                      "The time of a service's latest stored profile, if that is within a day.",
                      {"tenant", "service_name"},
                      SIZE_MAX},
    [LEFT_OUT] = {"flarestack_service_metrics_left_out", METRIC_GAUGE,
                  "Services beyond --max-service-metrics."},
};

struct sender {
    const char *tenant;
    const char *service;
    int64_t last_ns;
};

struct reading {
    struct arena arena;
    VEC(struct sender) senders;
    size_t left_out;
};

struct freshness {
    struct core *core;
    size_t max_services;
    struct routine *routine;

    pthread_mutex_t lock;
    int64_t scraped_ns;     /* 0 before the first scrape. */
    struct reading *unseen; /* NULL once it has been collected. */
};

static void reading_free(struct reading *reading)
{
    if (reading)
        arena_release(&reading->arena);
    free(reading);
}

static int latest_first(const void *left, const void *right)
{
    return COMPARE(((const struct sender *)right)->last_ns, ((const struct sender *)left)->last_ns);
}

/* Of the tenant that follows *tenant, which becomes NULL after the last. */
static bool read_next_tenant(struct core *core, struct reading *reading, char **tenant)
{
    SCOPED_ARENA struct arena scratch = core_arena(core);
    Meta__ListServicesRequest request = META__LIST_SERVICES_REQUEST__INIT;
    Meta__ListServicesResponse found = META__LIST_SERVICES_RESPONSE__INIT;
    struct err err;
    STATE_LOCK(core->state);
    const char *after = *tenant;
    *tenant = NULL;
    DB_EACH(row, core->state->db, "SELECT name FROM tenants WHERE name > ? ORDER BY name LIMIT 1",
            DB_TEXT(after))
        if (!(*tenant = lookup_text(&reading->arena, &row, 0)))
            return false;
    if (core->state->header.rebuilding || !*tenant)
        return !core->state->header.rebuilding;
    request.tenant = *tenant;
    request.from = clock_now_ns() - REMEMBERED_NS;
    request.to = INT64_MAX;
    if (!lookup_services(core->state->db, &scratch, &request, &found, &err))
        return err.code == ERR_CORRUPT;
    for (size_t i = 0; i < found.n_services; i++) {
        struct sender sender = {*tenant,
                                arena_string(&reading->arena, bytes_of(found.services[i]->service)),
                                found.services[i]->max_time};
        if (!sender.service || !VEC_PUSH(&reading->arena, &reading->senders, sender))
            return false;
    }
    return true;
}

/* NULL if there is no whole one to be had. */
static struct reading *take_reading(struct freshness *self)
{
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return NULL;
    reading->arena = core_arena(self->core);
    for (char *tenant = ""; tenant;) {
        if (!read_next_tenant(self->core, reading, &tenant)) {
            reading_free(reading);
            return NULL;
        }
    }
    if (reading->senders.count > self->max_services) {
        qsort(reading->senders.items, reading->senders.count, sizeof(struct sender), latest_first);
        reading->left_out = reading->senders.count - self->max_services;
        reading->senders.count = self->max_services;
    }
    return reading;
}

/* With the lock held. */
static bool is_watched(const struct freshness *self)
{
    return self->scraped_ns && clock_monotonic_ns() - self->scraped_ns < WATCHED_NS;
}

static int64_t freshness_step(void *data)
{
    struct freshness *self = data;
    int64_t started_ns = clock_monotonic_ns();
    pthread_mutex_lock(&self->lock);
    bool watched = is_watched(self);
    pthread_mutex_unlock(&self->lock);
    struct reading *reading = watched ? take_reading(self) : NULL;
    HOLD(&self->lock);
    reading_free(self->unseen);
    self->unseen = reading;
    if (!watched)
        return NS_PER_HOUR;
    return MIN(MAX((clock_monotonic_ns() - started_ns) * REST_FACTOR, SHORTEST_REST_NS),
               LONGEST_REST_NS);
}

bool freshness_start(struct core *core, size_t max_services, struct freshness **out,
                     struct err *err)
{
    struct freshness *self = *out = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct freshness){core, max_services, .lock = PTHREAD_MUTEX_INITIALIZER};
    metrics_register(metrics, COUNT_OF(metrics));
    return !max_services || routine_start("freshness", freshness_step, self, &self->routine, err);
}

void freshness_free(struct freshness *self)
{
    if (!self)
        return;
    routine_free(self->routine);
    reading_free(self->unseen);
    free(self);
}

void freshness_collect(struct freshness *self)
{
    HOLD(&self->lock);
    bool watched = is_watched(self);
    self->scraped_ns = clock_monotonic_ns();
    if (!watched)
        routine_wake(self->routine);
    /* No series is better than an old one, which would say that its service has stopped. */
    if (self->unseen || !watched)
        metric_forget(&metrics[LAST_PROFILE]);
    if (!self->unseen)
        return;
    VEC_EACH(sender, &self->unseen->senders)
        metric_set(&metrics[LAST_PROFILE], (double)sender->last_ns / NS_PER_SECOND,
                   METRIC_LABELS(sender->tenant, sender->service));
    metric_set(&metrics[LEFT_OUT], (double)self->unseen->left_out, NULL);
    reading_free(self->unseen);
    self->unseen = NULL;
}
