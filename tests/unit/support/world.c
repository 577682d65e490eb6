#include "tests/unit/support/world.h"

#include <assert.h>

#include "common/base/hash.h"
#include "common/block/encode.h"

const char *const world_types[4] = {
    "process_cpu:samples:count:cpu:nanoseconds", "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
    "memory:alloc_space:bytes:space:bytes", "memory:inuse_space:bytes:space:bytes"};

static const char *const names[] = {"main",       "main.serve", "runtime.gcDrain",
                                    "main.sérve", "a",          "b"};
static const char *const digits[] = {"", "1", "2", "3"};

uint64_t world_random(struct world *world, uint64_t bound)
{
    return hash_u64(world->random++, 1) % bound;
}

static void invent_sample(struct world *w, bool heap, struct plain_sample *sample)
{
    sample->depth = world_random(w, 8) ? world_random(w, 3) : world_random(w, WORLD_MAX_DEPTH + 1);
    for (unsigned i = 0; i < sample->depth; i++) {
        sample->names[i] = world_random(w, i == 1 ? 2 : COUNT_OF(names));
        sample->lines[i] = world_random(w, 3);
    }
    sample->span = world_random(w, 20) ? 0 : world_random(w, 3);
    sample->values[0] = 1 + (int64_t)world_random(w, 5);
    sample->values[1] = heap ? (int64_t)world_random(w, 4) << 33 : sample->values[0] * 10000000;
}

void world_push(struct world *w, size_t count)
{
    size_t indexes[count];
    for (size_t i = 0; i < count; i++) {
        struct plain_profile profile = {
            .service = world_random(w, 8) == 0,
            .version = world_random(w, 2),
            .pod = world_random(w, 3),
            .source = world_random(w, 8) == 0,
            .heap = world_random(w, 2),
            /* Coarse, so that different profiles often share a time. */
            .time_ns = WORLD_START_NS +
                       (int64_t)world_random(w, w->span_ns / NS_PER_MINUTE) * NS_PER_MINUTE +
                       (int64_t)world_random(w, 2) * 1500,
            .duration_ns = world_random(w, 4) ? 0 : (int64_t)world_random(w, 9) * NS_PER_MINUTE,
            .identity = world_random(w, UINT64_MAX),
            .count = 1 + world_random(w, WORLD_MAX_SAMPLES),
        };
        for (unsigned s = 0; s < profile.count; s++) {
            invent_sample(w, profile.heap, &profile.samples[s]);
            profile.samples[s].route = profile.version && !profile.heap ? world_random(w, 3) : 0;
        }
        profile.samples[0].values[1] |= profile.heap;
        indexes[i] = w->profiles.count;
        assert(VEC_PUSH(w->arena, &w->profiles, profile));
    }
    world_store(w, indexes, count);
}

void world_retry(struct world *w, size_t count)
{
    size_t indexes[count];
    for (size_t i = 0; i < count; i++)
        indexes[i] = world_random(w, w->profiles.count);
    world_store(w, indexes, count);
}

void world_repeat_largest(struct world *w, size_t count)
{
    struct plain_profile largest = {0};
    VEC_EACH(profile, &w->profiles)
        if (!profile->service && profile->count > largest.count)
            largest = *profile;
    size_t indexes[count];
    for (size_t i = 0; i < count; i++) {
        largest.identity++;
        indexes[i] = w->profiles.count;
        assert(VEC_PUSH(w->arena, &w->profiles, largest));
    }
    world_store(w, indexes, count);
}

static struct labels series_labels(const struct plain_profile *profile, struct label room[3])
{
    room[0] = (struct label){BYTES("pod"), bytes_of(digits[profile->pod + 1])};
    room[1] = (struct label){LABEL_SERVICE, bytes_of(profile->service ? "cart" : "shop")};
    room[2] = (struct label){BYTES("version"), bytes_of(digits[profile->version + 1])};
    return (struct labels){room, 3};
}

static struct labels sample_labels(const struct plain_sample *sample, struct label *room)
{
    *room = (struct label){BYTES("route"), bytes_of(digits[sample->route])};
    return (struct labels){room, sample->route != 0};
}

static void add_sample(struct batch *batch, struct profile *profile,
                       const struct plain_sample *from)
{
    struct sample sample = {0};
    for (unsigned i = 0; i < from->depth; i++) {
        struct frame frame = {.line = from->lines[i]};
        uint32_t id;
        assert(symbols_name(&batch->symbols, bytes_of(names[from->names[i]]), &frame.name) &&
               symbols_frame(&batch->symbols, frame, &id) &&
               trie_child(&batch->symbols.stacks, sample.stack, id, &sample.stack));
    }
    struct label label;
    struct sample_extra extra = {.span_id = {from->span}};
    assert(label_sets_add(&batch->label_sets, sample_labels(from, &label), &sample.label_set) &&
           batch_add_extra(batch, &extra, &sample.extra) &&
           batch_add_sample(batch, profile, sample, from->values));
}

void world_store(struct world *w, const size_t *indexes, size_t count)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(GIB);
    struct batch batch;
    struct err err;
    assert(batch_init(&batch, &arena));
    for (size_t i = 0; i < count; i++) {
        const struct plain_profile *from = &w->profiles.items[indexes[i]];
        struct profile *profile = batch_add_profile(&batch, 2);
        assert(profile);
        profile->labels = series_labels(from, ARENA_ARRAY(&arena, struct label, 3));
        profile->source = bytes_of(digits[from->source]);
        profile->time_ns = from->time_ns;
        profile->duration_ns = from->duration_ns;
        profile->identity = from->identity;
        for (size_t t = 0; t < 2; t++)
            assert(profile_type_parse(bytes_of(world_types[2 * from->heap + t]), &profile->types[t],
                                      &err));
        for (unsigned s = 0; s < from->count; s++)
            add_sample(&batch, profile, &from->samples[s]);
    }
    struct encoded_datasets datasets;
    assert(encode_batch(&arena, &batch, "tenant", &datasets, &err));
    VEC_EACH(dataset, &datasets)
        world_add(w, dataset, 0);
}

void world_add(struct world *w, const struct encoded_dataset *dataset, uint64_t last_deletion)
{
    Stored__Dataset description = dataset->description;
    Stored__Object object = STORED__OBJECT__INIT;
    object.datasets = (Stored__Dataset *[]){&description};
    object.n_datasets = 1;
    struct buffer out = {.arena = w->arena};
    struct bytes footer;
    struct bytes *bytes = ARENA_NEW(w->arena, struct bytes);
    struct err err;
    assert(bytes && object_make_footer(w->arena, &object, &footer, &err));
    buffer_append(&out, dataset->bytes);
    buffer_append(&out, footer);
    struct object_source source = object_in_memory("the/key", bytes);
    Stored__Object *read;
    assert(buffer_finish(&out, bytes, &err) &&
           object_read_footer(w->arena, &source, bytes->size, &read, &err) &&
           VEC_PUSH(w->arena, &w->refs,
                    (struct dataset_ref){source, read->datasets[0], last_deletion}));
}

struct bytes world_object(const struct dataset_ref *ref)
{
    return *(const struct bytes *)ref->source.context;
}

size_t world_rankings(struct world *w)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(GIB);
    size_t count = 0;
    VEC_EACH(ref, &w->refs) {
        struct dataset dataset;
        struct err err;
        assert(dataset_open(&arena, &ref->source, ref->where, &dataset, &err));
        VEC_EACH(group, &dataset.groups)
            count += group->ranking.size != 0;
    }
    return count;
}

void world_delete(struct world *w, const char *selector, struct time_range range)
{
    struct deletion deletion = {.id = w->deletions.count + 1, .range = range};
    struct err err;
    assert(selector_parse(w->arena, bytes_of(selector), &deletion.selector, &err) &&
           VEC_PUSH(w->arena, &w->deletions, deletion));
}

static bool take_output(void *context, struct arena arena, const struct encoded_dataset *dataset,
                        struct err *err)
{
    struct world *w = context;
    long countdown = arena_fail_after(-1);
    world_add(w, dataset, w->deletions.count);
    arena_fail_after(countdown);
    arena_release(&arena);
    return true;
}

bool world_merge(struct world *w, size_t first, size_t count, size_t memory_bytes,
                 size_t max_dataset_bytes, struct err *err)
{
    static const struct bytes pod = BYTES_INIT("pod");
    static const struct sum_options sums = {&pod, 1};
    size_t before = w->refs.count;
    for (int service = 0; service < 2; service++) {
        SCOPED_ARENA struct arena arena = arena_with_limit(memory_bytes);
        struct merge_options options = {
            .writer = {"tenant", bytes_of(service ? "cart" : "shop"), EFFORT_FINAL, &sums},
            .range = TIME_RANGE_ALL,
            .deletions = w->deletions.items,
            .deletion_count = w->deletions.count,
            .max_dataset_bytes = max_dataset_bytes,
            .context = w,
            .emit = take_output,
        };
        struct dataset_ref refs[count];
        size_t taken = 0;
        for (size_t i = first; i < first + count; i++)
            if (bytes_equal(bytes_of(w->refs.items[i].where->service), options.writer.service))
                refs[taken++] = w->refs.items[i];
        bool ok = merge_run(&arena, refs, taken, &options, err);
        assert(arena.held_bytes == 0);
        if (!ok) {
            w->refs.count = before;
            return false;
        }
    }
    w->refs.count -= count;
    memmove(w->refs.items + first, w->refs.items + first + count,
            (w->refs.count - first) * sizeof *w->refs.items);
    return true;
}

struct scan_query world_query(struct world *w, const char *type, const char *selector,
                              struct time_range range, unsigned needs)
{
    struct scan_query query = {bytes_of(type),     range, {0}, w->deletions.items,
                               w->deletions.count, needs};
    struct err err;
    assert(selector_parse(w->arena, bytes_of(selector), &query.selector, &err));
    return query;
}

static uint64_t frame_hash(uint64_t parent, struct bytes name, uint32_t line, unsigned needs)
{
    return hash_u64(needs & SCAN_VARIANTS ? line : 0, hash_bytes(name, parent));
}

static uint64_t sample_hash(uint64_t stack, struct labels labels, uint8_t span, unsigned needs)
{
    if (!(needs & ~SCAN_WEIGHTS))
        return 1;
    return hash_u64(needs & SCAN_EXTRAS ? span : 0,
                    needs & SCAN_LABEL_SETS ? labels_hash(labels, stack) : stack);
}

static bool is_selected(const struct world *w, const struct plain_profile *profile,
                        const struct plain_sample *sample, const struct scan_query *query)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(MIB);
    struct label room[4];
    struct labels all;
    struct err err;
    bool selected;
    assert(profile_type_labels(&arena, query->type_id, series_labels(profile, room), &all) &&
           labels_union(&arena, all, sample_labels(sample, &room[3]), &all) &&
           selector_test(query->selector, all, &selected, &err));
    VEC_EACH(deletion, &w->deletions) {
        bool deleted;
        assert(selector_test(deletion->selector, all, &deleted, &err));
        selected &= !deleted || !time_range_holds(deletion->range, profile->time_ns);
    }
    return selected;
}

static int64_t weight_ms(const struct world *w, const struct plain_profile *profile,
                         const struct scan_query *query)
{
    const int64_t most = SNAPSHOT_MAX_WEIGHT_NS / NS_PER_MS;
    if (profile->duration_ns)
        return MIN(profile->duration_ns / NS_PER_MS, most);
    int64_t before = INT64_MAX;
    int64_t after = INT64_MAX;
    VEC_EACH(other, &w->profiles) {
        int64_t gap = other->time_ns / NS_PER_MS - profile->time_ns / NS_PER_MS;
        if (!gap || gap > most || gap < -most || other->service != profile->service ||
            other->version != profile->version || other->pod != profile->pod ||
            other->source != profile->source || other->heap != profile->heap ||
            !is_selected(w, other, &other->samples[0], query))
            continue;
        if (gap < 0)
            before = MIN(before, -gap);
        else
            after = MIN(after, gap);
    }
    return before <= most ? before : MIN(after, most);
}

struct answer world_expect(const struct world *w, const struct scan_query *query)
{
    struct answer answer = {0};
    size_t type = 0;
    while (!bytes_equal(bytes_of(world_types[type]), query->type_id))
        type++;
    VEC_EACH(profile, &w->profiles) {
        if (profile->heap != type / 2 || !time_range_holds(query->range, profile->time_ns))
            continue;
        uint64_t weight = query->needs & SCAN_WEIGHTS ? weight_ms(w, profile, query) : 1;
        int selected[3] = {-1, -1, -1};
        for (const struct plain_sample *s = profile->samples; s < profile->samples + profile->count;
             s++) {
            if (selected[s->route] < 0)
                selected[s->route] = is_selected(w, profile, s, query);
            if (!selected[s->route])
                continue;
            uint64_t stack = 0;
            for (unsigned i = 0; i < s->depth; i++)
                stack = frame_hash(stack, bytes_of(names[s->names[i]]), s->lines[i], query->needs);
            struct label label;
            answer.fingerprint +=
                sample_hash(stack, sample_labels(s, &label), s->span, query->needs) *
                (uint64_t)s->values[type % 2] * weight;
            answer.total += query->needs & SCAN_WEIGHTS ? 0 : s->values[type % 2];
        }
    }
    return answer;
}

struct tally {
    unsigned needs;
    struct stack_table table;
    uint64_t *hashes; /* By variant or by node. */
    struct answer answer;
};

static bool takes_sum(void *context, const struct dataset *dataset, const struct sum *sum)
{
    return true;
}

static bool begin(void *context, const struct dataset *dataset, struct arena *scratch,
                  struct err *err)
{
    struct tally *t = context;
    const struct stack_table *table = &t->table;
    bool detail = t->needs & SCAN_VARIANTS;
    if (!dataset_load_stacks(scratch, dataset, detail, &t->table, err))
        return false;
    uint32_t count = detail ? table->variant_count : table->node_count;
    if (!(t->hashes = ARENA_ARRAY(scratch, uint64_t, count)))
        return arena_error(scratch, err);
    for (uint32_t i = 1; i < count; i++) {
        struct frame frame = detail ? table->frames[table->variant_frame[i]]
                                    : (struct frame){.name = table->node_name[i]};
        t->hashes[i] =
            frame_hash(t->hashes[detail ? table->variant_parent[i] : table->node_parent[i]],
                       table->strings[frame.name], frame.line, t->needs);
    }
    return true;
}

static bool take_piece(void *context, const struct scan_piece *piece, struct err *err)
{
    struct tally *t = context;
    uint64_t weight = t->needs & SCAN_WEIGHTS ? (uint64_t)piece->weight_ms : 1;
    if (!(t->needs & SCAN_WEIGHTS))
        t->answer.total = (int64_t)((uint64_t)t->answer.total + (uint64_t)piece->total);
    if (!(t->needs & ~SCAN_WEIGHTS) && !piece->weighted) {
        t->answer.fingerprint += (uint64_t)piece->total * weight;
        return true;
    }
    for (size_t i = 0; i < piece->count; i++) {
        uint32_t at = piece->nodes[i];
        if (piece->variants &&
            !stack_table_variant(t->table.first_variant, at, piece->variants[i], &at))
            return err_set(err, ERR_CORRUPT, "no such variant");
        struct labels labels =
            piece->dataset->label_sets.items[piece->label_sets ? piece->label_sets[i] : 0];
        t->answer.fingerprint +=
            sample_hash(t->hashes[at], labels, piece->extras ? piece->extras[i].span_id[0] : 0,
                        t->needs) *
            (piece->weighted ? (uint64_t)piece->weighted[i] : (uint64_t)piece->values[i] * weight);
    }
    return true;
}

bool world_scan(struct arena *arena, const struct dataset_ref *refs, size_t count,
                const struct scan_query *query, struct answer *out, struct scan_stats *stats,
                struct err *err)
{
    struct tally tally = {.needs = query->needs};
    struct scan_visitor visitor = {&tally, takes_sum, begin, take_piece};
    bool ok = scan_run(arena, refs, count, query, &visitor, stats, err);
    *out = tally.answer;
    return ok;
}
