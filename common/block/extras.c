#include "common/block/extras.h"

#include "common/block/fields.h"

/* A row's entry in PRESENT has bit i set if it has a number for each sample in stream i + 1.
 * In all of these, 0 stands for "unknown". */
enum {
    PRESENT,
    LINKS,
    TIMES,
    THREADS,
    CPUS,
    LINK_BYTES
};
#define COLUMN_BIT(stream) (1U << ((stream)-LINKS))

#define LINK_SIZE offsetof(struct sample_extra, time_ns)
_Static_assert(LINK_SIZE == 24, "the trace ID and the span ID lie together");

static bool has_link(const struct sample_extra *extra)
{
    static const uint8_t none[LINK_SIZE];
    return memcmp(extra, none, LINK_SIZE) != 0;
}

static void write_link(struct page_builder *page, struct intern *links,
                       const struct sample_extra *extra)
{
    struct bytes link = {(const uint8_t *)extra, LINK_SIZE};
    size_t known = links->keys.count;
    uint32_t id = 0;
    if (!has_link(extra)) {
        buffer_varint(&page->streams[LINKS], 0);
        return;
    }
    if (!intern_add(links, link, &id))
        page->streams[LINKS].failed = true;
    else if (id == known)
        buffer_append(&page->streams[LINK_BYTES], link);
    buffer_varint(&page->streams[LINKS], (uint64_t)id + 1);
}

/* The distance from the row's time, zigzagged, plus one. The one distance for which that wraps to
 * 0 would put the sample before 1970, and reads back as unknown. */
static uint64_t time_code(int64_t sample_ns, int64_t row_ns)
{
    return sample_ns ? zigzag_encode((int64_t)((uint64_t)sample_ns - (uint64_t)row_ns)) + 1 : 0;
}

bool extras_write(struct page_builder *page, struct intern *links, const struct samples *samples,
                  int64_t time_ns)
{
    unsigned present = 0;
    for (size_t i = 0; samples->extras && i < samples->count; i++) {
        const struct sample_extra *extra = &samples->extras[i];
        present |=
            (has_link(extra) ? COLUMN_BIT(LINKS) : 0) | (extra->time_ns ? COLUMN_BIT(TIMES) : 0) |
            (extra->thread_id ? COLUMN_BIT(THREADS) : 0) | (extra->cpu ? COLUMN_BIT(CPUS) : 0);
    }
    buffer_varint(&page->streams[PRESENT], present);
    for (size_t i = 0; present && i < samples->count; i++) {
        const struct sample_extra *extra = &samples->extras[i];
        if (present & COLUMN_BIT(LINKS))
            write_link(page, links, extra);
        if (present & COLUMN_BIT(TIMES))
            buffer_varint(&page->streams[TIMES], time_code(extra->time_ns, time_ns));
        if (present & COLUMN_BIT(THREADS))
            buffer_varint(&page->streams[THREADS], extra->thread_id);
        if (present & COLUMN_BIT(CPUS))
            buffer_varint(&page->streams[CPUS], extra->cpu);
    }
    return present != 0;
}

static bool read_extra(struct reader *streams, uint64_t present, int64_t time_ns,
                       struct sample_extra *extra)
{
    uint64_t numbers[LINK_BYTES] = {0};
    for (unsigned stream = LINKS; stream <= CPUS; stream++)
        if (present & COLUMN_BIT(stream) && !reader_varint(&streams[stream], &numbers[stream]))
            return false;
    if (numbers[LINKS] > reader_left(&streams[LINK_BYTES]) / LINK_SIZE ||
        numbers[THREADS] > UINT32_MAX || numbers[CPUS] > UINT32_MAX)
        return false;
    *extra = (struct sample_extra){.thread_id = (uint32_t)numbers[THREADS],
                                   .cpu = (uint32_t)numbers[CPUS]};
    if (numbers[LINKS])
        memcpy(extra, streams[LINK_BYTES].at + (numbers[LINKS] - 1) * LINK_SIZE, LINK_SIZE);
    if (numbers[TIMES])
        extra->time_ns = (int64_t)((uint64_t)time_ns + (uint64_t)zigzag_decode(numbers[TIMES] - 1));
    return true;
}

bool extras_read(struct reader streams[EXTRA_STREAMS], int64_t time_ns, struct samples *out)
{
    uint64_t present;
    if (!reader_varint(&streams[PRESENT], &present))
        return false;
    if (!present)
        out->extras = NULL;
    for (size_t i = 0; present && i < out->count; i++)
        if (!read_extra(streams, present, time_ns, &out->extras[i]))
            return false;
    return true;
}

bool extras_skip(struct reader streams[EXTRA_STREAMS], size_t count)
{
    uint64_t present;
    if (!reader_varint(&streams[PRESENT], &present))
        return false;
    for (unsigned stream = LINKS; stream <= CPUS; stream++)
        if (present & COLUMN_BIT(stream) && !skip_varints(&streams[stream], count))
            return false;
    return true;
}
