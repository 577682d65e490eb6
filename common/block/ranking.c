#include "common/block/ranking.h"

#include "common/block/fields.h"

enum {
    BAND_SIZES,
    BANDS,
    NODE_STEPS,
    VARIANT_STEPS,
    STREAMS
};

/* A load of eight bytes at any bit gives at least this many. */
#define WINDOW_BITS 57

static unsigned floor_log2(uint32_t value)
{
    return 31 - (unsigned)__builtin_clz(value | 1);
}

/* Each band's stacks are four times as common as the last's. Finer bands cost what they save. */
static unsigned band_of(uint32_t uses)
{
    return floor_log2(uses) / 2;
}

static void size_bands(const uint32_t *uses, uint32_t variant_count, struct ranking *ranking)
{
    *ranking = (struct ranking){0};
    for (uint32_t v = 0; v < variant_count; v++) {
        if (!uses[v])
            continue;
        ranking->starts[band_of(uses[v]) + 1]++;
        ranking->band_count = MAX(ranking->band_count, band_of(uses[v]) + 1);
    }
    for (uint32_t i = 0; i < ranking->band_count; i++)
        ranking->starts[i + 1] += ranking->starts[i];
}

bool ranking_make(struct arena *arena, const struct dataset *dataset, const uint32_t *first_variant,
                  uint32_t *uses, struct ranking *out, struct page *page, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct page_builder builder;
    page_builder_init(&builder, &scratch);
    size_bands(uses, dataset->variant_count, out);
    for (uint32_t i = 0; i < out->band_count; i++)
        buffer_varint(&builder.streams[BAND_SIZES], out->starts[i + 1] - out->starts[i]);

    struct ranking next = *out;
    for (uint32_t node = 0, last_node = 0; node < dataset->node_count; node++) {
        for (uint32_t v = first_variant[node], from = v; v < first_variant[node + 1]; v++) {
            if (!uses[v]) {
                uses[v] = RANK_NONE;
                continue;
            }
            buffer_byte(&builder.streams[BANDS], (uint8_t)band_of(uses[v]));
            buffer_varint(&builder.streams[NODE_STEPS], node - last_node);
            buffer_varint(&builder.streams[VARIANT_STEPS], v - from);
            uses[v] = next.starts[band_of(uses[v])]++;
            last_node = node;
            from = v + 1;
        }
    }
    return page_seal(&builder, EFFORT_FINAL, arena, page, err);
}

static bool read_sizes(struct reader *sizes, size_t stack_count, struct ranking *ranking)
{
    for (uint32_t size; reader_left(sizes); ranking->band_count++) {
        uint32_t start = ranking->starts[ranking->band_count];
        if (ranking->band_count == RANKING_MAX_BANDS ||
            !reader_index(sizes, stack_count - start + 1, &size))
            return false;
        ranking->starts[ranking->band_count + 1] = start + size;
    }
    return ranking->starts[ranking->band_count] == stack_count;
}

static bool read_stacks(const struct dataset *dataset, const struct reader *streams,
                        const struct ranking *ranking)
{
    struct reader node_steps = streams[NODE_STEPS], variant_steps = streams[VARIANT_STEPS];
    struct ranking next = *ranking;
    uint32_t node = 0, from = 0;
    for (const uint8_t *band = streams[BANDS].at; band < streams[BANDS].end; band++) {
        uint32_t step;
        if (*band >= ranking->band_count || next.starts[*band] == ranking->starts[*band + 1] ||
            !reader_index(&node_steps, dataset->node_count - node, &step))
            return false;
        uint32_t rank = next.starts[*band]++;
        ranking->nodes[rank] = node += step;
        if (!ranking->variants)
            continue;
        from = step ? 0 : from;
        if (!reader_index(&variant_steps, dataset->variant_count - from, &step))
            return false;
        ranking->variants[rank] = from + step;
        from += step + 1;
    }
    return true;
}

bool ranking_read(struct arena *arena, const struct dataset *dataset, struct bytes page,
                  bool with_variants, struct ranking *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct reader streams[STREAMS];
    unsigned wanted = with_variants ? ALL_STREAMS : ~(1U << VARIANT_STEPS);
    if (!page_open(&scratch, dataset, page, wanted, streams, STREAMS, err))
        return false;
    size_t count = reader_left(&streams[BANDS]);
    *out = (struct ranking){0};
    if (!count || count > dataset->variant_count || !read_sizes(&streams[BAND_SIZES], count, out))
        return dataset_damaged(dataset, "a ranking has bad bands", err);
    if (!(out->nodes = arena_alloc(arena, count * sizeof *out->nodes)) ||
        (with_variants && !(out->variants = arena_alloc(arena, count * sizeof *out->variants))))
        return arena_error(arena, err);
    return read_stacks(dataset, streams, out) ||
           dataset_damaged(dataset, "a ranked stack is out of bounds", err);
}

/* How many of a gap's low bits are stored as they are. The rest is unary, and over a band adds up
 * to at most twice its count. */
static unsigned low_bit_count(const struct ranking *ranking, uint32_t band, uint32_t count)
{
    uint32_t size = ranking->starts[band + 1] - ranking->starts[band];
    return count < size ? floor_log2(size / (count + 1)) : 0;
}

/* `bits` is zeroed, and has eight bytes to spare. */
static size_t put_gap(uint8_t *bits, size_t at, uint32_t gap, unsigned low_bits)
{
    at += gap >> low_bits;
    uint64_t code = (uint64_t)(gap & ((1U << low_bits) - 1)) << 1 | 1;
    uint64_t word = htole64(code << at % 8 | bits[at / 8]);
    memcpy(bits + at / 8, &word, sizeof word);
    return at + 1 + low_bits;
}

void ranks_write(const struct ranking *ranking, const uint32_t *ranks, size_t count,
                 struct buffer *counts, struct buffer *gaps)
{
    size_t most_bytes = (count + RANKING_MAX_BANDS) * 5;
    if (!buffer_reserve(gaps, most_bytes))
        return;
    uint8_t *bits = memset(gaps->data + gaps->size, 0, most_bytes);
    bool distinct = true;
    for (size_t i = 1; i < count; i++)
        distinct &= ranks[i] != ranks[i - 1];

    uint32_t band_counts[RANKING_MAX_BANDS] = {0};
    size_t at = 0;
    for (uint32_t band = 0, i = 0; band < ranking->band_count; band++) {
        while (i + band_counts[band] < count &&
               ranks[i + band_counts[band]] < ranking->starts[band + 1])
            band_counts[band]++;
        unsigned low_bits = low_bit_count(ranking, band, band_counts[band]);
        for (uint32_t end = i + band_counts[band], from = ranking->starts[band]; i < end; i++) {
            at = put_gap(bits, at, ranks[i] - from, low_bits);
            from = ranks[i] + distinct;
        }
    }
    gaps->size += (at + 7) / 8;
    buffer_varint(counts, (at + 7) / 8 * 2 + distinct);
    for (uint32_t band = 1; band < ranking->band_count; band++)
        buffer_varint(counts, band_counts[band]);
}

/* Bits beyond the end are 0. */
static inline uint64_t bits_from(struct bytes bits, size_t at)
{
    uint64_t word = 0;
    if (LIKELY(at / 8 + sizeof word <= bits.size))
        memcpy(&word, bits.data + at / 8, sizeof word);
    else if (at / 8 < bits.size)
        memcpy(&word, bits.data + at / 8, bits.size - at / 8);
    return le64toh(word) >> at % 8;
}

static inline bool take_gap(struct bytes bits, size_t *at, unsigned low_bits, uint64_t *gap)
{
    /* So many zeros still leave the low bits in the window. */
    enum {
        SHORT_RUN = WINDOW_BITS - 33
    };
    uint64_t word, high = 0;
    while (UNLIKELY(!((word = bits_from(bits, *at)) & ((1U << SHORT_RUN) - 1)))) {
        high += SHORT_RUN;
        *at += SHORT_RUN;
        if (*at / 8 >= bits.size || high > UINT32_MAX)
            return false;
    }
    unsigned zeros = (unsigned)__builtin_ctzll(word);
    *gap = (high + zeros) << low_bits | (word >> (zeros + 1) & ((1U << low_bits) - 1));
    *at += zeros + 1 + low_bits;
    return true;
}

bool ranks_read(const struct ranking *ranking, struct rank_streams streams, size_t count,
                uint32_t *ranks)
{
    uint64_t head;
    struct bytes bits;
    uint32_t band_counts[RANKING_MAX_BANDS] = {(uint32_t)count};
    if (!reader_varint(streams.counts, &head) || !reader_take(streams.gaps, head / 2, &bits))
        return false;
    for (uint32_t band = 1; band < ranking->band_count; band++) {
        if (!reader_index(streams.counts, (uint64_t)band_counts[0] + 1, &band_counts[band]))
            return false;
        band_counts[0] -= band_counts[band];
    }

    size_t at = 0;
    for (uint32_t band = 0; ranks && band < ranking->band_count; band++) {
        unsigned low_bits = low_bit_count(ranking, band, band_counts[band]);
        uint64_t from = ranking->starts[band], end = ranking->starts[band + 1], gap;
        for (uint32_t left = band_counts[band]; left; left--) {
            if (!take_gap(bits, &at, low_bits, &gap) || gap >= end - from)
                return false;
            *ranks++ = (uint32_t)(from + gap);
            from += gap + head % 2;
        }
    }
    return (at + 7) / 8 <= bits.size;
}
