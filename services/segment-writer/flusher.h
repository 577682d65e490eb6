/* flusher.h: gathers writes and stores them, one segment a flush. Any thread may call.
 *
 * A flush is due when its oldest write has waited for the interval, or when it is full. A few
 * run at once; while they do, writes pile up into larger flushes. */
#pragma once

#include "proto/flarestack/writer/v1/writer.pb-c.h"
#include "services/segment-writer/store.h"

#define FLUSHER_THREADS 4

struct flusher;

struct flusher_config {
    struct store *store;
    int64_t interval_ns;
    size_t full_bytes;
    size_t memory_bytes; /* For footers and commits. Writes bring their own. */
};

/* It and all that it points at stay valid until `done`. */
struct write {
    const Writer__WriteRequest *message;
    int64_t deadline_ns;         /* Monotonic. */
    const atomic_bool *canceled; /* Optional. If it turns true in time, nothing is stored. */

    /* Fires once, on a flusher's thread. `err` is NULL if the write is durable and visible.
     * Otherwise it is ERR_CANCELED or retryable. */
    void (*done)(struct write *write, const struct err *err);
    void *data;

    /* The rest is private. */
    struct write *next;
    int64_t arrived_ns;
    size_t data_bytes;
    size_t description_bytes;
};

bool flusher_new(const struct flusher_config *config, struct flusher **out, struct err *err)
    MUST_USE;

/* Flushes what waits first. */
void flusher_free(struct flusher *flusher);

/* Refuses a write whose descriptions would spoil a flush for the others; `done` does not fire. */
bool flusher_add(struct flusher *flusher, struct write *write, struct err *err) MUST_USE;

/* From now on nothing waits for the interval. */
void flusher_hurry(struct flusher *flusher);

/* For how long the oldest running flush has run. 0 if there is none. */
int64_t flusher_busy_ns(struct flusher *flusher);
