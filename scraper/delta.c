#include "scraper/delta.h"

#include "common/base/hash.h"
#include "common/formats/pprof_frames.h"

/* A counter that shrinks or vanishes means a restart. A few in a large profile are let pass, since
 * mistaking them would count the process's whole life again. */
#define ENTRIES_PER_TOLERATED_LOSS 100
#define FRAME_FACTOR 0x9e3779b97f4a7c15

/* A stack's hash is a polynomial in its frames' hashes. So it does not depend on how inlined frames
 * are grouped into locations, which Go decides afresh in each file. */
struct location_hash {
    uint64_t sum;
    uint64_t factor; /* 0 until it is worked out. */
};

struct hasher {
    const struct pprof_index *index;
    struct location_hash *locations;
    uint64_t *functions;
    uint64_t *strings;
};

struct entry {
    uint64_t key;
    uint32_t sample; /* The first with that key, plus one. It stands for them all. */
};

struct table {
    struct entry *slots;
    size_t mask;
};

static uint64_t string_hash(struct hasher *h, uint64_t string)
{
    if (string >= h->index->strings.count)
        return 0;
    if (!h->strings[string])
        h->strings[string] =
            hash_bytes(pprof_entry(h->index, h->index->strings.items[string]), hash_table_seed);
    return h->strings[string];
}

/* Damage in functions and locations is the reader's to report, if a sample that counts has it. */
static uint64_t function_hash(struct hasher *h, uint64_t id)
{
    const struct pprof_table *table = &h->index->functions;
    size_t at = pprof_table_find(table, id);
    if (at >= table->entries.count)
        return 0;
    uint64_t fields[4] = {0}; /* ID, name, system name, file. */
    if (!h->functions[at] &&
        pprof_read_numbers(pprof_entry(h->index, table->entries.items[at]), fields, 4))
        h->functions[at] = hash_pair(string_hash(h, fields[1]), string_hash(h, fields[3]));
    return h->functions[at];
}

static struct location_hash hash_location(struct hasher *h, struct bytes message)
{
    struct location_hash hash = {0, 1};
    uint64_t address = 0;
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);) {
        uint64_t line[2] = {0}; /* Function, number. */
        if (field.tag == WIRE_TAG(3, WIRE_VARINT)) {
            address = field.value;
        } else if (field.tag == WIRE_TAG(4, WIRE_BYTES) &&
                   pprof_read_numbers(field.bytes, line, 2)) {
            hash.sum = hash.sum * FRAME_FACTOR + hash_pair(function_hash(h, line[0]), line[1]);
            hash.factor *= FRAME_FACTOR;
        }
    }
    return hash.factor != 1
               ? hash
               : (struct location_hash){hash_u64(address, hash_table_seed), FRAME_FACTOR};
}

static bool hash_stack(struct hasher *h, struct bytes ids, uint64_t *stack)
{
    const struct pprof_table *table = &h->index->locations;
    uint64_t sum = *stack;
    struct wire list = wire_of(ids);
    for (uint64_t id; wire_next_varint(&list, &id);) {
        size_t at = pprof_table_find(table, id);
        if (UNLIKELY(at >= table->entries.count))
            return false;
        struct location_hash *location = &h->locations[at];
        if (UNLIKELY(!location->factor))
            *location = hash_location(h, pprof_entry(h->index, table->entries.items[at]));
        sum = sum * location->factor + location->sum;
    }
    *stack = sum;
    return !list.failed;
}

static bool read_sample(struct hasher *h, struct bytes message, size_t type_count, int64_t *values,
                        uint64_t *key)
{
    uint64_t stack = 0;
    uint64_t labels = 0;
    size_t count = 0;
    struct wire wire = wire_of(message);
    for (struct wire_field field; wire_next(&wire, &field);) {
        uint64_t label[3] = {0}; /* Key, text, number. */
        struct wire list = wire_of(field.bytes);
        if (field.number == 1) {
            wire.failed |= !hash_stack(h, field.bytes, &stack);
        } else if (field.number == 2) {
            for (uint64_t value; wire_next_varint(&list, &value); count++)
                if (count < type_count)
                    values[count] = (int64_t)value;
            wire.failed |= list.failed;
        } else if (field.number == 3) {
            wire.failed |= !pprof_read_numbers(field.bytes, label, 3);
            labels += hash_pair(string_hash(h, label[0]), string_hash(h, label[1]) + label[2]);
        }
    }
    *key = hash_pair(stack, labels);
    return !wire.failed && count == type_count;
}

/* Go lists the kernel's vDSO among its mappings, and each process gets it at a random address. */
static uint64_t find_process(const struct pprof_index *index)
{
    VEC_EACH(span, &index->mappings.entries) {
        uint64_t fields[5] = {0}; /* ID, start, limit, offset, file. */
        if (pprof_read_numbers(pprof_entry(index, *span), fields, 5) &&
            fields[4] < index->strings.count &&
            bytes_equal(pprof_entry(index, index->strings.items[fields[4]]), BYTES("[vdso]")))
            return fields[1];
    }
    return 0;
}

static struct entry *probe(const struct table *table, uint64_t key)
{
    for (size_t i = key & table->mask;; i = (i + 1) & table->mask)
        if (!table->slots[i].sample || table->slots[i].key == key)
            return &table->slots[i];
}

static int64_t *values_of(const struct delta *delta, const struct entry *entry)
{
    return &delta->values[(entry->sample - 1) * delta->type_count];
}

/* Reads the samples, and gathers the counters of those that are one entry in the first. */
static bool read_entries(struct delta *delta, struct hasher *h, struct table *table,
                         struct err *err)
{
    for (size_t i = 0; i < delta->index->samples.count; i++) {
        int64_t *values = &delta->values[i * delta->type_count];
        uint64_t key;
        if (!read_sample(h, pprof_entry(delta->index, delta->index->samples.items[i]),
                         delta->type_count, values, &key))
            return pprof_damaged(err, "sample");
        struct entry *entry = probe(table, key);
        bool is_first = !entry->sample;
        if (is_first) {
            *entry = (struct entry){key, (uint32_t)i + 1};
            delta->entry_count++;
        }
        int64_t *first = values_of(delta, entry);
        for (size_t t = 0; t < delta->type_count; t++) {
            if (!delta->is_counter[t])
                continue;
            if (values[t] < 0 ||
                (!is_first && __builtin_add_overflow(first[t], values[t], &first[t])))
                return err_set(err, ERR_INVALID,
                               "a counter is negative or overflows; if this profile is already a "
                               "difference, set cumulative: false");
            if (!is_first)
                values[t] = 0;
        }
    }
    return true;
}

static bool write_baseline(struct delta *delta, const struct table *table, struct arena *arena,
                           struct err *err)
{
    struct buffer out = {arena};
    for (const struct entry *entry = table->slots; entry <= table->slots + table->mask; entry++) {
        if (!entry->sample)
            continue;
        buffer_u64(&out, entry->key);
        for (size_t t = 0; t < delta->type_count; t++)
            if (delta->is_counter[t])
                buffer_varint(&out, (uint64_t)values_of(delta, entry)[t]);
    }
    delta->next = (struct baseline){delta->layout, find_process(delta->index)};
    return buffer_finish(&out, &delta->next.entries, err);
}

/* Whether the file's counters can be the later state of the baseline's. With `subtract`, they are
 * also reduced by those. */
static bool compare(struct delta *delta, const struct table *table, struct bytes baseline,
                    bool subtract)
{
    size_t count = 0;
    size_t lost_count = 0;

    struct reader reader = reader_of(baseline);
    for (uint64_t key; reader_u64(&reader, &key); count++) {
        const struct entry *entry = probe(table, key);
        bool lost = false;
        for (size_t t = 0; t < delta->type_count; t++) {
            uint64_t before;
            if (!delta->is_counter[t] || !reader_varint(&reader, &before))
                continue;
            int64_t change = (entry->sample ? values_of(delta, entry)[t] : 0) - (int64_t)before;
            lost |= change < 0;
            if (subtract && entry->sample)
                values_of(delta, entry)[t] = MAX(change, 0);
        }
        lost_count += lost;
    }
    return lost_count <= count / ENTRIES_PER_TOLERATED_LOSS;
}

static void settle_counters(struct delta *delta, bool is_first)
{
    for (size_t i = 0; i < delta->index->samples.count; i++) {
        int64_t *values = &delta->values[i * delta->type_count];
        bool changed = false;
        for (size_t t = 0; t < delta->type_count; t++) {
            if (delta->is_counter[t] && is_first)
                values[t] = 0;
            changed |= delta->is_counter[t] && values[t];
        }
        delta->changed_count += changed;
    }
}

bool delta_take(struct delta *delta, const struct baseline *previous, struct arena *arena,
                struct err *err)
{
    const struct pprof_index *index = delta->index;
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    struct hasher hasher = {
        index,
        ARENA_ARRAY(&scratch, struct location_hash, index->locations.entries.count),
        ARENA_ARRAY(&scratch, uint64_t, index->functions.entries.count),
        ARENA_ARRAY(&scratch, uint64_t, index->strings.count),
    };
    size_t slot_count = 2;
    while (slot_count < index->samples.count + index->samples.count / 2 + 1)
        slot_count *= 2;
    struct table table = {ARENA_ARRAY(&scratch, struct entry, slot_count), slot_count - 1};
    delta->values = ARENA_ARRAY(arena, int64_t, index->samples.count * delta->type_count);
    if (!hasher.locations || !hasher.functions || !hasher.strings || !table.slots || !delta->values)
        return arena_error(arena, err);
    if (!read_entries(delta, &hasher, &table, err) || !write_baseline(delta, &table, arena, err))
        return false;

    bool is_first = previous->layout != delta->layout;
    if (!is_first) {
        delta->restarted = (previous->process && delta->next.process &&
                            previous->process != delta->next.process) ||
                           !compare(delta, &table, previous->entries, false);
        if (!delta->restarted)
            compare(delta, &table, previous->entries, true);
    }
    settle_counters(delta, is_first);
    return true;
}
