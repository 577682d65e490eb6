#include "common/service/overrides.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/wait.h"
#include "common/net/tenant.h"

#define RELOAD_NS (2 * NS_PER_SECOND)
#define SNAPSHOT_BYTES (64 * MIB)

/* One reading of the file. The last user frees it. */
struct overrides_snapshot {
    atomic_size_t users;
    struct arena arena;
    struct tenant_limits defaults;
    struct intern tenants;
    struct tenant_limits *limits; /* By tenant. */
};

struct overrides {
    char *path;
    pthread_mutex_t lock; /* Guards `current` and `stopping`. */
    struct overrides_snapshot *current;
    bool stopping;
    pthread_cond_t stop;
    pthread_t watcher;
    bool watching;

    pthread_mutex_t reloading;
    uint64_t text_hash; /* Of the file in force. */
    bool was_empty;     /* At the latest look. */
};

static const struct metric reload_ok = {
    "flarestack_overrides_reload_ok", METRIC_GAUGE,
    "0 while the overrides file is bad and an older one stays in force, otherwise 1."};

static struct overrides_snapshot *snapshot_new(void)
{
    struct overrides_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return NULL;
    snapshot->users = 1;
    snapshot->arena = arena_with_limit(SNAPSHOT_BYTES);
    snapshot->tenants.arena = &snapshot->arena;
    snapshot->defaults = tenant_limits_default();
    snapshot->defaults.snapshot = snapshot;
    return snapshot;
}

static void snapshot_release(struct overrides_snapshot *snapshot)
{
    if (snapshot && atomic_fetch_sub(&snapshot->users, 1) == 1) {
        arena_release(&snapshot->arena);
        free(snapshot);
    }
}

static bool load_tenants(struct overrides_snapshot *snapshot, const struct yaml *map,
                         struct err *err)
{
    struct arena *arena = &snapshot->arena;
    if (!yaml_expect(map, YAML_MAP, err))
        return false;
    snapshot->limits = ARENA_ARRAY(arena, struct tenant_limits, map->count);
    if (!snapshot->limits)
        return arena_error(arena, err);
    for (size_t i = 0; i < map->count; i++) {
        const struct yaml *tenant = &map->items[i];
        uint32_t id;
        if (!tenant_check(bytes_of(tenant->key), err))
            return yaml_fail(tenant, err, "%s", err->message);
        if (!intern_borrow(&snapshot->tenants, bytes_of(tenant->key), &id))
            return arena_error(arena, err);
        snapshot->limits[id] = snapshot->defaults;
        if (!tenant_limits_load(arena, tenant, &snapshot->limits[id], err))
            return false;
    }
    return true;
}

static bool snapshot_load(struct overrides_snapshot *snapshot, struct bytes text, struct err *err)
{
    static const char *const keys[] = {"defaults", "overrides", NULL};
    struct yaml root;
    if (!yaml_tree_parse(&snapshot->arena, text, &root, err) || !yaml_expect_keys(&root, keys, err))
        return false;
    const struct yaml *defaults = yaml_find(&root, "defaults");
    const struct yaml *tenants = yaml_find(&root, "overrides");
    return (!defaults ||
            tenant_limits_load(&snapshot->arena, defaults, &snapshot->defaults, err)) &&
           (!tenants || load_tenants(snapshot, tenants, err));
}

static bool reload_locked(struct overrides *self, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(SNAPSHOT_BYTES);
    struct bytes text;
    if (!file_read(&scratch, self->path, SNAPSHOT_BYTES, &text, err))
        return false;
    /* A file that is rewritten in place is empty for an instant. Believing that would put every
     * tenant on the default retention, so it has to be seen twice. */
    bool newly_empty = text.size == 0 && !self->was_empty;
    self->was_empty = text.size == 0;
    uint64_t hash = hash_bytes(text, 0);
    if (hash == self->text_hash || newly_empty)
        return true;

    struct overrides_snapshot *snapshot = snapshot_new();
    if (!snapshot)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    if (!snapshot_load(snapshot, text, err)) {
        snapshot_release(snapshot);
        return false;
    }
    pthread_mutex_lock(&self->lock);
    struct overrides_snapshot *old = self->current;
    self->current = snapshot;
    pthread_mutex_unlock(&self->lock);
    snapshot_release(old);
    if (self->text_hash)
        log_info("overrides", "reloaded %s", self->path);
    self->text_hash = hash;
    return true;
}

bool overrides_reload(struct overrides *self, struct err *err)
{
    if (!self->path)
        return true;
    pthread_mutex_lock(&self->reloading);
    bool ok = reload_locked(self, err);
    metric_set(&reload_ok, ok, NULL);
    pthread_mutex_unlock(&self->reloading);
    return ok || err_wrap(err, "overrides file %s", self->path);
}

static bool wait_for_next_look(struct overrides *self)
{
    int64_t due_ns = clock_monotonic_ns() + RELOAD_NS;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping && wait_on(&self->stop, &self->lock, due_ns))
        continue;
    bool stopping = self->stopping;
    pthread_mutex_unlock(&self->lock);
    return !stopping;
}

static void *watch(void *data)
{
    struct overrides *self = data;
    struct err logged = {0};
    while (wait_for_next_look(self)) {
        struct err err = {0};
        if (!overrides_reload(self, &err) && strcmp(err.message, logged.message) != 0)
            log_error("overrides", "%s; the previous limits stay in force", err.message);
        logged = err;
    }
    return NULL;
}

static bool start_watching(struct overrides *self, struct err *err)
{
    metrics_register(&reload_ok, 1);
    if (!overrides_reload(self, err))
        return false;
    self->watching = pthread_create(&self->watcher, NULL, watch, self) == 0;
    return self->watching || err_set(err, ERR_OVERLOADED, "cannot start a thread");
}

bool overrides_open(const char *path, struct overrides **out, struct err *err)
{
    struct overrides *self = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct overrides){
        .path = path ? strdup(path) : NULL,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .current = snapshot_new(),
        .stop = PTHREAD_COND_INITIALIZER,
        .reloading = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!self->current || (path && !self->path)) {
        err_format(err, ERR_OVERLOADED, "out of memory");
        goto fail;
    }
    if (path && !start_watching(self, err))
        goto fail;
    *out = self;
    return true;
fail:
    overrides_free(self);
    return false;
}

void overrides_free(struct overrides *self)
{
    if (!self)
        return;
    if (self->watching) {
        pthread_mutex_lock(&self->lock);
        self->stopping = true;
        pthread_cond_signal(&self->stop);
        pthread_mutex_unlock(&self->lock);
        pthread_join(self->watcher, NULL);
    }
    snapshot_release(self->current);
    free(self->path);
    free(self);
}

const struct tenant_limits *overrides_get(struct overrides *self, const char *tenant)
{
    pthread_mutex_lock(&self->lock);
    struct overrides_snapshot *snapshot = self->current;
    atomic_fetch_add(&snapshot->users, 1);
    pthread_mutex_unlock(&self->lock);
    uint32_t id;
    return intern_find(&snapshot->tenants, bytes_of(tenant), &id) ? &snapshot->limits[id]
                                                                  : &snapshot->defaults;
}

void overrides_release(const struct tenant_limits **limits)
{
    if (*limits)
        snapshot_release((*limits)->snapshot);
    *limits = NULL;
}
