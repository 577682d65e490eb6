/* Copies the pprof labels of the goroutine that the thread runs. A set of labels never changes, but
 * it is garbage once its request ends, so the texts are copied here. */
#include "bpf-agent/bpf/runtime.bpf.h"
#include "bpf-agent/runtimes/go/capture.h"

#define G_THREAD_OFFSET 48

struct go_string {
    __u64 address;
    __u64 size_bytes;
};

struct go_slice {
    __u64 address;
    __u64 count;
};

/* Go's map up to 1.23. While it grows, an entry is in the old buckets until it has been moved. */
struct go_map {
    __u64 count;
    __u8 flags;
    __u8 bucket_bits;
    __u16 overflow_count;
    __u32 seed;
    __u64 buckets;
    __u64 old_buckets;
};

#define MAP_KEEPS_ITS_SIZE 8
#define MAX_BUCKET_BITS 4
#define BUCKET_SLOTS 8
#define FIRST_USED_HASH 5 /* Below it, a slot is empty or has been moved. */

struct go_bucket {
    __u8 hashes[BUCKET_SLOTS];
    struct go_string names[BUCKET_SLOTS];
    struct go_string values[BUCKET_SLOTS];
    __u64 overflow;
};

/* The payload, and behind it what lasts from one call to the next. */
struct work {
    struct go_label labels[GO_MAX_LABELS];
    __u64 next_bucket;
    __u64 buckets_left;
    __u64 old_buckets;
    __u64 old_bucket_count;
    struct go_bucket bucket;
};

_Static_assert(sizeof(struct work) <= RECORD_MAX_PAYLOAD_BYTES, "it lies in the payload");

static __always_inline __u64 word_at(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

static __always_inline bool copy_text(__u8 *out, __u64 room, struct go_string text)
{
    __u64 size = text.size_bytes;
    OPAQUE(size);
    if (size > room)
        size = room;
    return user_read(out, size, text.address);
}

static __always_inline void add_label(struct sample_scratch *sample, struct go_string name,
                                      struct go_string value)
{
    volatile __u32 *used_bytes = &sample->record.payload_bytes;
    __u64 at = *used_bytes;
    OPAQUE(at);
    if (at > (GO_MAX_LABELS - 1) * sizeof(struct go_label))
        return;
    struct go_label *out = (void *)sample->payload + at;
    out->name_bytes = name.size_bytes;
    out->value_bytes = value.size_bytes;
    if (copy_text(out->name, GO_NAME_BYTES, name) && copy_text(out->value, GO_VALUE_BYTES, value))
        *used_bytes += sizeof *out;
}

static __always_inline void copy_slice(struct sample_scratch *sample, __u64 address)
{
    struct go_slice slice;
    struct go_string pair[2];
    if (!user_read(&slice, sizeof slice, address))
        return;
#pragma nounroll
    for (__u64 i = 0; i < GO_MAX_LABELS && i < slice.count; i++)
        if (user_read(pair, sizeof pair, slice.address + i * sizeof pair))
            add_label(sample, pair[0], pair[1]);
}

static __always_inline bool open_map(struct work *work, __u64 address)
{
    struct go_map map;
    if (!user_read(&map, sizeof map, address) || map.bucket_bits > MAX_BUCKET_BITS)
        return false;
    work->next_bucket = map.buckets;
    work->buckets_left = 1ull << map.bucket_bits;
    work->old_buckets = map.old_buckets;
    work->old_bucket_count = work->buckets_left >> !(map.flags & MAP_KEEPS_ITS_SIZE);
    work->bucket.overflow = 0;
    return true;
}

/* False when there is none left. */
static __always_inline bool copy_bucket(struct sample_scratch *sample, struct work *work)
{
    __u64 address = work->bucket.overflow;
    if (!address) {
        if (!work->buckets_left) {
            work->next_bucket = work->old_buckets;
            work->buckets_left = work->old_bucket_count;
            work->old_buckets = 0;
        }
        address = work->next_bucket;
        work->next_bucket += sizeof work->bucket;
        work->buckets_left--;
    }
    if (!address || !user_read(&work->bucket, sizeof work->bucket, address))
        return false;
#pragma nounroll
    for (int i = 0; i < BUCKET_SLOTS; i++)
        if (work->bucket.hashes[i] >= FIRST_USED_HASH)
            add_label(sample, work->bucket.names[i], work->bucket.values[i]);
    return true;
}

static __always_inline bool capture(struct sample_scratch *sample, const struct go_offsets *offsets)
{
    struct work *work = (void *)sample->payload;
    if (!sample->calls) {
        __u64 running = word_at(sample->record.thread_pointer + offsets->thread_goroutine);
        __u64 thread = running ? word_at(running + G_THREAD_OFFSET) : 0;
        __u64 goroutine = thread ? word_at(thread + offsets->m_goroutine) : 0;
        __u64 labels = goroutine ? word_at(goroutine + offsets->g_labels) : 0;
        if (labels && !offsets->labels_are_map)
            copy_slice(sample, labels);
        if (!labels || !offsets->labels_are_map || !open_map(work, word_at(labels)))
            return false;
    }
    return copy_bucket(sample, work);
}

RUNTIME_PROGRAM(capture)
