#include "services/metastore/leases.h"

#include <stdlib.h>

#include "common/base/hash.h"
#include "services/metastore/core.h"

struct leases {
    pthread_mutex_t lock;
    struct db *db; /* A key goes by its hash. */
    int64_t duration_ns;
};

bool leases_new(int64_t duration_ns, struct leases **out, struct err *err)
{
    struct leases *self = malloc(sizeof *self);
    if (!self)
        return err_set(err, ERR_OVERLOADED, "out of memory");
    *self = (struct leases){PTHREAD_MUTEX_INITIALIZER, NULL, duration_ns};
    *out = self;
    return db_new("CREATE TABLE leases (id INTEGER PRIMARY KEY, expires INT)", &self->db, err);
}

void leases_free(struct leases *self)
{
    if (self)
        db_free(self->db);
    free(self);
}

void leases_forget_all(struct leases *self)
{
    HOLD(&self->lock);
    DB_RUN(self->db, "DELETE FROM leases");
}

/* 0 if there is none. */
static int64_t expiry_ns(struct leases *self, uint64_t id)
{
    return DB_NUMBER(self->db, 0, "SELECT expires FROM leases WHERE id = ?", DB_INT(id));
}

static void extend(struct leases *self, uint64_t id)
{
    DB_RUN(self->db, "INSERT OR REPLACE INTO leases VALUES (?, ?)", DB_INT(id),
           DB_INT(clock_monotonic_ns() + self->duration_ns));
}

static void release(struct leases *self, uint64_t id)
{
    DB_RUN(self->db, "DELETE FROM leases WHERE id = ?", DB_INT(id));
}

bool leases_job_expired(struct leases *self, uint64_t token)
{
    HOLD(&self->lock);
    int64_t expires_ns = expiry_ns(self, token);
    if (!expires_ns)
        extend(self, token);
    return expires_ns && expires_ns < clock_monotonic_ns();
}

void leases_renew_job(struct leases *self, uint64_t token)
{
    HOLD(&self->lock);
    extend(self, token);
}

void leases_end_job(struct leases *self, uint64_t token)
{
    HOLD(&self->lock);
    release(self, token);
}

bool leases_take_key(struct leases *self, const char *key)
{
    HOLD(&self->lock);
    uint64_t id = hash_bytes(bytes_of(key), 0);
    bool is_free = expiry_ns(self, id) < clock_monotonic_ns();
    if (is_free)
        extend(self, id);
    return is_free;
}

void leases_release_keys(struct leases *self, char *const *keys, size_t count)
{
    HOLD(&self->lock);
    for (size_t i = 0; i < count; i++)
        release(self, hash_bytes(bytes_of(keys[i]), 0));
}
