#include "services/distributor/rejections.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/metrics.h"
#include "common/net/tenant.h"
#include "common/net/text.h"

struct entry {
    uint64_t key;
    uint64_t tenant_hash;
    uint64_t turn; /* Orders entries by their latest case, whatever the clock does. */
    uint64_t count;
    int64_t first_ns;
    int64_t last_ns;
    enum reason reason;
    const char *route;
    char tenant[TENANT_MAX_BYTES + 1];
    char sender[48];
    char agent[96];
    char service[160];
    char cause[sizeof((struct err){0}).message];
};

struct rejections {
    pthread_mutex_t lock;
    uint64_t turns;
    size_t count;
    struct entry entries[REJECTIONS_KEPT];
};

static const struct metric rejected = {
    "flarestack_distributor_rejected_total",
    METRIC_COUNTER,
    "Requests or profiles that were refused, or not stored as they were sent.",
    {"reason", "tenant"},
    5000};

struct rejections *rejections_new(void)
{
    metrics_register(&rejected, 1);
    struct rejections *self = calloc(1, sizeof *self);
    if (self)
        pthread_mutex_init(&self->lock, NULL);
    return self;
}

void rejections_free(struct rejections *self)
{
    if (self)
        pthread_mutex_destroy(&self->lock);
    free(self);
}

/* A tenant at its share replaces its own oldest entry, so a noisy one cannot hide the others'. */
static struct entry *entry_for(struct rejections *self, uint64_t key, uint64_t tenant_hash)
{
    struct entry *oldest = self->entries;
    struct entry *own_oldest = NULL;
    size_t own_count = 0;
    for (struct entry *entry = self->entries; entry < self->entries + self->count; entry++) {
        if (entry->key == key)
            return entry;
        if (entry->turn < oldest->turn)
            oldest = entry;
        if (entry->tenant_hash != tenant_hash)
            continue;
        own_count++;
        if (!own_oldest || entry->turn < own_oldest->turn)
            own_oldest = entry;
    }
    struct entry *entry = oldest;
    if (own_count >= REJECTIONS_PER_TENANT)
        entry = own_oldest;
    else if (self->count < REJECTIONS_KEPT)
        entry = &self->entries[self->count++];
    *entry = (struct entry){.key = key, .tenant_hash = tenant_hash};
    return entry;
}

static void copy_text(char *to, size_t size, struct bytes text)
{
    snprintf(to, size, "%.*s", (int)MIN(text.size, size), text.size ? (const char *)text.data : "");
}

void rejections_add(struct rejections *self, const struct rejection *r)
{
    metric_add(&rejected, (double)r->count,
               METRIC_LABELS(reason_name(r->reason), r->tenant ? r->tenant : ""));
    if (!r->tenant)
        return;
    uint64_t tenant_hash = hash_bytes(bytes_of(r->tenant), hash_table_seed);
    uint64_t key = hash_bytes(bytes_of(r->sender), hash_u64(r->reason, tenant_hash));
    key = hash_bytes(r->service, hash_bytes(bytes_of(r->route), key));

    pthread_mutex_lock(&self->lock);
    struct entry *entry = entry_for(self, key, tenant_hash);
    if (entry->count == 0)
        entry->first_ns = r->time_ns;
    entry->last_ns = r->time_ns;
    entry->turn = ++self->turns;
    entry->count += r->count;
    entry->reason = r->reason;
    entry->route = r->route;
    copy_text(entry->tenant, sizeof entry->tenant, bytes_of(r->tenant));
    copy_text(entry->sender, sizeof entry->sender, bytes_of(r->sender));
    copy_text(entry->agent, sizeof entry->agent, r->agent);
    copy_text(entry->service, sizeof entry->service, r->service);
    copy_text(entry->cause, sizeof entry->cause, bytes_of(r->cause));
    pthread_mutex_unlock(&self->lock);
}

static void write_entry(const struct entry *entry, struct buffer *out)
{
    char first[CLOCK_TEXT_BYTES];
    char last[CLOCK_TEXT_BYTES];
    const char *const fields[][2] = {
        {"reason", reason_name(entry->reason)},
        {"cause", entry->cause},
        {"setting", reason_setting(entry->reason)},
        {"service", entry->service},
        {"sender", entry->sender},
        {"userAgent", entry->agent},
        {"route", entry->route},
        {"firstTime", clock_format(entry->first_ns, first)},
        {"lastTime", clock_format(entry->last_ns, last)},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        buffer_printf(out, "%s\"%s\":", i ? "," : "\n{", fields[i][0]);
        json_put_string(out, bytes_of(fields[i][1]));
    }
    buffer_text(out, ",\"count\":");
    json_put_u64(out, entry->count);
    buffer_byte(out, '}');
}

static int latest_first(const void *a, const void *b)
{
    return COMPARE((*(const struct entry *const *)b)->turn,
                   (*(const struct entry *const *)a)->turn);
}

void rejections_write(struct rejections *self, const char *tenant, struct buffer *out)
{
    const struct entry *own[REJECTIONS_PER_TENANT];
    size_t count = 0;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < self->count && count < COUNT_OF(own); i++)
        if (strcmp(self->entries[i].tenant, tenant) == 0)
            own[count++] = &self->entries[i];
    qsort((void *)own, count, sizeof(const struct entry *), latest_first);
    buffer_text(out, "{\"rejections\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_text(out, i ? "," : "");
        write_entry(own[i], out);
    }
    pthread_mutex_unlock(&self->lock);
    buffer_text(out, "]}\n");
}
