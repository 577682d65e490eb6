#include "services/segment-writer/store.h"

#include "common/block/object.h"
#include "common/bucket/keys.h"

/* The first refusal brings the current epoch, and epochs close minutes apart. */
#define MAX_KEYS_PER_SEGMENT 3
#define CONNECT_SCRATCH_BYTES MIB

bool store_connect(struct store *store, int64_t deadline_ns, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_with_limit(CONNECT_SCRATCH_BYTES);
    Meta__GetClusterRequest request = META__GET_CLUSTER_REQUEST__INIT;
    Meta__GetClusterResponse *cluster;
    if (!store->catalog.get_cluster(store->catalog.client, &scratch, &request, deadline_ns,
                                    &cluster, err))
        return err_wrap(err, "asking the metastore");

    struct bytes marker = {0};
    if (!bucket_get(store->bucket, KEY_CLUSTER, &scratch, &marker, deadline_ns, err) &&
        err->code != ERR_NOT_FOUND)
        return false;
    store->epoch = cluster->epoch;
    bool same = marker.size && bytes_find(marker, bytes_of(cluster->cluster_id)) != SIZE_MAX;
    store->connected = same;
    return same || err_set(err, ERR_PRECONDITION,
                           "the bucket does not belong to cluster %s; give the segment-writer the "
                           "same --bucket as the metastore",
                           cluster->cluster_id);
}

static bool put_and_commit(struct store *store, struct arena *arena, struct segment *segment,
                           int64_t deadline_ns, Meta__CommitResult *result, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    Stored__Object object = STORED__OBJECT__INIT;
    struct key key;
    object.epoch = store->epoch;
    key_new_segment(object.epoch, &key);
    object.key = key.text;
    object.created = clock_now_ns();
    object.datasets = segment->descriptions;
    object.n_datasets = segment->count;
    if (!object_make_footer(&scratch, &object, &segment->pieces[segment->count], err) ||
        !bucket_put_pieces(store->bucket, key.text, segment->pieces, segment->count + 1,
                           deadline_ns, err))
        return false;

    /* Commit last, so that a query never finds a key with no object. Whatever the answer, the
     * object is not ours to delete: an attempt whose answer was lost may have committed it. */
    Meta__CommitRequest request = META__COMMIT_REQUEST__INIT;
    Meta__CommitResponse *response;
    request.object = &object;
    if (!store->catalog.commit(store->catalog.client, &scratch, &request, deadline_ns, &response,
                               err))
        return err_wrap(err, "committing to the metastore");
    store->epoch = response->epoch;
    segment->size_bytes = object.size;
    *result = response->result;
    return true;
}

bool store_segment(struct store *store, struct arena *arena, struct segment *segment,
                   int64_t deadline_ns, struct err *err)
{
    if (!store->connected && !store_connect(store, deadline_ns, err))
        return false;
    for (int keys = 0; keys < MAX_KEYS_PER_SEGMENT; keys++) {
        Meta__CommitResult result;
        if (!put_and_commit(store, arena, segment, deadline_ns, &result, err))
            return false;
        if (result == META__COMMIT_RESULT__COMMIT_RESULT_COMMITTED)
            return true;
    }
    return err_set(err, ERR_UNAVAILABLE, "the metastore refused %d keys in a row",
                   MAX_KEYS_PER_SEGMENT);
}
