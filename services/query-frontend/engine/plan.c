#include "services/query-frontend/engine/plan.h"

#include "common/base/hash.h"
#include "common/base/sort.h"

/* Opening a dataset costs about as much as decoding the first; and sums keep a query from reading
 * much more of one than the second. */
#define DATASET_COST (8 * KIB)
#define DATASET_MAX_COST (2 * MIB)

#define UNIT_MIN_COST (128 * KIB)
#define UNIT_MAX_COST (48 * MIB)
#define SHORTEST_HALVED_NS NS_PER_SECOND

static bool names_service(const struct matcher *matcher)
{
    return bytes_equal(matcher->name, LABEL_SERVICE) ||
           bytes_equal(matcher->name, BYTES("__service_name__"));
}

struct bytes plan_only_service(struct selector selector)
{
    for (size_t i = 0; i < selector.count; i++)
        if (names_service(&selector.matchers[i]) && selector.matchers[i].op == MATCH_EQUAL)
            return selector.matchers[i].value;
    return (struct bytes){0};
}

static bool allows_service(struct selector selector, const char *service, bool *allowed,
                           struct err *err)
{
    *allowed = true;
    for (size_t i = 0; *allowed && i < selector.count; i++)
        if (names_service(&selector.matchers[i]) &&
            !matcher_test(&selector.matchers[i], bytes_of(service), allowed, err))
            return false;
    return true;
}

struct time_range plan_source_range(const Backend__Source *source)
{
    const Stored__Dataset *dataset = source->dataset;
    return (struct time_range){dataset->min_time, MIN(dataset->max_time, GRID_LAST_NS) + 1};
}

static int compare_sources(const void *left, const void *right)
{
    const Backend__Source *a = left, *b = right;
    int order = strcmp(a->dataset->service, b->dataset->service);
    if (order == 0)
        order = COMPARE(a->dataset->min_time, b->dataset->min_time);
    if (order == 0)
        order = strcmp(a->key, b->key);
    return order ? order : COMPARE(a->dataset->offset, b->dataset->offset);
}

static bool add_sources(struct plan *plan, const Meta__QueryResponse *found)
{
    for (size_t i = 0; i < found->n_objects; i++) {
        const Stored__Object *object = found->objects[i];
        for (size_t j = 0; j < object->n_datasets; j++) {
            Backend__Source source = BACKEND__SOURCE__INIT;
            source.key = object->key;
            source.last_deletion = object->last_deletion;
            source.dataset = object->datasets[j];
            if (!VEC_PUSH(plan->arena, &plan->sources, source))
                return false;
        }
    }
    return true;
}

/* The sources from `index` on begin a service if `is_first`. */
static bool add_to_pieces(struct plan *plan, size_t index, bool is_first)
{
    const Backend__Source *source = &plan->sources.items[index];
    struct time_range range = plan_source_range(source);
    struct plan_piece *last =
        plan->pieces.count ? &plan->pieces.items[plan->pieces.count - 1] : NULL;
    uint64_t cost = DATASET_COST + MIN(source->dataset->size, DATASET_MAX_COST);
    if (last && !is_first && range.from_ns < last->range.to_ns) {
        last->range.to_ns = MAX(last->range.to_ns, range.to_ns);
        last->source_count++;
        last->cost += cost;
        return true;
    }
    uint32_t tenant = (uint32_t)plan->tenants.count - 1;
    uint64_t key = hash_bytes(bytes_of(plan->tenants.items[tenant].name), 0);
    key = hash_u64((uint64_t)(range.from_ns / NS_PER_DAY),
                   hash_bytes(bytes_of(source->dataset->service), key));
    struct plan_piece piece = {tenant, last ? last->service + is_first : 0, index, 1, range, key,
                               cost};
    return VEC_PUSH(plan->arena, &plan->pieces, piece);
}

bool plan_add(struct plan *plan, const char *tenant, const Meta__QueryResponse *found,
              struct selector selector, struct err *err)
{
    struct plan_tenant entry = {tenant, plan->range, found->visibility};
    if (found->visibility)
        entry.range.from_ns = MAX(entry.range.from_ns, found->visibility->cutoff);
    size_t first = plan->sources.count;
    if (!VEC_PUSH(plan->arena, &plan->tenants, entry) || !add_sources(plan, found))
        return arena_error(plan->arena, err);
    Backend__Source *sources = plan->sources.items;
    SORT(sources + first, plan->sources.count - first, compare_sources);

    bool allowed = false;
    for (size_t i = first; i < plan->sources.count; i++) {
        const char *service = sources[i].dataset->service;
        bool is_first = i == first || strcmp(service, sources[i - 1].dataset->service) != 0;
        if (is_first && !allows_service(selector, service, &allowed, err))
            return false;
        if (allowed && !add_to_pieces(plan, i, is_first))
            return arena_error(plan->arena, err);
    }
    return true;
}

bool plan_has_object(const struct plan *plan, const char *key)
{
    VEC_EACH(source, &plan->sources)
        if (strcmp(source->key, key) == 0)
            return true;
    return false;
}

static bool shares_time(struct time_range a, struct time_range b)
{
    struct time_range shared = time_range_intersect(a, b);
    return shared.from_ns < shared.to_ns;
}

struct placement {
    uint64_t backend;
    uint32_t tenant;
    uint32_t piece;
};

static int compare_placements(const void *left, const void *right)
{
    const struct placement *a = left, *b = right;
    return a->backend != b->backend ? COMPARE(a->backend, b->backend) : COMPARE(a->piece, b->piece);
}

static int compare_turns(const void *left, const void *right)
{
    const struct plan_unit *a = left, *b = right;
    return a->turn != b->turn ? COMPARE(b->turn, a->turn) : COMPARE(a->key, b->key);
}

/* Cuts the pieces of one backend, and writes their numbers to `order`. */
static bool cut_placed(struct plan *plan, const struct placement *placed, size_t count,
                       size_t threads, uint32_t *order, struct plan_units *out)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += plan->pieces.items[order[i] = placed[i].piece].cost;
    uint64_t rounds = total / (UNIT_MAX_COST * threads) + 1;
    uint64_t share = MAX(total / (rounds * threads), UNIT_MIN_COST) + 1;

    /* A piece goes to the share that its middle lies in. */
    uint64_t before = 0, latest = 0;
    for (size_t i = 0, turn = 0; i < count; i++) {
        const struct plan_piece *piece = &plan->pieces.items[order[i]];
        uint64_t number = (before + piece->cost / 2) / share;
        if ((i == 0 || number != latest || placed[i].tenant != placed[i - 1].tenant) &&
            !VEC_PUSH(plan->arena, out,
                      (struct plan_unit){&order[i], 0, plan->tenants.items[piece->tenant].range,
                                         piece->key, turn++}))
            return false;
        out->items[out->count - 1].piece_count++;
        before += piece->cost;
        latest = number;
    }
    return true;
}

bool plan_cut(struct plan *plan, plan_placer place, void *context, size_t threads,
              struct plan_units *out)
{
    *out = (struct plan_units){0};
    struct placement *placed = ARENA_ARRAY(plan->arena, struct placement, plan->pieces.count);
    uint32_t *order = ARENA_ARRAY(plan->arena, uint32_t, plan->pieces.count);
    if (!placed || !order)
        return false;
    size_t count = 0;
    for (uint32_t i = 0; i < plan->pieces.count; i++) {
        const struct plan_piece *piece = &plan->pieces.items[i];
        if (!shares_time(piece->range, plan->tenants.items[piece->tenant].range))
            continue;
        bool as_before = count && plan->pieces.items[placed[count - 1].piece].key == piece->key;
        uint64_t backend = as_before ? placed[count - 1].backend : place(context, piece->key);
        placed[count++] = (struct placement){backend, piece->tenant, i};
    }
    SORT(placed, count, compare_placements);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && placed[end].backend == placed[start].backend)
            end++;
        if (!cut_placed(plan, placed + start, end - start, MAX(threads, 1), order + start, out))
            return false;
    }
    SORT(out->items, out->count, compare_turns);
    return true;
}

/* The part for the pieces `first` to `last` of one service. */
static bool describe_part(const struct plan *plan, const struct plan_piece *first,
                          const struct plan_piece *last, struct time_range range,
                          struct arena *arena, Backend__Part *part)
{
    range =
        time_range_intersect(range, (struct time_range){first->range.from_ns, last->range.to_ns});
    struct time_range near = time_range_widen(range, plan->margin_ns);
    const struct plan_piece *all = plan->pieces.items, *end = all + plan->pieces.count;
    while (first > all && first[-1].service == first->service && shares_time(first[-1].range, near))
        first--;
    while (last + 1 < end && last[1].service == last->service && shares_time(last[1].range, near))
        last++;

    backend__part__init(part);
    part->from = range.from_ns;
    part->to = range.to_ns;
    size_t source_end = last->first_source + last->source_count;
    if (!(part->sources = ARENA_ARRAY(arena, Backend__Source *, source_end - first->first_source)))
        return false;
    for (size_t i = first->first_source; i < source_end; i++)
        if (shares_time(plan_source_range(&plan->sources.items[i]), near))
            part->sources[part->n_sources++] = &plan->sources.items[i];

    const Meta__Visibility *visibility = plan->tenants.items[first->tenant].visibility;
    size_t deletion_count = visibility ? visibility->n_deletions : 0;
    if (!(part->deletions = ARENA_ARRAY(arena, Stored__Deletion *, deletion_count)))
        return false;
    for (size_t i = 0; i < deletion_count; i++) {
        Stored__Deletion *deletion = visibility->deletions[i];
        if (shares_time((struct time_range){deletion->from, deletion->to}, near))
            part->deletions[part->n_deletions++] = deletion;
    }
    return true;
}

bool plan_describe(const struct plan *plan, const struct plan_unit *unit, struct arena *arena,
                   Backend__RunRequest *request)
{
    const Meta__Visibility *visibility =
        plan->tenants.items[plan->pieces.items[unit->pieces[0]].tenant].visibility;
    request->symbol_generation = visibility ? visibility->symbol_generation : 0;
    request->n_parts = 0;
    if (!(request->parts = ARENA_ARRAY(arena, Backend__Part *, unit->piece_count)))
        return false;
    for (size_t i = 0; i < unit->piece_count; i++) {
        const struct plan_piece *first = &plan->pieces.items[unit->pieces[i]], *last = first;
        for (; i + 1 < unit->piece_count && unit->pieces[i + 1] == unit->pieces[i] + 1 &&
               last[1].service == first->service;
             i++)
            last++;
        Backend__Part *part = request->parts[request->n_parts++] = ARENA_NEW(arena, Backend__Part);
        if (!part || !describe_part(plan, first, last, unit->range, arena, part))
            return false;
    }
    return true;
}

bool plan_halve(const struct plan *plan, const struct plan_unit *unit, struct plan_unit halves[2])
{
    halves[0] = halves[1] = *unit;
    if (unit->piece_count > 1) {
        halves[0].piece_count /= 2;
        halves[1].pieces += halves[0].piece_count;
        halves[1].piece_count -= halves[0].piece_count;
        return true;
    }
    struct time_range range =
        time_range_intersect(unit->range, plan->pieces.items[unit->pieces[0]].range);
    int64_t middle_ns = range.from_ns + (range.to_ns - range.from_ns) / 2;
    /* At a full hour, both halves can still use their sums. */
    if (range.to_ns - range.from_ns >= 2 * NS_PER_HOUR)
        middle_ns = (middle_ns + NS_PER_HOUR / 2) / NS_PER_HOUR * NS_PER_HOUR;
    halves[0].range = (struct time_range){range.from_ns, middle_ns};
    halves[1].range = (struct time_range){middle_ns, range.to_ns};
    return range.to_ns - range.from_ns > SHORTEST_HALVED_NS;
}
