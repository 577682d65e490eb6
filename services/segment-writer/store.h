/* store.h: makes a segment durable and visible: put it, then commit it. Any thread may call. */
#pragma once

#include "common/bucket/bucket.h"
#include "common/service/metastore_client.h"

/* The two calls that are made of the metastore, as in metastore_client.h. */
struct catalog {
    bool (*get_cluster)(struct metastore_client *client, struct arena *arena,
                        const Meta__GetClusterRequest *request, int64_t deadline_ns,
                        Meta__GetClusterResponse **response, struct err *err);
    bool (*commit)(struct metastore_client *client, struct arena *arena,
                   const Meta__CommitRequest *request, int64_t deadline_ns,
                   Meta__CommitResponse **response, struct err *err);
    struct metastore_client *client;
};

/* Start with the first two members. */
struct store {
    struct bucket *bucket;
    struct catalog catalog;
    atomic_bool connected;
    _Atomic uint64_t epoch;
};

struct segment {
    Stored__Dataset **descriptions; /* With their sizes. Their offsets get filled in. */
    struct bytes *pieces;           /* Each one's bytes, and room for one more piece. */
    size_t count;
    uint64_t size_bytes; /* Set once it is stored. */
};

/* Learns the epoch, and checks that the bucket is the one that the metastore indexes: data put
 * in any other would be acknowledged and never found. */
bool store_connect(struct store *store, int64_t deadline_ns, struct err *err) MUST_USE;

/* Connects first if need be. After a failure the segment may yet become visible. */
bool store_segment(struct store *store, struct arena *arena, struct segment *segment,
                   int64_t deadline_ns, struct err *err) MUST_USE;
