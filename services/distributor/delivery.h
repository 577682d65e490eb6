/* delivery.h: hands one request's datasets to the segment-writers, in one call for each writer.
 *
 * Rendezvous hashing of tenant and service picks the writer, so that a service's data meets in few
 * objects; if it fails, the next one takes its place. Most SDKs never retry, so the request is held
 * through a writer's restart or an election. A repeat is harmless: equal identities count once. */
#pragma once

#include "common/block/object.h"
#include "common/net/rpc.h"

struct parcel;

struct delivery {
    /* The caller fills these. */
    struct peers *writers;
    struct request *request;
    int64_t deadline_ns;       /* Monotonic. */
    int64_t writer_timeout_ns; /* How long one of several writers may stay silent, at first. */
    /* Fires once, on the loop's thread. After a failure, part of the data may be stored. */
    void (*done)(struct delivery *delivery, const struct err *err);

    VEC(struct parcel) parcels;
    size_t writer_count;
    size_t pending;
    struct err failure;
};

/* Copies the datasets into the request's arena. There is at least one. */
bool delivery_prepare(struct delivery *self, const struct encoded_datasets *datasets,
                      struct err *err) MUST_USE;

void delivery_start(struct delivery *self);
