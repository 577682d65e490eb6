/* The handler of GetCost. Each row is a part of the very sums that a flame graph is made of. */
#include "services/query-frontend/insight/cost.h"

#include "services/query-frontend/insight/atlas.h"
#include "services/query-frontend/insight/ledger.h"
#include "services/query-frontend/regress/trial.h"
#include "services/query-frontend/v1/fleet.h"
#include "services/query-frontend/v1/steps.h"
#include "services/query-frontend/v1/summary.h"

#define TREND_STEPS 30
#define MAX_PRICE 1e12
#define MAX_CURRENCY_BYTES 16
#define DEFAULT_CURRENCY "USD"

/* An atlas is learnt from about so many of a service's latest profiles, of all types. */
#define LESSON_PROFILES 1000
#define LESSON_LEAST_NS (15 * NS_PER_SECOND)
/* A service with less of the whole goes by names alone. */
#define LESSON_LEAST_SHARE 0.001

static const char *const category_names[CATEGORIES] = {
    [CATEGORY_OWN] = "own code",
    [CATEGORY_LIBRARY] = "libraries",
    [CATEGORY_RUNTIME] = "garbage collector and runtime",
    [CATEGORY_KERNEL] = "kernel",
    [CATEGORY_UNKNOWN] = "unknown",
};

/* What stands for the rest of the categories, among libraries. */
static const char *const library_names[CATEGORIES] = {
    [CATEGORY_OWN] = "(own code)",
    [CATEGORY_RUNTIME] = "(runtime)",
    [CATEGORY_KERNEL] = "(kernel)",
    [CATEGORY_UNKNOWN] = "(unknown)",
};

/* The services that have one type of one resource. */
struct account {
    struct fleet_part *part;
    struct selection once; /* The part's, with each service from one profiler. */
    enum resource resource;
    double hours;
    struct intern services;
    VEC(struct atlas) atlases; /* By service. */
};

struct bill {
    struct api_call *call;
    const Api__GetCostRequest *in;
    const struct regex *own_code;
    VEC(struct account) accounts;
    size_t services_with_cpu;
    struct ledger ledger;
    struct ledger categories;
    uint64_t nodes_before; /* Those of the trees that have been posted. */
};

static bool is_price(double price)
{
    return price >= 0 && price <= MAX_PRICE;
}

static bool check_prices(double core_hour, double gib_hour, const char *currency, struct err *err)
{
    if (!is_price(core_hour) || !is_price(gib_hour))
        return err_set(err, ERR_INVALID, "a price is from 0 to %g", MAX_PRICE);
    struct bytes name = bytes_of(currency);
    return (name.size <= MAX_CURRENCY_BYTES && bytes_is_utf8(name)) ||
           err_set(err, ERR_INVALID, "a currency is at most %d bytes of UTF-8", MAX_CURRENCY_BYTES);
}

bool cost_check_config(const struct cost_config *config, struct err *err)
{
    SCOPED_ARENA struct arena arena = arena_with_limit(16 * MIB);
    const struct regex *regex;
    if (!check_prices(config->core_hour, config->gib_hour, config->currency, err))
        return err_wrap(err, "--price-core-hour, --price-gib-hour and --currency");
    return !config->own_code ||
           regex_compile(&arena, bytes_of(config->own_code), REGEX_SEARCH, &regex, err) ||
           err_wrap(err, "--own-code");
}

static bool goes_by_stacks(const Api__GetCostRequest *in)
{
    return in->by != API__COST_BY__COST_BY_SERVICE && in->by != API__COST_BY__COST_BY_LABEL;
}

/* Within the range, every reading keeps to the profilers that the whole has chosen. */
static struct source source_for(const struct account *account, struct api_call *call,
                                struct posting posting, struct time_range range)
{
    struct source source = account->part->source;
    source.call = call;
    if (posting.kind != POST_PREVIOUS)
        source.selection = account->once;
    source.selection.range = range;
    source.overlap = (struct overlap){.known = posting.kind != POST_PREVIOUS, source.selection};
    return source;
}

/* With `steps`, it posts them all. */
static bool post_series(struct bill *bill, const struct account *account, struct posting posting,
                        struct time_range range, struct steps steps, struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, bill->call);
    struct source source = source_for(account, &inner.call, posting, range);
    struct bytes label =
        bill->in->by == API__COST_BY__COST_BY_LABEL ? bytes_of(bill->in->label) : LABEL_SERVICE;
    struct series_options options = {steps.start_ns, steps.step_ns, {&label, 1}};
    struct series_result result;
    if (!source_series(&source, options, &result, err))
        return false;
    for (const struct time_series *one = result.series; one < result.series + result.count; one++) {
        struct entry *entry = ledger_entry(&bill->ledger, labels_get(one->labels, label));
        if (!entry)
            return arena_error(bill->call->arena, err);
        for (size_t i = 0; i < one->point_count; i++) {
            posting.step = steps.count ? steps_index(steps, &one->points[i]) : 0;
            if (posting.step && posting.step >= steps.count)
                return err_set(err, ERR_INTERNAL, "a point lies outside the range");
            ledger_post(&bill->ledger, entry, posting, one->points[i].value);
        }
    }
    return true;
}

static bool learn(struct bill *bill, const struct account *account, struct atlas *atlas,
                  struct err *err)
{
    const Api__Service *service = catalog_find(account->part->members, atlas->service);
    if (!service)
        return true;
    double share = MIN(LESSON_PROFILES / (double)MAX(service->profiles, 1), 1.0);
    int64_t length_ns = (int64_t)(share * (double)(service->last_ns - service->first_ns));
    struct selection lesson = {account->once.type_id, .range = account->once.range};
    lesson.range.to_ns = MIN(lesson.range.to_ns, service->last_ns + 1);
    lesson.range.from_ns =
        MAX(lesson.range.from_ns, lesson.range.to_ns - length_ns - LESSON_LEAST_NS);

    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, bill->call);
    struct source source = {&inner.call, .selection = lesson};
    struct selector selector = {0};
    struct stack_set set;
    return lesson.range.from_ns >= lesson.range.to_ns ||
           (selector_add(&inner.scratch, &selector, LABEL_SERVICE, MATCH_EQUAL, atlas->service,
                         err) &&
            source_select(&source, selector, err) &&
            engine_stacks(bill->call->frontend->engine, &inner.call.context, &source.selection,
                          AGGREGATE_SUM, &set, err) &&
            atlas_learn(atlas, &set, err));
}

static struct atlas *atlas_for(struct bill *bill, struct account *account, struct bytes service,
                               bool learns, struct err *err)
{
    struct arena *arena = bill->call->arena;
    uint32_t id;
    bool added = intern_add(&account->services, service, &id);
    if (added && id < account->atlases.count)
        return &account->atlases.items[id];
    if (!added ||
        !VEC_PUSH(
            arena, &account->atlases,
            (struct atlas){
                arena, intern_key(&account->services, id), bill->own_code, {arena}, {arena}})) {
        arena_describe_failure(arena, err);
        return NULL;
    }
    struct atlas *atlas = &account->atlases.items[id];
    return !learns || learn(bill, account, atlas, err) ? atlas : NULL;
}

static struct bytes row_name(Api__CostBy by, const struct tree *tree, uint32_t node,
                             struct origin origin)
{
    if (by == API__COST_BY__COST_BY_FUNCTION)
        return tree->nodes[node].parent ? tree->names[tree->nodes[node].name] : BYTES("[no stack]");
    if (by == API__COST_BY__COST_BY_CATEGORY)
        return bytes_of(category_names[origin.category]);
    return origin.category == CATEGORY_LIBRARY ? origin.library
                                               : bytes_of(library_names[origin.category]);
}

static bool post_node(struct bill *bill, const struct tree *tree, uint32_t i, struct origin origin,
                      struct posting posting)
{
    const struct tree_node *node = &tree->nodes[i];
    bool is_total = posting.kind == POST_TOTAL;
    if (is_total)
        ledger_post(&bill->categories, &bill->categories.entries.items[origin.category - 1],
                    posting, node->self);
    if (!goes_by_stacks(bill->in) || (!is_total && !node->self))
        return true;
    struct entry *entry = ledger_entry(&bill->ledger, row_name(bill->in->by, tree, i, origin));
    if (!entry)
        return false;
    ledger_post(&bill->ledger, entry, posting, node->self);
    if (node->self && !entry->category)
        entry->category = origin.category;
    /* A service's node is no frame of its stacks. */
    if (is_total && node->parent && bill->nodes_before + i >= entry->open_until &&
        bill->in->by != API__COST_BY__COST_BY_CATEGORY) {
        entry->open_until = bill->nodes_before + node->end;
        ledger_add(&bill->ledger, &entry->with_callees[posting.resource], node->total);
    }
    return true;
}

static bool post_tree(struct bill *bill, struct account *account, struct posting posting,
                      struct time_range range, struct err *err)
{
    SCOPED_INNER_CALL struct inner_call inner;
    inner_call_begin(&inner, bill->call);
    struct source source = source_for(account, &inner.call, posting, range);
    Api__View view = API__VIEW__INIT;
    view.root_labels = (char *[]){api_text(LABEL_SERVICE)};
    view.n_root_labels = 1;
    struct tree tree;
    bool read = source_tree(&source, &view, &tree, err);
    bill->call->context.stats = inner.call.context.stats;
    if (!read)
        return false;
    struct origin *origins = ARENA_ARRAY(&inner.scratch, struct origin, tree.node_count);
    if (!origins)
        return arena_error(&inner.scratch, err);
    for (uint32_t top = 1; top < tree.node_count; top = tree.nodes[top].end) {
        struct bytes frame = tree.names[tree.nodes[top].name];
        bool learns =
            posting.kind == POST_TOTAL &&
            (double)tree.nodes[top].total >= LESSON_LEAST_SHARE * (double)tree.nodes->total;
        struct atlas *atlas = atlas_for(
            bill, account, bytes_slice(frame, LABEL_SERVICE.size + 1, frame.size), learns, err);
        if (!atlas || !atlas_place(atlas, &tree, top, origins, err))
            return false;
        for (uint32_t i = top; i < tree.nodes[top].end; i++)
            if (!post_node(bill, &tree, i, origins[i], posting))
                return arena_error(bill->call->arena, err);
    }
    bill->nodes_before += tree.node_count;
    inner.call.context.stats = bill->call->context.stats; /* With the lessons'. */
    return true;
}

static bool post_totals(struct bill *bill, struct account *account, struct err *err)
{
    struct posting posting = {account->resource, POST_TOTAL, .hours = account->hours};
    struct time_range range = account->once.range;
    bool by_stacks = goes_by_stacks(bill->in);
    return (by_stacks || post_series(bill, account, posting, range, (struct steps){0}, err)) &&
           (!(by_stacks || bill->in->with_categories) ||
            post_tree(bill, account, posting, range, err));
}

static bool post_trend(struct bill *bill, struct account *account, struct steps steps,
                       struct err *err)
{
    struct time_range range = account->once.range;
    struct time_range before = {MAX(range.from_ns - (range.to_ns - range.from_ns), 0),
                                range.from_ns};
    struct posting previous = {account->resource, POST_PREVIOUS};
    struct posting step = {account->resource, POST_STEP};
    if (!read_limits_bound(&bill->call->limits, bill->call->now_ns, &before, err))
        return false;
    if (!goes_by_stacks(bill->in))
        return post_series(bill, account, previous, before, (struct steps){0}, err) &&
               (!steps.count || post_series(bill, account, step, range, steps, err));
    for (; step.step < steps.count; step.step++) {
        int64_t start_ns = steps.start_ns + (int64_t)step.step * steps.step_ns;
        struct time_range part = {MAX(start_ns, range.from_ns),
                                  start_ns + MIN(steps.step_ns, range.to_ns - start_ns)};
        if (!post_tree(bill, account, step, part, err))
            return false;
    }
    return post_tree(bill, account, previous, before, err);
}

static bool open_accounts(struct bill *bill, struct source *whole, struct catalog services,
                          enum resource resource, struct err *err)
{
    struct arena *arena = bill->call->arena;
    bool is_cpu = resource == RESOURCE_CPU;
    struct fleet fleet;
    if (!fleet_split(whole, services, is_cpu ? BYTES("cpu") : BYTES("heap"), &fleet, err))
        return false;
    for (struct fleet_part *part = fleet.parts; part < fleet.parts + fleet.count; part++) {
        struct source *source = &part->source;
        struct series_result result;
        if (!bytes_equal(source->type.sample_unit, is_cpu ? BYTES("nanoseconds") : BYTES("bytes")))
            continue;
        if (!source_series(source, (struct series_options){0}, &result, err))
            return false;
        struct account account = {part,
                                  source->selection,
                                  resource,
                                  (double)result.covered_ms * NS_PER_MS / NS_PER_HOUR,
                                  {arena}};
        if (!overlap_apply(arena, &source->overlap, &account.once, err))
            return false;
        if (!VEC_PUSH(arena, &bill->accounts, account))
            return arena_error(arena, err);
        if (is_cpu) {
            fleet_learn_kind(whole, part);
            bill->services_with_cpu += part->members.count;
        }
    }
    return true;
}

static bool read_request(struct bill *bill, Api__Prices **prices, struct err *err)
{
    const Api__GetCostRequest *in = bill->in;
    const struct cost_config *config = bill->call->frontend->cost;
    if (!api_check_enum(&api__cost_by__descriptor, in->by, err))
        return false;
    if (in->by == API__COST_BY__COST_BY_LABEL && !in->label[0])
        return err_set(err, ERR_INVALID, "name the label to split by");
    if (in->selection && (in->selection->type[0] || in->selection->aggregation))
        return err_set(err, ERR_INVALID,
                       "cost is of CPU time and mean live heap; give no type and no aggregation");
    Api__Prices *used = *prices = api_message(bill->call->arena, &api__prices__descriptor);
    if (!used)
        return arena_error(bill->call->arena, err);
    *used = in->prices ? *in->prices : *used;
    if (!check_prices(used->core_hour, used->gib_hour, used->currency, err))
        return false;
    used->core_hour = used->core_hour > 0 ? used->core_hour : config->core_hour;
    used->gib_hour = used->gib_hour > 0 ? used->gib_hour : config->gib_hour;
    if (!used->currency[0])
        used->currency = config->currency ? (char *)config->currency : DEFAULT_CURRENCY;
    struct bytes own_code = bytes_of(in->own_code[0] ? in->own_code : config->own_code);
    return !own_code.size ||
           regex_compile(bill->call->arena, own_code, REGEX_SEARCH, &bill->own_code, err) ||
           err_wrap(err, "own code");
}

static bool open_ledgers(struct bill *bill, const Api__Prices *prices, struct time_range range,
                         struct steps steps)
{
    struct arena *arena = bill->call->arena;
    bill->ledger = (struct ledger){arena, prices, range, steps.count, {arena}};
    bill->categories = (struct ledger){arena, prices, range, 0, {arena}};
    for (enum category category = CATEGORY_OWN; category < CATEGORIES; category++) {
        struct entry *entry = ledger_entry(&bill->categories, bytes_of(category_names[category]));
        if (!entry)
            return false;
        entry->category = category;
    }
    return true;
}

static bool put_categories(const struct ledger *categories, Api__GetCostResponse *out)
{
    out->n_categories = categories->entries.count;
    out->categories = ARENA_ARRAY(categories->arena, Api__CostRow *, out->n_categories);
    for (size_t i = 0; out->categories && i < out->n_categories; i++)
        if (!(out->categories[i] = ledger_row(categories, &categories->entries.items[i])))
            return false;
    return out->categories;
}

static bool summarize(const struct bill *bill, struct source *source, struct catalog services,
                      Api__GetCostResponse *out, struct err *err)
{
    struct arena *arena = bill->call->arena;
    size_t lacking = services.count - bill->services_with_cpu;
    if (out->row_count)
        source->type_ids = (struct text_list){0}; /* No type that "cpu" means is left out here. */
    bool empty = !out->row_count && (bill->accounts.count || !services.count);
    return summary_make(source, out->total->cpu->total, empty, &out->summary, err) &&
           (!lacking || empty ||
            summary_note(arena, out->summary,
                         arena_printf(arena, "%zu of %zu services sent no CPU time in nanoseconds.",
                                      lacking, services.count),
                         err));
}

bool api_get_cost(struct api_call *call, const Api__GetCostRequest *in, Api__GetCostResponse *out,
                  struct err *err)
{
    struct bill bill = {call, in};
    Api__Selection asked = in->selection ? *in->selection : (Api__Selection)API__SELECTION__INIT;
    asked.type = "cpu";
    struct source source;
    struct catalog services;
    if (!read_request(&bill, &out->prices, err) || !source_open(call, &asked, &source, err) ||
        !source_check_stored(&source, "a cost", err) ||
        !catalog_load(call, source.selection.range, source.selector, &services, err) ||
        !open_accounts(&bill, &source, services, RESOURCE_CPU, err) ||
        !open_accounts(&bill, &source, services, RESOURCE_MEMORY, err))
        return false;
    struct time_range range = source.selection.range;
    struct steps steps = {0};
    if (in->with_trend)
        steps = steps_over(range, steps_round(range, TREND_STEPS, NS_PER_MINUTE), true);
    out->start_ns = steps.start_ns;
    out->step_ns = steps.step_ns;
    if (!open_ledgers(&bill, out->prices, range, steps))
        return arena_error(call->arena, err);
    VEC_EACH(account, &bill.accounts)
        if (!post_totals(&bill, account, err))
            return false;
    if (!ledger_rank(&bill.ledger, in->limit, out) ||
        (in->with_categories && !put_categories(&bill.categories, out)))
        return arena_error(call->arena, err);
    VEC_EACH(account, &bill.accounts)
        if (in->with_trend && !post_trend(&bill, account, steps, err))
            return false;
    return bill.ledger.overflowed || bill.categories.overflowed
               ? tally_overflow(err)
               : summarize(&bill, &source, services, out, err);
}
